import { pollUntil } from "../../../internal/local-servers/server-process.ts";
import { type Child, startProbe } from "../child.ts";
import type { Build } from "../contenders.ts";
import { checkHandled, type Handling } from "../handling.ts";
import { Input, workspaceOf } from "../input.ts";
import type { Scenario } from "../scenario.ts";
import { type BridgeTrial, whileServed } from "../trial.ts";

const LIMIT_MS = 180_000;
const GROUP_SIZES = [
  { count: 1, rate: "groupOfOne", repeats: "groupOfOneRepeats" },
  { count: 4, rate: "groupOfFour", repeats: "groupOfFourRepeats" },
] as const;

/**
 * A group of 1 or 4 members, each a process with the default settings, handles 10,000 events of one workspace. It is
 * timed from the first join until the last record's first attempt. A repeat is a further attempt at a record. Each
 * build's `serve` runs with its own client, and the builds take turns.
 */
export const groups: Scenario = async (bench) => {
  const input = new Input({ workspaces: 1, contracts: bench.sized(1_000), events: 10 });
  for (let round = 0; round < bench.rounds; round++) {
    for (const { count, rate, repeats } of GROUP_SIZES) {
      for (const build of await bench.builds()) {
        const measure = async (trial: BridgeTrial): Promise<void> => {
          const members = Array.from({ length: count }, () => startProbe("member"));
          const stop = () => Promise.all(members.map((member) => member.stop()));
          const result = await workThrough(input, trial, build, members).finally(stop);
          bench.record(rate, build.name, input.events.length / result.seconds);
          bench.record(repeats, build.name, result.repeats);
        };
        await whileServed(bench, input, measure, build);
      }
    }
  }
};

/** The members' own stamps give the time, so it includes neither their start nor the polling. */
async function workThrough(input: Input, trial: BridgeTrial, build: Build, members: readonly Child[]) {
  const callAll = <Result>(name: string, ...args: unknown[]) =>
    Promise.all(members.map((member) => member.call<Result>(name, ...args)));
  const handlings = async () => (await callAll<Handling[]>("handlings")).flat();
  const names = input.events.map(({ name }) => name);

  await callAll("connect", build.directory, trial.stream.server.url);
  const joinedAt = Math.min(...(await callAll<number>("join", workspaceOf(input.namespaces[0] ?? ""), "bench")));
  const isDone = async (): Promise<boolean> => {
    trial.child.checkRunning();
    const calls = (await callAll<number>("count")).reduce((sum, count) => sum + count);
    return calls >= names.length && new Set((await handlings()).map(({ name }) => name)).size >= names.length;
  };
  await pollUntil(`a group of ${build.name} to handle ${names.length} records`, isDone, LIMIT_MS);
  // Repeats count until the group has nothing waiting.
  await callAll("synced");
  const { endedAt, repeats } = checkHandled(await handlings(), names);
  return { seconds: (endedAt - joinedAt) / 1_000, repeats };
}
