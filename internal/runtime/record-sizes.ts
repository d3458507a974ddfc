import type { Usage } from "./quota.ts";
import { UniqueQueue } from "./unique-queue.ts";

/** What one workspace's records of one topic will take once they are flushed, so that a quota can hold the flush back. */
export class RecordSizes {
  readonly #sizeOf: (id: string) => number | undefined;
  readonly #sizes = new Map<string, number>();
  readonly #unmeasured = new UniqueQueue<string>();
  #bytes = 0;
  #leftInPass = 0;

  /** `sizeOf` gives undefined for an id that has no record. */
  constructor(sizeOf: (id: string) => number | undefined) {
    this.#sizeOf = sizeOf;
  }

  touch(id: string): void {
    this.#unmeasured.add(id);
  }

  /** As of the ids that have been measured. */
  get usage(): Usage {
    return { records: this.#sizes.size, bytes: this.#bytes };
  }

  get isMeasured(): boolean {
    return this.#unmeasured.size === 0;
  }

  /** Measures up to `limit` of the touched ids. Says whether that ends a pass, which later changes do not put off. */
  measure(limit: number): boolean {
    this.#leftInPass = (this.#leftInPass > 0 ? this.#leftInPass : this.#unmeasured.size) - limit;
    for (let measured = 0; measured < limit; measured++) {
      const id = this.#unmeasured.shift();
      if (id === undefined) break;
      const size = this.#sizeOf(id);
      this.#bytes += (size ?? 0) - (this.#sizes.get(id) ?? 0);
      if (size === undefined) this.#sizes.delete(id);
      else this.#sizes.set(id, size);
    }
    if (this.isMeasured) this.#leftInPass = 0;
    return this.#leftInPass <= 0;
  }

  /** Forgets the ids that came and went without being measured. */
  compact(exists: (id: string) => boolean): void {
    this.#unmeasured.removeIf((id) => !this.#sizes.has(id) && !exists(id));
  }
}
