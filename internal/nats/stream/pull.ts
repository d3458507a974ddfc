// Pulls messages from a consumer. The `consume` of nats.js suits neither use. It reads ahead, which would keep records
// from a group's free members. And it bounds messages or bytes but not both: given bytes, it fetches 100 messages a round
// trip, in requests that are too small for a large message.
import type { ConsumerInfo } from "@nats-io/jetstream";
import { type Msg, millis, nanos } from "@nats-io/transport-node";
import { ContractBusError } from "../../../api/errors.ts";
import { childController } from "../../async/index.ts";
import { PullRefusedError } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { listen, onDenied } from "../connection/messages.ts";
import { rawPartsOf, sizeOf } from "../connection/nats-internals.ts";
import { Delivery } from "./delivery.ts";
import { PullSize } from "./pull-size.ts";

/** A request that the server has lost holds up a group's member for the sum of these times. */
const BATCH_TIMING = { expiresMs: 2_000, graceMs: 3_000 };
const AVAILABLE_GRACE_MS = 1_000;
/**
 * For a consumer that is unlikely to have anything. With `no_wait`, nats-server 2.9 would scan the stream while the whole
 * connection waits, and would not move the consumer past other subjects' messages, so each scan would be longer than the last.
 */
const IDLE_TIMING = { expiresMs: 5, graceMs: AVAILABLE_GRACE_MS };
const READ_AHEAD_TIMING = { expiresMs: 20_000, graceMs: 2_000 };
/** The wait after a failure that may pass, such as a change of the consumer's node. */
const RETRY_MS = 500;
const MIN_READ_AHEAD_BYTES = 4 * 2 ** 20;
const STATUS_NO_MESSAGES = 404;
const STATUS_EXPIRED = 408;
/** In the status that ends a request: how many of the messages that it asked for were not sent. */
const UNSENT_HEADER = "Nats-Pending-Messages";
/** Room for a message's subject and reply subject beside its payload. */
const SUBJECTS_BYTES = 8 * 1024;

const readers = new WeakMap<Link, number>();

interface Timing {
  readonly expiresMs: number;
  readonly graceMs: number;
  /** The request ends as soon as it has had what there is, and waits only while it has had nothing. */
  readonly noWait?: boolean;
}

interface PullHandlers {
  /** Called before `ended`, whereas `receive` is called after it, so that the next pull is on its way meanwhile. */
  counted?(delivery: Delivery): void;
  receive(delivery: Delivery): void;
  /** The latest request is used up, has expired or was lost, or else has failed with `error`. */
  ended(error?: Error, hasDelivered?: boolean): void;
  /** Called before `ended` if the consumer had no more to give. */
  exhausted?(): void;
  /** NATS or the consumer refuses the requests, so asking again will not help. */
  refused(refusal: Error): void;
}

/** Sends pull requests to one consumer, and reports when the latest has ended. Its owner subscribes to the replies. */
class PullRequests {
  readonly #link: Link;
  readonly #config: ConsumerInfo["config"];
  readonly #subject: string;
  readonly #handlers: PullHandlers;
  #latest = { reply: "", batch: 0, messages: 0, bytesLeft: 0, graceMs: 0 };
  #timer: NodeJS.Timeout | undefined;

  constructor(link: Link, { name, config }: ConsumerInfo, handlers: PullHandlers, signal: AbortSignal) {
    this.#link = link;
    this.#config = config;
    this.#subject = link.api(`CONSUMER.MSG.NEXT.${link.subjects.stream}.${name}`);
    this.#handlers = handlers;
    onDenied(link, this.#subject, signal, handlers.refused);
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  /** Whether every message that the latest request can bring has come. */
  get isUsedUp(): boolean {
    return this.#latest.messages >= this.#latest.batch;
  }

  send(reply: string, { expiresMs, graceMs, noWait }: Timing, wanted: number, maxBytes?: number): void {
    const batch = Math.min(wanted, this.#config.max_batch || wanted);
    const ms = Math.min(expiresMs, millis(this.#config.max_expires ?? 0) || expiresMs);
    const request = JSON.stringify({ batch, max_bytes: maxBytes, expires: nanos(ms), no_wait: noWait });
    this.#latest = { reply, batch, messages: 0, bytesLeft: maxBytes ?? Number.POSITIVE_INFINITY, graceMs };
    this.#link.connection.publish(this.#subject, request, { reply });
    this.endIn(ms + graceMs);
  }

  endIn(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.#handlers.ended, ms);
  }

  /**
   * A request that is used up exactly may end in silence. Any other request ends with a status. A status is known by
   * having no reply subject, since a stored message's headers could be anything.
   */
  handle(message: Msg): void {
    const latest = this.#latest;
    const handlers = this.#handlers;
    if (rawPartsOf(message).reply.length > 0) {
      const delivery = new Delivery(message);
      handlers.counted?.(delivery);
      latest.bytesLeft -= sizeOf(message);
      if (++latest.messages === latest.batch || latest.bytesLeft <= 0) handlers.ended();
      handlers.receive(delivery);
    } else if (message.subject === latest.reply) {
      const { code, description = "" } = message.headers ?? {};
      const sent = latest.batch - Number(message.headers?.get(UNSENT_HEADER) || latest.batch);
      if (sent > latest.messages) {
        // A replicated consumer holds each message until a quorum knows of it, so the status can arrive first.
        latest.batch = sent;
        this.endIn(latest.graceMs);
      } else if (description.startsWith("Exceeded Max")) {
        const problem = `JetStream refused a pull (${description}): raise that limit of the consumer`;
        handlers.refused(new PullRefusedError(problem));
      } else if (code === STATUS_EXPIRED || code === STATUS_NO_MESSAGES) {
        handlers.exhausted?.();
        handlers.ended();
      } else handlers.ended(new ContractBusError(`a pull failed (${code} ${description})`), latest.messages > 0);
    }
  }
}

/** Asks once for up to `wanted` messages. Resolves once they have come, the request has expired or `signal` aborts. */
export async function pullBatch(
  link: Link,
  consumer: ConsumerInfo,
  wanted: number,
  receive: PullHandlers["receive"],
  signal: AbortSignal,
): Promise<void> {
  await pullOnce(link, consumer, { timing: BATCH_TIMING, wanted }, receive, signal);
}

/**
 * Takes what the consumer has now, within `wanted` messages and the bytes of one large message. If it has nothing, this
 * waits up to `waitMs` for a first message. Resolves with whether the consumer had no more. With `isIdle`, a busy server
 * may say so too soon.
 */
export function pullAvailable(
  link: Link,
  consumer: ConsumerInfo,
  { wanted, waitMs, isIdle }: { readonly wanted: number; readonly waitMs: number; readonly isIdle: boolean },
  receive: PullHandlers["receive"],
  signal: AbortSignal,
): Promise<boolean> {
  const timing = isIdle ? IDLE_TIMING : { expiresMs: waitMs, graceMs: AVAILABLE_GRACE_MS, noWait: true };
  return pullOnce(link, consumer, { timing, wanted, maxBytes: link.maxPayload + SUBJECTS_BYTES }, receive, signal);
}

function pullOnce(
  link: Link,
  consumer: ConsumerInfo,
  { timing, wanted, maxBytes }: { readonly timing: Timing; readonly wanted: number; readonly maxBytes?: number },
  receive: PullHandlers["receive"],
  signal: AbortSignal,
): Promise<boolean> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const reply = link.newInbox();
    const open = childController(signal);
    const end = (error?: Error, hasDelivered?: boolean): void => {
      // A request that has reached its bytes ends with an error's status.
      if (error && !(hasDelivered && maxBytes)) reject(error);
      open.abort("ended");
    };
    const exhausted = (): void => resolve(true);
    const requests = new PullRequests(link, consumer, { receive, exhausted, ended: end, refused: end }, open.signal);
    const callback = (error: Error | null, message: Msg): void => (error ? end(error) : requests.handle(message));
    const inbox = link.connection.subscribe(reply, { callback });
    open.signal.addEventListener("abort", () => {
      // A drain still receives the messages that are on their way, so that the member can give them back.
      const mayGetMore = !requests.isUsedUp && link.connected && !inbox.isClosed() && !inbox.isDraining();
      if (mayGetMore) inbox.drain().catch(() => inbox.unsubscribe());
      else inbox.unsubscribe();
      resolve(false);
    });
    requests.send(reply, timing, wanted, maxBytes);
  });
}

/** Sends one request after another until `signal` aborts. Each is bounded in both messages and bytes. */
export function readAhead(
  link: Link,
  consumer: ConsumerInfo,
  { receive, refused }: Pick<PullHandlers, "receive" | "refused">,
  signal: AbortSignal,
): void {
  if (signal.aborted) return;
  const inbox = link.newInbox();
  const maxBytes = Math.max(MIN_READ_AHEAD_BYTES, 2 * link.maxPayload);
  readers.set(link, (readers.get(link) ?? 0) + 1);
  signal.addEventListener("abort", () => readers.set(link, (readers.get(link) ?? 1) - 1));
  const size = new PullSize(readers.get(link) ?? 1);
  let pending = consumer.num_pending;
  let latest = { number: 0, sentAt: 0, messages: 0, isBacklog: false };
  const pull = (): void => {
    if (signal.aborted || !link.connected || link.connection.isClosed()) return;
    if (latest.isBacklog && latest.messages > 0) size.took(latest.messages, performance.now() - latest.sentAt);
    const wanted = size.next(readers.get(link) ?? 1);
    latest = { number: latest.number + 1, sentAt: performance.now(), messages: 0, isBacklog: pending >= wanted };
    requests.send(`${inbox}.${latest.number}`, READ_AHEAD_TIMING, wanted, maxBytes);
  };
  const ended = (error?: Error, hasDelivered?: boolean): void =>
    error && !hasDelivered ? requests.endIn(RETRY_MS) : pull();
  const counted = (delivery: Delivery): void => {
    latest.messages++;
    pending = delivery.pending;
  };
  const requests: PullRequests = new PullRequests(link, consumer, { counted, receive, ended, refused }, signal);
  listen(link, `${inbox}.*`, signal, (message) => requests.handle(message), refused);
  pull();
}
