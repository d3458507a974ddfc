import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { FastifyReply } from "fastify";
import { listenForAbort } from "../../../internal/async/index.ts";

/** A response that is written piece by piece, no faster than its caller reads. */
export class Outlet {
  /** Aborts when the caller has left, or may no longer read. */
  readonly signal: AbortSignal;
  readonly #response: ServerResponse;

  /** Sends status 200 with the first piece. From here on, an error can only be told in the body. */
  constructor(reply: FastifyReply, contentType: string, signal: AbortSignal) {
    this.signal = signal;
    this.#response = reply.hijack().raw;
    // nginx would otherwise hold a stream back until its buffer is full.
    const headers = { ...reply.getHeaders(), "content-type": contentType, "x-accel-buffering": "no" };
    this.#response.writeHead(200, headers as OutgoingHttpHeaders);
  }

  flushHeaders(): void {
    this.#response.flushHeaders();
  }

  /** Await the result before the next write. It is undefined if the caller keeps up. */
  write(piece: string | Uint8Array): Promise<void> | undefined {
    if (this.signal.aborted || piece.length === 0 || this.#response.write(piece)) return undefined;
    return new Promise((resolve) => {
      const resume = (): void => {
        stopListening();
        this.#response.off("drain", resume);
        resolve();
      };
      const stopListening = listenForAbort(this.signal, resume);
      this.#response.on("drain", resume);
    });
  }

  end(last = ""): void {
    this.#response.end(last);
  }

  /** Ends the connection, so that no caller takes a part of the body for the whole. */
  cut(): void {
    this.#response.destroy();
  }
}
