import type { Command } from "commander";
import { messageOf } from "../../../api/errors.ts";
import type { GroupSummary } from "../../../api/groups.ts";
import type { SourceReport } from "../../../api/operations.ts";
import { allTopicsOf } from "../../../api/topics.ts";
import { askReport } from "../../../internal/nats/connection/ask-leader.ts";
import { ACCOUNT_FULL } from "../../../internal/nats/connection/jetstream-errors.ts";
import { type Link, permissionViolation } from "../../../internal/nats/connection/link.ts";
import { LeaseBucket } from "../../../internal/nats/election/lease-bucket.ts";
import { listGroups } from "../../../internal/nats/groups/admin.ts";
import { requireStream } from "../../../internal/nats/stream/stream.ts";
import { headingRow, type Row, styled } from "../../tables/spans.ts";
import { addFlags, addNatsFlags, JSON_FLAG } from "../flags.ts";
import { withLink } from "../link.ts";
import { printTable } from "../output/table.ts";
import { counted, print, printJson, warn } from "../output/terminal.ts";

/** A lease and its headers take less than this. */
const LEASE_BYTES = 16 * 1024;

interface SourceStatus extends Pick<SourceReport, "topics" | "declared" | "problems"> {
  readonly name: string;
  readonly kind: string;
  /** Null if no leader answers. */
  readonly leader: string | null;
}

interface BusStatus {
  readonly serverVersion: string | undefined;
  readonly stream: { name: string; messages: number; bytes: number; replicas: number; consumers: number };
  readonly sources: readonly SourceStatus[];
  readonly groups: readonly GroupSummary[];
  readonly unclaimed: SourceReport["unclaimed"];
  /** Why no source is listed, if that is known. */
  readonly problem: string | undefined;
}

export function define(command: Command): void {
  addNatsFlags(addFlags(command, JSON_FLAG)).action(async () => {
    const status = await withLink(command, readStatus);
    if (command.opts().json) printJson(status);
    else show(status);
  });
}

async function readStatus(link: Link): Promise<BusStatus> {
  const info = await requireStream(link);
  const leases = await new LeaseBucket(link).list();
  const reports = await Promise.all(leases.map(({ source }) => reportOrProblem(link, source)));
  const sources = leases.map(({ source, claim }, index): SourceStatus => {
    const { leader = null, topics = [], declared, problems = {} } = reports[index] ?? {};
    return { name: source, kind: claim.kind, leader, topics, declared, problems };
  });
  const { messages, bytes, consumer_count: consumers } = info.state;
  return {
    serverVersion: link.connection.info?.version,
    stream: { name: info.config.name, messages, bytes, replicas: info.config.num_replicas, consumers },
    sources,
    groups: await listGroups(link, warn),
    unclaimed: reports.find((report) => report?.unclaimed)?.unclaimed,
    problem:
      leases.length === 0 && (await isAccountFull(link)) ? `no source can hold a lease: ${ACCOUNT_FULL}` : undefined,
  };
}

/** In a full account, nats-server 2.9 removes the lease whose renewal it refuses. No leader is then left to ask. */
async function isAccountFull(link: Link): Promise<boolean> {
  const { storage, memory, limits } = await (await link.manager).getAccountInfo();
  const lacksRoom = (used: number, limit: number): boolean => limit > 0 && used + LEASE_BYTES > limit;
  return lacksRoom(storage, limits.max_storage) || lacksRoom(memory, limits.max_memory);
}

function reportOrProblem(link: Link, source: string): Promise<Partial<SourceReport> | undefined> {
  return askReport(link, source).catch((error: unknown) => {
    if (permissionViolation(error)) throw error;
    return { problems: { leader: messageOf(error) } };
  });
}

function show({ serverVersion, stream, sources, groups, unclaimed, problem }: BusStatus): void {
  const figures = [
    counted(stream.messages, "message"),
    `${(stream.bytes / 2 ** 20).toFixed(1)} MiB`,
    counted(stream.replicas, "replica"),
    counted(stream.consumers, "consumer"),
  ];
  print(styled("bold", stream.name), ` on nats-server ${serverVersion}: ${figures.join(", ")}`);
  section(["SOURCE", "KIND", "LEADER", "TOPIC", "STATE", "WORKSPACES", "RECORDS"], sources.flatMap(sourceRows));
  section(["GROUP", "WORKSPACE", "TOPIC", "PENDING", "UNFINISHED", "RETRIED"], groups.map(groupRow));
  const remarks = sources.flatMap((source) => remarksOn(source).map((remark) => `${source.name}: ${remark}`));
  if (unclaimed) remarks.push(remarkOnUnclaimed(unclaimed));
  if (problem) remarks.push(problem);
  if (remarks.length > 0) print();
  for (const remark of remarks) print(styled("yellow", "! "), remark);
}

function section(headings: readonly string[], rows: readonly Row[]): void {
  if (rows.length === 0) return;
  print();
  printTable([headingRow(headings), ...rows]);
}

function sourceRows({ name, kind, leader, ...lists }: SourceStatus): Row[] {
  if (leader === null) return [[styled("cyan", name), kind, styled("red", "none")]];
  return allTopicsOf(lists).map(({ topic, state, workspaces, records }) => [
    styled("cyan", name),
    kind,
    leader,
    topic,
    styled(state === "synced" ? "green" : "yellow", state),
    String(workspaces),
    String(records),
  ]);
}

function groupRow(summary: BusStatus["groups"][number]): Row {
  const { group, workspace, topic, pending, unacknowledged, redelivered, lapsed } = summary;
  const counts = [pending, unacknowledged, redelivered].map(String);
  return [styled("cyan", group), workspace, topic, ...counts, styled("yellow", lapsed ? "missed a deletion" : "")];
}

function remarkOnUnclaimed({ records, workspaces }: NonNullable<BusStatus["unclaimed"]>): string {
  return (
    `no source claims ${counted(records, "record")}${within(workspaces)}; ` +
    "remove with `contractbus forget NAME`, where NAME is the workspace or the source that it had"
  );
}

function within(workspaces: readonly string[] | undefined): string {
  return workspaces ? ` (in ${workspaces.join(", ")})` : "";
}

function remarksOn({ leader, problems, ...lists }: SourceStatus): string[] {
  if (leader === null && Object.keys(problems).length === 0)
    return ["no leader answers; start `contractbus serve` for it, or remove it with `contractbus forget`"];
  const ofTopics = allTopicsOf(lists).flatMap(({ topic, detail, unserved, unservedWorkspaces, unreadable }) =>
    [
      detail,
      unserved > 0 &&
        `${counted(unserved, "record")} no longer served${within(unservedWorkspaces)}; remove with \`contractbus forget\``,
      unreadable > 0 && `${counted(unreadable, "object")} unreadable; the leader's log names each`,
    ].flatMap((remark) => (remark ? `${topic}: ${remark}` : [])),
  );
  return [...ofTopics, ...Object.entries(problems).map(([task, problem]) => `${task}: ${problem}`)];
}
