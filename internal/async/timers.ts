import { delay } from "./platform.ts";

/** A timer set for longer than this fires at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Waits, and returns early, without an error, once `signal` aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return delay(Math.min(ms, MAX_TIMER_MS), signal);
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
