import { ApiError } from "../api-error.ts";

export const REPLY_TOO_LARGE = "ReplyTooLarge";
/** Room that is never written takes no memory, so a buffer grows in few, large steps. */
const GROWTH = 8;

/**
 * Reads whole replies, one at a time, into the same memory. A chunk that was kept until the end of its reply would
 * outlive the young collections, and its bytes would then stay until a full one.
 */
export class ReplyBuffer {
  #bytes = Buffer.alloc(0);

  /** The result is good until the next call. */
  async read(reply: AsyncIterable<Buffer>, maxLength: number): Promise<Buffer> {
    let length = 0;
    for await (const chunk of reply) {
      const end = length + chunk.length;
      if (end > maxLength) throw new ApiError("the reply is too large", { reason: REPLY_TOO_LARGE });
      if (end > this.#bytes.length) {
        const larger = Buffer.allocUnsafe(Math.min(GROWTH * end, maxLength));
        this.#bytes.copy(larger, 0, 0, length);
        this.#bytes = larger;
      }
      this.#bytes.set(chunk, length);
      length = end;
    }
    return this.#bytes.subarray(0, length);
  }
}

export async function readText(reply: AsyncIterable<Buffer>, maxLength: number): Promise<string> {
  return String(await new ReplyBuffer().read(reply, maxLength));
}
