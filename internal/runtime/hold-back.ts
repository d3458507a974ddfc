import type { ObjectChange, WatchSink } from "./source.ts";

/**
 * Keeps each unfinished object from `sink` until its next change, or until the time that `heldForMs` gives is over.
 * A held change is only delayed, so whatever the sink has under that name stays. Nothing is passed on after `signal` aborts.
 */
export function holdingBack(sink: WatchSink, heldForMs: (body: unknown) => number, signal: AbortSignal): WatchSink {
  const timers = new Map<string, NodeJS.Timeout>();
  signal.addEventListener("abort", () => {
    for (const timer of timers.values()) clearTimeout(timer);
  });

  function passes(change: ObjectChange): boolean {
    const ms = change.body === undefined ? 0 : heldForMs(change.body);
    if (ms === 0 && timers.size === 0) return true;
    const key = `${change.workspace}/${change.name}`;
    clearTimeout(timers.get(key));
    timers.delete(key);
    if (ms === 0) return true;
    const release = (): void => {
      timers.delete(key);
      sink.changed([change]);
    };
    timers.set(key, setTimeout(release, ms));
    return false;
  }

  return { changed: (batch) => sink.changed(batch.filter(passes)), healthChanged: () => sink.healthChanged() };
}
