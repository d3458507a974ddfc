import type { ConsumerInfo } from "@nats-io/jetstream";
import { type Msg, millis, nanos } from "@nats-io/transport-node";
import { ContractBusError } from "../../../api/errors.ts";
import { childController } from "../../async/signals.ts";
import { MAX_TIMER_MS } from "../../async/timers.ts";
import { PullRefusedError } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { onDenied } from "../connection/requests.ts";

/** A pull that the server has lost holds up its member for little longer than this. */
const PULL_EXPIRES_MS = 2_000;
const PULL_GRACE_MS = 3_000;
export const PULL_EXPIRED = 408;

/** One delivery of one message. Only groups answer it, and an answer that is lost only leads to another delivery. */
export class Delivery {
  readonly message: Msg;
  /** In the stream. */
  readonly sequence: number;
  /** 1 for the first delivery. */
  readonly count: number;
  /** Among all of the consumer's deliveries. */
  readonly number: number;
  readonly storedAt: number;
  /** The consumer's own count of the messages after this one. */
  readonly pending: number;

  constructor(message: Msg) {
    // $JS.ACK.<stream>.<consumer>.<count>.<sequence>.<number>.<time>.<pending>;
    // newer servers put a domain and an account first.
    const tokens = message.reply?.split(".") ?? [];
    const [count, sequence, number, nanoseconds, pending] = tokens.slice(tokens.length === 9 ? 4 : 6);
    this.message = message;
    this.count = Number(count);
    this.sequence = Number(sequence);
    this.number = Number(number);
    this.storedAt = Number(nanoseconds) / 1e6;
    this.pending = Number(pending);
  }

  finish(): void {
    this.#answer("+ACK");
  }

  keep(): void {
    this.#answer("+WPI");
  }

  /** The server drops the retry if a newer state replaces the message meanwhile. */
  giveBack(afterMs = 0): void {
    const delay = nanos(Math.ceil(Math.min(afterMs, MAX_TIMER_MS)));
    this.#answer(delay > 0 ? `-NAK ${JSON.stringify({ delay })}` : "-NAK");
  }

  #answer(text: string): void {
    try {
      this.message.respond(text);
    } catch {
      // The connection is closed.
    }
  }
}

export function pullSubject(link: Link, consumer: string): string {
  return link.api(`CONSUMER.MSG.NEXT.${link.subjects.stream}.${consumer}`);
}

/** The refusal, if the server's status says that a pull is past one of the consumer's limits. */
export function pullRefusal({ headers }: Msg): Error | undefined {
  if (!headers?.description.startsWith("Exceeded Max")) return undefined;
  return new PullRefusedError(`JetStream refused a pull (${headers.description}): raise that limit of the consumer`);
}

/**
 * Asks a consumer for up to `wanted` messages, and resolves once they have come, the request has expired or `signal`
 * has aborted. The client's own `consume` reads ahead, which would keep records from members that are free.
 */
export function pull(
  link: Link,
  { name, config }: ConsumerInfo,
  wanted: number,
  receive: (delivery: Delivery) => void,
  signal: AbortSignal,
): Promise<void> {
  const { connection } = link;
  const subject = pullSubject(link, name);
  const batch = Math.min(wanted, config.max_batch || wanted);
  const expiresMs = Math.min(PULL_EXPIRES_MS, millis(config.max_expires ?? 0) || PULL_EXPIRES_MS);
  return new Promise((resolve, reject) => {
    const reply = link.newInbox();
    const open = childController();
    const end = (problem?: Error): void => {
      open.abort("ended");
      clearTimeout(timer);
      signal.removeEventListener("abort", stop);
      // Not `unsubscribe`: what is already on its way is still received, and so can be given back.
      if (link.connected && !inbox.isClosed() && !inbox.isDraining()) inbox.drain().catch(() => inbox.unsubscribe());
      else inbox.unsubscribe();
      if (problem) reject(problem);
      else resolve();
    };
    const stop = (): void => end();
    const inbox = connection.subscribe(reply, {
      max: batch,
      callback(error, message) {
        if (error) return end(error);
        // Only the server's own word has no reply subject. A stored message's headers could be anything.
        const { code = 0, description } = (message.reply ? undefined : message.headers) ?? {};
        if (code === PULL_EXPIRED) return end();
        if (code !== 0)
          return end(pullRefusal(message) ?? new ContractBusError(`a pull failed (${code} ${description})`));
        receive(new Delivery(message));
        if (inbox.getReceived() === batch) end();
      },
    });
    const timer = setTimeout(stop, expiresMs + PULL_GRACE_MS);
    onDenied(link, subject, open.signal, end);
    signal.addEventListener("abort", stop);
    const request = JSON.stringify({ batch, expires: nanos(expiresMs) });
    connection.publish(subject, request, { reply });
  });
}
