import { allowListeners } from "./platform.ts";

const listenersOf = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` once `signal` has aborted, unless `until` aborts first, which leaves nothing on `signal`.
 * The `signal` option of `addEventListener` would do, but Node 20 forgets it at the next garbage collection, and warns
 * of the eleventh listener.
 */
export function onAbort(signal: AbortSignal, listener: () => void, until: AbortSignal): void {
  if (until.aborted) return;
  if (signal.aborted) {
    listener();
    return;
  }
  addUntil(until, listenersOf.get(signal) ?? listenTo(signal), listener);
}

/** Like `onAbort`, for a signal that has not aborted, and cheaper. It returns the function that removes the listener. */
export function listenForAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersOf.get(signal) ?? listenTo(signal);
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Keeps an item in a set until `signal` aborts. */
export function addUntil<Item>(signal: AbortSignal | undefined, set: Set<Item>, item: Item): void {
  if (signal?.aborted) return;
  set.add(item);
  signal?.addEventListener("abort", () => set.delete(item));
}

function listenTo(signal: AbortSignal): Set<() => void> {
  const listeners = new Set<() => void>();
  listenersOf.set(signal, listeners);
  signal.addEventListener("abort", () => {
    for (const listener of listeners) listener();
  });
  return listeners;
}

/** A controller whose signal takes any number of listeners, and aborts when its parent does, if it has one. */
export function childController(parent?: AbortSignal): AbortController {
  const child = new AbortController();
  allowListeners(child.signal);
  if (parent) onAbort(parent, () => child.abort(parent.reason), child.signal);
  return child;
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal.aborted) resolve();
    else signal.addEventListener("abort", () => resolve());
  });
}
