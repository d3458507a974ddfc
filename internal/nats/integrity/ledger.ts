import type { MsgHdrs } from "@nats-io/transport-node";
import { type Address, recordId } from "../../../api/addresses.ts";
import { isGoneDigest, MESSAGE_HEADERS } from "../../../api/messages.ts";
import { decodeToken, encodeToken } from "../../../api/subjects.ts";
import { TOPIC_NAMES, type TopicName } from "../../../api/topics.ts";
import type { StateRecord } from "../../runtime/records.ts";
import type { Source } from "../../runtime/source.ts";
import { headersOf } from "../connection/requests.ts";
import type { Tally } from "../election/lease-bucket.ts";
import type { Delivery } from "../stream/delivery.ts";

/** Stands for the digest of a message that another wrote during our term, whatever its headers say. It equals none. */
export const FOREIGN_DIGEST = "";

/** What the stream holds on one subject. */
export interface Copy extends Address {
  /** 0 if it holds nothing there, but subscribers may have been given something. */
  sequence: number;
  digest: string;
  uid: string;
  storedAt: number;
  /** The very record that it is known to equal, which spares hashing that again. */
  record: StateRecord | undefined;
  /** The number of the last full scan that found it. */
  scan: number;
}

export interface SeenMessage {
  readonly sequence: number;
  readonly storedAt: number;
  readonly headers: MsgHdrs | undefined;
}

export function seenOf({ message, sequence, storedAt }: Delivery): SeenMessage {
  return { sequence, storedAt, headers: headersOf(message) };
}

const NO_COPIES: readonly Copy[] = [];

/** What the stream holds of one source. A record has several copies when it has moved between subjects. */
export class Ledger {
  /** The cluster identities that the source's stored records name. */
  readonly clusters = new Set<string>();
  readonly gones = new Set<Copy>();
  /** Hears of each message that another wrote. */
  onForeign: (address: Address) => void = () => {};
  readonly #source: Pick<Source, "name" | "owns">;
  readonly #sourceToken: string;
  readonly #topics = new Map(TOPIC_NAMES.map((topic) => [topic, new Map<string, Map<string, Copy[]>>()]));
  #size = 0;

  constructor(source: Pick<Source, "name" | "owns">) {
    this.#source = source;
    this.#sourceToken = encodeToken(source.name);
  }

  /** The number of subjects. */
  get size(): number {
    return this.#size;
  }

  /** The number of subjects that hold a record, not a gone. */
  get live(): number {
    return this.#size - this.gones.size;
  }

  /** Whether each record that an earlier leader counted can still be there, or have been replaced by its gone since. */
  accountsFor({ sequence, live }: Tally): boolean {
    return this.live + [...this.gones].filter((gone) => gone.sequence > sequence).length >= live;
  }

  workspaces(topic: TopicName): Iterable<string> {
    return this.#topics.get(topic)?.keys() ?? [];
  }

  ids(topic: TopicName, workspace: string): Iterable<string> {
    return this.#topics.get(topic)?.get(workspace)?.keys() ?? [];
  }

  copies(topic: TopicName, workspace: string, id: string): readonly Copy[] {
    return this.#topics.get(topic)?.get(workspace)?.get(id) ?? NO_COPIES;
  }

  find(address: Address): Copy | undefined {
    return this.copies(address.topic, address.workspace, recordId(address)).find(
      ({ category }) => category === address.category,
    );
  }

  *all(): Iterable<Copy> {
    for (const workspaces of this.#topics.values()) {
      for (const records of workspaces.values()) for (const copies of records.values()) yield* copies;
    }
  }

  /** Takes in a message that was stored before this term, on the word of its headers. */
  load(address: Address, seen: SeenMessage): void {
    if (writerOf(seen) !== this.#sourceToken) {
      this.notice(address, seen);
      return;
    }
    if (seen.sequence <= (this.find(address)?.sequence ?? 0)) return;
    const digest = seen.headers?.get(MESSAGE_HEADERS.digest) ?? FOREIGN_DIGEST;
    if (!isGoneDigest(digest)) this.clusters.add(seen.headers?.get(MESSAGE_HEADERS.cluster) ?? "");
    this.put(address, seen.sequence, digest, uidOf(seen), seen.storedAt);
  }

  /** Takes in a message seen during this term, if it is this source's business and newer than what is known. */
  notice(address: Address, seen: SeenMessage): void {
    const known = this.find(address);
    if (known && seen.sequence <= known.sequence) return;
    // A message in this source's name is its business in any workspace, so that `status` and `forget` can find it.
    const writer = writerOf(seen);
    if (writer !== this.#sourceToken && (!known || writer !== undefined) && !this.#source.owns(address.workspace)) {
      if (known) this.remove(known);
      return;
    }
    this.put(address, seen.sequence, FOREIGN_DIGEST, known?.uid || uidOf(seen), seen.storedAt);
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

  put(address: Address, sequence: number, digest: string, uid: string, storedAt: number): Copy {
    const copy = this.find(address) ?? this.#add(address);
    if (sequence < copy.sequence) return copy;
    if (copy.sequence === 0 && sequence > 0) this.#size++;
    copy.sequence = sequence;
    copy.digest = digest;
    copy.uid = uid;
    copy.storedAt = storedAt;
    copy.record = undefined;
    if (isGoneDigest(digest)) this.gones.add(copy);
    else this.gones.delete(copy);
    return copy;
  }

  remove(copy: Copy): void {
    const id = recordId(copy);
    const workspaces = this.#topics.get(copy.topic);
    const records = workspaces?.get(copy.workspace);
    const copies = records?.get(id);
    if (!records || !copies?.includes(copy)) return;
    const others = copies.filter((other) => other !== copy);
    if (others.length > 0) records.set(id, others);
    else records.delete(id);
    if (records.size === 0) workspaces?.delete(copy.workspace);
    this.gones.delete(copy);
    if (copy.sequence > 0) this.#size--;
  }

  #add({ workspace, topic, category, name }: Address): Copy {
    const copy: Copy = {
      workspace,
      topic,
      category,
      name,
      sequence: 0,
      digest: "",
      uid: "",
      storedAt: 0,
      record: undefined,
      scan: 0,
    };
    const workspaces = this.#topics.get(topic);
    const records = workspaces?.get(workspace) ?? new Map<string, Copy[]>();
    workspaces?.set(workspace, records);
    const id = recordId(copy);
    records.set(id, records.get(id)?.concat(copy) ?? [copy]);
    return copy;
  }
}

/** The source that the message names, as a token. */
function writerOf({ headers }: SeenMessage): string | undefined {
  return headers?.get(MESSAGE_HEADERS.source) || undefined;
}

/** A stranger's header could be of any length, and this one is repeated in a gone. */
function uidOf({ headers }: SeenMessage): string {
  return decodeToken(headers?.get(MESSAGE_HEADERS.uid).slice(0, 128) ?? "") ?? "";
}
