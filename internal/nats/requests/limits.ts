import type { RequestLimits } from "./shares.ts";

const MIB = 2 ** 20;

/** Requests for a status or a scope. Each reader of the stream sends one about every 2 s. */
export const STATUS_REQUESTS: RequestLimits = {
  waiting: 5_000,
  waitingBytes: 8 * MIB,
  burst: 10_000,
  perSecond: 5_000,
};

/** Writes have a lower rate of their own, which applies once they are known to be this leader's. */
export const WRITE_REQUESTS: RequestLimits = {
  waiting: 2_000,
  waitingBytes: 32 * MIB,
  burst: 5_000,
  perSecond: 2_000,
};

/** `status`, `explain`, `forget` and service discovery, which people ask for. */
export const ADMIN_REQUESTS: RequestLimits = { waiting: 500, waitingBytes: 2 * MIB, burst: 500, perSecond: 100 };

/** The questions of all other leaders together. Each asks once for a check of the stream, so at most 50 times a second. */
export const WRITTEN_REQUESTS: RequestLimits = { waiting: 200, waitingBytes: 2 * MIB, burst: 500, perSecond: 500 };
