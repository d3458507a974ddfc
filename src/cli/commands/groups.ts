import type { Command } from "commander";
import { UsageError } from "../../../api/errors.ts";
import { type GroupSummary, idOf, listGroups, removeGroup } from "../../../internal/nats/groups/admin.ts";
import { requireStream } from "../../../internal/nats/stream/stream.ts";
import { addNatsFlags } from "../flags.ts";
import { withLink } from "../link.ts";
import { headingRow, printTable } from "../output/table.ts";
import { note, print, printJson, warn } from "../output/terminal.ts";

export function define(command: Command): void {
  command.option("--remove <ID>", "remove the group with this id").option("--json", "print one JSON object a line");
  addNatsFlags(command).action(({ remove, json }: { remove?: string; json?: boolean }) =>
    withLink(command, async (link) => {
      await requireStream(link);
      const groups = await listGroups(link, warn);
      if (remove === undefined) return show(groups, json);
      const group = groups.find((candidate) => idOf(candidate) === remove);
      if (!group) throw new UsageError(`no group has the id ${JSON.stringify(remove)}; see \`contractbus groups\``);
      await removeGroup(link, group);
      print(`Removed the group ${group.group} of ${group.workspace}. A member that still runs will make it again.`);
    }),
  );
}

function show(groups: readonly GroupSummary[], json: boolean | undefined): void {
  if (json) for (const group of groups) printJson({ id: idOf(group), ...group, consumer: undefined });
  else if (groups.length === 0) note("There are no groups.");
  else {
    const rows = groups.map((group) => [
      idOf(group),
      group.group,
      group.workspace,
      group.filter,
      String(group.pending),
      String(group.unacknowledged),
    ]);
    printTable([headingRow(["ID", "GROUP", "WORKSPACE", "FILTER", "PENDING", "UNFINISHED"]), ...rows]);
  }
}
