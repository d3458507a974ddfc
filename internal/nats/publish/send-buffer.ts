import type { NatsConnection } from "@nats-io/transport-node";
import { sendRaw } from "../connection/nats-internals.ts";

/** Fewer writes to the socket save time, but glibc maps each block of 128 KiB anew. */
const BLOCK_BYTES = 120 * 1024;

/**
 * Gathers text of the NATS protocol for one write to the socket, which comes before the event loop goes on.
 * The text is encoded straight into the bytes that are sent, where nats.js would copy it twice.
 */
export class SendBuffer {
  readonly #connection: NatsConnection;
  #block = Buffer.alloc(0);
  /** The bytes before this have been handed on, and may not have been sent yet. */
  #start = 0;
  #end = 0;

  constructor(connection: NatsConnection) {
    this.#connection = connection;
  }

  /** The parts must be whole commands, and take at most `bytes` in UTF-8. */
  add(parts: readonly string[], bytes: number): void {
    if (this.#end + bytes > this.#block.length) {
      this.#flush();
      this.#block = Buffer.allocUnsafeSlow(Math.max(bytes, BLOCK_BYTES));
      this.#start = this.#end = 0;
    }
    if (this.#end === this.#start) process.nextTick(this.#flush);
    for (const part of parts) this.#end += this.#block.write(part, this.#end);
  }

  readonly #flush = (): void => {
    if (this.#end === this.#start) return;
    sendRaw(this.#connection, this.#block.subarray(this.#start, this.#end));
    this.#start = this.#end;
  };
}
