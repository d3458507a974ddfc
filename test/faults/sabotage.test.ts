// A checker that cannot fail proves nothing. These tests break a copy of the built package, and expect to be told.
import { beforeAll, expect, test, vi } from "vitest";
import { builtPackage } from "../support/index.ts";
import { check, checkRest, type Violation } from "./checker.ts";
import { keyOf, readsTheWatch } from "./history.ts";
import { patiently } from "./patiently.ts";
import { Random } from "./random.ts";
import { inject, SHORT_TIMING, takeOverIdly } from "./run.ts";
import { type Patch, World } from "./world.ts";
import { WORKSPACES } from "./writers.ts";

/** On a loaded machine a leader can lose its lease before it has sent the write that it is meant to wake with. */
const ATTEMPTS = 8;

vi.setConfig({ testTimeout: 600_000 });
beforeAll(builtPackage);

function sabotaged(patches: Patch[], use: (world: World) => Promise<void>, hasSlowGroups = false): Promise<void> {
  return World.with({ nodes: 1, timing: SHORT_TIMING, patches, hasSlowGroups }, async (world) => {
    await world.rest();
    expect(check(world.history)).toEqual([]);
    await use(world);
  });
}

test("without fencing, a leader that wakes with writes in hand is caught taking subscribers backwards", () =>
  sabotaged(
    [{ file: "internal/nats/subscribe/fence.js", find: "const isDeposed =", replace: "const isDeposed = false &&" }],
    async (world) => {
      const random = new Random("fencing");
      const isCaught = ({ rule, key }: Violation) => rule === "backwards" && key?.includes("fleeting");
      for (let attempt = 0; attempt < ATTEMPTS && !check(world.history).some(isCaught); attempt++) {
        await inject(world, random, "leader wakes with writes, after a sweep");
        await world.rest();
      }
      expect(check(world.history).filter(isCaught)).not.toEqual([]);
    },
  ));

test("a start-up diff that deletes nothing and rewrites everything is caught at both", () =>
  sabotaged(
    [
      { file: "internal/nats/publish/publisher.js", find: "(id) => !records?.has(id)", replace: "() => false" },
      { file: "internal/nats/publish/publisher.js", find: "isStored = isLast &&", replace: "isStored = false &&" },
    ],
    async (world) => {
      const key = keyOf(WORKSPACES[0], "events", "fixed-0");
      await Promise.all(world.replicas.map((replica) => replica.stop("SIGKILL")));
      await world.writers.delete(key);
      for (const replica of world.replicas) replica.start();
      await world.served();
      await world.rest(3_000);
      await takeOverIdly(world);

      const found = check(world.history);
      expect(found).toContainEqual(
        expect.objectContaining({ rule: "differs", who: "reader-1#1 stream all-events", key }),
      );
      expect(found).toContainEqual(expect.objectContaining({ rule: "needless-writes" }));
      // Whether the groups hear of a repair depends on timing, and would excuse the loss.
      const subscribers = world.history.subscribers.map((subscriber) => ({
        ...subscriber,
        told: subscriber.told.filter(({ reason }) => reason !== "repairing"),
      }));
      expect(check({ ...world.history, subscribers })).toContainEqual(
        expect.objectContaining({ rule: "group-missed-gone", key }),
      );
    },
  ));

test("a cursor that outlives a takeover though its records have changed is caught, by the readers of the watch alone", () =>
  sabotaged(
    [{ file: "internal/runtime/watch/pages.js", find: "cursor.sum === view.sum", replace: 'cursor.sum !== ""' }],
    async (world) => {
      const key = keyOf(WORKSPACES[0], "events", "fixed-0");
      await Promise.all(world.replicas.map((replica) => replica.stop("SIGKILL")));
      await world.writers.delete(key);
      const cluster = await world.writers.list();
      const whoBreaks = async (broken: string) => {
        const found = checkRest(world.history, await world.moment(cluster));
        return new Set(found.filter(({ rule }) => rule === broken).map(({ who }) => who));
      };
      // Only a `synced` that follows a `stale` is known to come from the new leader.
      await patiently(async () => {
        const stale = await whoBreaks("stays-stale");
        return world.readers.every(({ present }) => present.every((name) => stale.has(name)));
      });
      for (const replica of world.replicas) replica.start();
      await patiently(async () => (await whoBreaks("stays-stale")).size === 0);

      // The library may still have been reading the stream when the leader was killed, so only the loops are sure to be misled.
      const misled = await whoBreaks("differs");
      for (const { name } of world.readers) expect(misled).toContain(`${name}#1 loop one-workspace`);
      const others = world.history.subscribers.filter((each) => !readsTheWatch(each)).map(({ name }) => name);
      await patiently(async () =>
        expect([...(await whoBreaks("differs"))].filter((who) => others.includes(who))).toEqual([]),
      );
    },
  ));

test("a leader that hands out a record which a member holds is caught at giving it two holders", () => {
  const file = "internal/runtime/work/work-queue.js";
  return sabotaged(
    [
      { file, find: "isDue && !hold", replace: "isDue && (!hold || hold.attempt.sequence < state.sequence)" },
      {
        file,
        find: "this.#ready.shift();\n        this.claim(",
        replace:
          "const job = this.#ready.shift(); job.hold?.holder.holdings.delete(job.key); job.hold = undefined; this.claim(",
      },
    ],
    async (world) => {
      const stopWriting = world.writers.churn(new Random("two holders"));
      await patiently(() => check(world.history).some(({ rule }) => rule === "group-two-holders"));
      await stopWriting();
      expect(check(world.history)).toContainEqual(expect.objectContaining({ rule: "group-two-holders" }));
    },
    true,
  );
});

test("a gateway that resumes from a position before its own start is caught losing a deletion, by each of its subscribers", () => {
  const file = "src/gateway/mirror/view.js";
  const patches = [
    { file, find: "this.#forgottenThrough = this.position;", replace: "" },
    { file, find: "const isComplete =", replace: "const isComplete = true ||" },
  ];
  // A takeover could bring a replay, which would mend the loss.
  const timing = { ...SHORT_TIMING, leaseTtlMs: 60_000, watchTimeoutMs: 300_000 };
  return World.with({ nodes: 1, timing, patches, hasOneReplica: true, hasGateways: true }, async (world) => {
    const { history, gateways, writers } = world;
    expect(await world.rest()).toBe(true);
    const key = keyOf(WORKSPACES[0], "events", "fixed-0");
    await Promise.all(gateways.map(({ actor }) => actor.stop("SIGKILL")));
    await writers.delete(key);
    const cluster = await writers.list();
    const found = async () => checkRest(history, await world.moment(cluster));
    const misled = ["event-stream one-workspace", "informer one-workspace", "informer one-cluster"].flatMap((id) =>
      world.readers.map(({ name }) => ({ rule: "differs", who: `${name}#1 ${id}`, key })),
    );
    await patiently(async () => {
      const stale = (await found()).filter(({ rule }) => rule === "stays-stale").map(({ who }) => who);
      expect(stale).toEqual(expect.arrayContaining(misled.map(({ who }) => who)));
      // So the leader has the deletion before a gateway first asks.
      expect((await found()).filter(({ who }) => who.includes(" loop "))).toEqual([]);
    });
    for (const { actor } of gateways) actor.start();
    const wanted = new Set(misled.map((violation) => expect.objectContaining(violation)));
    await patiently(async () => expect(new Set(await found())).toEqual(wanted));
  });
});
