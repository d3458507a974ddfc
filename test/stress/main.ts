import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { cpus } from "node:os";
import { join, resolve } from "node:path";
import { Argument, Command } from "commander";
import { findProgram } from "../../internal/local-servers/programs.ts";
import { pathOf } from "../bench/child.ts";
import type { Scenario } from "./scenario.ts";
import { GONES } from "./scenarios/gones.ts";
import { GROUPS } from "./scenarios/groups.ts";
import { HTTP_FLOODS } from "./scenarios/http-floods.ts";
import { NATS_FLOODS } from "./scenarios/nats-floods.ts";
import { SUBSCRIBERS } from "./scenarios/subscribers.ts";
import { WRITING } from "./scenarios/writing.ts";
import { cellsOf, hasPassed, tableOf } from "./table.ts";
import { type Result, runTrial } from "./trial.ts";

const SCENARIOS: Record<string, Scenario> = {
  ...GONES,
  ...WRITING,
  ...SUBSCRIBERS,
  ...GROUPS,
  ...NATS_FLOODS,
  ...HTTP_FLOODS,
};

const command = new Command("npm run stress --")
  .description("Loads a leader in one way after another, and checks that a quiet tenant notices nothing. Needs Linux.")
  .addArgument(new Argument("[scenario...]", "all by default").choices(Object.keys(SCENARIOS)))
  .option("--list", "say what each scenario does, and run none")
  .option("--nats-server <path>", "the program to run in place of the default one")
  .option("--build <directory>", "another built checkout, whose `serve` and client run in place of this one's")
  .parse();
const options = command.opts();
const chosen = Object.entries(SCENARIOS).filter(([name]) => command.args.length === 0 || command.args.includes(name));

if (options.list) for (const [name, { about }] of chosen) console.log(`${name.padEnd(24)}${about}`);
else await run();

async function run(): Promise<void> {
  const build = resolve(options.build ?? pathOf("../.."));
  if (!existsSync(join(build, "dist"))) command.error(`${build} has no dist: run \`npm run build\` there`);
  const natsServer = options.natsServer ?? (await findProgram("nats-server"));
  const version = /\d+\.\d+\.\d+/.exec(execFileSync(natsServer, ["--version"], { encoding: "utf8" }));

  const results = new Map<string, Result>();
  for (const [name, scenario] of chosen) {
    const result = await runTrial(scenario, { build, natsServer });
    results.set(name, result);
    console.error(`${cellsOf(name, result).join(" | ")} (${Math.round(result.seconds)} s)`);
  }

  const failed = [...results].filter(([, result]) => !hasPassed(result)).map(([name]) => name);
  console.log(
    `\n${cpus().length} cores of ${cpus()[0]?.model}; Node ${process.versions.node}, nats-server ${version}.`,
  );
  console.log(`\n${tableOf(results)}\n`);
  console.log(`${results.size - failed.length} of ${results.size} passed, in ${Math.round(process.uptime())} s.`);
  if (failed.length > 0) console.log(`Failed: ${failed.join(" ")}`);
  process.exitCode = failed.length > 0 ? 1 : 0;
}
