import { type Rate, RateLimit } from "../../async/index.ts";

/** What one lane may ask of one kind of request. */
export interface RequestLimits extends Rate {
  /** Requests that have no answer yet. */
  readonly waiting: number;
  /** The bytes of those requests, and of large replies that NATS has not yet confirmed. */
  readonly waitingBytes: number;
}

/** All lanes together may hold so many times the limit of one. Past that, each still has its reserve. */
export const LANES_AT_THEIR_LIMIT = 3;
export const RESERVE = 1 / 64;

interface Held {
  requests: number;
  bytes: number;
}

/** Counts what each lane holds of one kind of request, and says whether it may hold more. */
export class Shares {
  readonly #limits: RequestLimits;
  readonly #rate: RateLimit;
  readonly #lanes = new Map<string, Held>();
  readonly #total: Held = { requests: 0, bytes: 0 };

  constructor(limits: RequestLimits) {
    this.#limits = limits;
    this.#rate = new RateLimit(limits);
  }

  /** Why the lane may not have one more request now. The last request that is admitted may overshoot the bytes. */
  refusalOf(lane: string): string | undefined {
    const { burst, perSecond, waiting, waitingBytes } = this.#limits;
    const held = this.#lanes.get(lane);
    if (held && held.requests >= waiting) return `a workspace may have ${waiting} requests waiting`;
    if (held && held.bytes >= waitingBytes) return `a workspace may have ${waitingBytes} bytes of requests waiting`;
    if (held && this.#reaches(held, RESERVE) && this.#reaches(this.#total, LANES_AT_THEIR_LIMIT)) {
      return "the bus holds as many requests as it can; ask again";
    }
    return this.#rate.admits(lane)
      ? undefined
      : `a workspace may ask ${burst} times at once, then ${perSecond} a second`;
  }

  /** Negative amounts give back. */
  add(lane: string, requests: number, bytes: number): void {
    const held = this.#lanes.get(lane) ?? { requests: 0, bytes: 0 };
    for (const sum of [held, this.#total]) {
      sum.requests += requests;
      sum.bytes += bytes;
    }
    if (held.requests === 0 && held.bytes === 0) this.#lanes.delete(lane);
    else this.#lanes.set(lane, held);
  }

  #reaches({ requests, bytes }: Held, factor: number): boolean {
    return requests >= this.#limits.waiting * factor || bytes >= this.#limits.waitingBytes * factor;
  }
}
