import { type Msg, nanos } from "@nats-io/transport-node";
import { orUndefined } from "../../../api/errors.ts";
import { MAX_TIMER_MS } from "../../async/index.ts";

/** One delivery of one message. Only groups acknowledge it, and a lost acknowledgement only leads to a redelivery. */
export class Delivery {
  readonly message: Msg;
  /** The message's sequence in the stream. */
  readonly sequence: number;
  /** How often the message has been delivered, this time included. */
  readonly count: number;
  /** The consumer's sequence, which counts all of its deliveries. */
  readonly number: number;
  readonly storedAt: number;
  /** The consumer's own count of the messages after this one. */
  readonly pending: number;
  /** Called when it is acknowledged. */
  onAck: (() => void) | undefined;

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

  ack(): void {
    this.#answer("+ACK");
    this.onAck?.();
  }

  inProgress(): void {
    this.#answer("+WPI");
  }

  /** Asks for a redelivery. The server drops it if a newer state replaces the message meanwhile. */
  nak(afterMs = 0): void {
    const delay = nanos(Math.ceil(Math.min(afterMs, MAX_TIMER_MS)));
    this.#answer(delay > 0 ? `-NAK ${JSON.stringify({ delay })}` : "-NAK");
  }

  #answer(text: string): void {
    // It throws if the connection is closed.
    orUndefined(() => this.message.respond(text));
  }
}
