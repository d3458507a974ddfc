import type { Command } from "commander";
import { UsageError } from "../../../api/errors.ts";
import type { GroupSummary } from "../../../api/groups.ts";
import { checkWorkspaceName } from "../../../api/subjects.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { type DescribedGroup, describeGroups, workspaceGroups } from "../../../internal/nats/admin/group-reports.ts";
import { type Link, permissionViolation } from "../../../internal/nats/connection/link.ts";
import { listGroups, removeGroup } from "../../../internal/nats/groups/admin.ts";
import { requireStream } from "../../../internal/nats/stream/stream.ts";
import { addNatsFlags } from "../flags.ts";
import { withLink } from "../link.ts";
import { elapsed, failureText, heldText } from "../output/groups.ts";
import { headingRow, printTable, type Row } from "../output/table.ts";
import { counted, note, print, printJson, styled, warn } from "../output/terminal.ts";

/** The table shows so many of a group's members, held records and failing records. JSON has more. */
const SHOWN = 10;

export function define(command: Command): void {
  command
    .argument("[WORKSPACE]", "only the groups on this one workspace, which its tenant may see too")
    .option("--remove <ID>", "remove the group with this id")
    .option("--json", "print one JSON object a line");
  addNatsFlags(command).action(
    (workspace: string | undefined, { remove, json }: { remove?: string; json?: boolean }) => {
      if (workspace !== undefined && isGlob(checkWorkspaceName(workspace)))
        throw new UsageError("groups takes one workspace's name, not a glob; leave it out to see every group");
      if (workspace !== undefined && remove !== undefined)
        throw new UsageError("--remove takes an id, and no workspace");
      return withLink(command, async (link) => {
        if (workspace !== undefined) return show(await workspaceGroups(link, workspace), json);
        const groups = await allGroups(link);
        if (remove === undefined) return show(await describeGroups(link, groups, warn), json);
        const group = groups.find(({ id }) => id === remove);
        if (!group) throw new UsageError(`no group has the id ${JSON.stringify(remove)}; see \`contractbus groups\``);
        await removeGroup(link, group);
        print(`Removed the group ${group.group} of ${group.workspace}. A member that still runs will make it again.`);
      });
    },
  );
}

async function allGroups(link: Link): Promise<GroupSummary[]> {
  try {
    await requireStream(link);
    return await listGroups(link, warn);
  } catch (error) {
    if (permissionViolation(error)) note("A tenant sees its own groups with `contractbus groups WORKSPACE`.");
    throw error;
  }
}

function show(groups: readonly DescribedGroup[], json: boolean | undefined): void {
  if (json) for (const group of groups) printJson(group);
  else if (groups.length === 0) note("There are no groups.");
  else {
    const rows = groups.map(({ id, group, workspace, filter, selectors, pending, unacknowledged }) => [
      id,
      group,
      workspace,
      selectors === undefined ? filter : `${filter} ${selectors}`,
      String(pending),
      String(unacknowledged),
    ]);
    printTable([headingRow(["ID", "GROUP", "WORKSPACE", "FILTER", "PENDING", "UNFINISHED"]), ...rows]);
    for (const group of groups) showActivity(group);
  }
}

function showActivity({ id, group, workspace, oldest, counts, ...lists }: DescribedGroup): void {
  if (!counts || (counts.members + counts.failing === 0 && !oldest)) return;
  const { members = [], held = [], failing = [] } = lists;
  const nameOf = (record: { workspace: string; name: string }): string =>
    record.workspace === workspace ? record.name : `${record.workspace} ${record.name}`;
  const section = (label: string, total: number, rows: Row[]): Row[] => [
    ...rows.slice(0, SHOWN).map((row) => [`  ${label}`, ...row]),
    ...(total > SHOWN ? [[`  ${label}`, styled("dim", `and ${total - SHOWN} more`)]] : []),
  ];
  print();
  print(styled("bold", group), ` (${id}) has ${counted(counts.members, "member")}`);
  printTable([
    ...section(
      "Member",
      counts.members,
      members.map(({ name, holds }) => [name, `holds ${counted(holds, "record")}`]),
    ),
    ...section(
      "Held",
      counts.held,
      held.map((each) => [nameOf(each), heldText(each)]),
    ),
    ...section("Oldest", 0, oldest ? [[nameOf(oldest), `unfinished for ${elapsed(oldest.ageMs)}`]] : []),
    ...section(
      "Failing",
      counts.failing,
      failing.map((each) => [nameOf(each), failureText(each)]),
    ),
  ]);
}
