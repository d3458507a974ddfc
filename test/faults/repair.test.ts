import { expect, test } from "vitest";
import { builtPackage } from "../support/index.ts";
import { subjects } from "./broker.ts";
import { check, checkRest } from "./checker.ts";
import { keyOf, now, readsTheWatch } from "./history.ts";
import { patiently } from "./patiently.ts";
import { Random } from "./random.ts";
import { playRound, SHORT_TIMING } from "./run.ts";
import { World } from "./world.ts";
import { TIERS, WORKSPACES } from "./writers.ts";

/** A takeover does make subscribers stale, so no load may cost the leader its lease or its watches here. */
const TIMING = { ...SHORT_TIMING, leaseTtlMs: 60_000, watchTimeoutMs: 300_000 };
/** Too few for the records of any subscription. */
const ROOM_FOR_MESSAGES = 4;

/** Resolves once the readers of the watch have new records and are synced, during a repair that cannot end. */
async function changeDuringRepair(world: World, watchers: readonly string[]): Promise<void> {
  const { broker, history, writers } = world;
  const limitTo = (max_msgs: number) => broker.manage(({ streams }) => streams.update(subjects.stream, { max_msgs }));
  await limitTo(ROOM_FOR_MESSAGES);
  await broker.manage(({ streams }) => streams.purge(subjects.stream));
  const { told } = history.subscribers.find(({ name }) => name === "reader-1#1 stream all-events");
  await patiently(() => told.findLast(({ key }) => !key).reason === "repairing");

  for (const workspace of WORKSPACES) {
    await writers.put(keyOf(workspace, "contracts", "unstored"));
    for (const key of TIERS.map(() => writers.newKey(workspace, "unstored"))) await writers.put(key);
  }
  const cluster = await writers.list();
  await patiently(async () => {
    const found = checkRest(history, await world.moment(cluster));
    expect(found.filter(({ who }) => watchers.includes(who))).toEqual([]);
  });
  await limitTo(-1);
}

test("a stream under repair holds up no reader of the watch, and makes none stale", { timeout: 600_000 }, async () => {
  await builtPackage();
  await World.with({ nodes: 1, timing: TIMING, hasOneReplica: true }, async (world) => {
    const { history } = world;
    expect(await world.rest()).toBe(true);
    const [{ at: startedAt, present }] = history.rests;
    const watchers = history.subscribers.filter((each) => present.includes(each.name) && readsTheWatch(each));
    await changeDuringRepair(
      world,
      watchers.map(({ name }) => name),
    );
    // Until now the library may have been reading the stream, since it started before there was a leader.
    const onTheWatchAt = now();
    await playRound(world, new Random("repair"), ["stream deleted", "stream written by a stranger", "stream purged"]);
    await world.rest();
    expect(check(history)).toEqual([]);

    for (const { name, kind, told } of watchers) {
      const since = kind === "loop" ? startedAt : onTheWatchAt;
      // `unanswered` is a subscriber's own verdict on a late reply, which a busy machine can cause.
      const stale = told.filter(({ at, type, reason }) => at > since && type === "stale" && reason !== "unanswered");
      expect(stale, name).toEqual([]);
    }
  });
});
