// How far each group has come with one record, for `explain`.
import { ContractBusError } from "../../api/errors.ts";
import type { NamedRecord } from "../../api/groups.ts";
import type { Explanation } from "../../api/operations.ts";
import { matchesFilter } from "../../api/subjects.ts";
import { Glob } from "../../api/workspaces.ts";
import { type DescribedGroup, describeGroups, workspaceGroups } from "../../internal/nats/admin/group-reports.ts";
import { type Link, natsProblem, permissionViolation } from "../../internal/nats/connection/link.ts";
import { listGroups } from "../../internal/nats/groups/admin.ts";
import { requireStream } from "../../internal/nats/stream/stream.ts";
import type { GroupStanding } from "../tables/groups.ts";
import { warn } from "./output/terminal.ts";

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

/** For an error that only means that this user cannot know. It throws any other. */
function leftOut(remark: string): (error: unknown) => undefined {
  return (error) => {
    if (permissionViolation(error)) return undefined;
    if (!(error instanceof ContractBusError)) throw error;
    warn(`${remark}: ${natsProblem(error)}`);
    return undefined;
  };
}
