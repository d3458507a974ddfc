import { expect, test } from "vitest";
import { z } from "zod";
import { builtPackage } from "../support/index.ts";
import { check } from "./checker.ts";
import { coverage } from "./coverage.ts";
import { Random } from "./random.ts";
import { plan, playRound, restFully, SHORT_TIMING, takeOverIdly } from "./run.ts";
import { SLOW_GROUPS } from "./subscriptions.ts";
import { World } from "./world.ts";

const {
  FAULTS_SEEDS: seeds,
  FAULTS_COUNT: count,
  FAULTS_NODES: nodes,
} = z
  .object({
    FAULTS_SEEDS: z.string().default("1"),
    FAULTS_COUNT: z.coerce.number().int().min(1).max(10_000).default(30),
    FAULTS_NODES: z.enum(["1", "3"]).default("1").transform(Number),
  })
  .parse(process.env);

async function play(world: World, random: Random): Promise<void> {
  if (!(await world.rest())) return;
  for (const round of plan(random, count, nodes)) {
    await playRound(world, random, round);
    console.log(`${world.history.faults.length} faults so far: ${round.join("; ")}`);
    if (!(await world.rest()) || check(world.history).length > 0) return;
  }
  if (await restFully(world)) await takeOverIdly(world);
}

test.each(seeds.split(","))(
  `${count} faults on ${nodes === 1 ? "one node" : "three nodes"} break no guarantee, with seed %s`,
  { timeout: 300_000 + count * 15_000 },
  async (seed) => {
    await builtPackage();
    await World.with({ nodes, timing: SHORT_TIMING, hasSlowGroups: true }, async (world) => {
      const { history, broker } = world;
      await play(world, new Random(seed));
      expect(check(history).slice(0, 10)).toEqual([]);
      expect(history.faults).toHaveLength(count);
      const { counts, shortfalls } = coverage(history, SLOW_GROUPS, world.terms);
      console.log(counts);
      expect(shortfalls).toEqual([]);
      const told = history.subscribers.reduce((sum, { told }) => sum + told.length, 0);
      console.log(
        `seed ${seed}, nats-server ${broker.connection.info?.version}: ${count} faults, ${history.writes.length} writes, ` +
          `${told} deliveries to ${history.subscribers.length} subscribers, ${history.rests.length} rests, ` +
          `${history.panics.length} panics of nats-server, no violation`,
      );
    });
  },
);
