import { type Rate, RateLimit } from "../../async/index.ts";

/** What one workspace may ask of one kind of request. */
export interface RequestLimits extends Rate {
  /** Requests that have no answer yet. */
  readonly waiting: number;
  /** The bytes of those requests, and of large replies that NATS has not yet confirmed. */
  readonly waitingBytes: number;
}

/** All workspaces together may hold so many times the limit of one. Past that, each lane still has its reserve. */
export const WORKSPACES_AT_THEIR_LIMIT = 3;
export const RESERVE = 1 / 64;

/** Whom a request counts against. */
export interface Requester {
  /** The workspace or source that its subject names. */
  readonly name: string;
  /** Several names may share it. */
  readonly lane: string;
}

interface Held {
  readonly requests: number;
  readonly bytes: number;
}

const NOTHING: Held = { requests: 0, bytes: 0 };

/** Counts what is held of one kind of request, and says who may have more. */
export class Shares {
  readonly #limits: RequestLimits;
  readonly #rate: RateLimit;
  readonly #byName = new Map<string, Held>();
  readonly #byLane = new Map<string, Held>();
  #total = NOTHING;

  constructor(limits: RequestLimits) {
    this.#limits = limits;
    this.#rate = new RateLimit(limits);
  }

  /** Why there is no room for one more request. The last request that is admitted may overshoot the bytes. */
  refusalOf({ name, lane }: Requester): string | undefined {
    const { burst, perSecond, waiting, waitingBytes } = this.#limits;
    const { requests, bytes } = this.#byName.get(name) ?? NOTHING;
    if (requests >= waiting) return `a workspace may have ${waiting} requests waiting`;
    if (bytes >= waitingBytes) return `a workspace may have ${waitingBytes} bytes of requests waiting`;
    if (
      this.#reaches(this.#total, WORKSPACES_AT_THEIR_LIMIT) &&
      this.#reaches(this.#byLane.get(lane) ?? NOTHING, RESERVE)
    ) {
      return "the bus holds as many requests as it can; ask again";
    }
    return this.#rate.admits(name)
      ? undefined
      : `a workspace may ask ${burst} times at once, then ${perSecond} a second`;
  }

  /** Negative amounts give back. */
  add({ name, lane }: Requester, more: Held): void {
    this.#total = sum(this.#total, more);
    addTo(this.#byName, name, more);
    addTo(this.#byLane, lane, more);
  }

  #reaches({ requests, bytes }: Held, factor: number): boolean {
    return requests >= this.#limits.waiting * factor || bytes >= this.#limits.waitingBytes * factor;
  }
}

function sum(one: Held, other: Held): Held {
  return { requests: one.requests + other.requests, bytes: one.bytes + other.bytes };
}

function addTo(counts: Map<string, Held>, key: string, more: Held): void {
  const held = sum(counts.get(key) ?? NOTHING, more);
  if (held.requests === 0 && held.bytes === 0) counts.delete(key);
  else counts.set(key, held);
}
