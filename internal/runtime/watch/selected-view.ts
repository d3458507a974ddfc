import { WATCH_LIMITS } from "../../../api/watch.ts";
import type { TimeSlice } from "../../async/index.ts";
import { type Selector, selectsWorkspace } from "../feed.ts";
import type { FieldReader } from "../filter.ts";
import type { StateRecord } from "../records.ts";
import { departureOf, selects } from "../selection.ts";
import type { WorkspaceState } from "../workspace-state.ts";
import type { Versions } from "./versions.ts";
import { View } from "./view.ts";

/** One change of the keyed state. */
export interface RecordChange {
  readonly before: StateRecord | undefined;
  readonly after: StateRecord | undefined;
  readonly version: bigint;
  /** Reads the fields of `after`. */
  readonly read: FieldReader | undefined;
  readonly workspace: WorkspaceState | undefined;
  readonly now: number;
  readonly traceparent?: string | undefined;
}

/** A view that is kept equal to what a selector picks of the keyed state. */
export class SelectedView extends View {
  readonly selector: Selector;
  /** When a request last asked for it. */
  usedAt = 0;
  /** When a request last asked for a further page of a pass. */
  pagedAt = Number.NEGATIVE_INFINITY;
  readonly #firstVersion: bigint;
  readonly #unloaded: Iterator<StateRecord>[] = [];

  constructor(id: number, selector: Selector, versions: Versions) {
    super(id, versions.last);
    this.selector = selector;
    this.#firstVersion = versions.first;
  }

  /** No page may be made of it until it has loaded. */
  get isLoading(): boolean {
    return this.#unloaded.length > 0;
  }

  /** Adds the records that the workspace has already. `load` does the work. */
  include(workspace: WorkspaceState): void {
    this.#unloaded.push(workspace.candidates(this.selector)[Symbol.iterator]());
  }

  /** Looks at more of the included records, until the slice is over. Returns how many it has added. */
  load(slice: Pick<TimeSlice, "isOver">): number {
    const { size } = this;
    do {
      const next = this.#unloaded.at(-1)?.next();
      if (!next || next.done) this.#unloaded.pop();
      else if (selects(this.selector, next.value)) this.#add(next.value);
    } while (this.isLoading && !slice.isOver);
    if (this.size > size) this.loadedAt = this.clock;
    return this.size - size;
  }

  /** Returns whether the view has changed. */
  apply({ before, after, version, read, workspace, now, traceparent }: RecordChange): boolean {
    const { clock, selector } = this;
    const isSelected = after !== undefined && selects(selector, after, read);
    if (before && !isSelected) this.remove(before.key, version, departureOf(selector, after), now, traceparent);
    if (!selector.onePerWorkspace && isSelected) this.#add(after);
    // A workspace's first record stays its first until it is deleted.
    if (selector.onePerWorkspace && workspace && selectsWorkspace(selector, workspace.name)) {
      for (const first of workspace.candidates(selector)) this.#add(first);
    }
    if (this.clock !== clock) this.version = version;
    return this.clock !== clock;
  }

  /** No deletion expires by age while someone pages, or a slow subscriber would have to begin again and again. */
  sweep(now: number): void {
    const expiry = now - WATCH_LIMITS.historyMs;
    this.forget(this.pagedAt < expiry ? expiry : Number.NEGATIVE_INFINITY, WATCH_LIMITS.deletions);
  }

  #add(record: StateRecord): void {
    if (record.version < this.#firstVersion) record.version = this.#firstVersion;
    this.put(record);
  }
}
