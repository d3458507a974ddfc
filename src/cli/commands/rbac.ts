import type { Command } from "commander";
import { stringify } from "yaml";
import { UsageError } from "../../../api/errors.ts";
import { text } from "../../../internal/input/option-rules.ts";
import { busOptionsOf, gatewayOptionsOf, readFlags, readSettings } from "../../settings/read.ts";
import { SETTINGS, setting } from "../../settings/schema.ts";
import { addFlags, addServeFlags } from "../flags.ts";
import { print, warn } from "../output/terminal.ts";

const FLAGS = {
  name: setting(text.regex(/^[\w:.-]{1,253}$/, "must be a role's name"), "word NAME", "the role's name", "contractbus"),
};

export function define(command: Command): void {
  addServeFlags(addFlags(command, FLAGS)).action(async () => {
    const { name = "contractbus" } = readFlags(FLAGS, command.opts());
    const settings = readSettings(SETTINGS, command.opts(), process.env);
    const options = busOptionsOf(settings);
    if (options.kcpExport !== undefined)
      throw new UsageError("a kcp export needs the roles in deploy/kcp, whatever its kinds");
    if (options.sources?.some(({ kcpExport, namespaces }) => kcpExport ?? namespaces))
      warn("this leaves out the kcpExport and the namespaces of each of `sources`");
    const { REVIEW_RULES, rolesOf } = await import("../../doctor/roles.ts");
    const hasGateway = (settings.gateway ?? "off") !== "off";
    const asksCluster = gatewayOptionsOf(settings).auth === "kubernetes";
    if (asksCluster && !hasGateway)
      warn("without --gateway this leaves out a gateway's rules: create on tokenreviews and subjectaccessreviews");
    const roles = rolesOf(options, name, warn, hasGateway && asksCluster ? REVIEW_RULES : []);
    const documents = roles.map((role) => stringify(role, { aliasDuplicateObjects: false }));
    for (const line of documents.join("---\n").trimEnd().split("\n")) print(line);
  });
}
