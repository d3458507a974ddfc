import { expect, test } from "vitest";
import { createBus } from "../../../src/index.ts";
import { record, streamOf } from "../../bus/harness.ts";
import { aContract, anEvent, captureLogs, closedAfter, eventually, proxyTo, rejectionOf } from "../../support/index.ts";
import { startStandIn } from "./stand-in.ts";
import { boundWorkspace, busOn, EXPORT_NAME, placesIn, publishedBusOn } from "./test-kcp.ts";

/** `root:s0` on the root shard, `root:s1` on the next, and so on, each with a contract and its event. */
async function oneWorkspaceOnEach(shards: number) {
  const kcp = await startStandIn({ shards });
  for (let shard = 0; shard < shards; shard++) {
    const path = `root:s${shard}`;
    await kcp.createWorkspace(path, shard);
    await kcp.bind(path);
    await kcp.create(path, aContract("render"));
    await kcp.create(path, anEvent("key", "render"));
  }
  return kcp;
}

test.each([
  { name: "the root shard", down: 0, up: 1 },
  { name: "a second shard", down: 1, up: 0 },
])("while $name is down its workspaces are stale and intact, and the other's are live", async ({ down, up }) => {
  const kcp = await oneWorkspaceOnEach(2);
  const { bus } = await publishedBusOn(kcp);
  const [dead, live, unknown] = [`root:s${down}`, `root:s${up}`, "root:other"].map((path) =>
    record(bus.workspace(path).events),
  );
  await Promise.all([dead, live, unknown].map(({ subscription }) => subscription.synced));

  await kcp.shards[down].stop();
  await Promise.all([dead, unknown].map(({ until }) => until("stale", "source-down")));
  await kcp.create(`root:s${up}`, anEvent("offer", "render"));
  await eventually(() => expect(live.story()).toEqual(["+key", "synced", "+offer"]));

  await kcp.shards[down].start();
  await eventually(() => expect(dead.story()).toEqual(["+key", "synced", "stale:source-down", "synced"]));
});

test("a bus that starts while a shard is down serves the others, and deletes nothing that could be that shard's", async () => {
  const kcp = await oneWorkspaceOnEach(2);
  await boundWorkspace(kcp, "root:deleted", anEvent("key"));
  const { nats, bus, client, start } = await publishedBusOn(kcp);
  const stream = await streamOf(nats);
  const [dead, deleted] = ["root:s1", "root:deleted"].map((path) => record(client.workspace(path).events));
  await Promise.all([dead, deleted].map(({ subscription }) => subscription.synced));
  await bus.close();
  await kcp.shards[1].stop();
  await kcp.deleteWorkspace("root:deleted");
  await kcp.create("root:s0", anEvent("offer"));

  const started = start();
  await client.workspace("root:s0").events.waitFor(({ name }) => name === "offer");
  expect(await stream.status("root:s0")).toMatchObject({ synced: true });
  await Promise.all([dead, deleted].map(({ until }) => until("stale", "source-down")));
  expect([dead.names(), deleted.names()]).toEqual([["key"], ["key"]]);

  await kcp.shards[1].start();
  await started;
  await eventually(() => expect(deleted.names()).toEqual([]));
  expect(dead.story()).not.toContain("-key");
});

test("an endpoint that goes before its last deletions arrive takes its records along, though another shard is down", async () => {
  const kcp = await oneWorkspaceOnEach(3);
  const { bus, client } = await publishedBusOn(kcp);
  const [leaving, dead] = [record(client.workspace("root:s1").events), record(bus.workspace("root:s2").events)];
  await leaving.subscription.synced;
  await kcp.shards[2].stop();
  await dead.until("stale");

  const { bindings, kinds } = kcp.shards[1];
  for (const stream of [bindings, ...Object.values(kinds)]) stream.lag();
  await kcp.unbind("root:s1");
  await eventually(() => expect(leaving.story()).toEqual(["+key", "synced", "-key"]));
  await eventually(() => expect(kcp.shards[1].openWatches).toBe(0));
});

test("a workspace made again on another shard takes over its path, and is never joined with its predecessor", async () => {
  const kcp = await oneWorkspaceOnEach(2);
  const bus = await busOn(kcp);
  const seen = record(bus.workspace("root:s1").events);
  await seen.subscription.synced;
  await kcp.shards[1].stop();
  await seen.until("stale");

  await boundWorkspace(kcp, "root:s1", anEvent("fresh", "render"));
  await eventually(() => expect(seen.names()).toEqual(["fresh"]));
  await kcp.shards[1].start();
  expect(await placesIn(bus.workspaces("**").events)).toEqual(["root:s0 key", "root:s1 fresh"]);
  expect(await placesIn((await busOn(kcp)).workspaces("**").events)).toEqual(["root:s0 key", "root:s1 fresh"]);
  expect(seen.changes().filter(({ name }) => name === "fresh")).toMatchObject([{ contract: null }]);
});

test("a shard that moves to another address deletes nothing", async () => {
  const kcp = await oneWorkspaceOnEach(1);
  const seen = record((await busOn(kcp)).workspace("root:s0").events);
  await seen.subscription.synced;

  const [shard] = kcp.shards;
  const proxy = await proxyTo(shard.port);
  kcp.publishEndpoints({ urls: [kcp.endpointOf(shard).replace(`:${shard.port}/`, `:${proxy.port}/`)] });
  await eventually(() => expect(seen.story()).toEqual(["+key", "synced", "stale:starting", "synced"]));
});

test.each(["deleted", "invalid"])("a slice that is %s, and comes back empty, deletes nothing", async (fault) => {
  const kcp = await oneWorkspaceOnEach(2);
  const bus = await busOn(kcp);
  const [known, unknown] = ["root:s1", "root:other"].map((path) => record(bus.workspace(path).events));
  await known.subscription.synced;

  if (fault === "deleted") kcp.deleteSlice();
  else kcp.publishEndpoints({ urls: [], exportValid: false });
  await unknown.until("stale", "not-installed");
  kcp.publishEndpoints({ urls: [] });
  await unknown.until("synced");
  await kcp.create("root:s1", anEvent("offer"));
  await eventually(() => expect(known.story()).toEqual(["+key", "synced", "+offer"]));

  await kcp.unbind("root:s1");
  await eventually(() => expect([known.names(), kcp.shards[1].openWatches]).toEqual([[], 0]));
});

test("a shard whose only binding is incomplete is empty and healthy, until that binding completes", async () => {
  const kcp = await startStandIn();
  await kcp.createWorkspace("root:a");
  await kcp.bind("root:a", { phase: "Binding" });
  const logs = captureLogs();
  const bus = await busOn(kcp, { logger: logs.logger });
  expect(await bus.workspaces("**").events.list()).toEqual([]);

  await kcp.bind("root:a");
  await kcp.create("root:a", anEvent("key"));
  await bus.workspace("root:a").events.waitFor(({ name }) => name === "key");
  expect(logs.lines.filter(({ level }) => level === "warn")).toEqual([]);
});

test("a write goes by cluster id through the workspace's own endpoint, even on a bus that was never started", async () => {
  const kcp = await oneWorkspaceOnEach(2);
  const bus = closedAfter(createBus({ kubeconfig: kcp.kubeconfig, kcpExport: EXPORT_NAME }));
  await bus.workspace("root:s1").events.create({ name: "offer", spec: { tag: "ssh" } });

  const { id, shard } = kcp.workspace("root:s1");
  expect(shard.kinds.contractevents.get(id, anEvent("offer")).spec).toEqual({ tag: "ssh" });
  const write = () => bus.workspace("root:other").events.create({ name: "offer", spec: {} });
  await expect(write()).rejects.toMatchObject({ code: "forbidden" });
  await shard.stop();
  await eventually(async () => expect(await rejectionOf(write())).toMatchObject({ code: "unavailable" }));
});

test("1,000 workspaces use as many API connections and requests as one, but for further pages", async () => {
  async function costOf(workspaces: number) {
    const kcp = await startStandIn();
    for (let n = 0; n < workspaces; n++) await boundWorkspace(kcp, `root:w${n}`, aContract("c"), anEvent("e", "c"));
    const bus = await busOn(kcp);
    const lists = await Promise.all(
      Array.from({ length: workspaces }, (_, n) => bus.workspace(`root:w${n}`).events.list()),
    );
    expect(lists.flat().filter(({ contract }) => contract !== null)).toHaveLength(workspaces);
    const [{ openWatches, connections, requests }] = kcp.shards;
    const furtherPages = requests.filter((request) => request.includes("continue=")).length;
    return { openWatches, connections, requests: requests.length - furtherPages, furtherPages };
  }
  const one = await costOf(1);
  expect(one.openWatches).toBe(4);
  // Bindings, contracts and events each take two pages of 500.
  expect(await costOf(1_000)).toEqual({ ...one, furtherPages: 3 });
});
