import { isDeepStrictEqual } from "node:util";
import type { ConsumerInfo } from "@nats-io/jetstream";
import { Glob } from "../../../api/workspaces.ts";
import type { GroupIdentity } from "../../remote/work/work-request.ts";
import type { Group, Member } from "../../runtime/work/group.ts";
import { type Roster, UNKNOWN_ROSTER } from "../../runtime/work/roster.ts";
import { generationOf, replaysIn } from "../../runtime/work/tokens.ts";
import type { Link } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import { type Checked, GroupConsumer } from "../groups/consumer.ts";
import { type GroupMetadata, metadataOf, updateMetadata } from "../groups/metadata.ts";

export interface PlaceSettings {
  readonly link: Link;
  readonly source: string;
  /** When the lease began, by `performance.now()`. */
  readonly since: number;
  /** The epoch of the stream in which the last leader had stored its rosters, if it is known. */
  readonly lastEpoch: string | undefined;
  /** Throws if the workspace may have no further group. */
  admit(): void;
  /** Runs the making of a new group's consumer when its workspace's turn has come. */
  inTurn<Result>(make: () => Promise<Result>): Promise<Result>;
}

/** What is stored of a group: its place in the stream, which is a durable consumer, and its roster. */
export class Place {
  readonly #settings: PlaceSettings;
  readonly #identity: GroupIdentity;
  readonly #group: Group;
  #consumer: GroupConsumer | undefined;
  #stored: Roster | undefined;
  #isNew = false;

  constructor(settings: PlaceSettings, identity: GroupIdentity, group: Group) {
    this.#settings = settings;
    this.#identity = identity;
    this.#group = group;
  }

  /** Undefined until the first `check` has chosen it. */
  get consumer(): GroupConsumer | undefined {
    return this.#consumer;
  }

  /** Whether a next leader would wait for somebody. */
  get hasRoster(): boolean {
    return this.#stored !== undefined;
  }

  /** Whether each member that may hold a record is on a roster in the stream of this epoch. */
  isStoredIn(epoch: string): boolean {
    const isCurrent = replaysIn(this.#group.queue.generation, epoch) !== undefined;
    return this.#returning().every(({ isListed }) => isCurrent && isListed);
  }

  /** Makes sure of the consumer, and has the group start over if its place cannot be trusted. */
  async check(epoch: string, signal: AbortSignal): Promise<ConsumerInfo> {
    const { link, source, inTurn } = this.#settings;
    const consumer = this.#consumer ?? (await this.#open(epoch));
    this.#consumer = consumer;
    const beforeMaking = (): void => {
      signal.throwIfAborted();
      // On a new consumer, an acknowledgement could apply to another delivery.
      this.#group.queue.giveAllBack();
      this.#group.madeAt = Date.now();
    };
    const ensure = (): Promise<Checked> => consumer.ensure(epoch, beforeMaking, () => this.#group.roster());
    const { info, isReplayed } = await (this.#isNew ? inTurn(ensure) : ensure());
    this.#isNew = false;
    this.#group.madeAt ||= Date.parse(info.created);
    const metadata = metadataOf(info);
    if (this.#identity.selector.workspace instanceof Glob && metadata?.source === undefined)
      await updateMetadata(link, info, { source });
    signal.throwIfAborted();
    if (isReplayed)
      link.log.warn(
        { group: this.#identity.group },
        "a group lost its place and is replayed; it may have missed deletions",
      );
    this.#stored = metadata?.members;
    this.#group.begin(generationOf(epoch, consumer.last?.replays ?? 0), isReplayed);
    return info;
  }

  async storeRoster(info: ConsumerInfo): Promise<void> {
    const members = this.#group.roster();
    if (!isDeepStrictEqual(members, this.#stored)) await updateMetadata(this.#settings.link, info, { members });
    this.#stored = members;
    this.#group.listed(members);
  }

  async #open(epoch: string): Promise<GroupConsumer> {
    const consumer = await this.#choose();
    const found = await consumer.find();
    this.#isNew = !found;
    if (this.#isNew) this.#settings.admit();
    this.#group.expect(this.#lastRoster(found && metadataOf(found), epoch), this.#settings.since);
    for (const { generation, deliveries } of this.#returning().flatMap(({ report }) => report.cursor ?? [])) {
      const replays = replaysIn(generation, epoch);
      if (replays !== undefined) consumer.recall({ epoch, replays, deliveries });
    }
    return consumer;
  }

  /** A roster that was lost with the stream, or restored from a copy, does not say who holds records now. */
  #lastRoster(metadata: GroupMetadata | undefined, epoch: string): Roster | undefined {
    const returning = this.#returning();
    if (metadata && (metadata.epoch ?? epoch) === epoch) return metadata.members;
    const isNewGroup = !metadata && returning.length === 0 && (this.#settings.lastEpoch ?? epoch) === epoch;
    if (isNewGroup) return undefined;
    const timeouts = returning.map(({ report }) => report.timeoutMs);
    return { timeoutMs: Math.max(UNKNOWN_ROSTER.timeoutMs, metadata?.members?.timeoutMs ?? 0, ...timeouts) };
  }

  /** The members whose cursors show that the group has had a place. No other can hold a record. */
  #returning(): Member[] {
    return this.#group.members.filter(({ report, holdings }) => report.cursor?.generation || holdings.size > 0);
  }

  /**
   * A group on a glob has a consumer for each source, since each leader reads for itself. If members on the stream have
   * made one for all sources, an only source takes that over and shares it with them. Several each go on from its place.
   */
  async #choose(): Promise<GroupConsumer> {
    const { link, source } = this.#settings;
    const { workspace } = this.#identity.selector;
    const common = new GroupConsumer(link, this.#identity);
    if (!(workspace instanceof Glob)) return common;
    const own = new GroupConsumer(link, this.#identity, source);
    const found = common.isShared && !(await own.find()) ? await common.find() : undefined;
    const metadata = found && metadataOf(found);
    if (!found || !metadata) return own;
    if (metadata.source !== undefined) return metadata.source === source ? common : own;
    const sources = await new LeaseBucket(link).list();
    if (!sources.some((other) => other.source !== source && workspace.reaches(other.claim))) return common;
    await own.branchFrom(found, metadata);
    return own;
  }
}
