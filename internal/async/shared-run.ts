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
