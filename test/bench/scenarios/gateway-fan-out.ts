import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { LOOPBACK } from "../../../internal/local-servers/ports.ts";
import { TcpProxy } from "../../support/proxy.ts";
import { type Caller, withCallers } from "../callers.ts";
import { type Child, stamp, startProbe } from "../child.ts";
import { BARE_SERVER, OURS } from "../contenders.ts";
import { streamPathOf, withGateway } from "../gateway.ts";
import { Input, workspaceOf } from "../input.ts";
import type { Arrival } from "../probes/callers.ts";
import { percentile } from "../results.ts";
import type { Bench, Scenario } from "../scenario.ts";
import { type BridgeTrial, whileServed } from "../trial.ts";
import { RecordCounter } from "../wire.ts";

/** Enough for Node to have compiled the path from a change to a caller. */
const WARM_UP_CHANGES = 20;
const TIMED_CHANGES = 200;
/** Lets every process finish with one change before the next is sent. */
const PAUSE_MS = 20;

interface Delivery extends Arrival {
  /** When the change's bytes were about to be written to the server's socket. */
  readonly fedAt: number;
}

/** The lines that each of the gateway's callers got. */
interface Transcript {
  readonly replay: string[];
  readonly changes: string[];
}

/**
 * 1,000 streams of one workspace, over plain HTTP, get 200 changes one at a time, after a warm-up of 20. The bare
 * server then copies the same lines from a socket to as many responses. Each delivery is timed from just before the
 * change is written to the server's socket, until a caller in another process has the whole line. For the gateway a
 * proxy in front of NATS does that writing, and counts the records that it reads.
 */
export const gatewayFanOut: Scenario = async (bench) => {
  const input = new Input({ workspaces: 1, contracts: 1, events: 10 });
  const caller = { path: streamPathOf(workspaceOf(input.namespaces[0] ?? "")), events: input.events };
  const callers = Array.from({ length: bench.sized(1_000) }, () => caller);
  await whileServed(bench, input, async (trial) => {
    for (let round = 0; round < bench.rounds; round++) {
      await throughBareServer(bench, callers, await throughGateway(bench, callers, input, trial));
    }
  });
};

/** A proxy between NATS and the gateway counts the records that it reads, and tells when each was passed on. */
async function throughGateway(bench: Bench, callers: Caller[], input: Input, trial: BridgeTrial): Promise<Transcript> {
  const proxy = await TcpProxy.start(trial.stream.server.port);
  const records = new RecordCounter();
  let fedAt = Number.NaN;
  proxy.tap = (bytes, client) => {
    const before = records.count;
    records.tap(bytes, client);
    if (records.count > before && Number.isNaN(fedAt)) fedAt = stamp();
  };
  const playedAt: number[] = [];
  const play = (index: number): void => {
    const step = input.changeEvents([input.events[index % input.events.length] ?? assert.fail()]);
    fedAt = Number.NaN;
    playedAt.push(stamp());
    trial.playback.play(step);
  };

  const transcript: Transcript = { replay: [], changes: [] };
  const measure = (gateway: Child, url: string) =>
    withCallers({ url }, callers, async (probe) => {
      assert.equal(records.count, input.events.length, "the callers' replays were not one read from the bus");
      transcript.replay.push(...(await probe.call<string[]>("replay")));
      const deliveries = await deliver(bench, OURS, gateway, probe, { send: play, fedAt: () => fedAt });
      transcript.changes.push(...deliveries.flatMap(({ lines }) => lines));
      const whole = deliveries.map((delivery, index) => ({ ...delivery, fedAt: playedAt[index] ?? Number.NaN }));
      bench.record("callersWholeP99", OURS, percentile(delaysOf(whole), 0.99));
      bench.record("callersReads", OURS, (records.count - input.events.length) / deliveries.length);
    });
  await withGateway(bench, { natsUrl: `nats://${LOOPBACK}:${proxy.port}` }, measure).finally(() => proxy.close());
  return transcript;
}

async function throughBareServer(bench: Bench, callers: Caller[], { replay, changes }: Transcript): Promise<void> {
  const feeder = createServer({ noDelay: true });
  await once(feeder.listen(0, LOOPBACK), "listening");
  const server = startProbe("bare-server");
  try {
    const listening = server.call<string>("listen", (feeder.address() as AddressInfo).port, `${replay.join("\n")}\n`);
    const [[feed], url] = await Promise.all([once(feeder, "connection"), listening]);
    let fedAt = Number.NaN;
    const send = (index: number): void => {
      fedAt = stamp();
      feed.write(`${changes[index]}\n`);
    };
    await withCallers({ url }, callers, async (probe) => {
      await deliver(bench, BARE_SERVER, server, probe, { send, fedAt: () => fedAt });
    });
  } finally {
    await server.stop();
    feeder.close();
  }
}

/** Sends each change once every caller has the one before, so none can be skipped. */
async function deliver(
  bench: Bench,
  name: string,
  server: Child,
  probe: Child,
  feed: { send(index: number): void; fedAt(): number },
): Promise<Delivery[]> {
  const deliveries: Delivery[] = [];
  let cpuSeconds = 0;
  for (let index = 0; index < WARM_UP_CHANGES + TIMED_CHANGES; index++) {
    if (index === WARM_UP_CHANGES) cpuSeconds = server.cpuSeconds;
    const sending = delay(PAUSE_MS).then(() => feed.send(index));
    const [arrival] = await Promise.all([probe.call<Arrival>("next"), sending]);
    assert.equal(arrival.lines.length, 1, `the callers of ${name} got different lines for one change`);
    const fedAt = feed.fedAt();
    assert(Math.min(...arrival.stamps) > fedAt, `a caller of ${name} got a line before the change was passed on`);
    deliveries.push({ ...arrival, fedAt });
  }
  bench.record("callersCpu", name, ((server.cpuSeconds - cpuSeconds) * 1_000) / TIMED_CHANGES);
  bench.record("callersP50", name, percentile(delaysOf(deliveries), 0.5));
  bench.record("callersP99", name, percentile(delaysOf(deliveries), 0.99));
  return deliveries;
}

/** One for each caller and each change after the warm-up. */
function delaysOf(deliveries: readonly Delivery[]): number[] {
  return deliveries.slice(WARM_UP_CHANGES).flatMap(({ stamps, fedAt }) => stamps.map((at) => at - fedAt));
}
