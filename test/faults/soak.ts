// `npm run soak`: writers churn for ten minutes, and NATS is down for the middle five. Exits 1 unless memory, sockets
// and consumers stay flat, the log does not repeat itself, and the checker finds nothing.
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { z } from "zod";
import { DEFAULTS } from "../../src/settings/options.ts";
import type { Actor, Vitals } from "./actor.ts";
import { check } from "./checker.ts";
import { now } from "./history.ts";
import { Random } from "./random.ts";
import { World } from "./world.ts";

const SAMPLES = 40;
/** What the end may exceed the start by. Visitors come and go, and each that reads the stream has a consumer. */
const ALLOWED_GROWTH = { heapBytes: 3 * 2 ** 20, descriptors: 4, consumers: 4 };
/** Once when NATS goes, and once when it is back. */
const ALLOWED_REPEATS = 2;

interface Sample {
  readonly phase: "before" | "down" | "after";
  readonly vitals: readonly Vitals[];
  readonly consumers?: number;
}

const { values } = parseArgs({ options: { minutes: { type: "string" }, nodes: { type: "string" } } });
const { minutes, nodes } = z
  .object({
    minutes: z.coerce.number().min(1).max(600).default(10),
    nodes: z.enum(["1", "3"]).default("1").transform(Number),
  })
  .parse(values);

async function soak(world: World): Promise<Sample[]> {
  const { actors, broker } = world;
  const samples: Sample[] = [];
  const sample = async (phase: Sample["phase"], count: number) => {
    for (let n = 0; n < count; n++) {
      await delay((minutes * 60_000) / SAMPLES);
      const consumers = phase === "down" ? undefined : (await broker.streamInfo()).state.consumer_count;
      samples.push({ phase, consumers, vitals: await Promise.all(actors.map((actor) => actor.vitals())) });
    }
  };
  const stopWriting = world.writers.churn(new Random("soak"));
  await sample("before", SAMPLES / 4);
  await broker.down(broker.nodes, "SIGTERM", () => sample("down", SAMPLES / 2));
  await sample("after", SAMPLES / 4);
  await stopWriting();
  return samples;
}

/** The first samples show the warming up, so the start is the latter half of the time before the outage. */
function peaks(samples: readonly Sample[], measure: (sample: Sample) => number | undefined) {
  const peak = (phase: string) =>
    Math.max(
      ...samples.slice(SAMPLES / 8).flatMap((sample) => (sample.phase === phase ? (measure(sample) ?? []) : [])),
    );
  return { before: peak("before"), down: peak("down"), after: peak("after") };
}

function* judgeGrowth({ actors, replicas }: World, samples: readonly Sample[]): Iterable<string> {
  const isReplica = (name: string) => replicas.some((replica) => replica.name === name);
  const rows = actors.flatMap(({ name }, index) =>
    (["heapBytes", "residentBytes", "descriptors"] as const).map((measure) => ({
      name,
      measure,
      ...peaks(samples, ({ vitals }) => vitals[index][measure]),
    })),
  );
  const all = [...rows, { name: "stream", measure: "consumers", ...peaks(samples, ({ consumers }) => consumers) }];
  console.table(all.map(({ down, after, ...row }) => ({ ...row, ...(down >= 0 && { down }), after })));
  for (const { name, measure, before, down, after } of all) {
    // Any replica may lead after the outage, so each is held to what the busiest needed before it.
    const peers = all.filter((row) => row.measure === measure && isReplica(row.name) && isReplica(name));
    const growth = Math.max(down, after) - Math.max(before, ...peers.map((peer) => peer.before));
    if (growth > ALLOWED_GROWTH[measure]) yield `${measure} of ${name} grew by ${growth}`;
  }
}

function* judgeLog({ name, log }: Actor, since: number): Iterable<string> {
  const counts = new Map<string, number>();
  for (const { at, msg, client, source, topic, resource, group } of log) {
    const subject = [msg, client, source, topic, resource, group].filter(Boolean).join(", ");
    if (at >= since) counts.set(subject, (counts.get(subject) ?? 0) + 1);
  }
  for (const [subject, count] of counts) {
    console.log(`${name} logged ${count} × ${subject}`);
    if (count > ALLOWED_REPEATS) yield `${name} logged ${count} times: ${subject}`;
  }
}

const { leaseTtlMs, watchTimeoutMs } = DEFAULTS;
// Gone messages are held for minutes by default. A shorter time lets their number level off before the outage.
const timing = { leaseTtlMs, watchTimeoutMs, goneTtlMs: 30_000 };
const failures = await World.with({ nodes, timing, fixedEvents: 100, hasGateways: true }, async (world) => {
  await world.rest();
  const since = now();
  const samples = await soak(world);
  await world.rest();
  console.log(`nats-server ${world.broker.connection.info?.version}, ${world.history.writes.length} writes`);
  return [
    ...judgeGrowth(world, samples),
    ...world.actors.flatMap((actor) => [...judgeLog(actor, since)]),
    ...check(world.history).map((violation) => JSON.stringify(violation)),
  ];
});
console.log(failures.length === 0 ? "The soak passed." : `The soak failed:\n${failures.slice(0, 20).join("\n")}`);
process.exitCode = failures.length === 0 ? 0 : 1;
