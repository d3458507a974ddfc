import assert from "node:assert/strict";
import { type Child, startProbe } from "../child.ts";
import { LIMIT, OURS } from "../contenders.ts";
import { Input, workspaceOf } from "../input.ts";
import type { Replay } from "../probes/reader.ts";
import { type Bench, type NatsProgram, type Scenario, tenants } from "../scenario.ts";
import { BridgeTrial, conduct } from "../trial.ts";

const EVENTS_A_WORKSPACE = 100;
const WORKSPACES_TIMED = 20;

/** All events of all workspaces, to a new process. */
export const replay: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(1_000)));
  const expected = input.events.length;
  await whileServed(bench, input, async (url) => {
    for (let round = 0; round < bench.rounds; round++) {
      for (const [name, read] of Object.entries(readers(url, "**", "*", expected))) {
        bench.record("replay", name, expected / ((await withReader(read)) / 1_000));
      }
    }
  });
};

/** A subscriber for each workspace, each on a connection of its own, all at once. */
export const manySubscribers: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(1_000)));
  await whileServed(bench, input, async (url, { playback }) => {
    const requests = playback.requests;
    const { seconds, replays } = await withReader((reader) =>
      reader.call<{ seconds: number; replays: Replay[] }>("manySubscribers", url, input.namespaces.map(workspaceOf)),
    );
    for (const { records } of replays) assert.equal(records, EVENTS_A_WORKSPACE);
    bench.record("manySubscribers", OURS, seconds);
    bench.record("manySubscribersRequests", OURS, playback.requests - requests);
  });
};

/** One workspace's replay as the rest of the stream grows tenfold, on each nats-server. */
export const growth: Scenario = async (bench) => {
  for (const [measure, workspaces] of [
    ["smallStreamReplay", 100],
    ["largeStreamReplay", 1_000],
  ] as const) {
    const input = new Input(tenants(bench.sized(workspaces)));
    const every = Math.ceil(input.namespaces.length / WORKSPACES_TIMED);
    const timed = input.namespaces.filter((_, index) => index % every === 0).map(workspaceOf);
    for (const nats of bench.nats) {
      const measureAll = (url: string) =>
        withReader(async (reader) => {
          // The first to read a workspace finds the server's cache cold, so no workspace is read twice.
          for (const [index, workspace] of timed.entries()) {
            const name = index % 2 === 0 ? OURS : LIMIT;
            const read = readers(url, workspace, workspace, EVENTS_A_WORKSPACE)[name];
            bench.record(measure, `${name}, nats-server ${nats.version}`, await read(reader));
          }
        });
      await whileServed(bench, input, measureAll, nats);
    }
  }
};

/** The client and a bare consumer. Each gives the milliseconds that its replay took. */
function readers(url: string, workspace: string, token: string, expected: number) {
  const timed = async (replaying: Promise<Replay>): Promise<number> => {
    const { ms, records } = await replaying;
    assert.equal(records, expected);
    return ms;
  };
  const filter = `contractbus.state.${token}.events.>`;
  return {
    [OURS]: (reader: Child) => timed(reader.call("clientReplay", url, workspace)),
    [LIMIT]: (reader: Child) => timed(reader.call("bareReplay", url, filter, expected)),
  };
}

function whileServed(
  bench: Bench,
  input: Input,
  work: (natsUrl: string, trial: BridgeTrial) => Promise<void>,
  nats?: NatsProgram,
): Promise<void> {
  return conduct(BridgeTrial.open(bench, input, bench.ours, nats), input, async (trial) => {
    await trial.start();
    await trial.ready();
    await work(trial.stream.server.url, trial);
  });
}

export async function withReader<Result>(work: (reader: Child) => Promise<Result>): Promise<Result> {
  const reader = startProbe("reader");
  return work(reader).finally(() => reader.stop());
}
