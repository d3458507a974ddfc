import type { Command } from "commander";
import { topicSchema } from "../../../api/topics.ts";
import { text, yesOrNo } from "../../../internal/input/option-rules.ts";
import { forget } from "../../../internal/nats/admin/forget.ts";
import { DEFAULTS, OPTIONS } from "../../settings/options.ts";
import { readFlags, readSettings } from "../../settings/read.ts";
import { setting, settingOf } from "../../settings/schema.ts";
import { addFlags, addNatsFlags } from "../flags.ts";
import { withLink } from "../link.ts";
import { counted, print } from "../output/terminal.ts";

const FLAGS = {
  topic: setting(topicSchema.array().min(1, "must name a topic"), "list NAME", "only this topic"),
  workspace: setting(text.array(), "list GLOB", "only the workspaces that match"),
  dryRun: setting(yesOrNo, "toggle", "say how much would go, and change nothing"),
};

const RETENTION = { goneTtl: settingOf(OPTIONS.goneTtlMs) };

export function define(command: Command): void {
  command.argument("<SOURCE>", "as `contractbus status` names it");
  addNatsFlags(addFlags(command, { ...FLAGS, ...RETENTION })).action(async (source: string) => {
    const { topic: topics, workspace: workspaces, dryRun } = readFlags(FLAGS, command.opts());
    const { goneTtl = DEFAULTS.goneTtlMs } = readSettings(RETENTION, command.opts(), process.env);
    const request = { topics, workspaces, dryRun };
    const forgotten = await withLink(command, (link) => forget(link, source, request, goneTtl));
    const amount = `${counted(forgotten.records, "record")} of ${counted(forgotten.workspaces, "workspace")}`;
    const name = topics || workspaces ? "" : `, and ${dryRun ? "free" : "freed"} the name ${source}`;
    print(`${dryRun ? "Would forget" : "Forgot"} ${amount}${name}.`);
  });
}
