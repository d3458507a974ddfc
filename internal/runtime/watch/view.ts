import type { Departure } from "../../../api/addresses.ts";
import { digestOf, type StateRecord } from "../records.ts";
import type { Gone } from "./changes.ts";
import { firstAfter } from "./first-after.ts";

/** A search for changes skips so many slots at a time where none of them has changed. */
const BLOCK = 64;

/** What is remembered of a record that has left the view. */
export interface Tombstone extends Gone {
  readonly version: bigint;
}

/** A key's place in the view. It keeps that place through every change, until its tombstone is forgotten. */
export interface Slot {
  /** The view's clock when the key was added. */
  readonly addedAt: number;
  changedAt: number;
  content: StateRecord | Tombstone;
  index: number;
}

/**
 * The records that one set of filters selects, and those that lately left it, in an order that changes do not disturb.
 * All subscribers with those filters share it. Its clock ticks once for each change.
 */
export class View {
  /** Tells this view from an earlier one of the same filters, whose clock meant something else. */
  readonly id: number;
  /** The version of its latest change, or that of its source when it was made. */
  version: bigint;
  /** The clock when it last took in a record that a list had brought. What changed by then counts as a replay. */
  loadedAt = 0;
  readonly #byKey = new Map<string, Slot>();
  /** The time of each deletion, the oldest first. */
  readonly #tombstones = new Map<Slot, number>();
  readonly #sum = Buffer.alloc(16);
  /** In the order of `addedAt`. A forgotten slot stays, as never changed, until the list is compacted. */
  #slots: Slot[] = [];
  /** The latest `changedAt` of each block of slots. */
  #blocks: number[] = [];
  #clock = 1;
  #forgottenThrough = 0;

  constructor(id: number, version: bigint) {
    this.id = id;
    this.version = version;
  }

  get clock(): number {
    return this.#clock;
  }

  /** Records and tombstones. */
  get size(): number {
    return this.#byKey.size;
  }

  /** The exclusive or of the records' digests. Two views with the same sum hold the same records. */
  get sum(): string {
    return this.#sum.toString("base64url");
  }

  /** Whether every deletion after this time is still known. */
  remembers(since: number): boolean {
    return since >= this.#forgottenThrough;
  }

  put(record: StateRecord): void {
    let slot = this.#byKey.get(record.key);
    if (slot?.content === record) return;
    if (!slot) {
      slot = { addedAt: this.#clock + 1, changedAt: 0, content: record, index: this.#slots.length };
      this.#slots.push(slot);
      this.#byKey.set(record.key, slot);
    } else if ("gone" in slot.content) this.#tombstones.delete(slot);
    else this.#toggleInSum(slot.content);
    this.#toggleInSum(record);
    this.#change(slot, record);
  }

  /** Does nothing if the view has no record of that key. */
  remove(key: string, version: bigint, departure: Departure | undefined, now: number, traceparent?: string): void {
    const slot = this.#byKey.get(key);
    if (!slot || "gone" in slot.content) return;
    const { workspace, topic, category, name, uid } = slot.content;
    this.#toggleInSum(slot.content);
    this.#tombstones.set(slot, now);
    const gone: Tombstone = { gone: true, key, workspace, topic, category, name, uid, version, departure };
    this.#change(slot, traceparent === undefined ? gone : { ...gone, traceparent });
  }

  /** Forgets the deletions from before `time`, and the oldest others until at most `spare` more than the records are left. */
  forget(time: number, spare: number): void {
    const limit = spare + this.#byKey.size - this.#tombstones.size;
    for (const [slot, deletedAt] of this.#tombstones) {
      if (deletedAt >= time && this.#tombstones.size <= limit) break;
      this.#tombstones.delete(slot);
      this.#byKey.delete(slot.content.key);
      this.#forgottenThrough = slot.changedAt;
      slot.changedAt = 0;
    }
    if (this.#slots.length > 2 * this.#byKey.size) this.#compact();
  }

  /** In order, the slots that were added after `after` and by `until`, and have changed after `since`. */
  *changes(since: number, after: number, until: number): Iterable<Readonly<Slot>> {
    for (let index = firstAfter(this.#slots, ({ addedAt }) => addedAt <= after); ; index++) {
      while ((this.#blocks[Math.floor(index / BLOCK)] ?? Number.POSITIVE_INFINITY) <= since) {
        index += BLOCK - (index % BLOCK);
      }
      const slot = this.#slots[index];
      if (!slot || slot.addedAt > until) return;
      if (slot.changedAt > since) yield slot;
    }
  }

  #change(slot: Slot, content: Slot["content"]): void {
    slot.content = content;
    slot.changedAt = ++this.#clock;
    this.#blocks[Math.floor(slot.index / BLOCK)] = slot.changedAt;
  }

  #toggleInSum(record: StateRecord): void {
    const digest = Buffer.from(digestOf(record), "base64url");
    for (let at = 0; at < this.#sum.length; at += 4) {
      this.#sum.writeInt32BE(this.#sum.readInt32BE(at) ^ digest.readInt32BE(at), at);
    }
  }

  #compact(): void {
    this.#slots = this.#slots.filter(({ changedAt }) => changedAt > 0);
    this.#blocks = new Array(Math.ceil(this.#slots.length / BLOCK)).fill(0);
    for (const [index, slot] of this.#slots.entries()) {
      const block = Math.floor(index / BLOCK);
      slot.index = index;
      this.#blocks[block] = Math.max(this.#blocks[block] ?? 0, slot.changedAt);
    }
  }
}
