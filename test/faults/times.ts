// `npm run faults:times`: how long each fault keeps a change from a reader of the watch and of the stream, with the default settings.
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { z } from "zod";
import { DEFAULTS } from "../../src/settings/options.ts";
import { eventually } from "../support/eventually.ts";
import { subjects } from "./broker.ts";
import { check } from "./checker.ts";
import { now, sourceOf } from "./history.ts";
import { Random } from "./random.ts";
import { World } from "./world.ts";
import { WORKSPACES } from "./writers.ts";

const [WORKSPACE] = WORKSPACES;
const SUBSCRIBERS = ["library one-workspace", "stream one-workspace"];

const { values } = parseArgs({ options: { nodes: { type: "string" }, trials: { type: "string" } } });
const { nodes, trials } = z
  .object({
    nodes: z.enum(["1", "3"]).default("1").transform(Number),
    trials: z.coerce.number().int().min(1).max(100).default(5),
  })
  .parse(values);

/** Resolves once the harm is done, with whatever is to run after the measurement. */
type Harm = (world: World) => Promise<(() => unknown) | undefined>;

function endLeader(signal: NodeJS.Signals): Harm {
  return async (world) => {
    const { leader } = world.lastTerm(sourceOf(WORKSPACE));
    const ended = leader.stop(signal);
    // It drains first, and would publish a change that came meanwhile itself.
    await Promise.race([ended, eventually(() => world.lastTerm(sourceOf(WORKSPACE)).leader !== leader)]);
    return () => ended.then(() => leader.start());
  };
}

const HARMS: Record<string, Harm> = {
  "leader stopped": endLeader("SIGTERM"),
  "leader killed": endLeader("SIGKILL"),
  "stream deleted": async ({ broker }) => void (await broker.deleteStream()),
  "stream purged": async ({ broker }) => void (await broker.manage(({ streams }) => streams.purge(subjects.stream))),
  "NATS restarted": async ({ broker }) => void (await broker.down(broker.nodes, "SIGTERM", async () => {})),
  "NATS wiped": async ({ broker }) => void (await broker.down(broker.nodes, "SIGKILL", () => broker.wipe())),
  ...(nodes > 1 && {
    "the stream's leading node killed": async ({ broker }) => {
      const { process } = await broker.streamLeader();
      await process.stop("SIGKILL");
      return () => process.start();
    },
  }),
};

/** For each subscriber, from just before the fault until it has an event that was made just after it, and is synced. */
async function time(world: World, harm: Harm): Promise<number[]> {
  const reports = SUBSCRIBERS.map(
    (id) => world.history.subscribers.find(({ name }) => name === `reader-1#1 ${id}`).told,
  );
  const startedAt = now();
  const undo = await harm(world);
  const key = world.writers.newKey(WORKSPACE, "probe");
  await world.writers.put(key);
  await eventually(() => reports.every((told) => told.some((item) => item.key === key)), 120_000);
  await undo?.();
  await world.broker.healthy();
  await world.served();
  await world.rest();
  return reports.map((told) => {
    const arrival = told.findIndex((item) => item.key === key);
    const wasSynced = told.slice(0, arrival).findLast((item) => !item.key)?.type === "synced";
    const end = wasSynced ? told[arrival] : told.slice(arrival).find(({ type }) => type === "synced");
    return end.at - startedAt;
  });
}

function spread(times: number[]): string {
  const sorted = times.toSorted((a, b) => a - b);
  return [0, trials >> 1, trials - 1].map((at) => (sorted[at] / 1_000).toFixed(2).padStart(6)).join("");
}

const { leaseTtlMs, watchTimeoutMs, goneTtlMs } = DEFAULTS;
await World.with({ nodes, timing: { leaseTtlMs, watchTimeoutMs, goneTtlMs }, fixedEvents: 250 }, async (world) => {
  const random = new Random("times");
  await world.rest();
  console.log(`nats-server ${world.broker.connection.info?.version}; least, median and most of ${trials}, in seconds`);
  console.log("".padEnd(36), ...["the watch", "the stream"].map((way) => way.padStart(18)));
  for (const [name, harm] of Object.entries(HARMS)) {
    const times: number[][] = [];
    for (let trial = 0; trial < trials; trial++) {
      // So that faults fall at any point between two renewals, and between two of a subscriber's checks.
      await delay(random.between(0, 2_000));
      times.push(await time(world, harm));
    }
    console.log(name.padEnd(36), ...SUBSCRIBERS.map((_, index) => spread(times.map((trial) => trial[index]))));
  }
  const violations = check(world.history);
  if (violations.length > 0) throw new Error(`a guarantee was broken: ${JSON.stringify(violations[0])}`);
});
