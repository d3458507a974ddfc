import { createHmac } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { AckPolicy, type ConsumerConfig, type ConsumerInfo, DeliverPolicy } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { TOPIC_NAMES } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Selector } from "../../runtime/feed.ts";
import { unless } from "../connection/jetstream-errors.ts";
import { API_TIMEOUT_MS, type Link, permissionViolation } from "../connection/link.ts";
import { filterOf } from "../subscribe/status-poller.ts";

/** How long the records of a member that has fallen silent wait before they go to another member. */
export const ACK_WAIT_MS = 10_000;

/** A group's id is this much of the start of its consumers' names. Anyone who knows a whole name can pull from it. */
export const ID_LENGTH = 8;
const HASH_LENGTH = 32;

/** A group's metadata is JSON in its consumer's description, since consumers on nats-server 2.9 have no metadata field. */
const metadataSchema = z.object({
  group: z.string(),
  /** A name or a glob. */
  workspace: z.string(),
  topic: z.enum(TOPIC_NAMES),
  /** The epoch of the stream that the consumer follows, once a leader has given it. */
  epoch: z.string().optional(),
  /** How often the consumer has been made again. */
  replays: z.int(),
  /** A gone message was swept before the group had received it. */
  lapsed: z.boolean().optional(),
});
export type GroupMetadata = z.infer<typeof metadataSchema>;

/** Undefined for a consumer that is not a group's. */
export function metadataOf({ config }: ConsumerInfo): GroupMetadata | undefined {
  return readJson(metadataSchema, config.description);
}

/** Whether this is the consumer of one of the workspaces that match its group's glob. */
export function isOfOneMatch({ name }: ConsumerInfo): boolean {
  return name.length === ID_LENGTH + HASH_LENGTH;
}

export async function writeMetadata(
  link: Link,
  { stream_name, name }: ConsumerInfo,
  metadata: GroupMetadata,
): Promise<void> {
  await (await link.manager).consumers.update(stream_name, name, { description: JSON.stringify(metadata) });
}

/** What a member remembers of the consumer, in order to notice that it has gone back or been replaced. */
interface ConsumerState {
  readonly metadata: GroupMetadata;
  readonly deliveries: number;
}

export interface Checked {
  readonly info: ConsumerInfo;
  /** The group had to start over, in this call or through another member since the last call. */
  readonly isReplayed: boolean;
}

/**
 * Creates and checks a group's durable consumer for one member. Members do not coordinate: if two of them replace the
 * consumer at once, the group is replayed twice, which at-least-once delivery allows.
 */
export class GroupConsumer {
  /** Whoever knows the name can pull from the consumer, so the name cannot be worked out without the group key. */
  readonly name: string;
  readonly #link: Link;
  readonly #filter: string;
  readonly #identity: Pick<GroupMetadata, "group" | "workspace" | "topic">;
  #last: ConsumerState | undefined;

  /** With `match`, it is the consumer of that one workspace among the matches of the selector's glob. */
  constructor(link: Link, group: string, selector: Selector, groupKey = "", match?: string) {
    const { workspace, topic } = selector;
    this.#link = link;
    this.#filter = filterOf(link, { ...selector, workspace: match ?? workspace });
    this.#identity = { group, workspace: workspace instanceof Glob ? workspace.pattern : workspace, topic };
    const hash = (...parts: string[]): string =>
      createHmac("sha256", groupKey).update(parts.join("\n")).digest("hex").slice(0, HASH_LENGTH);
    const name = hash(filterOf(link, selector), this.#identity.workspace, group);
    this.name = match === undefined ? name : name.slice(0, ID_LENGTH) + hash(name, match);
  }

  /** The epoch of the stream that the consumer followed at the last check, if a leader had given it. */
  get epoch(): string | undefined {
    return this.#last?.metadata.epoch;
  }

  /** How often the consumer had been made again at the last check; -1 before the first. */
  get replays(): number {
    return this.#last?.metadata.replays ?? -1;
  }

  async find(): Promise<ConsumerInfo | undefined> {
    return unless("no-consumer", (await this.#link.manager).consumers.info(this.#link.subjects.stream, this.name));
  }

  /** Undefined before the first `ensure`, and if the consumer is absent, cannot be trusted, or has been replayed less often than `minReplays`. */
  async check(epoch: string | undefined, minReplays: number): Promise<Checked | undefined> {
    const last = this.#last;
    return last && this.#accept(await this.find(), last, epoch, minReplays);
  }

  /**
   * Creates the consumer if it is absent, and makes it again if its place in the stream cannot be trusted.
   * `stopPulling` is called before a new consumer is made, since its first records could arrive before the server's reply.
   */
  async ensure(epoch: string | undefined, stopPulling: () => void, minReplays = 0): Promise<Checked> {
    const { consumers } = await this.#link.manager;
    const { stream } = this.#link.subjects;
    const last = this.#last;
    if (!last) await this.#checkMayAcknowledge();
    const found = await this.find();
    const accepted = await this.#accept(found, last, epoch, minReplays);
    if (accepted) return accepted;

    const metadata = found && metadataOf(found);
    const replays = Math.max((metadata?.replays ?? -1) + 1, this.replays + 1, minReplays);
    const fresh = { ...this.#identity, epoch, replays };
    stopPulling();
    if (found) await unless("no-consumer", consumers.delete(stream, this.name));
    const info = await consumers.add(stream, this.#config(fresh));
    this.#last = { metadata: fresh, deliveries: info.delivered.consumer_seq };
    return { info, isReplayed: found !== undefined || last !== undefined };
  }

  /** Counts deliveries between checks, so that a consumer that goes back by only a few deliveries is noticed too. */
  recordDelivery(number: number): void {
    if (this.#last && number > this.#last.deliveries) this.#last = { ...this.#last, deliveries: number };
  }

  async #accept(
    info: ConsumerInfo | undefined,
    last: ConsumerState | undefined,
    epoch: string | undefined,
    minReplays: number,
  ): Promise<Checked | undefined> {
    const metadata = info && metadataOf(info);
    if (!info || !metadata || metadata.replays < minReplays) return undefined;
    const deliveries = info.delivered.consumer_seq;
    if (!isSound({ metadata, deliveries }, last, epoch)) return undefined;
    const dated = { ...metadata, epoch: metadata.epoch ?? epoch };
    if (dated.epoch !== metadata.epoch) await writeMetadata(this.#link, info, dated);
    this.#last = { metadata: dated, deliveries };
    const isReplayed =
      last && (last.metadata.replays !== metadata.replays || differ(last.metadata.epoch, metadata.epoch));
    return { info, isReplayed: isReplayed ?? false };
  }

  #config(metadata: GroupMetadata): Partial<ConsumerConfig> {
    return {
      name: this.name,
      durable_name: this.name,
      description: JSON.stringify(metadata),
      filter_subject: this.#filter,
      deliver_policy: DeliverPolicy.All,
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(ACK_WAIT_MS),
      // A delayed retry counts as unacknowledged, so retries alone would fill any limit.
      max_ack_pending: -1,
    };
  }

  /** Acknowledgements get no answer, so a user who may not send them would handle every record for ever. */
  async #checkMayAcknowledge(): Promise<void> {
    const { connection, subjects } = this.#link;
    const noMessage = `$JS.ACK.${subjects.stream}.${this.name}`;
    let refusal: unknown;
    const asked = connection.request(noMessage, "", { timeout: API_TIMEOUT_MS }).catch((error) => {
      refusal = permissionViolation(error);
    });
    // The server sends a permission error before it answers the flush.
    await Promise.race([asked, connection.flush().then(() => setImmediate())]);
    if (refusal) throw refusal;
  }
}

function isSound(
  { metadata, deliveries }: ConsumerState,
  last: ConsumerState | undefined,
  epoch: string | undefined,
): boolean {
  if (metadata.lapsed || differ(metadata.epoch, epoch)) return false;
  if (!last || metadata.replays > last.metadata.replays) return true;
  return metadata.replays === last.metadata.replays && deliveries >= last.deliveries;
}

function differ(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && b !== undefined && a !== b;
}
