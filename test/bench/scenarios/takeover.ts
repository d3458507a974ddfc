import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { pollUntil } from "../../../internal/local-servers/server-process.ts";
import { stamp } from "../child.ts";
import { OURS, SCALES, withMemoryProbe } from "../contenders.ts";
import { Crowd, oneForEachWorkspace } from "../crowd.ts";
import { Input, SOURCE } from "../input.ts";
import { type Bench, type Scenario, tenants } from "../scenario.ts";
import { STALL_MS } from "../stream.ts";
import { BridgeTrial, conduct } from "../trial.ts";

const KILLS_A_ROUND = 2;
/** The kills are spread over this time, which covers a renewal of the lease and a subscriber's heartbeat. */
const PHASES_MS = 2_000;
/** A leader may look at every workspace to answer /readyz, so it is asked seldom. */
const READINESS_EVERY_MS = 200;

/**
 * 10 subscribers of 100 events each follow two replicas. The leader is killed six times, and each is timed until all
 * are synced and have a change from the new leader.
 */
export const failover: Scenario = async (bench) => {
  const kills = KILLS_A_ROUND * bench.rounds;
  for (let kill = 0; kill < kills; kill++) {
    const input = new Input(tenants(10));
    await conduct(BridgeTrial.open(bench, input), input, async (trial) => {
      await trial.start();
      await trial.addStandby();
      await Crowd.of(oneForEachWorkspace(input), async (crowd) => {
        await crowd.watch(trial.stream.server.url, 1);
        await delay((PHASES_MS * kill) / kills);
        bench.record("failover", OURS, await takeOver(trial, input, crowd));
      });
    });
  }
};

/**
 * One source of 10,000 workspaces with 100 records each, and one of a tenth of that, once each. A standby takes over
 * from a killed leader, and may write no record again. Memory is the higher of their peaks.
 */
export const million: Scenario = async (bench) => {
  const workspaces = bench.sized(1_000);
  await measureAtScale(bench, SCALES.tenth, workspaces);
  await measureAtScale(bench, SCALES.whole, 10 * workspaces);
};

async function measureAtScale(bench: Bench, scale: string, workspaces: number): Promise<void> {
  const input = new Input({ workspaces, contracts: 10, events: 9 });
  const members = oneForEachWorkspace(input).slice(-1);
  await conduct(BridgeTrial.open(bench, input, withMemoryProbe(bench.ours)), input, async (trial) => {
    bench.record("scaleStart", scale, (await trial.start()).seconds);
    await trial.ready();
    const firstPeak = trial.child.peakMegabytes;
    const standby = await trial.addStandby();
    await Crowd.of(members, async (crowd) => {
      bench.record("scaleSubscriber", scale, (await crowd.watch(trial.stream.server.url, 1)) * 1_000);
      const killedAt = stamp();
      bench.record("scaleSynced", scale, await takeOver(trial, input, crowd));
      const isReady = async () => (await standby.storedSources()).includes(SOURCE) || delay(READINESS_EVERY_MS, false);
      await pollUntil("the new leader to be ready", isReady, STALL_MS);
      bench.record("scaleReady", scale, (stamp() - killedAt) / 1_000);
    });
    const writes = input.listed.writes.length + members.length;
    assert.equal(await trial.stream.written(), writes, "the new leader wrote some record again");
    bench.record("scaleMemory", scale, Math.max(firstPeak, standby.peakMegabytes));
    bench.record("scaleHeap", scale, (await standby.call<NodeJS.MemoryUsage>("memory")).heapUsed / 2 ** 20);
  });
}

/** The seconds from the kill until each subscriber is synced, and has a change that only the new leader has seen. */
async function takeOver(trial: BridgeTrial, input: Input, crowd: Crowd): Promise<number> {
  const killedAt = stamp();
  await trial.killLeader();
  await crowd.changeOneEach(input, trial);
  return crowd.secondsSince(killedAt);
}
