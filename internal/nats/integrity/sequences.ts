import { InFlight } from "../../async/index.ts";

/**
 * Tracks which of the stream's sequences this process knows the message of: because it wrote the message itself, or
 * because it has read the message's headers. No I/O.
 */
export class Sequences {
  /** The highest sequence known to have existed. */
  highest: number;
  readonly #onRewind: () => void;
  /** For each write that is under way, by its id: the highest sequence known when the write was sent. */
  readonly #writes = new InFlight<number>();
  /** Sequences of our own writes that lie beyond a gap. */
  readonly #ownAhead = new Set<number>();
  readonly #waiting = new Set<{ readonly lastId: number; resolve(): void }>();
  #through: number;
  #lastId = 0;

  /** `onRewind` is called if a write is given a sequence that had been used before. */
  constructor(last: number, onRewind: () => void) {
    this.highest = last;
    this.#through = last;
    this.#onRewind = onRewind;
  }

  /** Every message up to this sequence is known. */
  get through(): number {
    return this.#through;
  }

  /** Returns the write's id. */
  beginWrite(): number {
    this.#writes.add(++this.#lastId, this.highest);
    return this.#lastId;
  }

  /** `sequence` is undefined if the write failed. */
  endWrite(id: number, sequence?: number): void {
    const highestBefore = this.#writes.take(id) ?? 0;
    if (sequence !== undefined) {
      this.highest = Math.max(this.highest, sequence);
      if (sequence <= highestBefore) this.#onRewind();
      else if (sequence === this.#through + 1) this.advanceTo(sequence);
      else if (sequence > this.#through) this.#ownAhead.add(sequence);
    }
    if (this.#waiting.size > 0) this.#release();
  }

  /** Resolves once each write sent so far has succeeded or failed. */
  writesSettled(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.add({ lastId: this.#lastId, resolve });
      this.#release();
    });
  }

  advanceTo(sequence: number): void {
    this.#ownAhead.delete(sequence);
    this.#through = Math.max(this.#through, sequence);
    while (this.#ownAhead.delete(this.#through + 1)) this.#through++;
  }

  /** Like `advanceTo`, for a reader that may have passed over replaced messages of ours. */
  skipTo(sequence: number): void {
    for (const own of this.#ownAhead) if (own <= sequence) this.#ownAhead.delete(own);
    this.advanceTo(sequence);
  }

  #release(): void {
    const oldest = this.#writes.oldestId;
    for (const waiter of this.#waiting) if (waiter.lastId < oldest && this.#waiting.delete(waiter)) waiter.resolve();
  }
}
