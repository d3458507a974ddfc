import { setMaxListeners } from "node:events";

/**
 * A controller that aborts when any parent does. Unlike `AbortSignal.any` on Node 20, it leaves nothing on a
 * long-lived parent once it has aborted.
 */
export function childController(...parents: readonly AbortSignal[]): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  for (const parent of parents) {
    if (parent.aborted) child.abort(parent.reason);
    else parent.addEventListener("abort", () => child.abort(parent.reason), { signal: child.signal });
  }
  return child;
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve());
  });
}
