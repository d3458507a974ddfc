import type { Command } from "commander";
import { stringify } from "yaml";
import { UsageError } from "../../../api/errors.ts";
import { text } from "../../../internal/input/option-rules.ts";
import { busOptionsOf, readFlags, readSettings } from "../../settings/read.ts";
import { SETTINGS, setting } from "../../settings/schema.ts";
import { addFlags, addServeFlags } from "../flags.ts";
import { print, warn } from "../output/terminal.ts";

const FLAGS = {
  name: setting(text.regex(/^[\w:.-]{1,253}$/, "must be a role's name"), "word NAME", "the role's name", "contractbus"),
};

export function define(command: Command): void {
  addServeFlags(addFlags(command, FLAGS)).action(async () => {
    const { name = "contractbus" } = readFlags(FLAGS, command.opts());
    const options = busOptionsOf(readSettings(SETTINGS, command.opts(), process.env));
    if (options.kcpExport !== undefined)
      throw new UsageError("a kcp export needs the roles in deploy/kcp, whatever its kinds");
    if (options.sources?.some(({ kcpExport, namespaces }) => kcpExport ?? namespaces))
      warn("this leaves out the kcpExport and the namespaces of each of `sources`");
    const { rolesOf } = await import("../../doctor/roles.ts");
    const documents = rolesOf(options, name, warn).map((role) => stringify(role, { aliasDuplicateObjects: false }));
    for (const line of documents.join("---\n").trimEnd().split("\n")) print(line);
  });
}
