import { createHmac } from "node:crypto";
import { AckPolicy, type ConsumerConfig, type ConsumerInfo, DeliverPolicy } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import { Glob } from "../../../api/workspaces.ts";
import type { GroupIdentity } from "../../remote/work/work-request.ts";
import type { Roster } from "../../runtime/work/roster.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { filterOf } from "../subscribe/status-poller.ts";
import { type GroupMetadata, metadataOf, updateMetadata } from "./metadata.ts";

/** How long JetStream waits for news of a delivered message before it delivers that message again. */
export const ACK_WAIT_MS = 10_000;

/** A group's id is this much of the start of its consumers' names. Anyone who knows a whole name can pull from it. */
export const ID_LENGTH = 8;
const HASH_LENGTH = 32;
const SHOWN_SELECTORS_LENGTH = 200;

/** What is remembered of the consumer, in order to notice that it has gone back or been replaced. */
export interface ConsumerState extends Pick<GroupMetadata, "epoch" | "replays"> {
  readonly deliveries: number;
}

export interface Checked {
  readonly info: ConsumerInfo;
  /** The group had to start over, in this call or through another reader since the last call. */
  readonly isReplayed: boolean;
}

/**
 * Creates and checks a group's durable consumer. Its readers do not coordinate: if two of them replace the consumer at
 * once, the group is replayed twice, which at-least-once delivery allows.
 */
export class GroupConsumer {
  /** Whoever knows the name can pull from the consumer, so the name cannot be worked out without the group key. */
  readonly name: string;
  /** Members that read the stream know this name too, and need the messages' bodies. */
  readonly isShared: boolean;
  readonly #link: Link;
  readonly #filter: string;
  readonly #identity: Pick<GroupMetadata, "group" | "workspace" | "topic" | "selectors" | "source">;
  #last: ConsumerState | undefined;

  /** With `source`, it is the consumer that the leader of that source has to itself, for a group on a glob. */
  constructor(link: Link, { group, selector, groupKey = "" }: GroupIdentity, source?: string) {
    const { topic, filter } = selector;
    const workspace = selector.workspace instanceof Glob ? selector.workspace.pattern : selector.workspace;
    const selectors = filter && JSON.stringify(filter.options);
    const hash = (...parts: string[]): string =>
      createHmac("sha256", groupKey).update(parts.join("\n")).digest("hex").slice(0, HASH_LENGTH);
    this.#link = link;
    this.#filter = filterOf(link, selector);
    this.#identity = { group, workspace, topic, selectors: selectors?.slice(0, SHOWN_SELECTORS_LENGTH), source };
    const name = hash(this.#filter, workspace, group, ...(selectors ? [selectors] : []));
    this.name = source === undefined ? name : hash(name).slice(0, ID_LENGTH) + hash(name, source).slice(ID_LENGTH);
    this.isShared = source === undefined && !filter;
  }

  /** Undefined before the first `ensure` or `recall`. */
  get last(): ConsumerState | undefined {
    return this.#last;
  }

  async find(): Promise<ConsumerInfo | undefined> {
    return unless("no-consumer", (await this.#link.manager).consumers.info(this.#link.subjects.stream, this.name));
  }

  /** Takes in what an earlier reader saw, unless this one has looked for itself. */
  recall(state: ConsumerState): void {
    this.#last ??= state;
  }

  /** Counts deliveries between checks, so that a consumer that goes back by only a few deliveries is noticed too. */
  recordDelivery(number: number): void {
    if (this.#last && number > this.#last.deliveries) this.#last = { ...this.#last, deliveries: number };
  }

  /**
   * Creates the consumer if it is absent, and makes it again if its place in the stream cannot be trusted.
   * `beforeMaking` is called before a new consumer is made, since its first records could arrive before the server's reply.
   * A leader gives `roster`, since the next leader takes a consumer without one to mean that nobody holds a record.
   */
  async ensure(
    epoch: string | undefined,
    beforeMaking: () => void,
    roster?: () => Roster | undefined,
  ): Promise<Checked> {
    const last = this.#last;
    const found = await this.find();
    const metadata = found && metadataOf(found);
    if (found && metadata && isSound(found, metadata, last, epoch)) {
      if (metadata.epoch === undefined && epoch !== undefined) await updateMetadata(this.#link, found, { epoch });
      this.#last = { epoch: metadata.epoch ?? epoch, replays: metadata.replays, deliveries: deliveriesOf(found) };
      const isReplayed = last && (last.replays !== metadata.replays || differ(last.epoch, metadata.epoch));
      return { info: found, isReplayed: isReplayed ?? false };
    }
    const replays = Math.max(metadata?.replays ?? -1, last?.replays ?? -1) + 1;
    beforeMaking();
    if (found) await unless("no-consumer", (await this.#link.manager).consumers.delete(found.stream_name, this.name));
    const info = await this.#add({ epoch, replays, members: roster ? roster() : metadata?.members });
    this.#last = { epoch, replays, deliveries: deliveriesOf(info) };
    return { info, isReplayed: found !== undefined || last !== undefined };
  }

  /** Creates the consumer so that it begins with the first message that another has not finished. */
  async branchFrom(other: ConsumerInfo, { epoch, replays, lapsed }: GroupMetadata): Promise<void> {
    const start = { deliver_policy: DeliverPolicy.StartSequence, opt_start_seq: finishedThrough(other) + 1 };
    await this.#add({ epoch, replays, lapsed }, start);
  }

  async #add(state: Partial<GroupMetadata>, start?: Partial<ConsumerConfig>): Promise<ConsumerInfo> {
    return (await this.#link.manager).consumers.add(this.#link.subjects.stream, {
      name: this.name,
      durable_name: this.name,
      description: JSON.stringify({ ...this.#identity, ...state }),
      filter_subject: this.#filter,
      deliver_policy: DeliverPolicy.All,
      ack_policy: AckPolicy.Explicit,
      ack_wait: nanos(ACK_WAIT_MS),
      // A delayed retry counts as unacknowledged, so retries alone would fill any limit.
      max_ack_pending: -1,
      ...(!this.isShared && { headers_only: true }),
      ...start,
    });
  }
}

/** The sequence up to which the consumer has had every message acknowledged. */
export function finishedThrough({ num_ack_pending, ack_floor, delivered }: ConsumerInfo): number {
  return (num_ack_pending > 0 ? ack_floor : delivered).stream_seq;
}

function deliveriesOf({ delivered }: ConsumerInfo): number {
  return delivered.consumer_seq;
}

function isSound(
  info: ConsumerInfo,
  metadata: GroupMetadata,
  last: ConsumerState | undefined,
  epoch: string | undefined,
): boolean {
  if (metadata.lapsed || differ(metadata.epoch, epoch)) return false;
  if (!last || metadata.replays > last.replays) return true;
  return metadata.replays === last.replays && deliveriesOf(info) >= last.deliveries;
}

function differ(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && b !== undefined && a !== b;
}
