import { LEASE_TIMING } from "./lease.ts";
import type { LeaseEntry, LeaseRecord } from "./lease-bucket.ts";

/** A standby waits so many times as long as the holder goes on, as room for clocks and for what is on its way. */
const PAUSE_MARGIN = 1.2;

/** Tells, from successive reads of a lease, whether its holder has stopped renewing it. It uses our own clock alone. */
export class LeaseObserver {
  /** The lease of the highest term yet seen. Its holder may still be writing when the bucket is lost or rewound. */
  latest: LeaseRecord | undefined;
  #lastRead: { readonly revision: number; readonly term: number | undefined; readonly since: number } | undefined;
  #connectedAt = 0;

  /** Returns how long the lease has been free. That is negative while its holder may still be leading. */
  observe({ record, revision }: LeaseEntry): number {
    if (this.#lastRead?.revision !== revision || this.#lastRead.term !== record?.term) {
      const isRenewed = record?.term === this.#lastRead?.term;
      if (record && (isRenewed || record.term >= (this.latest?.term ?? 0))) this.latest = record;
      this.#lastRead = { revision, term: record?.term, since: performance.now() };
    }
    const heldMs = this.latest && this.latest.holder !== null ? this.latest.ttlMs * LEASE_TIMING.expire : 0;
    return performance.now() - this.#lastRead.since - heldMs;
  }

  /** Returns how long the holder has surely been paused. That is negative while it may not be, or if that is not known. */
  pausedMs(): number {
    const { holder, term, pauseAfterMs } = this.latest ?? {};
    const read = this.#lastRead;
    if (!holder || pauseAfterMs === undefined || !read || read.term !== term) return Number.NEGATIVE_INFINITY;
    return performance.now() - Math.max(read.since, this.#connectedAt) - pauseAfterMs * PAUSE_MARGIN;
  }

  /** An outage of NATS cuts the holder off too, so it gets its time afresh. */
  reconnected(): void {
    this.#connectedAt = performance.now();
  }
}
