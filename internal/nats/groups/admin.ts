// Lists and removes groups for an operator. Both need the list of consumers, which no tenant may read.
import type { ConsumerInfo } from "@nats-io/jetstream";
import type { GroupSummary } from "../../../api/groups.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { listConsumers, UNANSWERED_ADVICE } from "../stream/consumer-list.ts";
import { ID_LENGTH } from "./consumer.ts";
import { lapseGroup, metadataOf } from "./metadata.ts";

/** Sorts the groups by workspace and name, and adds up the consumers of each. Calls `warn` if some groups may be missing. */
export async function listGroups(link: Link, warn?: (remark: string) => void): Promise<GroupSummary[]> {
  const { consumers, unanswered } = await listConsumers(link);
  if (unanswered.length > 0) warn?.(`groups may be missing, since ${UNANSWERED_ADVICE}`);
  const groups = new Map<string, GroupSummary>();
  for (const summary of consumers.flatMap((info) => summaryOf(info) ?? [])) {
    const other = groups.get(keyOf(summary));
    groups.set(keyOf(summary), other ? sum(other, summary) : summary);
  }
  return [...groups.values()].sort(byWorkspaceAndName);
}

export function byWorkspaceAndName(a: GroupSummary, b: GroupSummary): number {
  return a.workspace.localeCompare(b.workspace) || a.group.localeCompare(b.group);
}

/** Deletes the group's consumers. While a member still runs they are made again, and the group gets a replay. */
export async function removeGroup(link: Link, group: GroupSummary): Promise<void> {
  for (const info of (await listConsumers(link)).consumers) if (isOf(group, info)) await remove(link, info);
}

/** No leader will hand out a forgotten source's gones, so each group on a glob that it served is marked as lapsed. */
export async function forgetSourceInGroups(link: Link, source: string): Promise<void> {
  const { consumers } = await listConsumers(link);
  for (const own of consumers.filter((info) => metadataOf(info)?.source === source)) {
    const group = summaryOf(own);
    const others = consumers.filter((info) => info !== own && group && isOf(group, info));
    for (const info of others.length > 0 ? others : [own]) await lapseGroup(link, info);
    if (others.length > 0) await remove(link, own);
  }
}

/** Equal for all the consumers of one group. */
export function keyOf({ id, group, workspace, filter }: GroupSummary): string {
  return JSON.stringify([id, group, workspace, filter]);
}

export function summaryOf(info: ConsumerInfo): GroupSummary | undefined {
  const metadata = metadataOf(info);
  if (!metadata) return undefined;
  return {
    id: info.name.slice(0, ID_LENGTH),
    group: metadata.group,
    workspace: metadata.workspace,
    topic: metadata.topic,
    filter: info.config.filter_subject ?? "",
    selectors: metadata.selectors,
    pending: info.num_pending,
    unacknowledged: info.num_ack_pending,
    redelivered: info.num_redelivered,
    idleMembers: info.num_waiting,
    deliveredSequence: info.delivered.stream_seq,
    ackFloorSequence: info.ack_floor.stream_seq,
    lapsed: metadata.lapsed ?? false,
  };
}

function isOf(group: GroupSummary, info: ConsumerInfo): boolean {
  const summary = summaryOf(info);
  return summary !== undefined && keyOf(summary) === keyOf(group);
}

async function remove(link: Link, { stream_name, name }: ConsumerInfo): Promise<void> {
  await unless("no-consumer", (await link.manager).consumers.delete(stream_name, name));
}

function sum(a: GroupSummary, b: GroupSummary): GroupSummary {
  return {
    ...a,
    pending: a.pending + b.pending,
    unacknowledged: a.unacknowledged + b.unacknowledged,
    redelivered: a.redelivered + b.redelivered,
    idleMembers: Math.max(a.idleMembers, b.idleMembers),
    deliveredSequence: Math.min(a.deliveredSequence, b.deliveredSequence),
    ackFloorSequence: Math.min(a.ackFloorSequence, b.ackFloorSequence),
    lapsed: a.lapsed || b.lapsed,
  };
}
