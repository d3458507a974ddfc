import { expect, test } from "vitest";
import { z } from "zod";
import { builtPackage } from "../support/index.ts";
import { check } from "./checker.ts";
import { coverage, gatewayCoverage } from "./coverage.ts";
import { GATEWAY_KINDS } from "./history.ts";
import { Random } from "./random.ts";
import { faultsFor, killGatewayAlone, plan, playRound, restFully, SHORT_TIMING, takeOverIdly } from "./run.ts";
import { SLOW_GROUPS } from "./subscriptions.ts";
import { World } from "./world.ts";

const {
  FAULTS_SEEDS: seeds,
  FAULTS_NODES: nodes,
  FAULTS_COUNT: count = faultsFor(nodes).length,
} = z
  .object({
    FAULTS_SEEDS: z.string().default("1"),
    FAULTS_COUNT: z.coerce.number().int().min(1).max(10_000).optional(),
    FAULTS_NODES: z.enum(["1", "3"]).default("1").transform(Number),
  })
  .parse(process.env);

/** Gives the number of planned faults that were injected. It stops at the first violation. */
async function play(world: World, random: Random): Promise<number> {
  if (!(await world.rest())) return 0;
  // The number of nodes makes no difference to a gateway that is killed.
  if (nodes === 1) await killGatewayAlone(world, random.fork());
  let played = 0;
  for (const round of plan(random, count, nodes)) {
    await playRound(world, random, round);
    played += round.length;
    console.log(`${played} faults so far: ${round.join("; ")}`);
    if (!(await world.rest()) || check(world.history).length > 0) return played;
  }
  if (await restFully(world)) await takeOverIdly(world);
  return played;
}

test.each(seeds.split(","))(
  `${count} faults on ${nodes === 1 ? "one node" : "three nodes"} break no guarantee, with seed %s`,
  { timeout: 300_000 + count * 15_000 },
  async (seed) => {
    await builtPackage();
    await World.with({ nodes, timing: SHORT_TIMING, hasSlowGroups: true, hasGateways: true }, async (world) => {
      const { history, broker } = world;
      const played = await play(world, new Random(seed));
      expect(check(history).slice(0, 10)).toEqual([]);
      expect(played).toBe(count);
      const { counts, shortfalls } = coverage(history, SLOW_GROUPS, world.terms);
      console.log(counts, Object.fromEntries(GATEWAY_KINDS.map((kind) => [kind, gatewayCoverage(history, kind)])));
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
