import { expect, onTestFinished, test, vi } from "vitest";
import { COMMAND_LIMITS } from "../../api/commands.ts";
import { Lease } from "../../internal/nats/election/lease.ts";
import { Writer } from "../../internal/nats/publish/writer.ts";
import { createBus } from "../../src/index.ts";
import {
  anEvent,
  closedAfter,
  eventually,
  freshWorkspace,
  privateNats,
  proxiedCluster,
  proxiedNats,
  sharedCluster,
} from "../support/index.ts";
import { allStored, record, setUp, startedBus, streamOf, subjects } from "./harness.ts";

const led = (bus) =>
  bus
    .readiness()
    .sources.filter(({ role }) => role === "leader")
    .map(({ name }) => name);

test("a standby watches nothing, and after a clean stop takes over without waiting for the lease or rewriting anything", async () => {
  const { admin, ws, bus, nats, options } = await setUp("remote", { leaseTtlMs: 600_000 });
  const stream = await streamOf(nats);
  await admin.create(anEvent("e"));
  await ws.events.waitFor(() => true);
  const standby = await startedBus(options);
  expect(standby.readiness()).toMatchObject({ ready: true, sources: [{ role: "standby" }] });
  expect(await standby.metrics()).not.toMatch(/contractbus_lists_total|contractbus_records/);

  await allStored(bus);
  const before = await stream.lastSequence();
  await bus.close();
  await eventually(() => led(standby).length === 1 && standby.readiness().ready);
  expect(await ws.events.list()).toHaveLength(1);
  expect(await stream.lastSequence()).toBe(before);
});

test("a leader that is cut off gives way, and stands by when it is back", async () => {
  const { admin, ws, bus, nats, options } = await setUp("remote", { leaseTtlMs: 2_000 });
  await bus.close();
  const { proxy, url } = await proxiedNats(nats);
  const first = await startedBus({ ...options, nats: { servers: url } });
  const second = await startedBus(options);
  const seen = record(ws.events);
  await seen.subscription.synced;

  proxy.stall();
  await admin.delete(await admin.create(anEvent("fleeting")));
  await admin.create(anEvent("lasting"));
  await eventually(() => led(second).length === 1 && seen.get("lasting") !== undefined);
  proxy.restore();
  await eventually(() => first.readiness().sources[0].role === "standby");
  expect(await ws.events.list()).toMatchObject([{ name: "lasting" }]);
  await eventually(() => expect(seen.names()).toEqual(["lasting"]));
});

test("a standby replaces a paused holder only once that has left NATS, and then does not wait for the lease", async () => {
  const { bus, nats, options, ws } = await setUp("remote", { leaseTtlMs: 2_000 });
  const { connection, manager } = await streamOf(nats);
  await bus.close();
  const key = "$KV.CONTRACTBUS_LEASES.source.shared";
  const released = (await manager.streams.getMessage("KV_CONTRACTBUS_LEASES", { last_by_subj: key })).json();
  const holder = connection.subscribe("contractbus.sources.shared.topics", { callback: () => {} });
  await connection.request(key, JSON.stringify({ ...released, holder: "slow", ttlMs: 600_000, pauseAfterMs: 10 }));

  const standby = await startedBus(options);
  await eventually(() => holder.getReceived() >= 2);
  expect(led(standby)).toEqual([]);
  holder.unsubscribe();
  await eventually(() => led(standby).length === 1);
  expect(await ws.events.list()).toEqual([]);
});

test("a leader whose lease is paused neither writes nor answers, and then goes on in the same term", async () => {
  const { admin, ws, bus, nats } = await setUp("remote");
  const stream = await streamOf(nats);
  const [remote, embedded] = [record(ws.events), record(bus.workspace(ws.name).events)];
  await Promise.all([remote.subscription.synced, allStored(bus)]);
  const before = await stream.lastSequence();
  const isPaused = vi.spyOn(Lease.prototype, "isPaused").mockReturnValue(true);
  onTestFinished(() => isPaused.mockRestore());

  await admin.create(anEvent("withheld"));
  await eventually(() => embedded.names().length === 1);
  const status = stream.connection.request("contractbus.sources.shared.status.events", "", { timeout: 200 });
  await expect(status).rejects.toThrow("timeout");
  expect([led(bus), remote.names(), await stream.lastSequence()]).toEqual([[], [], before]);

  isPaused.mockRestore();
  await eventually(async () => remote.names().length === 1 && (await stream.lastSequence()) > before);
  expect(await bus.metrics()).toMatch(/^contractbus_terms_total\S* 1$/m);
});

test("a write that waits out a pause for longer than its deadline is not carried out", async () => {
  const { ws, bus, nats } = await setUp("remote", { allowWrites: true });
  const { connection } = await streamOf(nats);
  const spies = [
    vi.spyOn(Lease.prototype, "isPaused").mockReturnValue(true),
    vi.spyOn(COMMAND_LIMITS, "deadlineMs", "get").mockReturnValue(100),
  ];
  onTestFinished(() => void vi.restoreAllMocks());
  const create = (name, timeout) =>
    connection.request(subjects.command(ws.name, "create"), JSON.stringify({ name, spec: {} }), { timeout });

  const late = create("late", 30_000);
  await connection.flush();
  await expect(create("abandoned", 500)).rejects.toThrow("timeout");
  spies[0].mockRestore();
  expect((await late).json().error).toMatchObject({ code: "unavailable", message: expect.stringMatching(/held up/) });
  expect(await bus.workspace(ws.name).events.list()).toEqual([]);
});

test("a leader that hands over keeps its lease until a write that began meanwhile has landed", async () => {
  const { admin, bus, nats } = await setUp("remote");
  const stream = await streamOf(nats);
  await allStored(bus);
  const { write } = Writer.prototype;
  const held = [];
  vi.spyOn(Writer.prototype, "write").mockImplementation(async function (...args) {
    await new Promise((resolve) => held.push(resolve));
    return write.apply(this, args);
  });
  const release = vi.spyOn(Lease.prototype, "release");
  onTestFinished(() => void vi.restoreAllMocks());

  await admin.create(anEvent("before"));
  await eventually(() => held.length === 1);
  const closed = bus.close();
  await admin.create(anEvent("meanwhile"));
  await eventually(() => held.length === 2);
  const before = await stream.lastSequence();
  held[0]();
  await eventually(async () => (await stream.lastSequence()) > before);
  await stream.connection.flush();
  expect(release).not.toHaveBeenCalled();
  held[1]();
  await closed;
  expect(await stream.lastSequence()).toBe(before + 2);
});

test("a standby that has embedded subscribers lists again before it writes", async () => {
  const { admin, ws, bus, nats, options, cluster } = await setUp("remote");
  const lagging = await proxiedCluster(cluster);
  const standby = await startedBus({ ...options, kubeconfig: lagging.kubeconfig });
  expect(await standby.workspace(ws.name).events.list()).toEqual([]);
  lagging.proxy.stall();
  await admin.create(anEvent("unseen"));
  const seen = record(ws.events);
  await eventually(() => seen.names().length === 1);

  await bus.close();
  const stream = await streamOf(nats);
  await eventually(async () => led(standby).length === 1 && !(await stream.status(ws.name)).synced);
  lagging.proxy.restore();
  await eventually(async () => (await stream.status(ws.name)).synced);
  await seen.until("synced");
  expect(seen.changes()).toMatchObject([{ name: "unseen", gone: false }]);
});

test("replicas spread the leases between them, and again as they come and go", async () => {
  const { kubeconfig, namespace } = await freshWorkspace();
  const nats = await privateNats();
  const sources = ["a", "b", "c", "d"].map((alias) => ({ kubeconfig, alias, namespaces: [namespace] }));
  const start = () => startedBus({ sources, topics: ["contracts"], nats: { servers: nats.url }, leaseTtlMs: 2_000 });
  const spread = (buses, counts) =>
    eventually(() => expect(buses.map((bus) => led(bus).length).sort()).toEqual(counts));
  const buses = [await start()];
  await spread(buses, [4]);
  buses.push(await start());
  await spread(buses, [2, 2]);
  buses.push(await start());
  await spread(buses, [1, 1, 2]);
  await buses.shift().close();
  await spread(buses, [2, 2]);
  expect(buses.flatMap(led).sort()).toEqual(["a", "b", "c", "d"]);
  for (const bus of buses) {
    await eventually(async () => expect((await bus.metrics()).match(/^contractbus_records\{/gm)).toHaveLength(2));
  }
});

test("processes of different clusters share a bus without touching each other's records, and a dead one blocks nothing", async () => {
  const { admin, ws, client, nats, options, namespace, bus } = await setUp("remote");
  const otherOptions = { ...options, clusterName: "other", workspaces: [`other/${namespace}`] };
  const other = await startedBus(otherOptions);
  await admin.create(anEvent("e"));
  const seen = record(client.workspaces(`*/${namespace}`).events);
  await eventually(() => seen.names().length === 2);
  await other.close();
  await eventually(() =>
    expect(seen.subscription.status).toEqual({ type: "stale", reason: "unanswered", source: "other" }),
  );

  const stream = await streamOf(nats);
  await allStored(bus);
  const before = await stream.lastSequence();
  await bus.close();
  await startedBus(options);
  expect(await stream.lastSequence()).toBe(before);
  await admin.create(anEvent("live"));
  const late = record(client.workspaces("**").events);
  await late.subscription.synced;
  await eventually(() =>
    expect([seen.names(), late.names()]).toEqual([
      ["e", "e", "live"],
      ["e", "e", "live"],
    ]),
  );
  expect(await ws.events.list()).toHaveLength(2);
});

test("another cluster under a name that is taken is refused, even once the lease bucket is lost; so is an overlapping name", async () => {
  const { admin, ws, bus, nats, options } = await setUp("remote");
  await admin.create(anEvent("e"));
  await ws.events.waitFor(() => true);
  const { kubeconfig } = await sharedCluster("Cluster");
  const start = (clusterName) => closedAfter(createBus({ kubeconfig, clusterName, nats: options.nats })).start();

  await expect(start("shared")).rejects.toThrow(/"shared" belongs to another cluster/);
  await expect(start("shared/team")).rejects.toThrow(/could claim the same workspace/);
  await bus.close();
  await expect(start("shared")).rejects.toThrow(/belongs to another cluster/);
  await (await streamOf(nats)).manager.streams.delete("KV_CONTRACTBUS_LEASES");
  await expect(start("shared")).rejects.toThrow(/belongs to another cluster/);
  await startedBus(options);
  expect(await ws.events.list()).toHaveLength(1);
});
