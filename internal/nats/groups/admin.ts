// Lists and removes groups for an operator. Both need the list of consumers, which no tenant may read.
import type { TopicName } from "../../../api/topics.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { listConsumers, UNANSWERED_ADVICE } from "../stream/consumer-list.ts";
import { metadataOf } from "./consumer.ts";

export interface GroupSummary {
  /** The name that its members gave. */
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
  /** The group has missed a deletion, and is replayed when a member next checks the consumer. */
  readonly lapsed: boolean;
}

/** Sorts the groups by workspace and name. Calls `warn` if some groups may be missing. */
export async function listGroups(link: Link, warn?: (remark: string) => void): Promise<GroupSummary[]> {
  const { consumers, unanswered } = await listConsumers(link);
  if (unanswered.length > 0) warn?.(`groups may be missing, since ${UNANSWERED_ADVICE}`);
  const summaries = consumers.flatMap((info): GroupSummary | [] => {
    const metadata = metadataOf(info);
    if (!metadata) return [];
    return {
      group: metadata.group,
      workspace: metadata.workspace,
      topic: metadata.topic,
      consumer: info.name,
      filter: info.config.filter_subject ?? "",
      pending: info.num_pending,
      unacknowledged: info.num_ack_pending,
      redelivered: info.num_redelivered,
      idleMembers: info.num_waiting,
      deliveredSequence: info.delivered.stream_seq,
      ackFloorSequence: info.ack_floor.stream_seq,
      lapsed: metadata.lapsed ?? false,
    };
  });
  return summaries.sort((a, b) => a.workspace.localeCompare(b.workspace) || a.group.localeCompare(b.group));
}

/** Deletes the group's consumer. A member that still runs creates the consumer again, and gets a replay. */
export async function removeGroup(link: Link, { consumer }: GroupSummary): Promise<void> {
  await unless("no-consumer", (await link.manager).consumers.delete(link.subjects.stream, consumer));
}
