import { type KV, Kvm } from "@nats-io/kv";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { encodeToken } from "../../../api/subjects.ts";
import { claimSchema } from "../../../api/workspaces.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { type StorageSettings, storageType } from "../stream/stream.ts";

/** How many of a source's subjects held a record, when the stream of this epoch had reached this sequence. */
const recordCountSchema = z.object({
  epoch: z.string(),
  sequence: z.number(),
  live: z.number(),
  /** Declared topics are counted apart, since release 0.1.0 cannot see their records and would take them for lost. */
  declared: z.number().optional(),
});
export type RecordCount = z.infer<typeof recordCountSchema>;

const leaseRecordSchema = z.object({
  source: z.string(),
  claim: claimSchema,
  /** The cluster's identity, once a leader has learnt it. */
  cluster: z.string().optional(),
  /** On kcp, the endpoints that the stored records may have come from. */
  endpoints: z.array(z.string()).readonly().optional(),
  /** The replica that leads; null after a clean stop. */
  holder: z.string().nullable(),
  term: z.number(),
  /** The highest term that the versions of the watch have run into, if they have outgrown the term that they began in. */
  reached: z.number().optional(),
  ttlMs: z.number(),
  /** The holder pauses this long after a renewal, unless there is another. Release 0.1.0 never pauses, and drops this. */
  pauseAfterMs: z.number().optional(),
  /** Lets the next leader notice messages that were removed while nobody led. */
  tally: recordCountSchema.optional(),
  /** The epoch of the stream that holds the rosters of the groups. Under any other, a group that is absent may have been lost. */
  rosterEpoch: z.string().optional(),
});

/** A source's lease. It outlasts its holders, so the bucket is also the list of the bus's sources. */
export type LeaseRecord = z.infer<typeof leaseRecordSchema>;

export interface LeaseEntry {
  /** Undefined if the key is absent, deleted or unreadable. */
  readonly record: LeaseRecord | undefined;
  readonly revision: number;
}

const KEY_PREFIX = "source.";
/** Room for some 2,000 sources. Hosted accounts refuse a stream that names no size. */
export const LEASE_BUCKET_BYTES = 2 ** 20;

/** Runs a write, and may run it again if a full store refuses it. */
export type WithRoom = <Result>(write: () => Promise<Result>) => Promise<Result>;

/** The NATS KV bucket that holds a lease for each source. Reads go to the stream's leader, never to a replica. */
export class LeaseBucket {
  readonly #link: Link;
  readonly #kv: Promise<KV>;
  readonly #withRoom: WithRoom;

  constructor(link: Link, withRoom: WithRoom = (write) => write()) {
    this.#withRoom = withRoom;
    this.#link = link;
    this.#kv = new Kvm(link.jetstream).open(link.subjects.leaseBucket, { allow_direct: false });
    this.#kv.catch(() => {});
  }

  async create(settings: StorageSettings): Promise<void> {
    await new Kvm(this.#link.jetstream).create(this.#link.subjects.leaseBucket, {
      description: "Which replica leads each contractbus source.",
      history: 1,
      max_bytes: LEASE_BUCKET_BYTES,
      allow_direct: false,
      replicas: settings.replicas,
      storage: storageType(settings),
    });
  }

  /** Undefined if there is no bucket. */
  read(source: string): Promise<LeaseEntry | undefined> {
    return unless("no-stream", this.#readKey(keyOf(source)));
  }

  /** Whether the source's lease was deleted, which is not the same as lost with the bucket. */
  async isDeleted(source: string): Promise<boolean> {
    const entry = await this.read(source);
    return entry !== undefined && entry.record === undefined && entry.revision > 0;
  }

  /** Resolves with the new revision, or with undefined if the key's was not `revision`. */
  async write(record: LeaseRecord, revision: number): Promise<number | undefined> {
    const kv = await this.#kv;
    const put = (): Promise<number> => kv.put(keyOf(record.source), JSON.stringify(record), { previousSeq: revision });
    return unless("wrong-sequence", this.#withRoom(put));
  }

  async delete(source: string, revision: number): Promise<void> {
    await (await this.#kv).delete(keyOf(source), { previousSeq: revision });
  }

  /** Stores a value under a key that is no source's, and removes it again. Throws if JetStream refuses. */
  async tryWrite(value: string): Promise<void> {
    const sequence = await (await this.#kv).put("doctor", value);
    const { streams } = await this.#link.manager;
    await unless("no-message", streams.deleteMessage(`KV_${this.#link.subjects.leaseBucket}`, sequence, false));
  }

  /** Every source that has been served and not forgotten, by name. */
  async list(): Promise<LeaseRecord[]> {
    const { leaseBucket } = this.#link.subjects;
    const prefix = `$KV.${leaseBucket}.`;
    const { streams } = await this.#link.manager;
    const info = await unless(
      "no-stream",
      streams.info(`KV_${leaseBucket}`, { subjects_filter: `${prefix}${KEY_PREFIX}*` }),
    );
    const keys = Object.keys(info?.state.subjects ?? {}).map((subject) => subject.slice(prefix.length));
    const entries = await Promise.all(keys.sort().map((key) => this.#readKey(key)));
    return entries.flatMap(({ record }) => record ?? []);
  }

  async #readKey(key: string): Promise<LeaseEntry> {
    const entry = await (await this.#kv).get(key);
    return { record: readJson(leaseRecordSchema, entry?.string()), revision: entry?.revision ?? 0 };
  }
}

/** A key cannot hold `%` or `:`. */
function keyOf(source: string): string {
  return KEY_PREFIX + encodeToken(source).replaceAll(":", "%3A").replaceAll("%", "=");
}
