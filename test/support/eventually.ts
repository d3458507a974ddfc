import { setTimeout as delay } from "node:timers/promises";

/** Tries until `check` neither throws nor returns `false`, and gives its result. Fails with its last failure. */
export async function eventually<Result>(
  check: () => Result | Promise<Result>,
  timeoutMs = 30_000,
  everyMs = 20,
): Promise<Result> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      const result = await check();
      if (result === false) throw new Error(`still false after ${timeoutMs} ms: ${check}`);
      return result;
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await delay(everyMs);
  }
}

/** Resolves with the error that `promise` rejects with. Within `eventually`, it takes the place of `rejects`. */
export function rejectionOf(promise: Promise<unknown>): Promise<Error> {
  return promise.then(
    (value) => Promise.reject(new Error("the promise resolved, and was expected to reject", { cause: value })),
    (error) => error,
  );
}
