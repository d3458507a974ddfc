import type { Command } from "commander";
import { UsageError } from "../../../api/errors.ts";
import type { GroupSummary } from "../../../api/groups.ts";
import { checkWorkspaceName } from "../../../api/subjects.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { type DescribedGroup, describeGroups, workspaceGroups } from "../../../internal/nats/admin/group-reports.ts";
import { type Link, permissionViolation } from "../../../internal/nats/connection/link.ts";
import { listGroups, removeGroup } from "../../../internal/nats/groups/admin.ts";
import { requireStream } from "../../../internal/nats/stream/stream.ts";
import { activityRows, activitySummary } from "../../tables/groups.ts";
import { headingRow, styled } from "../../tables/spans.ts";
import { addNatsFlags } from "../flags.ts";
import { withLink } from "../link.ts";
import { printTable } from "../output/table.ts";
import { note, print, printJson, warn } from "../output/terminal.ts";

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

function showActivity(group: DescribedGroup): void {
  const rows = activityRows(group);
  if (rows.length === 0) return;
  print();
  print(styled("bold", group.group), ` (${group.id}) on ${group.workspace}: ${activitySummary(group)}`);
  printTable(rows);
}
