export interface Rate {
  readonly burst: number;
  readonly perSecond: number;
}

/** A token bucket for each key. It holds only the keys that were used recently. */
export class RateLimit {
  readonly #costMs: number;
  readonly #burstMs: number;
  /** When each bucket will be full again, the least recently used first. */
  readonly #fullAt = new Map<string, number>();

  constructor({ burst, perSecond }: Rate) {
    this.#costMs = 1000 / perSecond;
    this.#burstMs = burst * this.#costMs;
  }

  /** Takes a token, if the key has one left. */
  admits(key: string): boolean {
    return this.reserve(key, 0) <= 0;
  }

  /** Returns how long until the key's next token, and takes that token unless the wait is longer than `atMostMs`. */
  reserve(key: string, atMostMs = Number.POSITIVE_INFINITY): number {
    const now = Math.floor(performance.now());
    for (const [idle, fullAt] of this.#fullAt) {
      if (fullAt > now) break;
      this.#fullAt.delete(idle);
    }
    const fullAt = Math.max(now, this.#fullAt.get(key) ?? now) + this.#costMs;
    const waitMs = fullAt - now - this.#burstMs;
    if (waitMs > atMostMs) return waitMs;
    this.#fullAt.delete(key);
    this.#fullAt.set(key, fullAt);
    return waitMs;
  }
}
