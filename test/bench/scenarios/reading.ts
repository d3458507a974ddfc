import assert from "node:assert/strict";
import { type Child, startProbe } from "../child.ts";
import { LIMIT, OURS } from "../contenders.ts";
import { type Member, oneForEachWorkspace } from "../crowd.ts";
import { checkHolding, type Holding } from "../holding.ts";
import { Input } from "../input.ts";
import { type Scenario, tenants } from "../scenario.ts";
import { type BridgeTrial, whileServed } from "../trial.ts";

/** Enough replays for Node to have compiled their path, in the reader and in each leader. */
const WARM_UP_REPLAYS = 100;
const BARE_REPLAYS = 20;

/**
 * A new process reads 100,000 events across workspaces through the watch, until `synced`. The bare consumer parses the
 * same JSON, and is told how many to expect.
 */
export const replay: Scenario = async (bench) => {
  const input = new Input(tenants(bench.sized(1_000)));
  const { events } = input;
  await whileServed(bench, input, async (trial) => {
    for (let round = 0; round < bench.rounds; round++) {
      const client = await withReader((reader) => clientReplay(reader, trial, { workspace: "**", events }));
      bench.record("replay", OURS, events.length / (client / 1_000));
      const bare = await withReader((reader) => bareReplay(reader, trial, { workspace: "*", events }));
      bench.record("replay", LIMIT, events.length / (bare / 1_000));
    }
  });
};

/**
 * Both buses run side by side, and one process reads them in turn. After a warm-up it times the first replay of 99
 * workspaces of each through the watch, and of 20 by a bare consumer. Connecting is not timed.
 */
export const growth: Scenario = async (bench) => {
  const count = Math.max(2, bench.sized(100));
  const [small, large] = [new Input(tenants(count)), new Input(tenants(10 * count))];
  const measure = async (reader: Child, smallTrial: BridgeTrial, largeTrial: BridgeTrial): Promise<void> => {
    const spreadOut = oneForEachWorkspace(large).filter((_, index) => index % 10 === 0);
    const buses = [
      { watch: "smallReplay", bare: "smallBareReplay", trial: smallTrial, members: oneForEachWorkspace(small) },
      { watch: "largeReplay", bare: "largeBareReplay", trial: largeTrial, members: spreadOut },
    ] as const;
    const inTurn = (index: number) => (index % 2 === 0 ? buses : buses.toReversed());
    for (let index = 0; index < bench.sized(WARM_UP_REPLAYS); index++) {
      for (const { trial, members } of inTurn(index)) await clientReplay(reader, trial, members[0] as Member);
    }
    // The first to read a workspace finds the caches cold, so each is timed once in each way.
    for (let index = 1; index < count; index++) {
      for (const { watch, trial, members } of inTurn(index)) {
        bench.record(watch, OURS, await clientReplay(reader, trial, members[index] as Member));
      }
    }
    for (let index = 0; index < count; index += Math.ceil(count / BARE_REPLAYS)) {
      for (const { bare, trial, members } of inTurn(index)) {
        bench.record(bare, OURS, await bareReplay(reader, trial, members[index] as Member));
      }
    }
  };
  await whileServed(bench, large, (largeTrial) =>
    whileServed(bench, small, (smallTrial) => withReader((reader) => measure(reader, smallTrial, largeTrial))),
  );
};

/** In milliseconds. */
async function clientReplay(reader: Child, { stream }: BridgeTrial, { workspace, events }: Member): Promise<number> {
  const { ms, holding } = await reader.call<{ ms: number; holding: Holding }>(
    "clientReplay",
    stream.server.url,
    workspace,
  );
  checkHolding(holding, events);
  return ms;
}

/** In milliseconds. `workspace` is a token of the subject. */
async function bareReplay(reader: Child, { stream }: BridgeTrial, { workspace, events }: Member): Promise<number> {
  const filter = `contractbus.state.${workspace}.events.>`;
  const { ms, records } = await reader.call<{ ms: number; records: number }>(
    "bareReplay",
    stream.server.url,
    filter,
    events.length,
  );
  assert.equal(records, events.length);
  return ms;
}

export async function withReader<Result>(work: (reader: Child) => Promise<Result>): Promise<Result> {
  const reader = startProbe("reader");
  return work(reader).finally(() => reader.stop());
}
