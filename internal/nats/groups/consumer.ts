import { createHmac } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import { AckPolicy, type ConsumerConfig, type ConsumerInfo, DeliverPolicy } from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { TOPIC_NAMES } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Selector } from "../../runtime/feed.ts";
import { unless } from "../connection/jetstream-errors.ts";
import { API_TIMEOUT_MS, type Link, permissionViolation } from "../connection/link.ts";

/** How long the records of a member that has fallen silent wait before they go to another. */
export const ACK_WAIT_MS = 10_000;

/** A group's facts are JSON in its consumer's description, since nats-server 2.9 has no consumer metadata. */
const noteSchema = z.object({
  group: z.string(),
  /** A name or a glob. */
  workspace: z.string(),
  topic: z.enum(TOPIC_NAMES),
  /** The epoch of the stream that the consumer follows, once a leader has given it. */
  epoch: z.string().optional(),
  /** How often the consumer has been made again. */
  replays: z.int(),
  /** A gone was swept before the group had it. */
  lapsed: z.boolean().optional(),
});
export type GroupNote = z.infer<typeof noteSchema>;

/** Undefined for a consumer that is not a group's. */
export function noteOf({ config }: ConsumerInfo): GroupNote | undefined {
  return readJson(noteSchema, config.description);
}

export async function rewriteNote(link: Link, { stream_name, name }: ConsumerInfo, note: GroupNote): Promise<void> {
  await (await link.manager).consumers.update(stream_name, name, { description: JSON.stringify(note) });
}

/** What a member remembers of the consumer, in order to notice that it has gone back or been replaced. */
interface Sighting {
  readonly note: GroupNote;
  readonly deliveries: number;
}

/**
 * One member's hold on its group's durable consumer. Members do not coordinate: where two mend it at once, the group
 * is replayed twice, which at-least-once delivery allows.
 */
export class GroupConsumer {
  /** Whoever knows the name can pull from the consumer, so it cannot be worked out without the group key. */
  readonly name: string;
  readonly #link: Link;
  readonly #filter: string;
  readonly #identity: Pick<GroupNote, "group" | "workspace" | "topic">;
  #last: Sighting | undefined;

  constructor(link: Link, group: string, selector: Selector, groupKey = "") {
    const { workspace, topic } = selector;
    const isGlob = workspace instanceof Glob;
    this.#link = link;
    this.#filter = link.subjects.stateFilter({ ...selector, workspace: isGlob ? undefined : workspace });
    this.#identity = { group, workspace: isGlob ? workspace.pattern : workspace, topic };
    const naming = [this.#filter, this.#identity.workspace, group].join("\n");
    this.name = createHmac("sha256", groupKey).update(naming).digest("hex").slice(0, 32);
  }

  /**
   * Creates the consumer if it is absent, and makes it again if its place in the stream cannot be trusted.
   * `isReplayed` says that this member, or another since the last call, had to start the group over.
   * `stopPulling` is called before a new consumer is made: its first records could overtake the news of it.
   */
  async ensure(
    epoch: string | undefined,
    stopPulling: () => void,
  ): Promise<{ info: ConsumerInfo; isReplayed: boolean }> {
    const { consumers } = await this.#link.manager;
    const { stream } = this.#link.subjects;
    const last = this.#last;
    if (!last) await this.#checkMayAcknowledge();
    const found = await unless("no-consumer", consumers.info(stream, this.name));
    const note = found && noteOf(found);
    if (found && note && isSound({ note, deliveries: found.delivered.consumer_seq }, last, epoch)) {
      if (epoch !== undefined && note.epoch === undefined) await rewriteNote(this.#link, found, { ...note, epoch });
      this.#last = { note, deliveries: found.delivered.consumer_seq };
      const isReplayed = last && (last.note.replays !== note.replays || differ(last.note.epoch, note.epoch));
      return { info: found, isReplayed: isReplayed ?? false };
    }

    const replays = Math.max(note?.replays ?? -1, last?.note.replays ?? -1) + 1;
    const fresh = { ...this.#identity, epoch, replays };
    stopPulling();
    if (found) await unless("no-consumer", consumers.delete(stream, this.name));
    const info = await consumers.add(stream, this.#config(fresh));
    this.#last = { note: fresh, deliveries: info.delivered.consumer_seq };
    return { info, isReplayed: found !== undefined || last !== undefined };
  }

  /** So that going back by less than the time between two checks is noticed too. */
  noteDelivery(number: number): void {
    if (this.#last && number > this.#last.deliveries) this.#last = { ...this.#last, deliveries: number };
  }

  #config(note: GroupNote): Partial<ConsumerConfig> {
    return {
      name: this.name,
      durable_name: this.name,
      description: JSON.stringify(note),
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
    // A refusal comes before the answer to any later request.
    await Promise.race([asked, connection.flush().then(() => nextTurn())]);
    if (refusal) throw refusal;
  }
}

function isSound({ note, deliveries }: Sighting, last: Sighting | undefined, epoch: string | undefined): boolean {
  if (note.lapsed || differ(note.epoch, epoch)) return false;
  if (!last || note.replays > last.note.replays) return true;
  return note.replays === last.note.replays && deliveries >= last.deliveries;
}

function differ(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && b !== undefined && a !== b;
}
