import { dequal } from "dequal/lite";
import type { Status } from "../../../../api/status.ts";
import type { Glob } from "../../../../api/workspaces.ts";
import { MAX_TIMER_MS, pause, Wakeup } from "../../../async/index.ts";
import { derive } from "../../../reader/derive.ts";
import { frozen } from "../../../reader/frozen.ts";
import { checkSnapshotOptions } from "../../../reader/options.ts";
import { type Present, withoutTrace } from "../../../reader/present.ts";
import { inKeyOrder, type Subscribe } from "../../../reader/topic-reader.ts";
import { Filter, type FilterOptions } from "../../../runtime/filter.ts";
import type { Observer } from "../../../runtime/subscription.ts";

/** Dynamo 1.0.2 uses the same value. */
const DEFAULT_DEBOUNCE_MS = 500;

export interface SnapshotOptions extends FilterOptions {
  /** How long to gather changes, counted from the first of them; 500 ms by default. */
  debounceMs?: number | undefined;
  /** Only this callback reports that the bus is away. Meanwhile the last snapshot stands. */
  onStatus?(status: Status): void;
  signal?: AbortSignal | undefined;
}

export interface WorkersSnapshot {
  /** Counts the snapshots of this iterator, from 1. */
  readonly sequence: number;
  readonly takenAt: Date;
  /** By workspace and name. The records are frozen, and a record that has not changed is the same object as before. */
  readonly workers: readonly Present<"workers">[];
}

export function workerSnapshots(
  subscribe: Subscribe,
  workspace: string | Glob,
  options: SnapshotOptions,
): AsyncIterableIterator<WorkersSnapshot> {
  checkSnapshotOptions(options);
  const { debounceMs = DEFAULT_DEBOUNCE_MS, onStatus, signal } = options;
  const current = new Map<string, Present<"workers">>();
  const changed = new Wakeup();
  let shown = new Map(current);

  const observer: Observer<"workers"> = (change) => {
    const last = shown.get(change.key);
    withoutTrace(change);
    if (change.gone) current.delete(change.key);
    else current.set(change.key, last && dequal(last, change) ? last : frozen(change));
    changed.fire();
  };
  const selector = { topic: "workers", workspace, filter: Filter.parse("workers", options) } as const;
  const subscription = subscribe(selector, observer as Observer, { onStatus, signal });
  const closed = subscription.signal;
  const isShown = (): boolean =>
    current.size === shown.size && [...current].every(([key, record]) => shown.get(key) === record);

  async function* snapshots(): AsyncGenerator<WorkersSnapshot, void> {
    await subscription.synced.catch(() => {});
    for (let sequence = 0; !closed.aborted; ) {
      if (sequence === 0 || !isShown()) {
        shown = new Map(current);
        yield { sequence: ++sequence, takenAt: new Date(), workers: inKeyOrder(shown.values()) };
      }
      while (isShown() && !closed.aborted) await changed.wait(MAX_TIMER_MS, closed);
      await pause(debounceMs, closed);
    }
  }
  return derive(snapshots(), () => subscription.close());
}
