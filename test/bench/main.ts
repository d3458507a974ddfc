import { execFileSync } from "node:child_process";
import { cpus, totalmem } from "node:os";
import { resolve } from "node:path";
import { Argument, Command, InvalidArgumentError } from "commander";
import { temporaryDirectory } from "../../internal/local-servers/leftovers.ts";
import { findProgram } from "../../internal/local-servers/programs.ts";
import { buildGoPeer, contractbus, nodePeer, unpackRelease } from "./contenders.ts";
import { MEASURES, type Measure, type Results, type Samples, verdicts } from "./results.ts";
import type { Bench, Scenario } from "./scenario.ts";
import { clients } from "./scenarios/clients.ts";
import { scrollingConsole } from "./scenarios/console.ts";
import { gatewayFanOut } from "./scenarios/gateway-fan-out.ts";
import { gatewayInformers } from "./scenarios/gateway-informers.ts";
import { gatewayStreams } from "./scenarios/gateway-streams.ts";
import { groups } from "./scenarios/groups.ts";
import { podsWithNodes } from "./scenarios/join.ts";
import { latency } from "./scenarios/latency.ts";
import { listAndWatch } from "./scenarios/list-and-watch.ts";
import { growth, replay } from "./scenarios/reading.ts";
import { besideRelease } from "./scenarios/release.ts";
import { sources } from "./scenarios/sources.ts";
import { idle, manySubscribers, resume, slowLink } from "./scenarios/subscribers.ts";
import { failover, million } from "./scenarios/takeover.ts";
import { burst, fanOut, start, sustained } from "./scenarios/writing.ts";
import { figure, markdown, setting, tablesOf } from "./tables.ts";

const SCENARIOS: Record<string, Scenario> = {
  sustained,
  start,
  "fan-out": fanOut,
  latency,
  burst,
  replay,
  clients,
  "many-subscribers": manySubscribers,
  "list-and-watch": listAndWatch,
  resume,
  failover,
  growth,
  idle,
  "slow-link": slowLink,
  groups,
  join: podsWithNodes,
  release: besideRelease,
  "gateway-streams": gatewayStreams,
  "gateway-informers": gatewayInformers,
  "gateway-fan-out": gatewayFanOut,
  console: scrollingConsole,
  sources,
  million,
};
const BY_DEFAULT = Object.keys(SCENARIOS).filter((name) => name !== "million");

const command = new Command("npm run bench --")
  .description("Measures contractbus beside minimal bridges and the broker's limit. Needs Linux.")
  .addArgument(
    new Argument("[scenario...]", "by default all but million, which takes several minutes and about 10 GiB").choices(
      Object.keys(SCENARIOS),
    ),
  )
  .option("--json", "print every sample and verdict as JSON")
  .option("--quick", "a tenth of the size, and one round")
  .option("--size <factor>", "multiply every count by this", positive)
  .option("--rounds <count>", "how often to run each contender (default: 3)", positive)
  .option("--alone", "leave out the peers, the limit and the release")
  .option("--nats-server <path>", "the program to run in place of the default one")
  .option("--profile <directory>", "write a CPU profile of each `contractbus serve` and `gateway` there")
  .parse();
const options = command.opts();
const { size = options.quick ? 0.1 : 1, rounds = options.quick ? 1 : 3 } = options;

const directory = await temporaryDirectory("bench");
const ours = contractbus(options.profile ? ["--cpu-prof", `--cpu-prof-dir=${resolve(options.profile)}`] : []);
let goPeer: ReturnType<typeof buildGoPeer> | undefined;
let release: ReturnType<typeof unpackRelease> | undefined;
const samples: Samples = {};
const bench: Bench = {
  rounds,
  directory: directory.path,
  nats: natsProgram(options.natsServer ?? (await findProgram("nats-server"))),
  ours,
  async bridges() {
    if (options.alone) return [ours];
    goPeer ??= buildGoPeer();
    return [ours, nodePeer, await goPeer].filter((bridge) => bridge !== undefined);
  },
  async builds() {
    if (options.alone) return [ours];
    release ??= unpackRelease(directory.path);
    return [ours, await release];
  },
  withLimit: !options.alone,
  sized: (count) => Math.ceil(count * size),
  record(measure, contender, value) {
    samples[measure] = { ...samples[measure], [contender]: [...(samples[measure]?.[contender] ?? []), value] };
    console.error(`  ${MEASURES[measure]}: ${contender} ${figure(value)}`);
  },
};

for (const name of command.args.length > 0 ? command.args : BY_DEFAULT) {
  const before = new Set(Object.keys(samples));
  console.error(`${name} (${Math.round(process.uptime())} s in)`);
  await SCENARIOS[name]?.(bench).catch((error) => {
    console.error(`${name} failed, so its figures are left out:`, error);
    process.exitCode = 1;
    for (const measure of Object.keys(samples)) if (!before.has(measure)) delete samples[measure as Measure];
  });
}
await directory.remove();

const results: Results = {
  machine: `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`,
  versions: { node: process.versions.node, nats: bench.nats.version, go: (await goPeer)?.version },
  size,
  samples,
};
const tables = [setting(results), ...Object.values(tablesOf(results)).map(markdown)];
const json = JSON.stringify({ ...results, targets: verdicts(samples) }, undefined, 2);
console.log(options.json ? json : tables.filter(Boolean).join("\n\n"));

function positive(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a number above 0.");
}

function natsProgram(program: string): Bench["nats"] {
  return {
    program,
    version: /\d+\.\d+\.\d+/.exec(execFileSync(program, ["--version"], { encoding: "utf8" }))?.[0] ?? "",
  };
}
