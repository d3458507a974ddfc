/** A connection's readers share so many messages: in their first pulls, and at the most. */
const FIRST = { shared: 64, atLeast: 4 };
const MOST = { shared: 4_096, atLeast: 16, atMost: 2_048 };
/** How long a pull may queue behind others. Replies to requests wait as long, and time out after 2 s. */
const QUEUEING_MS = 400;
const MOST_GROWTH = 8;

/**
 * How many messages one reader pulls at a time. It follows the time that pulls take, so that on a slow link a
 * connection's readers together never queue more than the link carries in a moment. No I/O.
 */
export class PullSize {
  #size: number;
  /** It stands for the round trip. */
  #quickestMs = Number.POSITIVE_INFINITY;

  constructor(readers: number) {
    this.#size = Math.max(FIRST.atLeast, Math.floor(FIRST.shared / readers));
  }

  next(readers: number): number {
    return Math.min(this.#size, Math.max(MOST.atLeast, Math.floor(MOST.shared / readers)), MOST.atMost);
  }

  /** Takes in a pull whose messages were all stored before it was sent. */
  took(messages: number, ms: number): void {
    this.#quickestMs = Math.min(this.#quickestMs, ms);
    const allowedMs = Math.min(this.#quickestMs, 2 * QUEUEING_MS) + QUEUEING_MS;
    this.#size = Math.max(1, Math.floor(messages * Math.min(MOST_GROWTH, allowedMs / ms)));
  }
}
