import { crc32 } from "node:zlib";
import { type Address, type Departure, goneData, idOfName, recordKey } from "../../../api/addresses.ts";
import { contractCategory } from "../../../api/contracts.ts";
import { type AnyChange, formatOf } from "../../../api/topics.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { inKeyOrder } from "../../../internal/reader/topic-reader.ts";
import { firstAfter } from "../../../internal/runtime/watch/first-after.ts";
import type { MirroredRecord } from "./record.ts";
import type { Selection } from "./selection.ts";

/** The text of remembered deletions, beyond that of the records that exist. */
const DELETED_LENGTH = 16 * 2 ** 20;
const MAX_CHECKPOINTS = 1_024;

/** A key's latest state in a view. */
export interface Entry {
  readonly version: bigint;
  /** The version at which the key entered the view. */
  readonly addedAt: bigint;
  /** Of a key that has left, this is the last state that it had in the view. */
  readonly record: MirroredRecord;
  /** If the key has left: the change that says so, as JSON. */
  readonly gone?: string;
  /** If the key has left: the context of that change. */
  readonly traceparent?: string;
}

/** The context of the entry's change. It is for a caller that follows, and not for a replay. */
export function traceOf({ record, gone, traceparent }: Entry): string | undefined {
  return gone === undefined ? record.traceparent : traceparent;
}

/** A place in the log. It is emptied when its key changes again, so that no old state stays in memory. */
interface Slot {
  readonly version: bigint;
  entry: Entry | undefined;
}

/**
 * The records that one selection picks, and the latest change of each key in the order of versions. All callers with that
 * selection share it, and each keeps only a position: the version up to which it has every change. It does no I/O.
 */
export class View {
  readonly selection: Selection;
  /** Equal for the views that may resume each other's callers, in any gateway. */
  readonly scope: number;
  /** Called after each batch, and at each new state. */
  readonly listeners = new Set<() => void>();
  position = 0n;
  /** `changing`: a batch is partly applied. `closed`: it will never change again. */
  state: "loading" | "synced" | "changing" | "stale" | "closed" = "loading";
  readonly #live = new Map<string, Slot>();
  /** The oldest first. */
  readonly #deleted = new Map<string, { readonly slot: Slot; readonly at: number }>();
  /** The latest odd numbers that `checkpoint` has given. */
  readonly #checkpoints = new Set<bigint>();
  #log: Slot[] = [];
  #sortedKeys: readonly string[] = [];
  #hasNewKeys = false;
  /** The length of the deleted records' text, less that of the others. */
  #deletedExcess = 0;
  #forgottenThrough = 0n;
  /** Before this version, another gateway may have passed on a record that this view never held. */
  #skippedThrough = 0n;
  /** At `position`, it had exactly the leader's records. */
  #isExact = false;

  constructor(mirrorId: string, selection: Selection) {
    this.selection = selection;
    this.scope = crc32(mirrorId + selection.id);
  }

  /** Records and remembered deletions. */
  get size(): number {
    return this.#live.size + this.#deleted.size;
  }

  /** The version of the latest change, which may be far behind `position`. */
  get changedAt(): bigint {
    return this.#log.at(-1)?.version ?? 0n;
  }

  /** By key. Where a name can repeat, only the key tells the kinds apart, so those few records are searched. */
  named({ workspace, topic, name }: Address): MirroredRecord[] {
    if (formatOf(topic).category?.identifies)
      return inKeyOrder([...this.records()].filter((each) => each.name === name));
    return [this.#live.get(recordKey(workspace, idOfName(name)))?.entry?.record ?? []].flat();
  }

  notify(): void {
    for (const listener of this.listeners) listener();
  }

  /** It sees the changes that are made while it runs. */
  *records(): Iterable<MirroredRecord> {
    for (const { entry } of this.#live.values()) if (entry) yield entry.record;
  }

  /** Whether a caller that has followed this very view can go on from there. */
  remembers(position: bigint): boolean {
    return this.state !== "closed" && position >= this.#forgottenThrough;
  }

  /**
   * The position from which a caller can go on, whichever gateway gave it this number; undefined if it needs a replay.
   * A caller may hold a key that this view has skipped, unless both had exactly the leader's records at that position.
   */
  resume(given: bigint): bigint | undefined {
    const position = given - (given % 2n);
    const isComplete = position >= this.#skippedThrough || this.#checkpoints.has(given);
    return isComplete && this.remembers(position) && position <= this.position ? position : undefined;
  }

  /**
   * The number for a caller that has all of the view. If that is exactly what the leader had, it is the odd number after
   * the position, which no record has. So a list can be watched on from, however many other records change meanwhile.
   */
  checkpoint(): bigint {
    if (!this.#isExact) return this.position;
    const [oldest = 0n] = this.#checkpoints.add(this.position + 1n);
    if (this.#checkpoints.size > MAX_CHECKPOINTS) this.#checkpoints.delete(oldest);
    return this.position + 1n;
  }

  /** Notes that states before this version may have passed unseen. */
  skip(version: bigint): void {
    if (version > this.#skippedThrough) this.#skippedThrough = version;
  }

  /** Takes the next state of a record. Callers see it after `commit`. */
  apply(record: MirroredRecord, change: () => AnyChange, now: number): void {
    const { key, version, traceparent } = record;
    const before = this.#live.get(key)?.entry;
    const departure = record.gone ? undefined : this.selection.departureOf(record, change);
    if (!record.gone && !departure) {
      this.#hasNewKeys ||= !before;
      this.#live.set(key, this.#append(key, { version, addedAt: before?.addedAt ?? version, record }));
      this.#deletedExcess -= record.json.length;
    } else if (before) {
      const gone = departure ? goneJson(before.record, departure) : record.json;
      const entry = { ...before, version, gone, ...(traceparent && { traceparent }) };
      this.#deleted.set(key, { slot: this.#append(key, entry), at: now });
      this.#deletedExcess += before.record.json.length;
    } else {
      this.skip(version);
    }
  }

  commit(position: bigint, isExact: boolean): void {
    this.position = position;
    this.#isExact = isExact;
    if (this.#log.length > 2 * this.size) this.#log = this.#log.filter(({ entry }) => entry);
  }

  /** Forgets how the records came to be, so that every earlier position needs a replay. */
  forgetHistory(): void {
    for (const key of this.#deleted.keys()) this.#remove(key);
    this.#log = [];
    this.#checkpoints.clear();
    this.#forgottenThrough = this.position;
  }

  /** Forgets the deletions that are too old, or too many. */
  sweep(now: number): void {
    for (const [key, { slot, at }] of this.#deleted) {
      const hasRoom =
        this.#deletedExcess <= DELETED_LENGTH && this.#deleted.size <= WATCH_LIMITS.deletions + this.#live.size;
      if (hasRoom && at > now - WATCH_LIMITS.historyMs) break;
      this.#forgottenThrough = slot.version;
      this.#remove(key);
    }
  }

  /** The latest change of each key that has changed after `since`, by version. Do not keep it across an `await`. */
  *changesAfter(since: bigint): Iterable<Entry> {
    const log = this.#log;
    for (let index = firstAfter(log, ({ version }) => version <= since); index < log.length; index++) {
      const entry = log[index]?.entry;
      if (entry && entry.version <= this.position) yield entry;
    }
  }

  /**
   * By key, the records after `key` that were in the view at `position` and still are, each in its latest state. Leave
   * `key` out to begin. Do not keep it across an `await`.
   */
  *recordsAfter(key: string | undefined, position: bigint): Iterable<Entry> {
    if (key === undefined && this.#hasNewKeys) {
      this.#sortedKeys = [...this.#live.keys()].sort();
      this.#hasNewKeys = false;
    }
    const keys = this.#sortedKeys;
    for (let index = firstAfter(keys, (each) => each <= (key ?? "")); index < keys.length; index++) {
      const entry = this.#live.get(keys[index] ?? "")?.entry;
      if (entry && entry.addedAt <= position) yield entry;
    }
  }

  #append(key: string, entry: Entry): Slot {
    const slot = { version: entry.version, entry };
    const live = this.#live.get(key);
    this.#deletedExcess += live?.entry?.record.json.length ?? 0;
    if (live) live.entry = undefined;
    if (entry.gone !== undefined) this.#live.delete(key);
    this.#remove(key);
    this.#log.push(slot);
    return slot;
  }

  /** Forgets a deletion, if there is one. */
  #remove(key: string): void {
    const slot = this.#deleted.get(key)?.slot;
    this.#deletedExcess -= slot?.entry?.record.json.length ?? 0;
    if (slot) slot.entry = undefined;
    this.#deleted.delete(key);
  }
}

function goneJson({ json, topic, key }: MirroredRecord, departure: Departure): string {
  const last: AnyChange = JSON.parse(json);
  const { workspace, name, uid } = last;
  const category =
    "contractName" in last ? contractCategory(last.contractName) : "kind" in last ? last.kind : undefined;
  return JSON.stringify({ ...goneData({ workspace, topic, category, name }, uid, departure), key });
}
