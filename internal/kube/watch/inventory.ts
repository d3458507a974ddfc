import type { KubeObject, Metadata, WatchEvent } from "./list-watch.ts";

/** An object's new state. `body` is undefined once it is gone. */
export interface KeyedChange {
  readonly key: string;
  readonly uid: string;
  readonly body: KubeObject | undefined;
}

/** Names an object within its collection, or leaves it out by returning undefined. */
export type KeyOf = (metadata: Metadata) => string | undefined;

interface Entry {
  uid: string;
  version: string;
  /** The number of the latest list that had the object. */
  list: number;
}

/** Remembers the UID and version of each object that was passed on, in order to tell what differs. It holds no bodies. */
export class Inventory {
  readonly #keyOf: KeyOf;
  readonly #entries = new Map<string, Entry>();
  #list = 0;

  constructor(keyOf: KeyOf) {
    this.#keyOf = keyOf;
  }

  beginList(): void {
    this.#list += 1;
  }

  /** Adds to `changes` each object of a page that differs from what is held, and to `unchanged` each other one. */
  comparePage(objects: readonly KubeObject[], changes: KeyedChange[], unchanged?: KeyedChange[]): void {
    for (const body of objects) {
      const { metadata } = body;
      const key = this.#keyOf(metadata);
      if (key === undefined) continue;
      const entry = this.#entries.get(key);
      if (entry) entry.list = this.#list;
      (isCurrent(entry, metadata) ? unchanged : changes)?.push({ key, uid: metadata.uid, body });
    }
  }

  /** Adds to `changes` a deletion for each object that no page had. Call only after the last page. */
  endList(changes: KeyedChange[]): void {
    for (const [key, { uid, list }] of this.#entries) {
      if (list !== this.#list) changes.push({ key, uid, body: undefined });
    }
  }

  commit(changes: readonly KeyedChange[]): void {
    for (const change of changes) this.#record(change);
  }

  /** Commits a watch's events, and returns those that change what is held. */
  follow(events: readonly WatchEvent[]): KeyedChange[] {
    const changes: KeyedChange[] = [];
    for (const { type, object } of events) {
      if (type === "BOOKMARK") continue;
      const { metadata } = object;
      const key = this.#keyOf(metadata);
      if (key === undefined) continue;
      const entry = this.#entries.get(key);
      if (type === "DELETED" ? !entry : isCurrent(entry, metadata)) continue;
      const change = { key, uid: metadata.uid, body: type === "DELETED" ? undefined : object };
      this.#record(change, entry);
      changes.push(change);
    }
    return changes;
  }

  /** Makes the next list pass on every object, and a deletion for each key of `alsoHeld` that the list lacks. */
  invalidate(alsoHeld: readonly KeyedChange[] = []): void {
    for (const { key, uid } of alsoHeld) this.#entries.set(key, { uid, version: "", list: 0 });
    for (const entry of this.#entries.values()) entry.version = "";
  }

  #record({ key, uid, body }: KeyedChange, entry = this.#entries.get(key)): void {
    if (!body) this.#entries.delete(key);
    else if (!entry) this.#entries.set(key, { uid, version: body.metadata.resourceVersion, list: this.#list });
    else {
      if (entry.uid !== uid) entry.uid = uid;
      entry.version = body.metadata.resourceVersion;
    }
  }
}

function isCurrent(entry: Entry | undefined, { uid, resourceVersion }: Metadata): boolean {
  return entry?.version === resourceVersion && entry.uid === uid;
}
