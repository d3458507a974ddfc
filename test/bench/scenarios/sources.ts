import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { ServerInfo } from "@nats-io/transport-node";
import { messageOf } from "../../../api/errors.ts";
import { pollUntil } from "../../../internal/local-servers/server-process.ts";
import { checkServer } from "../../../internal/nats/connection/server-version.ts";
import { withCallers } from "../callers.ts";
import { WRITING } from "../contenders.ts";
import { oneForEachWorkspace } from "../crowd.ts";
import { streamPathOf, withGateway } from "../gateway.ts";
import { Input, type Step } from "../input.ts";
import { kubeconfigFor, Playback } from "../playback.ts";
import { Replica } from "../replica.ts";
import { type Bench, type Scenario, tenants } from "../scenario.ts";
import { now, Stream } from "../stream.ts";

const NAMES = ["north", "east", "south", "west"];
const NODES = 3;
/** A leader checks the stream once a second, so it may hear of the last write this much later. */
const AFTERMATH_MS = 2_000;
/** After a start, a leader reads each node's copy, and Node then shrinks its heap. */
const SETTLE_MS = 15_000;
/** One workspace in so many has a caller on each gateway. */
const CALLER_EVERY = 10;

interface Source {
  readonly name: string;
  readonly input: Input;
  readonly playback: Playback;
}

interface Bus {
  readonly stream: Stream;
  readonly sources: readonly Source[];
  readonly replicas: readonly Replica[];
  readonly gatewayUrls: readonly string[];
}

/**
 * Four sources of 22,000 records run on four replicas, three NATS nodes and two gateways. Three, one and no sources
 * change 20,000 events each, in spells of equal length, while the first is idle. Callers on both gateways are then
 * checked.
 */
export const sources: Scenario = async (bench) => {
  try {
    checkServer({ version: bench.nats.version, cluster: "local" } as ServerInfo, NODES);
  } catch (error) {
    return console.error(`  not run: ${messageOf(error)}`);
  }
  await withBus(bench, async (bus) => {
    const leaders = await leadersOf(bus);
    await delay(SETTLE_MS);
    await measureIdleLeader(bench, bus, leaders);
    const stayed = (await leadersOf(bus)).every((leader, index) => leader === leaders[index]);
    assert(stayed, "a source moved to another replica");
    for (const url of bus.gatewayUrls) await checkCallers(bus, url);
    await bus.stream.check(bus.sources.flatMap(({ input }) => input.latest()));
  });
};

/** Times the cold start, runs `work` and cleans up. Every replica can serve every source. */
async function withBus(bench: Bench, work: (bus: Bus) => Promise<void>): Promise<void> {
  const inputs = NAMES.map((name) => ({ name, input: new Input({ ...tenants(bench.sized(200)), source: name }) }));
  const stream = await Stream.startOnCluster(bench.nats.program);
  const sources = await Promise.all(inputs.map(async (own) => ({ ...own, playback: await Playback.start(own.input) })));
  const kubeconfig = join(bench.directory, "kubeconfig-sources");
  const natsUrl = stream.nodes.map(({ url }) => url).join();
  const command = [...bench.ours.command(kubeconfig, natsUrl), "--all-contexts", "--stream-replicas", String(NODES)];
  const run = async (gatewayUrls: string[]): Promise<void> => {
    const startedAt = now();
    const bus = { stream, sources, gatewayUrls, replicas: NAMES.map(() => new Replica(command)) };
    try {
      const records = sum(sources, ({ input }) => input.listed.writes.length);
      bench.record("sourcesStart", WRITING.all, ((await stored(bus, records)) - startedAt) / 1_000);
      await work(bus);
    } finally {
      await Promise.all(bus.replicas.map((replica) => replica.stop("SIGTERM")));
    }
  };
  try {
    await writeFile(kubeconfig, kubeconfigFor(sources));
    await withGateway(bench, { natsUrl }, (_, first) =>
      withGateway(bench, { natsUrl }, (_, second) => run([first, second])),
    );
  } finally {
    for (const { playback } of sources) playback.close();
    await stream.close();
  }
}

/** Each source's leader, once every replica leads one. */
async function leadersOf({ sources, replicas }: Bus): Promise<Replica[]> {
  let led: string[][] = [];
  await pollUntil("each replica to lead one source", async () => {
    led = await Promise.all(replicas.map((replica) => replica.storedSources()));
    return led.every((names) => names.length === 1) && new Set(led.flat()).size === sources.length;
  });
  return sources.map(({ name }) => replicas[led.flat().indexOf(name)] as Replica);
}

/** The first source stays idle. Three others, one and none change all their events, in spells of the same length. */
async function measureIdleLeader(bench: Bench, bus: Bus, [idle, ...others]: readonly Replica[]): Promise<void> {
  assert(idle);
  let spellMs = 0;
  const spell = async (column: string, count: number) => {
    const writers = others.slice(0, count);
    const steps = bus.sources.slice(1, 1 + count).map((source) => ({
      source,
      step: source.input.changeEvents(source.input.events),
    }));
    const usage = () => ({
      at: now(),
      idle: idle.cpuSeconds,
      bytes: idle.bytesRead,
      writers: sum(writers, ({ cpuSeconds }) => cpuSeconds),
    });
    const before = usage();
    await play(bus, steps);
    const writersCpu = usage().writers - before.writers;
    await delay(Math.max(AFTERMATH_MS, before.at + spellMs - now()));
    const after = usage();
    spellMs ||= after.at - before.at;
    const idleMs = Math.round((after.idle - before.idle) * 1_000);
    bench.record("sourcesIdleCpu", column, idleMs);
    bench.record("sourcesIdleBytes", column, (after.bytes - before.bytes) / 1e3);
    const changes = sum(steps, ({ step }) => step.writes.length);
    if (count > 0) bench.record("sourcesWriterCpu", column, (writersCpu * 1e6) / changes);
  };
  await spell(WRITING.three, 3);
  await spell(WRITING.one, 1);
  await spell(WRITING.none, 0);
}

/** Callers of every source must hold its latest events, and must then get a change. */
async function checkCallers(bus: Bus, url: string): Promise<void> {
  const callers = bus.sources.flatMap((source) =>
    oneForEachWorkspace(source.input)
      .filter((_, index) => index % CALLER_EVERY === 0)
      .map(({ workspace, events }) => ({ source, events, path: streamPathOf(workspace) })),
  );
  await withCallers({ url }, callers, async (probe) => {
    await play(
      bus,
      callers.map(({ source, events }) => ({ source, step: source.input.changeEvents(events.slice(0, 1)) })),
    );
    await probe.call("next");
  });
}

async function play(bus: Bus, steps: readonly { source: Source; step: Step }[]): Promise<void> {
  const writes = (await bus.stream.written()) + sum(steps, ({ step }) => step.writes.length);
  await pollUntil("every source to be watched", async () => bus.sources.every(({ playback }) => playback.isWatched));
  for (const { source, step } of steps) source.playback.play(step);
  await stored(bus, writes);
}

/** Waits for exactly so many writes in all, and gives the server's time of the last. */
async function stored({ stream, replicas }: Bus, writes: number): Promise<number> {
  const endedAt = await stream.reached(writes, () => {
    for (const replica of replicas) replica.checkRunning();
  });
  const logs = replicas.map(({ output }) => output).join("\n");
  assert.equal(await stream.written(), writes, `a leader wrote some record twice, or a new epoch:\n${logs}`);
  return endedAt;
}

function sum<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
