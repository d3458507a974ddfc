import type { MirroredRecord } from "./record.ts";

/** Changes in the order of their versions. With them, each record whose latest change is up to `position` has been given. */
export interface Batch {
  readonly records: readonly MirroredRecord[];
  readonly position: bigint;
  /** Nothing changed while the pages came, so no change is left for the next batch. */
  readonly isExact: boolean;
  /** Each record has been given as it was at this version, or newer. It is behind `position` unless the batch is exact. */
  readonly completeThrough: bigint;
}

/**
 * Sorts the watch's changes by version, so that one number can tell any gateway what a caller has seen. Pages are not in
 * that order. A `synced` vouches only for the versions up to that of the first page that led to it, so later changes
 * wait for the next `synced`. It does no I/O.
 */
export class VersionOrder {
  #due = new Map<string, MirroredRecord>();
  #later = new Map<string, MirroredRecord>();
  #first: bigint | undefined;
  #last = 0n;
  #position = 0n;

  add(pageVersion: bigint, records: readonly MirroredRecord[]): void {
    this.#first ??= pageVersion;
    this.#last = pageVersion;
    for (const record of records) (record.version <= this.#first ? this.#due : this.#later).set(record.key, record);
  }

  /** Call it after each page that says `synced`. */
  take(): Batch {
    const records = [...this.#due.values()].sort((a, b) => Number(a.version - b.version));
    const position = this.#first ?? this.#last;
    const isExact = position === this.#last;
    const completeThrough = isExact ? position : this.#position;
    [this.#due, this.#later, this.#first, this.#position] = [this.#later, new Map(), undefined, position];
    return { records, position, isExact, completeThrough };
  }
}
