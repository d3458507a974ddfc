import { type Address, idOfName, recordId } from "../../../api/addresses.ts";
import { isGoneDigest, MESSAGE_HEADERS } from "../../../api/messages.ts";
import { decodeToken, encodeToken } from "../../../api/subjects.ts";
import { formatOf, isBuiltIn } from "../../../api/topics.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { StateRecord } from "../../runtime/records.ts";
import type { Source } from "../../runtime/source.ts";
import type { RecordCount } from "../election/lease-bucket.ts";
import type { Delivery } from "../stream/delivery.ts";
import { RawHeaders } from "../stream/raw-headers.ts";

/** The digest given to a message that another writer stored during our term, whose headers cannot be trusted. */
export const FOREIGN_DIGEST = "";

/** What the stream holds on one subject. */
export interface StoredMessage extends Address {
  /** 0 if the subject is empty, though subscribers may have been given a message from it. */
  sequence: number;
  digest: string;
  uid: string;
  /** The uid in a later write of this leader's that got no answer, and so may have been stored. */
  unacknowledgedUid?: string | undefined;
  storedAt: number;
  /** About how much of the store it takes. */
  bytes: number;
  /** The record that the message is known to equal, so that the same record is not hashed again. */
  record: StateRecord | undefined;
  /** The number of the last full scan that found it. */
  scan: number;
  /** Set only on a traced gone that this leader has written. A record holds its own context. */
  traceparent?: string | undefined;
}

export interface SeenMessage {
  readonly sequence: number;
  readonly storedAt: number;
  readonly headers: Pick<RawHeaders, "get"> | undefined;
}

export function seenOf({ message, sequence, storedAt }: Delivery): SeenMessage {
  return { sequence, storedAt, headers: new RawHeaders(message) };
}

/** About what a message takes beside its data: for its CloudEvent's attributes, and for its subject and headers. */
const OVERHEAD = { attributes: 300, message: 300 };

/** About how much of the store a message with so much data takes. */
export function storedBytes(dataBytes: number): number {
  return dataBytes + OVERHEAD.attributes + OVERHEAD.message;
}

/** Records that are known to be in memory go first. Gones go last, since only this leader could write those again. */
const EVICTION_ORDER: readonly ((stored: StoredMessage) => boolean)[] = [
  ({ record }) => record !== undefined,
  ({ digest }) => !isGoneDigest(digest),
  () => true,
];

/** A record's messages. Nearly every record has one, which is held with no list around it. */
type Messages = StoredMessage | readonly StoredMessage[];

function listOf(messages: Messages | undefined): readonly StoredMessage[] {
  return messages === undefined ? [] : "sequence" in messages ? [messages] : messages;
}

/** What the stream holds of one source. A record that has moved has a message on each of its subjects. */
export class Ledger {
  /** The cluster identities that the source's stored records name. */
  readonly clusters = new Set<string>();
  readonly gones = new Set<StoredMessage>();
  /** Told of each message that another writer has stored. */
  onForeign: (address: Address) => void = () => {};
  readonly #source: Pick<Source, "name" | "owns">;
  readonly #sourceToken: string;
  /** By topic, workspace and id. */
  readonly #topics = new Map<string, Map<string, Map<string, Messages>>>();
  /** The categories that each topic has had, where those are part of an id. */
  readonly #kinds = new MultiMap<string, string | undefined>();
  readonly #bytes = new Map<string, number>();
  /** Their subjects are empty, and no write has made up for that yet. */
  readonly #evicted = new Set<StoredMessage>();
  /** By topic, the subjects that hold a record. */
  readonly #live = new Map<string, number>();
  #size = 0;

  constructor(source: Pick<Source, "name" | "owns">) {
    this.#source = source;
    this.#sourceToken = encodeToken(source.name);
  }

  /** The number of subjects. */
  get size(): number {
    return this.#size;
  }

  /**
   * The numbers of subjects that hold a record, not a gone. The next leader cannot know what was evicted, so meanwhile
   * `live` is more than it can account for, and it replaces the epoch.
   */
  get counts(): Pick<RecordCount, "live" | "declared"> {
    const counts = { live: 0, declared: 0 };
    for (const [topic, count] of this.#live) counts[tallyOf(topic)] += count;
    const { live, declared } = counts;
    return { live: this.#evicted.size > 0 ? Number.MAX_SAFE_INTEGER : live, ...(declared > 0 && { declared }) };
  }

  /** By topic, at no cost. A record that is moving counts twice, for a moment. A topic that has none is left out. */
  get records(): ReadonlyMap<string, number> {
    return this.#live;
  }

  bytesOf(workspace: string): number {
    return this.#bytes.get(workspace) ?? 0;
  }

  largestWorkspace(): [workspace: string, bytes: number] {
    return [...this.#bytes].reduce((largest, next) => (next[1] > largest[1] ? next : largest), ["", 0]);
  }

  /** Takes messages of at least so many bytes as lost, if the workspace has as many. Returns the sequences that they had. */
  evict(workspace: string, bytes: number): number[] {
    const [sequences, goal] = [[] as number[], this.bytesOf(workspace) - bytes];
    for (const isChosen of EVICTION_ORDER) {
      for (const workspaces of this.#topics.values()) {
        for (const messages of workspaces.get(workspace)?.values() ?? []) {
          if (this.bytesOf(workspace) <= goal) return sequences;
          for (const stored of listOf(messages))
            if (stored.sequence > 0 && isChosen(stored)) sequences.push(this.#lose(stored));
        }
      }
    }
    return sequences;
  }

  /** Takes a message as lost, and asks for its subject to be written again. Returns the sequence that it had. */
  #lose(stored: StoredMessage): number {
    const { sequence } = stored;
    if (sequence > 0) this.#size--;
    this.#tally(stored, -1);
    stored.sequence = 0;
    this.#evicted.add(this.put(stored, 0, FOREIGN_DIGEST, stored.uid, stored.storedAt));
    this.onForeign(stored);
    return sequence;
  }

  /** Whether there are enough records, and newer gones, to explain the count that an earlier leader stored. */
  accountsFor({ sequence, live, declared = 0 }: RecordCount): boolean {
    const found = this.countAt(sequence);
    return found.live >= live && (found.declared ?? 0) >= declared;
  }

  /** `counts`, with each newer gone as a record. Left out of a stored count, such a gone would explain a record that is lost. */
  countAt(sequence: number): Omit<RecordCount, "epoch"> {
    const found = { declared: 0, ...this.counts };
    for (const gone of this.gones) if (gone.sequence > sequence) found[tallyOf(gone.topic)]++;
    return { sequence, live: found.live, ...(found.declared > 0 && { declared: found.declared }) };
  }

  workspaces(topic: string): Iterable<string> {
    return this.#topics.get(topic)?.keys() ?? [];
  }

  ids(topic: string, workspace: string): Iterable<string> {
    return this.#topics.get(topic)?.get(workspace)?.keys() ?? [];
  }

  /** The ids that a record of this name may have. Where a kind is part of the id, several records can share a name. */
  idsNamed(topic: string, name: string): string[] {
    const categories = this.#kinds.get(topic);
    return categories.size === 0
      ? [idOfName(name)]
      : Array.from(categories, (category) => recordId({ topic, category, name }));
  }

  messages(topic: string, workspace: string, id: string): readonly StoredMessage[] {
    return listOf(this.#topics.get(topic)?.get(workspace)?.get(id));
  }

  /** Other programs' messages do not count. */
  hasRecords(topic: string, workspace: string): boolean {
    for (const id of this.ids(topic, workspace)) if (this.messages(topic, workspace, id).some(isRecord)) return true;
    return false;
  }

  find(address: Address): StoredMessage | undefined {
    return this.messages(address.topic, address.workspace, recordId(address)).find(
      ({ category }) => category === address.category,
    );
  }

  *all(): Iterable<StoredMessage> {
    for (const workspaces of this.#topics.values()) {
      for (const records of workspaces.values()) for (const messages of records.values()) yield* listOf(messages);
    }
  }

  /** Takes in a message that was stored before this term, and trusts its headers. */
  load(address: Address, seen: SeenMessage): void {
    if (writerOf(seen) !== this.#sourceToken) {
      this.notice(address, seen);
      return;
    }
    if (seen.sequence <= (this.find(address)?.sequence ?? 0)) return;
    const digest = seen.headers?.get(MESSAGE_HEADERS.digest) ?? FOREIGN_DIGEST;
    if (!isGoneDigest(digest)) this.clusters.add(seen.headers?.get(MESSAGE_HEADERS.cluster) ?? "");
    this.put(address, seen.sequence, digest, uidOf(seen), seen.storedAt, bytesOf(seen));
  }

  /** Takes in a message seen during this term, if it concerns this source and is newer than what is known. */
  notice(address: Address, seen: SeenMessage): void {
    const known = this.find(address);
    if (known && seen.sequence <= known.sequence) return;
    // A message that names this source is kept whatever its workspace, so that `status` and `forget` can find it.
    const writer = writerOf(seen);
    if (writer !== this.#sourceToken && (!known || writer !== undefined) && !this.#source.owns(address.workspace)) {
      if (known) this.remove(known);
      return;
    }
    this.put(address, seen.sequence, FOREIGN_DIGEST, known?.uid || uidOf(seen), seen.storedAt, bytesOf(seen));
    this.onForeign(address);
  }

  /** Takes in a message from one node of a cluster. A record on a subject that should be empty has been revived there. */
  noticeOnNode(address: Address, delivery: Delivery): void {
    if (this.find(address) || !this.#source.owns(address.workspace)) return;
    const seen = seenOf(delivery);
    if (isGoneDigest(seen.headers?.get(MESSAGE_HEADERS.digest) ?? "")) return;
    this.put(address, 0, FOREIGN_DIGEST, uidOf(seen), seen.storedAt);
    this.onForeign(address);
  }

  put(
    address: Address,
    sequence: number,
    digest: string,
    uid: string,
    storedAt: number,
    bytes = storedBytes(0),
  ): StoredMessage {
    const stored = this.find(address) ?? this.#add(address);
    if (sequence < stored.sequence) return stored;
    if (stored.sequence === 0 && sequence > 0) this.#size++;
    this.#tally(stored, -1);
    stored.sequence = sequence;
    stored.digest = digest;
    stored.uid = uid;
    if (digest !== FOREIGN_DIGEST) stored.unacknowledgedUid &&= undefined;
    stored.storedAt = storedAt;
    stored.record = undefined;
    stored.traceparent &&= undefined;
    this.#tally(stored, 1);
    this.#resize(stored, sequence > 0 ? bytes : 0);
    if (sequence > 0 && this.#evicted.size > 0) this.#evicted.delete(stored);
    if (isGoneDigest(digest)) this.gones.add(stored);
    else this.gones.delete(stored);
    return stored;
  }

  remove(stored: StoredMessage): void {
    const id = recordId(stored);
    const workspaces = this.#topics.get(stored.topic);
    const records = workspaces?.get(stored.workspace);
    const messages = listOf(records?.get(id));
    if (!records || !messages.includes(stored)) return;
    const others = messages.filter((other) => other !== stored);
    if (others.length > 0) records.set(id, others);
    else records.delete(id);
    if (records.size === 0) workspaces?.delete(stored.workspace);
    if (workspaces?.size === 0) this.#topics.delete(stored.topic);
    this.#tally(stored, -1);
    this.gones.delete(stored);
    this.#evicted.delete(stored);
    this.#resize(stored, 0);
    if (stored.sequence > 0) this.#size--;
  }

  #tally({ topic, sequence, digest }: StoredMessage, amount: number): void {
    if (sequence === 0 || isGoneDigest(digest)) return;
    const count = (this.#live.get(topic) ?? 0) + amount;
    if (count > 0) this.#live.set(topic, count);
    else this.#live.delete(topic);
  }

  #resize(stored: StoredMessage, bytes: number): void {
    const total = this.bytesOf(stored.workspace) + bytes - stored.bytes;
    stored.bytes = bytes;
    if (total > 0) this.#bytes.set(stored.workspace, total);
    else this.#bytes.delete(stored.workspace);
  }

  #add({ workspace, topic, category, name }: Address): StoredMessage {
    const stored: StoredMessage = {
      workspace,
      topic,
      category,
      name,
      sequence: 0,
      digest: "",
      uid: "",
      storedAt: 0,
      bytes: 0,
      record: undefined,
      scan: 0,
    };
    const workspaces = this.#topics.get(topic) ?? new Map<string, Map<string, Messages>>();
    const records = workspaces.get(workspace) ?? new Map<string, Messages>();
    this.#topics.set(topic, workspaces.set(workspace, records));
    const id = recordId(stored);
    if (formatOf(topic).category?.identifies) this.#kinds.add(topic, category);
    records.set(id, records.has(id) ? [...listOf(records.get(id)), stored] : stored);
    return stored;
  }
}

function tallyOf(topic: string): "live" | "declared" {
  return isBuiltIn(topic) ? "live" : "declared";
}

/** Whether the message is a record that the bus wrote, and neither a gone nor another program's. */
export function isRecord({ digest }: StoredMessage): boolean {
  return digest !== FOREIGN_DIGEST && !isGoneDigest(digest);
}

/** The uid of the newest object that subscribers may have been given on the message's subject. */
export function uidForGone({ unacknowledgedUid, uid }: StoredMessage): string {
  return unacknowledgedUid ?? uid;
}

/** A consumer of headers alone is told the size of the body that it is not sent. */
function bytesOf({ headers }: SeenMessage): number {
  return (Number(headers?.get("Nats-Msg-Size")) || 0) + OVERHEAD.message;
}

/** The source that the message names, as a token. */
function writerOf({ headers }: SeenMessage): string | undefined {
  return headers?.get(MESSAGE_HEADERS.source) || undefined;
}

/** Another program's header could be of any length, and a gone repeats this one. */
function uidOf({ headers }: SeenMessage): string {
  return decodeToken(headers?.get(MESSAGE_HEADERS.uid).slice(0, 128) ?? "") ?? "";
}
