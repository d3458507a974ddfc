// What the bus and its operator do with groups. All of it needs the list of consumers, which no tenant may have.
import type { ConsumerInfo } from "@nats-io/jetstream";
import type { TopicName } from "../../../api/topics.ts";
import { jitter } from "../../async/backoff.ts";
import { pause } from "../../async/timers.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { isJetStreamError, unless } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { listConsumers, UNANSWERED_ADVICE } from "../stream/consumer-list.ts";
import { readEpoch } from "../stream/stream.ts";
import { noteOf, rewriteNote } from "./consumer.ts";

const KEEP_EVERY_MS = 10_000;

export interface GroupSummary {
  /** As its members gave it. */
  readonly group: string;
  /** A name or a glob. */
  readonly workspace: string;
  readonly topic: TopicName;
  readonly consumer: string;
  readonly filter: string;
  /** Messages that no member has been given yet. */
  readonly pending: number;
  /** Messages that are being handled, or wait for a retry. */
  readonly unacknowledged: number;
  readonly redelivered: number;
  /** Members that wait for work at this moment. */
  readonly idleMembers: number;
  readonly deliveredSequence: number;
  readonly ackFloorSequence: number;
  /** It has missed a deletion, and will be replayed when a member next looks. */
  readonly lapsed: boolean;
}

/** By workspace and name. `warn` is told if some may be missing. */
export async function listGroups(link: Link, warn?: (remark: string) => void): Promise<GroupSummary[]> {
  const { consumers, unanswered } = await listConsumers(link);
  if (unanswered.length > 0) warn?.(`groups may be missing, since ${UNANSWERED_ADVICE}`);
  const summaries = consumers.flatMap((info): GroupSummary[] => {
    const note = noteOf(info);
    if (!note) return [];
    const summary = {
      group: note.group,
      workspace: note.workspace,
      topic: note.topic,
      consumer: info.name,
      filter: info.config.filter_subject ?? "",
      pending: info.num_pending,
      unacknowledged: info.num_ack_pending,
      redelivered: info.num_redelivered,
      idleMembers: info.num_waiting,
      deliveredSequence: info.delivered.stream_seq,
      ackFloorSequence: info.ack_floor.stream_seq,
      lapsed: note.lapsed ?? false,
    };
    return [summary];
  });
  return summaries.sort((a, b) => a.workspace.localeCompare(b.workspace) || a.group.localeCompare(b.group));
}

/** Forgets where the group stood. A member that still runs makes it again, and is replayed. */
export async function removeGroup(link: Link, { consumer }: GroupSummary): Promise<void> {
  await unless("no-consumer", (await link.manager).consumers.delete(link.subjects.stream, consumer));
}

/** Records that the group has missed a gone for good, so that its members are told and replayed. */
export async function lapseGroup(link: Link, info: ConsumerInfo): Promise<void> {
  const note = noteOf(info);
  if (note && !note.lapsed) await unless("no-consumer", rewriteNote(link, info, { ...note, lapsed: true }));
}

/** Puts back the groups that were lost with the stream, as lapsed: one that was away could not tell by itself. */
export class GroupKeeper {
  readonly #link: Link;
  #known: { readonly epoch: string; readonly groups: readonly ConsumerInfo[] } | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  async run(signal: AbortSignal): Promise<void> {
    const failureLog = new FailureLog(this.#link.log, "listing groups");
    while (!signal.aborted) {
      try {
        if (this.#link.connected) await this.check();
        failureLog.clear();
      } catch (error) {
        if (!signal.aborted && !isJetStreamError(error, "no-stream")) failureLog.report(natsProblem(error));
      }
      await pause(jitter(KEEP_EVERY_MS), signal);
    }
  }

  async check(): Promise<void> {
    const link = this.#link;
    let groups = await this.#groups();
    // Read second, so that a list from a new stream is never taken for the old epoch's.
    const epoch = (await readEpoch(link))?.epoch;
    if (epoch === undefined) return;
    if (this.#known && this.#known.epoch !== epoch) {
      const present = new Map((await this.#groups()).map((info) => [info.name, info]));
      for (const known of this.#known.groups) {
        const found = present.get(known.name);
        if (!found) await this.#restore(known);
        else if (isUnaware(found, known, epoch)) await lapseGroup(link, found);
      }
      groups = await this.#groups();
    }
    this.#known = { epoch, groups };
  }

  /** A group that gives no answer has not been removed, so it stays as it was last seen. */
  async #groups(): Promise<ConsumerInfo[]> {
    const { consumers, unanswered } = await listConsumers(this.#link);
    const silent = this.#known?.groups.filter(({ name }) => unanswered.includes(name)) ?? [];
    return [...consumers.filter(noteOf), ...silent];
  }

  async #restore(info: ConsumerInfo): Promise<void> {
    const description = JSON.stringify({ ...noteOf(info), lapsed: true });
    const { consumers } = await this.#link.manager;
    await unless("consumer-exists", consumers.add(info.stream_name, { ...info.config, description }));
  }
}

/** A group that a new member made afresh, or that came back with an older epoch's copy, shows no sign of its loss. */
function isUnaware(found: ConsumerInfo, known: ConsumerInfo, epoch: string): boolean {
  const [now, before] = [noteOf(found), noteOf(known)];
  return now !== undefined && before !== undefined && (now.epoch ?? epoch) === epoch && now.replays <= before.replays;
}
