import { pause } from "./timers.ts";
import type { Wakeup } from "./wakeup.ts";

export interface EveryOptions {
  /** Once it aborts, no further run begins, and `every` resolves. */
  readonly signal: AbortSignal;
  /** Firing it cuts a wait short. */
  readonly wakeup?: Wakeup;
  /** Begins with a wait. By default the first run begins at once. */
  readonly waitFirst?: boolean;
}

/**
 * Runs `work` again and again, with a wait between the end of one run and the start of the next. An interval that is a
 * function is asked before each wait. If `work` throws, `every` rejects.
 */
export async function every(
  intervalMs: number | (() => number),
  work: () => unknown,
  { signal, wakeup, waitFirst = false }: EveryOptions,
): Promise<void> {
  const wait = (): Promise<void> => {
    const ms = typeof intervalMs === "number" ? intervalMs : intervalMs();
    return wakeup ? wakeup.wait(ms, signal) : pause(ms, signal);
  };
  if (waitFirst) await wait();
  while (!signal.aborted) {
    await work();
    await wait();
  }
}
