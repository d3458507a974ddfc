import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { LOOPBACK } from "../../../internal/local-servers/ports.ts";
import { TcpProxy } from "../../support/proxy.ts";
import { OURS, withMemoryProbe } from "../contenders.ts";
import { Crowd, oneForEachContract, oneForEachWorkspace, SYNC_LIMIT_SECONDS } from "../crowd.ts";
import { dataOf, Input, writeOf } from "../input.ts";
import { type Scenario, tenants } from "../scenario.ts";
import { type BridgeTrial, whileServed } from "../trial.ts";
import { RecordCounter } from "../wire.ts";

/** The library's longest wait, so that every subscriber asks again once. Its waits reach that length within this time. */
const IDLE_SECONDS = 20;
const LINK_BYTES_A_SECOND = 100e6 / 8;

/**
 * 1,000 subscribers, one for each workspace of 100 events and each on its own connection, connect at once from one
 * process. They do so three times through the watch, and then once through the stream, on the same bus. Only the first
 * crowd finds the leader unprepared.
 */
export const manySubscribers: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(1_000)));
  const members = oneForEachWorkspace(input);
  await whileServed(bench, input, async ({ playback, stream: { server } }) => {
    const requests = playback.requests;
    for (let round = 0; round < bench.rounds; round++) {
      bench.record("crowdByWatch", OURS, await Crowd.of(members, (crowd) => crowd.watch(server.url, 1)));
    }
    bench.record("crowdRequests", OURS, playback.requests - requests);
    // The stream comes last, since it can leave the server busy for minutes.
    await Crowd.of(members, async (crowd) => {
      const seconds = await crowd.subscribe("stream", server.url, 1);
      const states = seconds === null ? await crowd.states() : [];
      bench.record("crowdByStream", OURS, seconds ?? SYNC_LIMIT_SECONDS);
      bench.record("crowdUnsynced", OURS, states.filter(({ isSynced, outages }) => !isSynced && !outages).length);
    });
  });
};

/**
 * 200 such subscribers read through a proxy that counts the records on the wire. It drops their connections; then the
 * leader is stopped and a new process takes over; then that one is killed and replaced. Each count lasts until every
 * subscriber has been stale and is synced again. At the end one event changes for each, and no other record may pass.
 */
export const resume: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(200)));
  const members = oneForEachWorkspace(input);
  const records = new RecordCounter();
  const sentDuring = async (work: () => Promise<unknown>): Promise<number> => {
    const before = records.count;
    await work();
    return records.count - before;
  };
  const measure = (trial: BridgeTrial, proxy: TcpProxy, url: string) =>
    Crowd.of(members, async (crowd) => {
      proxy.tap = records.tap;
      assert((await sentDuring(() => crowd.watch(url, 1))) >= input.events.length, "the count misses records");
      const outages = [
        ["resentAtReconnect", () => proxy.cut()],
        ["resentAtStop", () => trial.restart("SIGTERM")],
        ["resentAtCrash", () => trial.restart("SIGKILL")],
      ] as const;
      for (const [name, cause] of outages) {
        const recover = () =>
          crowd.after(cause, "to be stale and then synced", (now, then) => now.isSynced && now.outages > then.outages);
        bench.record(name, OURS, await sentDuring(recover));
      }
      const changes = await sentDuring(() => crowd.changeOneEach(input, trial));
      assert.equal(changes, members.length, "records were sent again after their subscribers were synced");
    });
  await whileServed(bench, input, (trial) => withProxy(trial, (proxy, url) => measure(trial, proxy, url)));
};

/**
 * 10,000 subscribers on 1,000 connections each follow a different contract's 10 events, and after 20 s to settle must
 * stay synced for 20 s. The leader's CPU time is taken over those seconds, and its memory at their end. The memory is
 * compared with what it had before they came, after a full garbage collection. Then each must receive a change.
 */
export const idle: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(1_000)));
  const measure = (trial: BridgeTrial) =>
    Crowd.of(oneForEachContract(input), async (crowd) => {
      const leader = trial.child;
      const before = await leader.call<NodeJS.MemoryUsage>("memory");
      await crowd.watch(trial.stream.server.url, 10);
      await delay(IDLE_SECONDS * 1_000);
      const [states, cpuSeconds, startedAt] = [await crowd.states(), leader.cpuSeconds, performance.now()];
      await delay(IDLE_SECONDS * 1_000);
      bench.record("idleCpu", OURS, (leader.cpuSeconds - cpuSeconds) / ((performance.now() - startedAt) / 1_000));
      assert.deepEqual(await crowd.states(), states, "the subscribers did not stay synced and idle");
      bench.record("idleUncollected", OURS, (leader.residentBytes - before.rss) / 1e6);
      const after = await leader.call<NodeJS.MemoryUsage>("memory");
      bench.record("idleMemory", OURS, (after.rss - before.rss) / 1e6);
      bench.record("idleHeap", OURS, (after.heapUsed - before.heapUsed) / 1e6);
      await crowd.changeOneEach(input, trial);
    });
  await whileServed(bench, input, measure, withMemoryProbe(bench.ours));
};

/**
 * 200 subscriptions, each to a workspace of 500 events, share one connection. A proxy passes 100 Mbit/s towards it,
 * with no added delay, and counts every byte until all are synced. A record's bytes are the JSON of its `data`.
 */
export const slowLink: Scenario = async (bench) => {
  const input = new Input({ workspaces: bench.sized(200), contracts: 10, events: 50 });
  const members = oneForEachWorkspace(input);
  let recordBytes = 0;
  for (const event of input.events) recordBytes += Buffer.byteLength(JSON.stringify(dataOf(writeOf(event))));
  const measure = (proxy: TcpProxy, url: string) =>
    Crowd.of(members, async (crowd) => {
      proxy.throttle(LINK_BYTES_A_SECOND);
      const seconds = await crowd.watch(url, members.length);
      assert(proxy.bytesToClient / seconds < 1.1 * LINK_BYTES_A_SECOND, "the link was faster than it should be");
      bench.record("slowLink", OURS, seconds);
      bench.record("slowLinkBytes", OURS, proxy.bytesToClient / 1e6);
      bench.record("slowLinkRecordBytes", OURS, recordBytes / 1e6);
    });
  await whileServed(bench, input, (trial) => withProxy(trial, measure));
};

async function withProxy(trial: BridgeTrial, work: (proxy: TcpProxy, url: string) => Promise<void>): Promise<void> {
  const proxy = await TcpProxy.start(trial.stream.server.port);
  await work(proxy, `nats://${LOOPBACK}:${proxy.port}`).finally(() => proxy.close());
}
