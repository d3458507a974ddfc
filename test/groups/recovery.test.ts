import { readFile } from "node:fs/promises";
import { nanos } from "@nats-io/transport-node";
import { describe, expect, it } from "vitest";
import { deferred } from "../../internal/async/index.ts";
import { removeGroup } from "../../internal/nats/groups/admin.ts";
import { GroupKeeper } from "../../internal/nats/groups/keeper.ts";
import { record, setUp, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, backUp, captureLogs, eventually } from "../support/index.ts";
import { groupsOn } from "./harness.ts";

/** A bus with two events, and a member of the group `g` that has finished with both. */
async function settled(options = {}, way: "remote" | "stream" = "remote") {
  const place = await setUp(way, { leaseTtlMs: 3_000, ...options });
  const events = await Promise.all(["a", "b"].map((name) => place.admin.create(anEvent(name, "c"))));
  const join = () => record(place.ws.events, { group: "g" });
  const member = join();
  const groups = await groupsOn(place.nats);
  await eventually(() => expect(member.names()).toEqual(["a", "b"]));
  await member.until("synced");
  await groups.idle("g");
  member.items.length = 0;
  return { ...place, events, join, member, groups, stream: await streamOf(place.nats) };
}

/** nats-server writes a consumer's place some time after the acknowledgements, and 2.9 may stop without doing so. */
async function placeIsOnDisk({ nats, stream }) {
  const consumers = await stream.manager.consumers.list(subjects.stream).next();
  const { name, ack_floor: floor } = consumers.find(({ config }) => config.durable_name);
  const file = `${nats.storeDirectory}/jetstream/$G/streams/${subjects.stream}/obs/${name}/o.dat`;
  // Two bytes of format come before the acknowledgement floor.
  await eventually(async () =>
    expect([...(await readFile(file)).subarray(2, 4)]).toEqual([floor.consumer_seq, floor.stream_seq]),
  );
}

async function expectToldAndReplayed(member, names = ["a", "b"]) {
  await eventually(() => {
    const since = member.story().slice(member.story().indexOf("stale:repairing"));
    expect(since).toEqual(expect.arrayContaining(["stale:repairing", ...names.map((name) => `+${name}`)]));
    expect(since.at(-1)).toBe("synced");
  });
}

describe.concurrent("a group whose member is there", () => {
  it.each([
    ["the stream is deleted", ({ stream }) => stream.manager.streams.delete(subjects.stream)],
    ["the stream is purged", ({ stream }) => stream.manager.streams.purge(subjects.stream)],
    ["NATS loses its disk", ({ nats }) => nats.restart({ wipe: true })],
    ["its consumer is removed", async ({ groups }) => removeGroup(groups.link, await groups.named("g"))],
  ])("is made again, told and replayed after %s", async (_, fault) => {
    const place = await settled();
    await fault(place);
    await expectToldAndReplayed(place.member);
    await place.admin.delete(place.events[0]);
    await eventually(() => expect(place.member.names()).toEqual(["b"]));
  });

  it.each(["remote", "stream"] as const)(
    "is told and replayed after a restore that no leader saw (%s)",
    async (way) => {
      const { nats, bus, member, admin, groups, options } = await settled({}, way);
      const restore = await backUp(nats);
      await admin.create(anEvent("later", "c"));
      await eventually(() => expect(member.names()).toContain("later"));
      await groups.idle("g");
      await member.until("synced");
      await bus.close();
      await member.until("stale");
      await restore();
      member.items.length = 0;
      await nats.process.start();
      if (way === "stream") await eventually(() => member.story().includes("+a"));
      await startedBus(options);
      await eventually(() =>
        expect(member.story()).toEqual(expect.arrayContaining(["stale:repairing", "+a", "+later"])),
      );
      await member.until("synced");
    },
  );

  it("gets a record's new state after a restore from before the last repair, though an older attempt ends", async () => {
    const logs = captureLogs();
    const { nats, admin, ws } = await setUp("remote", { leaseTtlMs: 3_000, logger: logs.logger });
    const stream = await streamOf(nats);
    const event = await admin.create(anEvent("a", "c"));
    const [phases, attempt] = [[], deferred()];
    const member = ws.events.observe(
      async ({ event }) => {
        phases.push(event.status?.phase);
        if (event.status?.phase === "held") await attempt.promise;
      },
      { group: "g" },
    );
    const syncedEpoch = (isWanted) =>
      eventually(async () => {
        const { synced, epoch } = await stream.status(ws.name);
        return synced && isWanted(epoch) && epoch;
      });
    await member.synced;
    const restore = await backUp(nats);
    // The held state gets a higher sequence than the restored stream will reach.
    for (const phase of ["1", "2", "3", "held"]) {
      await admin.patchStatus(event, { phase });
      await eventually(() => phases.includes(phase));
    }
    const first = await syncedEpoch(() => true);
    await stream.manager.streams.purge(subjects.stream);
    await syncedEpoch((epoch) => epoch !== first);
    await admin.create(anEvent("marker", "c"));
    await eventually(() => phases.at(-1) === undefined);

    // The next lease begins with no memory of the group, and hears of the attempt's end from the member.
    const lapses = () => logs.matching(/no longer leading/).length;
    const before = lapses();
    await restore();
    await admin.patchStatus(event, { phase: "last" });
    attempt.resolve();
    await eventually(() => lapses() > before);
    await nats.process.start();
    await eventually(() => expect(phases).toContain("last"));
  });

  it("across sources is told of each, even one that returns after the others are synced", async () => {
    const { client, options, namespace, stream } = await settled();
    const startOther = () => startedBus({ ...options, clusterName: "other", workspaces: [`other/${namespace}`] });
    const other = await startOther();
    const member = record(client.workspaces(`*/${namespace}`).events, { group: "wide" });
    const toldOf = (name) =>
      member.items.flatMap(({ source, type, reason }) => (source === name ? (reason ?? type) : []));
    await eventually(() => toldOf("other").at(-1) === "synced");
    await other.close();
    member.items.length = 0;
    await stream.manager.streams.delete(`KV_${subjects.leaseBucket}`);
    await eventually(() => toldOf("other").at(-1) === "not-served");
    await stream.manager.streams.delete(subjects.stream);
    await eventually(() => toldOf("shared").includes("repairing") && toldOf("shared").at(-1) === "synced");
    await startOther();
    await eventually(() => expect(toldOf("other").slice(-2)).toEqual(["repairing", "synced"]));
  });

  it("keeps its place through a restart of NATS", async () => {
    const { nats, stream, member, admin } = await settled();
    await placeIsOnDisk({ nats, stream });
    await nats.restart();
    await admin.create(anEvent("later", "c"));
    await eventually(() => expect(member.names()).toContain("later"));
    await member.until("synced");
    expect(member.changes().map(({ name }) => name)).toEqual(["later"]);
  });

  it("is not given what a deposed leader or a stranger writes", async () => {
    const { stream, member, workspace, admin } = await settled();
    const subject = (name) => subjects.state({ workspace, topic: "events", category: "c", name });
    const real = (await stream.message(subject("a"))).json();
    const data = { workspace, name: "a", uid: real.data.uid, gone: true, contractName: "c" };
    const late = { ...real, type: "contractbus.events.gone.v1", term: String(real.term - 1), digest: "gone", data };
    stream.connection.publish(subject("a"), JSON.stringify(late));
    stream.connection.publish(subject("b"), "not a message");
    await stream.connection.flush();
    await admin.create(anEvent("later", "c"));
    await eventually(() => expect(member.story()).toEqual(expect.arrayContaining(["+a", "+b", "+later"])));
    expect(member.story()).not.toContain("-a");
  });
});

describe.concurrent("a group that is away", () => {
  it("is told and replayed after a loss of the stream", async () => {
    const { member, groups, stream, join } = await settled();
    await member.subscription.close();
    const keeper = new GroupKeeper(groups.link);
    await keeper.check();
    await stream.manager.streams.delete(subjects.stream);
    await eventually(async () => (await stream.subjects()).length === 2);
    await keeper.check();
    expect(await groups.named("g")).toMatchObject({ lapsed: true });
    await expectToldAndReplayed(join());
  });

  it("is told of a loss of the stream even if a new member makes it again before the bus does", async () => {
    const { member, groups, stream, join } = await settled();
    await member.subscription.close();
    const keeper = new GroupKeeper(groups.link);
    await keeper.check();
    await stream.manager.streams.delete(subjects.stream);
    await eventually(async () => (await stream.subjects()).length === 2);
    const newcomer = join();
    await newcomer.until("synced");
    await keeper.check();
    await expectToldAndReplayed(newcomer);
  });

  it("is not given a gone of an old term by a member on the stream that has heard no leader", async () => {
    const { member, bus, stream, join, workspace, groups } = await settled({}, "stream");
    await member.subscription.close();
    await bus.close();
    const subject = subjects.state({ workspace, topic: "events", category: "c", name: "a" });
    const real = (await stream.message(subject)).json();
    const data = { workspace, name: "a", uid: real.data.uid, gone: true, contractName: "c" };
    await stream.connection.request(subject, JSON.stringify({ ...real, term: "1", digest: "gone", data }));
    const newcomer = join();
    await eventually(async () => (await groups.named("g")).redelivered > 0);
    expect(newcomer.changes()).toEqual([]);
  });

  it("is told and replayed if a deletion outlived its time to live, unlike one that was there", async () => {
    const { member, groups, admin, events, join, ws, stream } = await settled({ goneTtlMs: 3_000 });
    await member.subscription.close();
    const retrying = ws.events.observe(({ name }) => (name === "b" ? { requeueAfterMs: 1e6 } : {}), { group: "there" });
    await retrying.synced;
    const [{ name: consumer }] = await groups.consumers("there");
    await stream.manager.consumers.update(subjects.stream, consumer, { ack_wait: nanos(1_400) });
    await admin.delete(events[0]);
    await eventually(async () => (await groups.named("g")).lapsed && (await groups.named("g")).pending === 0);
    expect(await groups.named("there")).toMatchObject({ lapsed: false, unacknowledged: 1 });
    await expectToldAndReplayed(join(), ["b"]);
  });
});
