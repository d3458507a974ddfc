import { contractObject, eventObject, publishedContract, publishedEvent } from "./objects.ts";
import type { ListPage } from "./playback.ts";

/** The context's name, and so the first part of each workspace's. */
export const SOURCE = "bench";

export type Plural = "contractevents" | "computecontracts";

/** So many workspaces, each with so many contracts, each with so many events. */
export interface Block {
  readonly workspaces: number;
  readonly contracts: number;
  readonly events: number;
  /** `SOURCE` by default. */
  readonly source?: string;
}

interface Item {
  readonly namespace: string;
  readonly name: string;
  version: number;
}

interface ContractItem extends Item {
  readonly source: string;
}

export interface EventItem extends Item {
  readonly contract: ContractItem;
}

/** One state of one record of the stream. */
export interface Write {
  readonly contract: ContractItem;
  readonly event?: Item;
}

/** Some changes to the cluster, and the writes that must follow from them. */
export interface Step {
  readonly plural: Plural;
  /** The watch's events, each as an HTTP chunk of its own. */
  readonly chunks: Buffer;
  readonly writes: readonly Write[];
}

/** A list's items, each followed by a comma. Item `i` begins at `offsets[i]`. */
export interface Listing {
  readonly bytes: Buffer;
  readonly offsets: readonly number[];
}

/** A cluster's objects, and changes to them. All is rendered before any clock starts, and can be played many times. */
export class Input {
  readonly contracts: ContractItem[] = [];
  readonly events: EventItem[] = [];
  readonly namespaces: string[] = [];
  /** The cluster before any change. */
  readonly listed: { version: number; listings: Record<Plural, Listing>; writes: readonly Write[] };
  #version = 0;

  constructor(...blocks: Block[]) {
    for (const { workspaces, contracts, events, source = SOURCE } of blocks) {
      for (let count = 0; count < workspaces; count++) this.#addWorkspace(source, contracts, events);
    }
    const listings = {
      computecontracts: listingOf(this.contracts, contractObject),
      contractevents: listingOf(this.events, (event) => eventObject(event, event.contract.name)),
    };
    this.listed = { version: this.#version, listings, writes: this.latest() };
  }

  /** A part of the cluster as it was before any change. */
  page(plural: Plural, first: number, limit: number): ListPage {
    const { bytes, offsets } = this.listed.listings[plural];
    const count = offsets.length - 1;
    const end = Math.min(first + limit, count);
    const items = bytes.subarray(offsets[first], (offsets[end] ?? 0) - 1);
    return { items, version: this.listed.version, remaining: count - end };
  }

  /** What the stream must hold once every step so far has been played. */
  latest(): Write[] {
    return [...this.contracts.map((contract) => ({ contract: { ...contract } })), ...this.events.map(writeOf)];
  }

  changeEvents(events: readonly EventItem[]): Step {
    for (const event of events) event.version = ++this.#version;
    const chunks = Buffer.concat(events.map((event) => modified(eventObject(event, event.contract.name))));
    return { plural: "contractevents", chunks, writes: events.map(writeOf) };
  }

  changeContract(contract: ContractItem): Step {
    contract.version = ++this.#version;
    const joined = this.events.filter((event) => event.contract === contract).map(writeOf);
    const writes = [{ contract: { ...contract } }, ...joined];
    return { plural: "computecontracts", chunks: modified(contractObject(contract)), writes };
  }

  #addWorkspace(source: string, contracts: number, eventsEach: number): void {
    const namespace = numbered("team", this.namespaces.length);
    this.namespaces.push(namespace);
    for (let index = 0; index < contracts; index++) {
      const contract = { source, namespace, name: numbered("render", index), version: ++this.#version };
      this.contracts.push(contract);
      for (let count = 0; count < eventsEach; count++) {
        const name = numbered("in-key", index * eventsEach + count);
        this.events.push({ namespace, name, version: ++this.#version, contract });
      }
    }
  }
}

export function workspaceOf(namespace: string, source = SOURCE): string {
  return `${source}/${namespace}`;
}

export function subjectOf({ contract, event }: Write): string {
  const rest = event ? `events.${contract.name}.${event.name}` : `contracts.${contract.name}`;
  return `contractbus.state.${workspaceOf(contract.namespace, contract.source)}.${rest}`;
}

/** The `data` of the write's message. */
export function dataOf(write: Write) {
  const contract = publishedContract(contractObject(write.contract));
  const event = write.event && publishedEvent(eventObject(write.event, write.contract.name));
  const { name, uid, namespace } = (event ?? contract).metadata;
  const joined = event && { contractName: write.contract.name, event };
  return { workspace: workspaceOf(namespace, write.contract.source), name, uid, gone: false, ...joined, contract };
}

export function writeOf({ contract, ...event }: EventItem): Write {
  return { contract: { ...contract }, event };
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Key, Value>(
  values: readonly Value[],
  keyOf: (value: Value, index: number) => Key,
): Map<Key, Value[]> {
  const groups = new Map<Key, Value[]>();
  for (const [index, value] of values.entries()) {
    const key = keyOf(value, index);
    if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  }
  return groups;
}

export function numbered(prefix: string, index: number): string {
  return `${prefix}-${String(index).padStart(6, "0")}`;
}

/** A million items are too long for one string. */
function listingOf<Listed>(items: readonly Listed[], objectOf: (item: Listed) => object): Listing {
  const parts = items.map((item) => Buffer.from(`${JSON.stringify(objectOf(item))},`));
  const offsets = [0];
  let end = 0;
  for (const part of parts) {
    end += part.length;
    offsets.push(end);
  }
  return { bytes: Buffer.concat(parts), offsets };
}

/** One event of a watch, as an HTTP chunk. */
export function watchChunk(type: "ADDED" | "MODIFIED" | "DELETED", objectJson: string): Buffer {
  const line = `{"type":"${type}","object":${objectJson}}\n`;
  return Buffer.from(`${Buffer.byteLength(line).toString(16)}\r\n${line}\r\n`);
}

function modified(object: object): Buffer {
  return watchChunk("MODIFIED", JSON.stringify(object));
}
