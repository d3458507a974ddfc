import { CommandError } from "../../../api/errors.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import type { Selector } from "../feed.ts";
import { MultiMap } from "../multi-map.ts";
import type { RecordChange, SelectedView } from "./selected-view.ts";

/** A view that was asked for this lately is in use, and is not dropped to make room for another. */
const IN_USE_MS = 5_000;
/** A `get` leaves a view behind, so there is room for more of them than there may be waiting requests. */
const MAX_VIEWS = 2 * WATCH_LIMITS.waiting;
/** Filters and globs can select the same records many times over. Together their views may hold this many. */
export const OVERLAP = { slots: 250_000, timesTheLargest: 6 };
/** Views that were admitted may grow by this factor past that limit. */
export const GROWTH = 1.25;

/**
 * The views of one workspace's topic, or those of all globs. A change is shown only to the views that could hold it.
 * Past a limit, the views that were used longest ago are dropped. Their subscribers resume by the sum of digests, or replay.
 */
export class ViewSet {
  /** By scope. */
  readonly #views = new Map<string, SelectedView>();
  /** Those of them that can overlap without bound, and that cost something at each change. */
  readonly #filtered = new Map<string, SelectedView>();
  readonly #byAddress = new MultiMap<string, SelectedView>();
  readonly #isWaitedOn: (view: SelectedView) => boolean;
  #filtersLength = 0;
  #isFull = false;

  constructor(isWaitedOn: (view: SelectedView) => boolean) {
    this.#isWaitedOn = isWaitedOn;
  }

  get size(): number {
    return this.#views.size;
  }

  get(scope: string): SelectedView | undefined {
    return this.#views.get(scope);
  }

  values(): Iterable<SelectedView> {
    return this.#views.values();
  }

  /** Throws a CommandError if there is no room. */
  add(scope: string, view: SelectedView, now: number): void {
    const isFiltered = view.selector.filter !== undefined || typeof view.selector.workspace !== "string";
    const { selectors, selectorsLength } = WATCH_LIMITS;
    const hasRoom = (): boolean =>
      this.#views.size < MAX_VIEWS &&
      (!isFiltered || (this.#filtered.size < selectors && this.#filtersLength < selectorsLength && !this.#overlaps()));
    if (!hasRoom() && !this.#isFull) this.#dropUnused(now - IN_USE_MS);
    if (!hasRoom()) {
      // Until the next sweep, so that a refusal costs no search for views to drop.
      this.#isFull = true;
      throw new CommandError("rate-limited", "too many different filters are followed in this workspace; share some");
    }
    this.#views.set(scope, view);
    if (isFiltered) this.#filtered.set(scope, view);
    this.#filtersLength += view.selector.filter?.length ?? 0;
    this.#byAddress.add(addressOf(view.selector), view);
  }

  /** Calls `changed` for each view that the change has altered. */
  apply(change: RecordChange, changed: (view: SelectedView) => void): void {
    const { before, after } = change;
    const addresses = ["", addressOf({ name: (after ?? before)?.name })];
    for (const category of new Set([before?.category, after?.category])) {
      if (category !== undefined) addresses.push(addressOf({ category }));
    }
    for (const address of addresses)
      for (const view of this.#byAddress.get(address)) if (view.apply(change)) changed(view);
  }

  /**
   * Forgets old deletions and unused views. Anyone can make any number of empty views, so those go as soon as they were
   * not used since the `previous` sweep. Calls `dropped` for a view that had to go although it is in use.
   */
  sweep(now: number, previous: number, dropped: (view: SelectedView) => void): void {
    this.#isFull = false;
    this.#dropUnused(now - WATCH_LIMITS.historyMs, previous);
    for (const view of this.#views.values()) view.sweep(now);
    // Views can grow past the limit after they were admitted. The newest then go first.
    if (this.#overlaps()) this.#dropUnused(now - IN_USE_MS);
    for (const [scope, view] of this.#overlaps(GROWTH) ? [...this.#filtered].reverse() : []) {
      if (!this.#overlaps(GROWTH)) break;
      this.#drop(scope, view);
      dropped(view);
    }
  }

  #overlaps(tolerance = 1): boolean {
    let [slots, largest] = [0, 0];
    for (const { size } of this.#filtered.values()) [slots, largest] = [slots + size, Math.max(largest, size)];
    return slots > tolerance * (OVERLAP.slots + OVERLAP.timesTheLargest * largest);
  }

  #dropUnused(since: number, sinceIfEmpty = since): void {
    for (const [scope, view] of this.#views) {
      const isEmpty = view.size === 0 && !view.isLoading;
      if (view.usedAt < (isEmpty ? sinceIfEmpty : since) && !this.#isWaitedOn(view)) this.#drop(scope, view);
    }
  }

  #drop(scope: string, view: SelectedView): void {
    this.#views.delete(scope);
    this.#filtered.delete(scope);
    this.#filtersLength -= view.selector.filter?.length ?? 0;
    this.#byAddress.delete(addressOf(view.selector), view);
  }
}

function addressOf({ name, category }: Pick<Selector, "name" | "category">): string {
  if (name !== undefined) return `name ${name}`;
  return category === undefined ? "" : `category ${category}`;
}
