import assert from "node:assert/strict";
import { Crowd, oneForEachWorkspace } from "../crowd.ts";
import { Input, type Step, subjectOf } from "../input.ts";
import { percentile } from "../results.ts";
import { type Scenario, tenants } from "../scenario.ts";
import { now } from "../stream.ts";
import { BridgeTrial, conduct, eachContender } from "../trial.ts";

const CONTRACT_CHANGES = 3;
const QUIET_EVENTS = 5_000;
const QUIET_EVERY_MS = 5;

/** 50,000 events in 500 workspaces each change once, as fast as the contender reads. */
export const sustained: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(500)));
  const step = input.changeEvents(input.events.toSorted((a, b) => a.name.localeCompare(b.name)));
  await eachContender(bench, input, async (trial) => {
    await trial.start();
    const { seconds, cpuSeconds } = await trial.play(step);
    bench.record("sustained", trial.name, step.writes.length / seconds);
    bench.record("sustainedCpu", trial.name, (cpuSeconds * 1e6) / step.writes.length);
  });
};

/**
 * From starting the process until 100,000 events and 10,000 contracts in 1,000 workspaces are stored. Memory is the
 * peak resident size until then. A restart lasts until contractbus logs `ready`.
 */
export const coldStart: Scenario = async (bench) => {
  await eachContender(bench, new Input(tenants(bench.sized(1_000))), async (trial) => {
    const { seconds, cpuSeconds } = await trial.start();
    bench.record("start", trial.name, seconds);
    if (!(trial instanceof BridgeTrial)) return;
    bench.record("startCpu", trial.name, cpuSeconds);
    bench.record("memory", trial.name, trial.child.peakMegabytes);
    if (trial.name !== bench.ours.name) return;
    const before = await trial.stream.written();
    bench.record("restart", trial.name, await trial.restart());
    bench.record("restartWrites", trial.name, (await trial.stream.written()) - before);
  });
};

/** A cold start until a waiting subscriber of the workspace that is listed last is synced. No peer has such a reader. */
const startForSubscriber: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(1_000)));
  for (let round = 0; round < bench.rounds; round++) {
    const trial = await BridgeTrial.open(bench, input);
    await Crowd.of(oneForEachWorkspace(input).slice(-1), async (crowd) => {
      bench.record("startSynced", trial.name, await crowd.waitFor(trial.stream.server.url, () => trial.launch()));
    }).finally(() => trial.close());
  }
};

export const start: Scenario = async (bench) => {
  await coldStart(bench);
  await startForSubscriber(bench);
};

/** One contract with 10,000 events changes, three times in each run. */
export const fanOut: Scenario = async (bench) => {
  const input = new Input({ workspaces: 1, contracts: 1, events: bench.sized(10_000) });
  const steps = input.contracts.flatMap((contract) =>
    Array.from({ length: CONTRACT_CHANGES }, () => input.changeContract(contract)),
  );
  await eachContender(bench, input, async (trial) => {
    await trial.start();
    for (const step of steps) bench.record("fanOut", trial.name, step.writes.length / (await trial.play(step)).seconds);
  });
};

/**
 * One contract's change queues 50,000 records at once. Another workspace changes every 5 ms meanwhile, timed until
 * stored.
 */
export const burst: Scenario = async (bench) => {
  for (let round = 0; round < bench.rounds; round++) {
    const busyEvents = bench.sized(50_000);
    const input = new Input(...[busyEvents, QUIET_EVENTS].map((events) => ({ workspaces: 1, contracts: 1, events })));
    const [busyContract] = input.contracts;
    assert(busyContract);
    const busy = input.changeContract(busyContract);
    const quiet = input.events.slice(busyEvents);
    await conduct(BridgeTrial.open(bench, input), input, async (trial) => {
      await trial.start();
      const { stream, playback, child, name } = trial;
      const writes = (await stream.written()) + busy.writes.length;
      const sent: { step: Step; at: number }[] = [];
      const startedAt = now();
      playback.play(busy);
      const ticker = setInterval(() => {
        if (quiet.length === 0) return;
        const step = input.changeEvents(quiet.splice(-1));
        sent.push({ step, at: now() });
        playback.play(step);
      }, QUIET_EVERY_MS);
      await stream.reached(writes, child.checkRunning).finally(() => clearInterval(ticker));
      await stream.reached(writes + sent.length, child.checkRunning);

      const storedAt = await stream.check(input.latest());
      const endOf = (step: Step) =>
        step.writes.reduce((end, write) => Math.max(end, storedAt.get(subjectOf(write)) ?? 0), 0);
      const endedAt = endOf(busy);
      const delays = sent.filter(({ at }) => at < endedAt).map(({ step, at }) => endOf(step) - at);
      bench.record("burst", name, endedAt - startedAt);
      bench.record("quietP99", name, percentile(delays, 0.99));
    });
  }
};
