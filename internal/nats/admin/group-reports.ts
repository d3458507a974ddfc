// Asks leaders how their groups are doing, for `groups` and `explain`.
import { ContractBusError } from "../../../api/errors.ts";
import {
  type GroupReport,
  type GroupSummary,
  groupsReplySchema,
  MAX_LISTED,
  type NamedRecord,
} from "../../../api/groups.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import { ordered } from "../../runtime/work/activity.ts";
import { askLeader } from "../connection/ask-leader.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import { byWorkspaceAndName, keyOf } from "../groups/admin.ts";

const TIMEOUT_MS = 10_000;

/** A group, with what its leaders know of it if they have answered. */
export type DescribedGroup = GroupSummary & Partial<GroupReport>;

/** The groups on that one workspace, as its tenant may see them. With `record`, no other is listed as held or failing. */
export async function workspaceGroups(link: Link, workspace: string, record?: NamedRecord): Promise<GroupReport[]> {
  const reports = await askAll(link, link.subjects.groups(workspace), record);
  if (!reports) throw new ContractBusError(STALE_ADVICE.unanswered);
  return reports.sort(byWorkspaceAndName);
}

/** Adds to an operator's list what each source's leader knows. Calls `warn` for a source that does not tell. */
export async function describeGroups(
  link: Link,
  groups: readonly GroupSummary[],
  warn: (remark: string) => void,
  record?: NamedRecord,
): Promise<DescribedGroup[]> {
  if (groups.length === 0) return [];
  const ask = async ({ source }: { source: string }): Promise<GroupReport[]> => {
    const leftOut = `members and failures are left out for the source ${JSON.stringify(source)}`;
    try {
      const reports = await askAll(link, link.subjects.sourceGroups(source), record);
      if (!reports) warn(`${leftOut}: it has no leader, or one of release 0.1.0`);
      return reports ?? [];
    } catch (error) {
      if (!permissionViolation(error) && !(error instanceof ContractBusError)) throw error;
      warn(`${leftOut}: ${natsProblem(error)}`);
      return [];
    }
  };
  const reported = new Map<string, GroupReport>();
  for (const report of (await Promise.all((await new LeaseBucket(link).list()).map(ask))).flat()) {
    const other = reported.get(keyOf(report));
    reported.set(keyOf(report), other ? together(other, report) : report);
  }
  return groups.map((group) => {
    const report = reported.get(keyOf(group));
    return { ...report, ...group, idleMembers: report?.idleMembers ?? group.idleMembers };
  });
}

/** Undefined if no leader answers. */
async function askAll(
  link: Link,
  subject: string,
  record: NamedRecord | undefined,
): Promise<GroupReport[] | undefined> {
  const reports: GroupReport[] = [];
  let after: string | undefined;
  do {
    const page = await askLeader(link, subject, groupsReplySchema, { body: { after, record }, timeoutMs: TIMEOUT_MS });
    if (!page) return undefined;
    reports.push(...page.groups);
    after = page.next;
  } while (after !== undefined);
  return reports;
}

/** A member of a group on a glob asks every source's leader, so it is counted once. */
function together(a: GroupReport, b: GroupReport): GroupReport {
  const unmatched = [...b.members];
  const members = a.members.map((member) => {
    const index = unmatched.findIndex(({ name }) => name === member.name);
    const [{ holds = 0, silentMs = 0 } = {}] = index < 0 ? [] : unmatched.splice(index, 1);
    return { ...member, holds: member.holds + holds, silentMs: Math.max(member.silentMs, silentMs) };
  });
  const total = (count: keyof GroupReport["counts"]): number => a.counts[count] + b.counts[count];
  return ordered({
    ...a,
    idleMembers: Math.max(a.idleMembers, b.idleMembers),
    lag: a.lag + b.lag,
    oldest: (a.oldest?.ageMs ?? -1) < (b.oldest?.ageMs ?? -1) ? b.oldest : a.oldest,
    members: [...members, ...unmatched],
    held: [...a.held, ...b.held],
    failing: [...a.failing, ...b.failing],
    counts: {
      members: Math.max(a.counts.members, b.counts.members, Math.min(MAX_LISTED, members.length + unmatched.length)),
      held: total("held"),
      failing: total("failing"),
      terminal: total("terminal"),
      requeued: total("requeued"),
    },
    record: a.record ?? b.record,
  });
}
