import { describe, expect, test, vi } from "vitest";
import { ClosedError, StaleError, TerminalError, UsageError } from "../../src/client/index.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { record } from "../bus/harness.ts";
import { aContract, anEvent, cleanUp, closedAfter, eventually } from "../support/index.ts";

function setUp(options = {}) {
  const bus = closedAfter(createTestBus(options));
  return { bus, ws: bus.workspace("eu-1/shop") };
}

describe("playing the cluster", () => {
  test("a subscriber gets the replay, synced, and then events joined with their contracts as these change", async () => {
    const { ws } = setUp();
    ws.put(anEvent("key", "render"));
    const seen = record(ws.events);
    await seen.subscription.synced;
    expect(seen.get("key").contract).toBeNull();
    ws.put(aContract("render", { spec: { userData: "secret" }, status: { phase: "Held" } }));
    await eventually(() => seen.get("key").contract?.status.phase === "Held");
    expect(seen.get("key").contract.spec.userData).toBeUndefined();
    ws.delete("ContractEvent", "key");
    await eventually(() => expect(seen.story()).toEqual(["+key", "synced", "+key", "-key"]));
  });

  test("contractFields widens what a contract shows", async () => {
    const { ws } = setUp({ contractFields: ["spec.userData"] });
    ws.put(aContract("render", { spec: { userData: "shown" } }));
    expect((await ws.contracts.get("render")).contract.spec.userData).toBe("shown");
  });

  test("put keeps the UID unless given another, counts generations by spec, and hands out copies", async () => {
    const { ws } = setUp();
    const first = ws.put({ kind: "ComputeContract", metadata: { name: "render" }, spec: { cpus: 1 } });
    const { uid } = first.metadata;
    expect(first).toMatchObject({ apiVersion: "socialweb.computer/v1alpha1", metadata: { namespace: "shop" } });
    expect(ws.put(first)).toEqual(first);
    expect(ws.put({ ...first, status: { phase: "Held" } }).metadata).toMatchObject({ uid, generation: 1 });
    first.spec.cpus = 2;
    expect(ws.put(first).metadata).toMatchObject({ uid, generation: 2 });
    expect(ws.put(aContract("render", { metadata: { uid: "new" } })).metadata.generation).toBe(1);
    expect((await ws.contracts.get("render")).uid).toBe("new");
  });

  test.each([
    [{ kind: "Contract", metadata: { name: "a" } }, /no topic reads the kind "Contract".*ComputeContract/],
    [aContract("Render"), /lower-case/],
    [aContract("render", { spec: { cpus: "2" } }), /ComputeContract "render": spec.cpus/],
  ])("a mistaken object is refused, and not stored: %#", async (object, message) => {
    const { ws } = setUp();
    expect(() => ws.put(object)).toThrow(UsageError);
    expect(() => ws.put(object)).toThrow(message);
    expect(await ws.contracts.list()).toEqual([]);
  });

  test("an event goes with its last owner, and a finalizer holds an owner back", async () => {
    const { ws } = setUp();
    const [a, b] = [ws.put(aContract("a")), ws.put(aContract("b", { metadata: { finalizers: ["x"] } }))];
    await ws.events.create({ name: "key", spec: {} });
    for (const { metadata } of [a, b]) await ws.events.setOwner({ name: "key" }, metadata);
    for (const name of ["a", "b"]) ws.delete("ComputeContract", name);
    expect((await ws.contracts.get("b")).contract.metadata.deletionTimestamp).toBeDefined();
    expect(await ws.events.list()).toHaveLength(1);
    ws.put(aContract("b"));
    expect([await ws.contracts.list(), await ws.events.list()]).toEqual([[], []]);
  });

  test("a stale workspace holds back its changes, fails reads and writes, and leaves others alone", async () => {
    const { bus, ws } = setUp();
    ws.put(anEvent("old"));
    const seen = record(ws.events);
    await seen.subscription.synced;
    ws.markStale();
    ws.delete("ContractEvent", "old");
    ws.put(anEvent("new"));
    await expect(ws.events.list({ timeoutMs: 5 })).rejects.toThrow(StaleError);
    await expect(ws.events.create({ name: "a", spec: {} })).rejects.toMatchObject({ code: "unavailable" });
    expect(await bus.workspace("eu-1/other").events.list()).toEqual([]);
    ws.markStale("forbidden");
    await expect(ws.events.delete({ name: "a" })).rejects.toMatchObject({ code: "forbidden" });
    ws.markSynced();
    await seen.until("synced");
    expect(seen.story()).toEqual(["+old", "synced", "stale:source-down", "stale:forbidden", "-old", "+new", "synced"]);
  });

  test("a glob reaches any workspaces, and nothing is joined across them", async () => {
    const { bus, ws } = setUp();
    ws.put(aContract("render"));
    for (const name of ["root:acme:prod", "root:acme:dev", "root:rival"])
      bus.workspace(name).put(anEvent("a", "render"));
    expect(await bus.workspaces("root:acme:*").events.list()).toMatchObject([{ contract: null }, { contract: null }]);
    expect(await bus.workspaces("**").names()).toEqual(["eu-1/shop", "root:acme:dev", "root:acme:prod", "root:rival"]);
  });

  test("fake timers skip the wait for a retry", async () => {
    const { ws } = setUp();
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    cleanUp(() => vi.useRealTimers());
    ws.put(anEvent("key"));
    const observer = vi.fn().mockRejectedValueOnce(new Error("not yet"));
    await ws.events.observe(observer).synced;
    vi.advanceTimersByTime(500);
    await eventually(() => observer.mock.calls.length === 2);
  });

  test("closing the bus ends its subscriptions and refuses more", async () => {
    const { bus, ws } = setUp();
    const waiting = expect(ws.events.waitFor(() => false)).rejects.toThrow(ClosedError);
    await bus.close();
    await waiting;
    await expect(ws.events.create({ name: "a", spec: {} })).rejects.toThrow(ClosedError);
  });
});

describe("the other topics", () => {
  const DYNAMO = { "nvidia.com/dynamo-discovery-enabled": "true" };
  const registration = (uid) => ({
    kind: "DynamoWorkerMetadata",
    metadata: { name: "w", ownerReferences: [{ apiVersion: "v1", kind: "Pod", name: "w", uid }] },
    spec: { data: {} },
  });

  test("a worker is there while a slice with Dynamo's label says that it is ready", async () => {
    const { ws } = setUp();
    const endpoints = [{ conditions: { ready: true }, targetRef: { name: "w", uid: "pod" } }];
    ws.put(registration("pod"));
    ws.put({ kind: "EndpointSlice", metadata: { name: "s", labels: DYNAMO }, endpoints });
    expect(await ws.workers.list()).toMatchObject([{ worker: { pod: "w" } }]);
    ws.put({ kind: "EndpointSlice", metadata: { name: "s" }, endpoints });
    expect(await ws.workers.list()).toEqual([]);
  });

  test("in container mode, a ready container makes a worker", async () => {
    const { ws } = setUp({ workersMode: "container" });
    const status = { containerStatuses: [{ name: "main", ready: true }] };
    ws.put(registration(ws.put({ kind: "Pod", metadata: { name: "w", labels: DYNAMO }, status }).metadata.uid));
    expect(await ws.workers.list()).toMatchObject([{ worker: { container: "main" } }]);
  });

  test("a vLLM pod resolves to the segment that the test lists", async () => {
    const { ws } = setUp();
    const labels = { "openfuyao.com/engine": "vllm", "openfuyao.com/pdRole": "decode" };
    const status = { phase: "Running", podIP: "10.0.0.5", conditions: [{ type: "Ready", status: "True" }] };
    ws.put({ kind: "Pod", metadata: { name: "v", labels }, status });
    expect((await ws.engines.get("v")).engine.mooncake.resolved).toBe(false);
    ws.setMooncakeSegments(["10.0.0.5:17777"]);
    expect((await ws.engines.get("v")).engine.mooncake).toMatchObject({ resolved: true, transferPort: 17777 });
  });

  test("a cache object is a record", async () => {
    const { ws } = setUp();
    ws.put({ kind: "CacheTenant", metadata: { name: "acme" }, status: { indexEntries: 3 } });
    expect(await ws.cache.list()).toMatchObject([{ kind: "CacheTenant", object: { status: { indexEntries: 3 } } }]);
  });
});

describe("a group", () => {
  const NAMES = ["a", "b", "c", "d", "e", "f"];

  test("shares the records between its members, and another group gets them all", async () => {
    const { ws } = setUp();
    for (const name of NAMES) ws.put(anEvent(name));
    const members = ["x", "x", "y"].map((group) => record(ws.events, { group }));
    await Promise.all(members.map(({ subscription }) => subscription.synced));
    const [first, second, other] = members.map((member) => member.changes().map(({ name }) => name));
    expect([...first, ...second].sort()).toEqual(NAMES);
    expect(Math.min(first.length, second.length)).toBeGreaterThan(0);
    expect(other).toEqual(NAMES);
  });

  test("keeps the latest changes and deletions while nobody is in it, and repeats nothing that was finished", async () => {
    const { ws } = setUp();
    for (const name of NAMES) ws.put(anEvent(name));
    const { subscription } = record(ws.events, { group: "x" });
    await subscription.synced;
    await subscription.close();
    ws.delete("ContractEvent", "a");
    for (const tag of ["old", "new"]) ws.put(anEvent("b", undefined, { spec: { tag } }));
    const next = record(ws.events, { group: "x" });
    await next.subscription.synced;
    expect(next.story()).toEqual(["-a", "+b", "synced"]);
    expect(next.get("b").event.spec.tag).toBe("new");
    ws.markStale();
    await next.until("stale", "source-down");
  });

  test("hands on what a member leaves unfinished, but not what it gave up on", async () => {
    const { ws } = setUp();
    for (const name of ["failed", "requeued", "terminal"]) ws.put(anEvent(name));
    const observer = ({ name }) => {
      if (name === "requeued") return { requeueAfterMs: 50 };
      throw name === "terminal" ? new TerminalError("never") : new Error("later");
    };
    const leaving = ws.events.observe(observer, { group: "x" });
    await leaving.synced;
    const staying = record(ws.events, { group: "x" });
    await leaving.close();
    await eventually(() => expect(staying.names()).toEqual(["failed", "requeued"]));
  });

  test("goes round a member that is stuck, and gets its record back when it leaves", async () => {
    const { ws } = setUp();
    for (const name of NAMES) ws.put(anEvent(name));
    const stuck = (_, { signal }) => new Promise((resolve) => signal.addEventListener("abort", () => resolve()));
    const hung = ws.events.observe(stuck, { group: "x", concurrency: 1 });
    const other = record(ws.events, { group: "x" });
    await eventually(() => expect(other.names()).toEqual(NAMES.slice(1)));
    await hung.close();
    await other.subscription.synced;
    expect(other.names()).toEqual(NAMES);
  });
});
