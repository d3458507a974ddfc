import { setTimeout as delay } from "node:timers/promises";

export interface BackoffPolicy {
  readonly initialMs: number;
  readonly maxMs: number;
}

/** For a record whose handler failed. */
export const RECORD_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 300_000 };

/** For a server that is away: short enough that its return is noticed within seconds. */
export const SERVER_BACKOFF: BackoffPolicy = { initialMs: 100, maxMs: 5_000 };

/** A timer set for longer than this fires at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** The wait after the nth failure in a row: it doubles up to the cap, less up to a fifth at random. */
export function backoffMs({ initialMs, maxMs }: BackoffPolicy, failures: number): number {
  return jitter(Math.min(maxMs, initialMs * 2 ** (failures - 1)));
}

/** Spreads out timers that would otherwise fire together. Never longer than `ms`. */
export function jitter(ms: number): number {
  return ms * (1 - Math.random() / 5);
}

/** Waits, and returns early, without an error, once `signal` aborts. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await delay(Math.min(ms, MAX_TIMER_MS), undefined, { signal }).catch(() => {});
}

/** Waits for `work` to settle either way, but no longer than `ms`. Says whether it did, and leaves no timer behind. */
export async function settledWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const expired = new Promise<boolean>((resolve) => {
    timer = setTimeout(resolve, Math.min(ms, MAX_TIMER_MS), false);
  });
  const settled = await Promise.race([expired, Promise.allSettled([work]).then(() => true)]);
  clearTimeout(timer);
  return settled;
}
