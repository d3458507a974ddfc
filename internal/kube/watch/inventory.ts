import type { KubeObject, Metadata, Page, WatchEvent } from "./list-watch.ts";

/** An object's new state. `body` is undefined once it is gone. */
export interface KeyedChange {
  readonly partition: string;
  readonly name: string;
  readonly uid: string;
  readonly body: KubeObject | undefined;
  /** What `body` was parsed from, if the query `wantsText`. */
  readonly text?: string | undefined;
}

/** Gives the part of a collection in which the object's name is unique, or leaves it out by returning undefined. */
export type PartitionOf = (metadata: Metadata) => string | undefined;

interface Entry {
  uid: string;
  version: string;
  /** The number of the latest list that had the object. */
  list: number;
}

/** Remembers the UID and version of each object that was passed on, in order to tell what differs. It holds no bodies. */
export class Inventory {
  readonly #partitionOf: PartitionOf;
  /** By partition and then name, so that an object needs no key beside the name that its record has too. */
  readonly #partitions = new Map<string, Map<string, Entry>>();
  #list = 0;

  constructor(partitionOf: PartitionOf) {
    this.#partitionOf = partitionOf;
  }

  beginList(): void {
    this.#list += 1;
  }

  /** Adds to `changes` each object of a page that differs from what is held, and to `unchanged` each other one. */
  comparePage({ objects, texts }: Page, changes: KeyedChange[], unchanged?: KeyedChange[]): void {
    for (const [index, body] of objects.entries()) {
      const { metadata } = body;
      const { name, uid } = metadata;
      const partition = this.#partitionOf(metadata);
      if (partition === undefined) continue;
      const entry = this.#entryOf(partition, name);
      if (entry) entry.list = this.#list;
      (isCurrent(entry, metadata) ? unchanged : changes)?.push({ partition, name, uid, body, text: texts[index] });
    }
  }

  /** Adds to `changes` a deletion for each object that no page had. Call only after the last page. */
  endList(changes: KeyedChange[]): void {
    for (const [partition, entries] of this.#partitions) {
      for (const [name, { uid, list }] of entries) {
        if (list !== this.#list) changes.push({ partition, name, uid, body: undefined });
      }
    }
  }

  commit(changes: readonly KeyedChange[]): void {
    for (const change of changes) this.#record(change);
  }

  /** Commits a watch's events, and returns those that change what is held. */
  follow(events: readonly WatchEvent[]): KeyedChange[] {
    const changes: KeyedChange[] = [];
    for (const { type, object, text } of events) {
      if (type === "BOOKMARK") continue;
      const { metadata } = object;
      const { name, uid } = metadata;
      const partition = this.#partitionOf(metadata);
      if (partition === undefined) continue;
      const entry = this.#entryOf(partition, name);
      if (type === "DELETED" ? !entry : isCurrent(entry, metadata)) continue;
      const change = { partition, name, uid, body: type === "DELETED" ? undefined : object, text };
      this.#record(change, entry);
      changes.push(change);
    }
    return changes;
  }

  /** Makes the next list pass on every object, and a deletion for each object of `alsoHeld` that the list lacks. */
  invalidate(alsoHeld: readonly KeyedChange[] = []): void {
    for (const { partition, name, uid } of alsoHeld) this.#add(partition, name, { uid, version: "", list: 0 });
    for (const entries of this.#partitions.values()) for (const entry of entries.values()) entry.version = "";
  }

  #entryOf(partition: string, name: string): Entry | undefined {
    return this.#partitions.get(partition)?.get(name);
  }

  #record({ partition, name, uid, body }: KeyedChange, entry = this.#entryOf(partition, name)): void {
    if (!body) this.#delete(partition, name);
    else if (!entry) this.#add(partition, name, { uid, version: body.metadata.resourceVersion, list: this.#list });
    else {
      if (entry.uid !== uid) entry.uid = uid;
      entry.version = body.metadata.resourceVersion;
    }
  }

  #add(partition: string, name: string, entry: Entry): void {
    const entries = this.#partitions.get(partition) ?? new Map<string, Entry>();
    this.#partitions.set(partition, entries.set(name, entry));
  }

  #delete(partition: string, name: string): void {
    const entries = this.#partitions.get(partition);
    if (entries?.delete(name) && entries.size === 0) this.#partitions.delete(partition);
  }
}

function isCurrent(entry: Entry | undefined, { uid, resourceVersion }: Metadata): boolean {
  return entry?.version === resourceVersion && entry.uid === uid;
}
