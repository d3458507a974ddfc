import { LEASE_TIMING } from "./lease.ts";
import type { LeaseEntry, LeaseRecord } from "./lease-bucket.ts";

/** Tells, from successive reads of a lease, whether its holder has stopped renewing it. It uses our own clock alone. */
export class LeaseObserver {
  /** The lease of the highest term yet seen. Its holder may still be writing when the bucket is lost or rewound. */
  latest: LeaseRecord | undefined;
  #lastRead: { readonly revision: number; readonly term: number | undefined; readonly since: number } | undefined;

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
}
