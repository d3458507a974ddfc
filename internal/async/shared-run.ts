import { pause } from "./timers.ts";

/** A paced run rests so many times as long as it took. */
const REST = 4;

/** Like `sharedRun`, for costly work that anyone may ask for: however often they ask, it runs a fifth of the time at most. */
export function pacedRun<Result>(work: () => Promise<Result>, signal: AbortSignal): () => Promise<Result> {
  let restsUntil = 0;
  return sharedRun(async () => {
    if (restsUntil > performance.now()) await pause(restsUntil - performance.now(), signal);
    const start = performance.now();
    return work().finally(() => (restsUntil = start + (1 + REST) * (performance.now() - start)));
  });
}

/**
 * Makes a function that resolves with a run of `work` that began after the call. Runs never overlap, and all who call
 * during one run share the next.
 */
export function sharedRun<Result>(work: () => Promise<Result>): () => Promise<Result> {
  let previous: Promise<unknown> = Promise.resolve();
  let next: Promise<Result> | undefined;
  return () => {
    if (!next) {
      next = previous.then(() => {
        next = undefined;
        return work();
      });
      previous = next.catch(() => {});
    }
    return next;
  };
}
