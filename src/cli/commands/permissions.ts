import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { UsageError } from "../../../api/errors.ts";
import { checkWorkspaceName, Subjects } from "../../../api/subjects.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { text } from "../../../internal/input/option-rules.ts";
import { type AccountLinks, type AccountNames, accountLinksOf } from "../../../internal/nats/admin/accounts.ts";
import { inboxPrefixOf, type Permissions, permissionsOf, type Role } from "../../../internal/nats/admin/permissions.ts";
import { NATS_OPTIONS } from "../../../internal/nats/connection/options.ts";
import { readFlags, readSettings } from "../../settings/read.ts";
import { setting, settingOf } from "../../settings/schema.ts";
import { addFlags, gather } from "../flags.ts";
import { print, printJson, warn } from "../output/terminal.ts";

const BUS = { bus: settingOf(NATS_OPTIONS.bus), jsDomain: settingOf(NATS_OPTIONS.jsDomain) };

/** Nothing in such a name can end a string or a comment of nats-server's configuration, or act as a wildcard. */
const accountName = text.regex(/^[\p{L}\p{N}_.:@/-]+$/u, "must be an account's name, of letters, digits and _.:@/-");

/** These are read only from flags, since a variable would describe whoever runs the command. */
const USER = {
  account: setting(accountName, "word NAME", "for a tenant in this NATS account: print exports and imports too"),
  busAccount: setting(accountName, "word NAME", "with --account, the bus's account", "the bus's name in upper case"),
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
  readonly stream: boolean;
  readonly account?: string;
  readonly busAccount?: string;
  readonly jsDomain?: string;
  readonly json?: boolean;
}

export function define(command: Command): void {
  command
    .option("--workspace <NAME>", "for a tenant, who reads only the workspaces named (repeats)", gather)
    .option("--operator", "for an operator, who reads every workspace")
    .option("--serve", "for the bus itself")
    .option("--writes", "let the user write events too")
    .option("--groups", "let the user join groups too")
    .option("--no-stream", "give a tenant no right on JetStream or the state subjects")
    .option("--json", "print one JSON object");
  addFlags(command, { ...USER, ...BUS }).action(() => {
    const flags = command.opts<Flags>();
    const role = roleOf(flags);
    const { bus, jsDomain } = readSettings(BUS, command.opts(), process.env);
    const subjects = new Subjects(bus);
    const { inboxPrefix = inboxPrefixOf(subjects, role), ...accounts } = readFlags(USER, command.opts());
    if (inboxPrefix === "_INBOX") throw new UsageError("--inbox-prefix _INBOX would show this user everyone's replies");
    const names = accountNamesOf(subjects, accounts);
    const links = names && role.kind === "workspace" ? accountLinksOf(subjects, role, names) : undefined;
    const groupKey = flags.groups ? randomBytes(16).toString("hex") : undefined;
    const permissions = permissionsOf(subjects, role, inboxPrefix, jsDomain);
    if (flags.json) return printJson({ inboxPrefix, groupKey, permissions, ...links });
    if (names && links) for (const line of accountConfiguration(links, names)) print(line);
    for (const line of userConfiguration(permissions, inboxPrefix, groupKey)) print(line);
  });
}

function roleOf(flags: Flags): Role {
  const { workspace, operator, serve, writes = false, groups = false } = flags;
  if ([workspace !== undefined, operator, serve].filter(Boolean).length !== 1) {
    throw new UsageError("say whose permissions to print, with one of --workspace NAME, --operator and --serve");
  }
  const noStream = isKeptFromStream(flags);
  if (serve && (writes || groups)) throw new UsageError("--serve needs neither --writes nor --groups");
  if (serve) return { kind: "bus" };
  if (workspace === undefined) return { kind: "operator", writes, groups };
  if (workspace.some(isGlob)) {
    throw new UsageError("NATS cannot grant a glob of workspaces; name each with --workspace, or use --operator");
  }
  if (workspace.some((name) => name.includes(","))) {
    warn("a comma is taken as part of the workspace's name; repeat --workspace to grant several");
  }
  return { kind: "workspace", workspace: workspace.map(checkWorkspaceName), writes, groups, noStream };
}

/** Throws if the other flags ask for something that needs the stream. */
function isKeptFromStream({ stream, account, workspace, jsDomain }: Flags): boolean {
  if (stream && account === undefined) return false;
  const flag = account === undefined ? "--no-stream" : "--account";
  if (!workspace) throw new UsageError(`${flag} goes with --workspace: operators and the bus need the bus's JetStream`);
  if (jsDomain !== undefined) warn(`--js-domain has no effect with ${flag}, which grants nothing of JetStream`);
  return true;
}

function accountNamesOf(
  { bus }: Subjects,
  { account, busAccount }: Pick<Flags, "account" | "busAccount">,
): AccountNames | undefined {
  if (account === undefined && busAccount !== undefined) throw new UsageError("--bus-account goes with --account");
  if (account === undefined) return undefined;
  const names = { bus: busAccount ?? bus.toUpperCase(), tenant: account };
  if (names.bus !== names.tenant) return names;
  throw new UsageError(`--account names the bus's own account, ${account}: leave it out, or give --bus-account`);
}

function accountConfiguration(links: AccountLinks, names: AccountNames): string[] {
  const list = (key: keyof AccountLinks): string[] => [
    `${key}: [`,
    ...links[key].map((entry) => `  ${JSON.stringify(entry)}`),
    "]",
    "",
  ];
  return [
    `# Add these entries to the exports of the bus's account, ${names.bus}. An account has one such list.`,
    ...list("exports"),
    `# Add these entries to the imports of the tenant's account, ${names.tenant}.`,
    ...list("imports"),
  ];
}

function userConfiguration(permissions: Permissions, inboxPrefix: string, groupKey: string | undefined): string[] {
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
