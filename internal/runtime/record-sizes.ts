import type { Usage } from "./quota.ts";
import { UniqueQueue } from "./unique-queue.ts";

/** What one workspace's records of one topic will take once they are flushed, so that a quota can hold the flush back. */
export class RecordSizes {
  readonly #sizeOf: (id: string) => number | undefined;
  readonly #sizes = new Map<string, number>();
  readonly #unmeasured = new UniqueQueue<string>();
  #bytes = 0;

  /** `sizeOf` gives undefined for an id that has no record. */
  constructor(sizeOf: (id: string) => number | undefined) {
    this.#sizeOf = sizeOf;
  }

  touch(id: string): void {
    this.#unmeasured.add(id);
  }

  /** Measures up to `limit` of the touched ids. Returns the usage once none is left. */
  measure(limit: number): Usage | undefined {
    for (let measured = 0; measured < limit; measured++) {
      const id = this.#unmeasured.shift();
      if (id === undefined) break;
      const size = this.#sizeOf(id);
      this.#bytes += (size ?? 0) - (this.#sizes.get(id) ?? 0);
      if (size === undefined) this.#sizes.delete(id);
      else this.#sizes.set(id, size);
    }
    return this.#unmeasured.size === 0 ? { records: this.#sizes.size, bytes: this.#bytes } : undefined;
  }

  /** Forgets the ids that came and went without being measured. */
  compact(exists: (id: string) => boolean): void {
    this.#unmeasured.removeIf((id) => !this.#sizes.has(id) && !exists(id));
  }
}
