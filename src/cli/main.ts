#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { messageOf, UsageError } from "../../api/errors.ts";
import { styled } from "../tables/spans.ts";
import { reportDroppedFlags } from "./dropped-flags.ts";
import { note } from "./output/terminal.ts";

interface CommandEntry {
  readonly summary: string;
  /** The module's `define` adds the arguments, the flags and the action. To fail, an action throws. */
  load(): Promise<{ define(command: Command): void }>;
}

/** Only the command that is run is loaded, so that no command waits for the dependencies of the others. */
const COMMANDS: Readonly<Record<string, CommandEntry>> = {
  serve: { summary: "watch clusters, and publish their state to NATS", load: () => import("./commands/serve.ts") },
  gateway: { summary: "serve the bus over HTTP, and to kubectl", load: () => import("./commands/gateway.ts") },
  watch: { summary: "print a workspace's state, then every change", load: () => import("./commands/watch.ts") },
  get: { summary: "print a workspace's current state", load: () => import("./commands/get.ts") },
  topics: { summary: "list the topics that the bus serves", load: () => import("./commands/topics.ts") },
  demo: {
    summary: "run a local cluster, NATS and the bus, and show them at work",
    load: () => import("./commands/demo/command.ts"),
  },
  doctor: { summary: "check all that serve needs, and say what to mend", load: () => import("./commands/doctor.ts") },
  status: { summary: "show the bus's sources, leaders, counts and groups", load: () => import("./commands/status.ts") },
  explain: { summary: "follow one object from the cluster to the stream", load: () => import("./commands/explain.ts") },
  forget: { summary: "remove the records of what is no longer served", load: () => import("./commands/forget.ts") },
  groups: {
    summary: "list the groups and who is stuck in them, or remove one",
    load: () => import("./commands/groups.ts"),
  },
  rbac: { summary: "print the least Kubernetes role for the settings", load: () => import("./commands/rbac.ts") },
  permissions: {
    summary: "print the NATS permissions that a user needs",
    load: () => import("./commands/permissions.ts"),
  },
};

const FAILED = 1;
const BAD_USAGE = 2;
const LINGER_MS = 500;

async function run(args: string[]): Promise<void> {
  const { version, description } = createRequire(import.meta.url)("contractbus/package.json");
  const program = new Command("contractbus")
    .description(description)
    .version(version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: () => {} });
  if (args[0] === "help" && args.length > 2) throw new UsageError("help takes one command's name");
  const wanted = args[0] === "help" ? args[1] : args[0];
  for (const [name, { summary, load }] of Object.entries(COMMANDS)) {
    const command = program.command(name).description(summary);
    if (name !== wanted) continue;
    (await load()).define(command);
    args = args.map((arg) => asSwitch(command, arg));
    reportDroppedFlags(command, args);
  }
  await program.parseAsync(args, { from: "user" });
}

/** Takes `--flag=true` and `--flag=false`, as Kubernetes' own programs do. */
function asSwitch(command: Command, arg: string): string {
  const [, name, value] = /^--([a-z-]+)=(true|false)$/.exec(arg) ?? [];
  if (!command.options.some(({ long }) => long === `--no-${name}`)) return arg;
  return value === "true" ? `--${name}` : `--no-${name}`;
}

/** Says what went wrong, with no stack trace, and returns the exit status. */
function report(error: unknown): number {
  if (error instanceof CommanderError && error.exitCode === 0) return 0;
  if (error instanceof CommanderError && error.code === "commander.help") return BAD_USAGE;
  const [first, ...rest] = (error instanceof CommanderError ? usageProblem(error) : messageOf(error)).split("\n");
  note(styled("red", "contractbus: "), first ?? "");
  for (const line of rest) note("  ", line);
  return error instanceof CommanderError || error instanceof UsageError ? BAD_USAGE : FAILED;
}

/** Removes the values that Commander quotes, since the value of a mistyped flag may be a secret. */
function usageProblem({ message }: CommanderError): string {
  const [, problem = "", suggestion] = /^(?:error: )?(.*?)\.?(?:\n\(Did (you mean .*)\))?$/s.exec(message) ?? [];
  const discreet = problem.replace(/^(unknown \w+ '[^=]*)=.*'$/s, "$1'").replace(/(but got \d+):.*/s, "$1");
  return `${discreet}; ${suggestion === undefined ? "see --help" : `did ${suggestion}`}`;
}

// It is no failure when a reader such as `head` closes the pipe early.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : report(error)));
process.stderr.on("error", () => {});
process.on("uncaughtException", (error) => process.exit(report(error)));

await run(process.argv.slice(2)).catch((error: unknown) => {
  process.exitCode = report(error);
});

// Exits soon after the output is flushed, even if a handle is stuck, such as a socket to a server that never spoke.
process.stdout.write("", () => setTimeout(() => process.exit(), LINGER_MS).unref());
