// Lists and removes groups for an operator. Both need the list of consumers, which no tenant may read.
import type { ConsumerInfo } from "@nats-io/jetstream";
import type { TopicName } from "../../../api/topics.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { listConsumers, UNANSWERED_ADVICE, workspaceOf } from "../stream/consumer-list.ts";
import { ID_LENGTH, isOfOneMatch, metadataOf } from "./consumer.ts";

export interface GroupSummary {
  /** The name that its members gave. */
  readonly group: string;
  /** A name or a glob. */
  readonly workspace: string;
  readonly topic: TopicName;
  /** The name of its consumer, or of one of them. */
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

export function idOf({ consumer }: GroupSummary): string {
  return consumer.slice(0, ID_LENGTH);
}

/**
 * Sorts the groups by workspace and name, and adds up the consumers of each. Calls `warn` if some groups may be missing.
 * With `workspace`, it leaves out the consumers of other workspaces.
 */
export async function listGroups(
  link: Link,
  warn?: (remark: string) => void,
  workspace?: string,
): Promise<GroupSummary[]> {
  const { consumers, unanswered } = await listConsumers(link);
  if (unanswered.length > 0) warn?.(`groups may be missing, since ${UNANSWERED_ADVICE}`);
  const groups = new Map<string, GroupSummary>();
  for (const info of consumers) {
    const summary = summaryOf(info);
    if (!summary || (workspace !== undefined && (workspaceOf(link, info) ?? workspace) !== workspace)) continue;
    const other = groups.get(keyOf(summary));
    groups.set(keyOf(summary), other ? sum(other, summary) : summary);
  }
  return [...groups.values()].sort((a, b) => a.workspace.localeCompare(b.workspace) || a.group.localeCompare(b.group));
}

/** Deletes the group's consumers. A member that still runs creates them again, and gets a replay. */
export async function removeGroup(link: Link, group: GroupSummary): Promise<void> {
  const { consumers } = await link.manager;
  for (const info of (await listConsumers(link)).consumers) {
    const summary = summaryOf(info);
    if (summary && keyOf(summary) === keyOf(group))
      await unless("no-consumer", consumers.delete(info.stream_name, info.name));
  }
}

function keyOf(summary: GroupSummary): string {
  return JSON.stringify([idOf(summary), summary.group, summary.workspace, summary.filter]);
}

function summaryOf(info: ConsumerInfo): GroupSummary | undefined {
  const metadata = metadataOf(info);
  if (!metadata) return undefined;
  const filter = info.config.filter_subject ?? "";
  return {
    group: metadata.group,
    workspace: metadata.workspace,
    topic: metadata.topic,
    consumer: info.name,
    filter: isOfOneMatch(info) ? filter.replace(/(?<=^[^.]+\.state\.)[^.]+/, "*") : filter,
    pending: info.num_pending,
    unacknowledged: info.num_ack_pending,
    redelivered: info.num_redelivered,
    idleMembers: info.num_waiting,
    deliveredSequence: info.delivered.stream_seq,
    ackFloorSequence: info.ack_floor.stream_seq,
    lapsed: metadata.lapsed ?? false,
  };
}

function sum(a: GroupSummary, b: GroupSummary): GroupSummary {
  return {
    ...a,
    pending: a.pending + b.pending,
    unacknowledged: a.unacknowledged + b.unacknowledged,
    redelivered: a.redelivered + b.redelivered,
    idleMembers: Math.max(a.idleMembers, b.idleMembers),
    deliveredSequence: Math.max(a.deliveredSequence, b.deliveredSequence),
    ackFloorSequence: Math.min(a.ackFloorSequence, b.ackFloorSequence),
    lapsed: a.lapsed || b.lapsed,
  };
}
