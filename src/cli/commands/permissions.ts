import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { UsageError } from "../../../api/errors.ts";
import { checkWorkspaceName, Subjects } from "../../../api/subjects.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { inboxPrefixOf, type Permissions, permissionsOf, type Role } from "../../../internal/nats/admin/permissions.ts";
import { NATS_OPTIONS } from "../../../internal/nats/connection/options.ts";
import { readFlags, readSettings } from "../../settings/read.ts";
import { setting, settingOf } from "../../settings/schema.ts";
import { addFlags, gather } from "../flags.ts";
import { print, printJson, warn } from "../output/terminal.ts";

const BUS = { bus: settingOf(NATS_OPTIONS.bus), jsDomain: settingOf(NATS_OPTIONS.jsDomain) };

/** This is read only from the flag, since the variable holds the prefix of whoever runs the command. */
const INBOX = {
  inboxPrefix: setting(
    NATS_OPTIONS.inboxPrefix.rule,
    "word PREFIX",
    "where the user's replies arrive",
    "one of its own",
  ),
};

interface Flags {
  readonly workspace?: readonly string[];
  readonly operator?: boolean;
  readonly serve?: boolean;
  readonly writes?: boolean;
  readonly groups?: boolean;
  readonly json?: boolean;
}

export function define(command: Command): void {
  command
    .option("--workspace <NAME>", "for a tenant, who reads only the workspaces named (repeats)", gather)
    .option("--operator", "for an operator, who reads every workspace")
    .option("--serve", "for the bus itself")
    .option("--writes", "let the user write events too")
    .option("--groups", "let the user join groups too")
    .option("--json", "print one JSON object");
  addFlags(command, { ...BUS, ...INBOX }).action(() => {
    const flags = command.opts<Flags>();
    const role = roleOf(flags);
    const { bus, jsDomain } = readSettings(BUS, command.opts(), process.env);
    const subjects = new Subjects(bus);
    const { inboxPrefix = inboxPrefixOf(subjects, role) } = readFlags(INBOX, command.opts());
    if (inboxPrefix === "_INBOX") throw new UsageError("--inbox-prefix _INBOX would show this user everyone's replies");
    const groupKey = flags.groups ? randomBytes(16).toString("hex") : undefined;
    const permissions = permissionsOf(subjects, role, inboxPrefix, jsDomain);
    if (flags.json) printJson({ inboxPrefix, groupKey, permissions });
    else for (const line of configuration(permissions, inboxPrefix, groupKey)) print(line);
  });
}

function roleOf({ workspace, operator, serve, writes = false, groups = false }: Flags): Role {
  if ([workspace !== undefined, operator, serve].filter(Boolean).length !== 1) {
    throw new UsageError("say whose permissions to print, with one of --workspace NAME, --operator and --serve");
  }
  if (serve && (writes || groups)) throw new UsageError("--serve needs neither --writes nor --groups");
  if (serve) return { kind: "bus" };
  if (workspace === undefined) return { kind: "operator", writes, groups };
  if (workspace.some(isGlob)) {
    throw new UsageError("NATS cannot grant a glob of workspaces; name each with --workspace, or use --operator");
  }
  if (workspace.some((name) => name.includes(","))) {
    warn("a comma is taken as part of the workspace's name; repeat --workspace to grant several");
  }
  return { kind: "workspace", workspace: workspace.map(checkWorkspaceName), writes, groups };
}

function configuration(permissions: Permissions, inboxPrefix: string, groupKey: string | undefined): string[] {
  const block = (action: keyof Permissions): string[] => [
    `  ${action}: {`,
    "    allow: [",
    ...permissions[action].allow.map((subject) => `      ${JSON.stringify(subject)}`),
    "    ]",
    "  }",
  ];
  return [
    "# Put this in a user's entry of nats-server's configuration. That user connects with:",
    `#   CONTRACTBUS_INBOX_PREFIX=${inboxPrefix}`,
    ...(groupKey ? [`#   CONTRACTBUS_GROUP_KEY=${groupKey} (a new secret; keep the old one if groups exist)`] : []),
    "permissions: {",
    ...block("publish"),
    ...block("subscribe"),
    "}",
  ];
}
