import { CommandError } from "../../../../api/errors.ts";
import { GATEWAY_LIMITS } from "../../../../api/gateway.ts";
import { FairPool } from "../../../../internal/runtime/fair-pool.ts";

const REVIEWS_AT_ONCE = 16;
/** It is several times what the rate of one caller or address lets in, so that none can fill it alone. */
const MAX_WAITING = 20_000;

/** The reviews of one API server. Callers and addresses take turns, so a flood delays only its sender. */
export class ReviewQueue {
  readonly #pool = new FairPool(REVIEWS_AT_ONCE);
  #size = 0;

  async run<Verdict>(lane: string, review: () => Promise<Verdict>): Promise<Verdict> {
    if (this.#size >= MAX_WAITING) throw tooManyWaiting();
    // Streams that were opened together are checked again together, and have until the next check for it.
    const lastStart = performance.now() + GATEWAY_LIMITS.reviewMs;
    this.#size++;
    try {
      return await this.#pool.run(lane, () =>
        performance.now() > lastStart ? Promise.reject(tooManyWaiting()) : review(),
      );
    } finally {
      this.#size--;
    }
  }
}

function tooManyWaiting(): CommandError {
  return new CommandError("rate-limited", "too many access reviews are waiting; try again in a few seconds");
}
