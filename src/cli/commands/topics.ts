import type { Command } from "commander";
import type { TopicInfo } from "../../../api/operations.ts";
import { checkWorkspaceName } from "../../../api/subjects.ts";
import { Glob, isGlob } from "../../../api/workspaces.ts";
import { remoteTopics } from "../../../internal/nats/subscribe/topics.ts";
import { headingRow, type Row, styled } from "../../tables/spans.ts";
import { addFlags, addNatsFlags, JSON_FLAG } from "../flags.ts";
import { withLink } from "../link.ts";
import { printTable } from "../output/table.ts";
import { note, printJson } from "../output/terminal.ts";

export function define(command: Command): void {
  command.argument("[WORKSPACE]", "a name, or a glob in quotes; a tenant must give its own", "**");
  addNatsFlags(addFlags(command, JSON_FLAG)).action(async (name: string) => {
    const workspace = isGlob(checkWorkspaceName(name)) ? new Glob(name) : name;
    const topics = await withLink(command, (link) => remoteTopics(link, workspace));
    if (command.opts().json) topics.forEach(printJson);
    else if (topics.length === 0) note("The bus serves no topic.");
    else printTable([headingRow(["TOPIC", "STATE", "KINDS", "JOINS"]), ...topics.map(rowOf)]);
  });
}

function rowOf({ name, state, kinds, joins }: TopicInfo): Row {
  const joined = Object.entries(joins).map(([join, from]) => `${join}=${from.join("|")}`);
  return [
    styled("cyan", name),
    styled(state === "synced" ? "green" : "yellow", state),
    kinds.join(" "),
    joined.join(" "),
  ];
}
