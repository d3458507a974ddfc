import { type BackoffPolicy, backoffMs, SERVER_BACKOFF } from "./backoff.ts";
import { pause } from "./timers.ts";

export interface RetryOptions {
  /** Once it aborts, no further attempt begins, and `retry` rejects with its reason. */
  readonly signal?: AbortSignal | undefined;
  /** `SERVER_BACKOFF` by default. */
  readonly backoff?: BackoffPolicy;
  /** Called after each failure. It throws to give up, and may return a wait to use in place of `waitMs`. */
  onFailure?(error: unknown, context: { readonly attempt: number; readonly waitMs: number }): Wait | Promise<Wait>;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a callback that returns nothing must fit
type Wait = number | undefined | void;

/** Runs `work` until it succeeds, with a backoff after each failure. The first attempt is number 1. */
export async function retry<Result>(
  work: (attempt: number) => Promise<Result>,
  { signal, backoff = SERVER_BACKOFF, onFailure }: RetryOptions,
): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    signal?.throwIfAborted();
    try {
      return await work(attempt);
    } catch (error) {
      const waitMs = backoffMs(backoff, attempt);
      await pause((await onFailure?.(error, { attempt, waitMs })) ?? waitMs, signal);
    }
  }
}
