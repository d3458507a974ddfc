export interface BackoffPolicy {
  readonly initialMs: number;
  readonly maxMs: number;
}

/** For a record whose handler failed. */
export const RECORD_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 300_000 };

/** For a server that is away: short enough that its return is noticed within seconds. */
export const SERVER_BACKOFF: BackoffPolicy = { initialMs: 100, maxMs: 5_000 };

/** The wait after the nth failure in a row: it doubles up to the cap, less up to a fifth at random. */
export function backoffMs({ initialMs, maxMs }: BackoffPolicy, failures: number): number {
  return jitter(Math.min(maxMs, initialMs * 2 ** (failures - 1)));
}

/** Spreads out timers that would otherwise fire together. Never longer than `ms`. */
export function jitter(ms: number): number {
  return ms * (1 - Math.random() / 5);
}
