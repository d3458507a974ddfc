import type { Address, Departure } from "../../../api/addresses.ts";
import { type Entry, goneEntry, withTrace } from "../../runtime/feed.ts";

/** What is remembered of a record that was passed on: enough to recognise a repeat, and to make its gone entry. */
export interface HeldRecord {
  readonly key: string;
  readonly address: Address;
  readonly uid: string;
  readonly digest: string;
}

/** The records that a subscriber has from one source. It passes on only the difference that a replay makes. No I/O. */
export class HeldRecords {
  readonly #pass: (entry: Entry) => void;
  /** Those that the latest replay, or a change after it, has given. */
  #confirmed = new Map<string, HeldRecord>();
  #unconfirmed = new Map<string, HeldRecord>();

  constructor(pass: (entry: Entry) => void) {
    this.#pass = pass;
  }

  get size(): number {
    return this.#confirmed.size + this.#unconfirmed.size;
  }

  /** The records that have not come again since the last `reset`. */
  get missing(): HeldRecord[] {
    return [...this.#unconfirmed.values()];
  }

  get hasMissing(): boolean {
    return this.#unconfirmed.size > 0;
  }

  /** A whole replay begins. */
  reset(): void {
    for (const [key, record] of this.#unconfirmed) this.#confirmed.set(key, record);
    this.#unconfirmed = this.#confirmed;
    this.#confirmed = new Map();
  }

  /** With `isRepeated`, the entry is passed on even if its digest is the one that is held. */
  put(entry: Entry & HeldRecord, isRepeated = false): void {
    const { key, address, uid, digest } = entry;
    const held = this.#confirmed.get(key) ?? this.#unconfirmed.get(key);
    this.#unconfirmed.delete(key);
    this.#confirmed.set(key, { key, address, uid, digest });
    if (held?.digest !== digest || isRepeated) this.#pass(entry);
  }

  /** Passes a gone on only if its record is held. */
  remove(gone: Entry): void {
    if (this.#confirmed.delete(gone.key) || this.#unconfirmed.delete(gone.key)) this.#pass(gone);
  }

  drop({ key, address, uid }: HeldRecord, departure?: Departure, traceparent?: string): void {
    this.remove(withTrace(goneEntry(key, address, uid, departure), traceparent));
  }
}
