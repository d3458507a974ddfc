import { type Msg, nanos } from "@nats-io/transport-node";
import { orUndefined } from "../../../api/errors.ts";
import { MAX_TIMER_MS } from "../../async/index.ts";
import { rawPartsOf } from "../connection/nats-internals.ts";
import { DOT } from "./subject-tokens.ts";

const ZERO = 48;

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
    // The reply subject ends in <count>.<sequence>.<number>.<time>.<pending>. Those follow $JS.ACK.<stream>.<consumer>,
    // where newer servers put a domain and an account first.
    const numbers = numbersOf(rawPartsOf(message).reply);
    const first = numbers.length === 9 ? 4 : 6;
    this.message = message;
    this.count = numbers[first] ?? Number.NaN;
    this.sequence = numbers[first + 1] ?? Number.NaN;
    this.number = numbers[first + 2] ?? Number.NaN;
    this.storedAt = (numbers[first + 3] ?? Number.NaN) / 1e6;
    this.pending = numbers[first + 4] ?? Number.NaN;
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

/** Each token of a subject as a decimal number, or as NaN. */
function numbersOf(subject: Uint8Array): number[] {
  const numbers: number[] = [];
  let number = 0;
  for (let at = 0; at <= subject.length; at++) {
    const byte = subject[at] ?? DOT;
    if (byte === DOT) {
      numbers.push(number);
      number = 0;
    } else number = byte >= ZERO && byte <= ZERO + 9 ? number * 10 + (byte - ZERO) : Number.NaN;
  }
  return numbers;
}
