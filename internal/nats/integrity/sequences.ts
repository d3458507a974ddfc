import { InFlight } from "../../async/index.ts";
import { RecentSequences } from "./bitmaps.ts";

/**
 * Tracks which of the stream's sequences this process knows the message of: because it wrote the message itself, has
 * read the message's headers, or was told that the message is another source's. No I/O.
 */
export class Sequences {
  /** The highest sequence known to have existed. */
  highest: number;
  readonly #onRewind: () => void;
  /** For each write that is under way, by its id: the highest sequence known when the write was sent. */
  readonly #writes = new InFlight<number>();
  readonly #own = new RecentSequences();
  readonly #waiting = new Set<{ readonly lastId: number; resolve(): void }>();
  #through: number;
  #lastId = 0;
  /** The process vouches for no write up to this id, and for no sequence up to this one. */
  readonly #disowned = { id: 0, sequence: 0 };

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
      if (id <= this.#disowned.id) this.#disowned.sequence = this.highest;
      if (sequence <= highestBefore) this.#onRewind();
      else {
        this.#own.add(sequence);
        if (sequence === this.#through + 1) this.advanceTo(sequence);
      }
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
    this.#through = Math.max(this.#through, sequence);
    while (this.#own.has(this.#through + 1)) this.#through++;
  }

  /** False also for a write that is long past, or whose acknowledgement was lost. */
  isOwn(sequence: number): boolean {
    return this.#own.has(sequence);
  }

  /** The sequences of our own writes, from `first` to `last`, that other processes need not read. */
  *vouchedFor(first: number, last: number): Iterable<number> {
    const end = Math.min(last, this.highest);
    for (let sequence = Math.max(first, this.#disowned.sequence + 1); sequence <= end; sequence++)
      if (this.#own.has(sequence)) yield sequence;
  }

  /** Stops vouching for every write that has been sent so far, whether or not it has been acknowledged. */
  disown(): void {
    this.#disowned.id = this.#lastId;
    this.#disowned.sequence = this.highest;
  }

  #release(): void {
    const oldest = this.#writes.oldestId;
    for (const waiter of this.#waiting) if (waiter.lastId < oldest && this.#waiting.delete(waiter)) waiter.resolve();
  }
}
