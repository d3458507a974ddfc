// How far each group has come with one record, for `explain`.
import { ContractBusError } from "../../api/errors.ts";
import type { GroupActivity, NamedRecord, RecordStanding } from "../../api/groups.ts";
import type { Explanation } from "../../api/operations.ts";
import { matchesFilter } from "../../api/subjects.ts";
import { Glob } from "../../api/workspaces.ts";
import { type DescribedGroup, describeGroups, workspaceGroups } from "../../internal/nats/admin/group-reports.ts";
import { type Link, natsProblem, permissionViolation } from "../../internal/nats/connection/link.ts";
import { listGroups } from "../../internal/nats/groups/admin.ts";
import { requireStream } from "../../internal/nats/stream/stream.ts";
import type { Span } from "../tables/spans.ts";
import { elapsed, failureText, heldText, recordName, SHOWN } from "./output/groups.ts";
import { counted, warn } from "./output/terminal.ts";

const STANDINGS: Readonly<Record<RecordStanding["standing"], string>> = {
  finished: "has finished it",
  delivered: "was given it, and has yet to finish it or an earlier message",
  waiting: "has not been given it yet",
};

export interface GroupStanding extends RecordStanding, Partial<Pick<GroupActivity, "members" | "oldest" | "counts">> {
  readonly id: string;
  readonly group: string;
  readonly sequence: number;
  readonly held?: GroupActivity["held"][number];
  readonly failing?: GroupActivity["failing"][number];
}

/** Returns undefined if this user may not list consumers, and no leader tells it either. */
export async function standingsOf(
  link: Link,
  record: NamedRecord,
  messages: Explanation["messages"],
): Promise<GroupStanding[] | undefined> {
  const sequenceIn = ({ filter, workspace: pattern }: DescribedGroup): number | undefined =>
    new Glob(pattern).matches(record.workspace)
      ? messages.findLast(({ subject }) => matchesFilter(subject, filter))?.sequence
      : undefined;
  const asOperator = async (): Promise<DescribedGroup[] | undefined> => {
    // A user with no stream in reach is a tenant, as one in another account is.
    if (!(await requireStream(link).catch(() => undefined))) return undefined;
    return describeGroups(link, (await listGroups(link, warn)).filter(sequenceIn), warn, record);
  };
  const groups =
    (await asOperator().catch(leftOut("groups on a glob are left out"))) ??
    (await workspaceGroups(link, record.workspace, record).catch(leftOut("groups are left out")));
  return groups?.flatMap((each): GroupStanding[] => {
    const { id, group, members, oldest, counts, held, failing, ackFloorSequence, deliveredSequence } = each;
    const sequence = sequenceIn(each);
    if (sequence === undefined) return [];
    // Without the leader's word, all that is known is the point up to which every message is finished.
    const standing =
      sequence <= ackFloorSequence ? "finished" : sequence <= deliveredSequence ? "delivered" : "waiting";
    const details = { held: held?.[0], failing: failing?.[0], members, oldest, counts };
    return [{ id, group, sequence, standing, ...each.record, ...details }];
  });
}

/** One text for each thing that there is to say of the group. */
export function standingTexts(standing: GroupStanding, workspace: string): Span[] {
  const { group, failing, members, oldest, counts } = standing;
  const texts: Span[] = [`${group} ${verdictOf(standing)}`];
  if (failing) texts.push(failureText(failing));
  const isAtRest = standing.standing === "finished" || standing.unselected || standing.requeueInMs !== undefined;
  if (!members || !counts || isAtRest) return texts;
  const names = members.slice(0, SHOWN).map(({ name, holds }) => `${name} holds ${holds}`);
  if (counts.members > names.length) names.push(`and ${counts.members - names.length} more`);
  texts.push(
    counts.members === 0 ? "no member asks for work" : `${counted(counts.members, "member")}: ${names.join(", ")}`,
  );
  if (oldest)
    texts.push(`its oldest record is ${recordName(oldest, workspace)}, unfinished for ${elapsed(oldest.ageMs)}`);
  return texts;
}

function verdictOf({ standing, held, failing, requeueInMs, unselected }: GroupStanding): string {
  if (held) return `is at work on it: ${heldText(held)}`;
  if (failing) return failing.terminal ? "has given up on it, until it changes" : "has failed on it, and tries again";
  if (requeueInMs !== undefined) return `has handled it, and asked to get it again; next in ${elapsed(requeueInMs)}`;
  return unselected ? "does not select it: see the group's labels, fields and shard" : STANDINGS[standing];
}

/** For an error that only means that this user cannot know. It throws any other. */
function leftOut(remark: string): (error: unknown) => undefined {
  return (error) => {
    if (permissionViolation(error)) return undefined;
    if (!(error instanceof ContractBusError)) throw error;
    warn(`${remark}: ${natsProblem(error)}`);
    return undefined;
  };
}
