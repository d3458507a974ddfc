// How far each group has come with one record, for `explain`.
import { ContractBusError } from "../../api/errors.ts";
import type { GroupActivity } from "../../api/groups.ts";
import type { Explanation } from "../../api/operations.ts";
import { matchesFilter } from "../../api/subjects.ts";
import { Glob } from "../../api/workspaces.ts";
import { type DescribedGroup, describeGroups, workspaceGroups } from "../../internal/nats/admin/group-reports.ts";
import { type Link, natsProblem, permissionViolation } from "../../internal/nats/connection/link.ts";
import { listGroups } from "../../internal/nats/groups/admin.ts";
import { requireStream } from "../../internal/nats/stream/stream.ts";
import { elapsed, failureText, heldText } from "./output/groups.ts";
import { counted, type Span, warn } from "./output/terminal.ts";

const STANDINGS = {
  finished: "has finished it",
  delivered: "was given it, and has yet to finish it or an earlier message",
  waiting: "has not been given it yet",
};

export interface GroupStanding extends Partial<Pick<GroupActivity, "members" | "oldest">> {
  readonly group: string;
  readonly sequence: number;
  readonly standing: keyof typeof STANDINGS;
  readonly held?: GroupActivity["held"][number];
  readonly failing?: GroupActivity["failing"][number];
}

/** Returns undefined for a user who may neither list consumers nor ask the leader. */
export async function standingsOf(
  link: Link,
  { workspace, name }: { readonly workspace: string; readonly name: string },
  messages: Explanation["messages"],
): Promise<GroupStanding[] | undefined> {
  const sequenceIn = ({ filter, workspace: pattern }: DescribedGroup): number | undefined =>
    new Glob(pattern).matches(workspace)
      ? messages.findLast(({ subject }) => matchesFilter(subject, filter))?.sequence
      : undefined;
  const asOperator = async (): Promise<DescribedGroup[]> => {
    await requireStream(link);
    return describeGroups(link, (await listGroups(link, warn)).filter(sequenceIn), warn, name);
  };
  const asTenant = (): Promise<DescribedGroup[]> => workspaceGroups(link, workspace, name);
  const groups = await asOperator().catch((error) => unlessRefused(error) ?? asTenant().catch(leftOut));
  return groups?.flatMap((each): GroupStanding[] => {
    const { group, members, oldest, ackFloorSequence, deliveredSequence } = each;
    const sequence = sequenceIn(each);
    if (sequence === undefined) return [];
    const held = each.held?.find((record) => record.workspace === workspace);
    const failing = each.failing?.find((record) => record.workspace === workspace);
    const standing =
      sequence <= ackFloorSequence ? "finished" : sequence <= deliveredSequence ? "delivered" : "waiting";
    return [{ group, sequence, standing, held, failing, members, oldest }];
  });
}

/** One text for each thing that there is to say of the group. */
export function standingTexts({ group, standing, held, failing, members, oldest }: GroupStanding): Span[] {
  const texts: Span[] = [
    held ? `${group}: ${heldText(held)}` : `${group} ${failing ? "has failed on it" : STANDINGS[standing]}`,
  ];
  if (failing) texts.push(failureText(failing));
  if (members && standing !== "finished") {
    const names = members.slice(0, 10).map(({ name, holds }) => `${name} holds ${holds}`);
    texts.push([counted(members.length, "member"), names.join(", ") || []].flat().join(": "));
    if (oldest) texts.push(`its oldest record is ${oldest.name}, unfinished for ${elapsed(oldest.ageMs)}`);
  }
  return texts;
}

/** Throws the error unless it only means that this user cannot know. */
function unlessRefused(error: unknown): undefined {
  if (!permissionViolation(error) && !(error instanceof ContractBusError)) throw error;
  return undefined;
}

function leftOut(error: unknown): undefined {
  unlessRefused(error);
  if (!permissionViolation(error)) warn(`groups are left out: ${natsProblem(error)}`);
  return undefined;
}
