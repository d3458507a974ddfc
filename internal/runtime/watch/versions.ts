/** A term's number is about the time in milliseconds, so with this many bits below it a version stays under 2^63 until 2109. */
const COUNT_BITS = 21n;
const COUNT_MASK = (1n << COUNT_BITS) - 1n;

/**
 * Numbers the changes of one source. The high bits are the leader's term, and a long count carries over into them.
 * Versions are even, since a gateway gives a meaning of its own to the odd numbers between them.
 */
export class Versions {
  /** The version of each record that has not changed since this leader began. */
  readonly first: bigint;
  readonly #onCarry: (term: number) => void;
  #last: bigint;

  /** `onCarry` is told of each further term that the versions reach into. The next leader's term must lie above it. */
  constructor(term: number, onCarry: (term: number) => void) {
    this.first = BigInt(term) << COUNT_BITS;
    this.#last = this.first;
    this.#onCarry = onCarry;
  }

  get last(): bigint {
    return this.#last;
  }

  next(): bigint {
    this.#last += 2n;
    const version = this.#last;
    if ((version & COUNT_MASK) === 0n) this.#onCarry(Number(version >> COUNT_BITS));
    return version;
  }
}
