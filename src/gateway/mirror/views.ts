import { CommandError } from "../../../api/errors.ts";
import { GATEWAY_LIMITS } from "../../../api/gateway.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { eachInSlices } from "../../../internal/async/index.ts";
import { GROWTH, OVERLAP } from "../../../internal/runtime/watch/view-set.ts";
import { lazyChange } from "./record.ts";
import { EVERYTHING, type Selection } from "./selection.ts";
import { Users } from "./users.ts";
import type { Batch } from "./version-order.ts";
import { View } from "./view.ts";

interface Filtered {
  readonly view: View;
  readonly users: Users;
  readonly loaded: Promise<void>;
}

/** The views of one replay of a mirror: one of all its records, and one for each selection that callers use. */
export class Views {
  readonly all: View;
  readonly #id: string;
  readonly #filtered = new Map<string, Filtered>();
  /** `all` and the filtered views, those that are loading too. */
  readonly #every = new Set<View>();
  #applying = Promise.resolve();
  #isExact = false;

  constructor(id: string) {
    this.#id = id;
    this.all = new View(id, EVERYTHING);
    this.all.state = "stale";
    this.#every.add(this.all);
  }

  /** The view is kept until `signal` aborts. Throws a CommandError if there is no room for a new one. */
  async open(selection: Selection, signal: AbortSignal): Promise<View> {
    if (selection.id === EVERYTHING.id) return this.all;
    const filtered = this.#filtered.get(selection.id) ?? this.#add(selection);
    filtered.users.add(signal);
    await filtered.loaded;
    return filtered.view;
  }

  /** Give it one batch at a time. */
  apply(batch: Batch): Promise<void> {
    this.#applying = this.#apply(batch);
    return this.#applying;
  }

  /** The leader has moved on to this version without saying what happened on the way, since it came to the same. */
  skip(version: bigint): void {
    for (const view of this.#every) {
      view.checkpoint();
      view.skip(version);
    }
  }

  setState(state: "synced" | "stale" | "closed"): void {
    for (const view of this.#every) {
      if (view.state === state || (view.state === "loading" && state !== "closed")) continue;
      view.state = state;
      view.notify();
    }
  }

  /** Forgets old deletions and unused views. Views can grow past the limit after they were made; the newest then go. */
  sweep(): void {
    for (const view of this.#every) view.sweep(performance.now());
    this.#dropIdle(GATEWAY_LIMITS.lingerMs);
    for (const id of [...this.#filtered.keys()].reverse()) {
      if (this.#fullness() <= GROWTH) break;
      this.#drop(id);
    }
  }

  /** A batch that does not follow the last in strict order, such as a replay, ends every view's history. */
  async #apply({ records, position, isExact }: Batch): Promise<void> {
    const last = this.all.position;
    const follows = last > 0n && records.every(({ version }, at) => version > (records[at - 1]?.version ?? last));
    for (const view of this.#every) if (view.state === "synced") view.state = "changing";
    const now = performance.now();
    await eachInSlices(records, (record) => {
      const change = lazyChange(record);
      for (const view of this.#every) view.apply(record, change, now);
    });
    this.#isExact = isExact;
    for (const view of this.#every) {
      view.commit(position, isExact);
      if (!follows) view.forgetHistory();
      if (view.state === "changing") view.state = "synced";
      view.notify();
    }
  }

  #add(selection: Selection): Filtered {
    const isFull = (): boolean => this.#filtered.size >= WATCH_LIMITS.selectors || this.#fullness() > 1;
    if (isFull()) this.#dropIdle(0);
    if (isFull()) {
      throw new CommandError("rate-limited", "too many different filters are followed in this workspace; share some");
    }
    const view = new View(this.#id, selection);
    this.#every.add(view);
    const filtered = { view, users: new Users(), loaded: this.#load(view) };
    this.#filtered.set(selection.id, filtered);
    return filtered;
  }

  /** The view gets the batches that come meanwhile, so a slow filter delays nobody else. */
  async #load(view: View): Promise<void> {
    await eachInSlices(this.all.records(), (record) => {
      if (view.state === "loading") view.apply(record, lazyChange(record), 0);
    });
    await this.#applying;
    view.commit(this.all.position, this.#isExact);
    view.forgetHistory();
    if (view.state === "loading") view.state = this.all.state;
  }

  /** The filtered views' records, or else their selectors' text, as a share of what they may have together. */
  #fullness(): number {
    let [slots, length] = [0, 0];
    for (const [id, { view }] of this.#filtered) [slots, length] = [slots + view.size, length + id.length];
    const mostSlots = OVERLAP.slots + OVERLAP.timesTheLargest * this.all.size;
    return Math.max(slots / mostSlots, length / WATCH_LIMITS.selectorsLength);
  }

  #dropIdle(forMs: number): void {
    for (const [id, { users }] of this.#filtered) if (users.isIdleFor(forMs)) this.#drop(id);
  }

  #drop(id: string): void {
    const view = this.#filtered.get(id)?.view;
    this.#filtered.delete(id);
    if (!view) return;
    this.#every.delete(view);
    view.state = "closed";
    view.notify();
  }
}
