import { describe, expect, it, onTestFinished, vi } from "vitest";
import { UsageError } from "../../api/errors.ts";
import type { RegistrationItem } from "../../internal/topics/workers/views/registrations.ts";
import { aChannel, aModel, anEndpoint, aSlice, servingAt, workerMetadata } from "./builders.ts";
import { rig, syncedRig, WORKSPACE } from "./rig.ts";

const scopes = {
  namespace: { kind: "namespace", name: "shop" },
  component: { kind: "component", namespace: "shop", component: "decode" },
  endpoint: { kind: "endpoint", endpoint: { namespace: "shop", component: "decode", name: "generate" } },
};

describe("listing registrations", () => {
  function registered() {
    const { source, ws } = syncedRig("workers");
    const places = [{}, { endpoint: "health" }, { component: "prefill" }, { namespace: "till" }];
    const each = (make: (fields: object) => object, all: object[]) =>
      Object.fromEntries(all.map((fields, at) => [at, make({ ...fields, instance_id: at, publisher_id: at })]));
    const scoped = [...Object.values(scopes).map((scope) => ({ scope })), { scope: scopes.namespace, topic: "load" }];
    const data = {
      endpoints: each(anEndpoint, places),
      model_cards: each(aModel, places),
      event_channels: each(aChannel, scoped),
      event_sources: each((fields) => ({ type: "EventSource", topic: "kv-events", metadata: {}, ...fields }), scoped),
    };
    source.put(aSlice("s", ["w"]), workerMetadata("w", { data }));
    return ws.workers;
  }
  const ids = (entries: ({ instanceId: string } | { publisherId: string })[]) =>
    entries
      .map((entry) => ("instanceId" in entry ? entry.instanceId : entry.publisherId))
      .sort()
      .join("");

  it.each([
    [undefined, "0123"],
    [{ namespace: "shop", component: undefined }, "012"],
    [{ namespace: "shop", component: "decode" }, "01"],
    [{ namespace: "shop", component: "decode", endpoint: "generate" }, "0"],
    [{ namespace: "nowhere" }, ""],
  ])("finds endpoints and models by %j", async (query, expected) => {
    const workers = registered();
    expect([ids(await workers.endpoints(query).list()), ids(await workers.models(query).list())]).toEqual([
      expected,
      expected,
    ]);
  });

  it.each([
    [{ namespace: "shop" }, "0123"],
    [{ topic: "load" }, "3"],
    [{ namespace: "shop", component: null, topic: "kv-events" }, "0"],
    [{ namespace: "shop", component: "decode" }, "12"],
    [{ namespace: "shop", component: "decode", endpoint: null }, "1"],
    [{ endpoint: "generate" }, "2"],
  ])("finds channels and sources by %j", async (query, expected) => {
    const workers = registered();
    const found = [await workers.eventChannels(query).list(), await workers.eventSources(query).list()];
    expect(found.map(ids)).toEqual([expected, expected]);
  });

  it("says whose each one is", async () => {
    expect(await registered().endpoints({ namespace: "till" }).list()).toMatchObject([
      { workspace: WORKSPACE, worker: "w", podUid: "w-pod", transport: { tcp: "10.1.2.3:41000" } },
    ]);
  });

  it("refuses a field that could never match", () => {
    expect(() => registered().endpoints({ topic: "x" } as object)).toThrow(UsageError);
  });

  it("fails, and does not say that there are none, before the first lists", async () => {
    await expect(rig("workers").ws.workers.endpoints().list({ timeoutMs: 10 })).rejects.toMatchObject({
      reason: "starting",
    });
  });
});

describe("watching registrations", () => {
  async function take(items: AsyncIterator<RegistrationItem<"endpoints">>, count: number) {
    const taken: string[] = [];
    while (taken.length < count) {
      const { value: item } = await items.next();
      taken.push(item.entry ? `${item.type} ${item.entry.endpoint} ${item.entry.transport.tcp}` : item.type);
    }
    return taken;
  }
  async function watching() {
    const made = syncedRig("workers");
    made.source.put(aSlice("s", ["w"]), workerMetadata("w", { data: servingAt("first") }));
    const items = made.ws.workers.endpoints({ component: "decode" }).watch();
    expect(await take(items, 2)).toEqual(["added generate first", "synced"]);
    return { ...made, items };
  }

  it("opens with `synced` even if there are none, and tells of an outage", async () => {
    const { ws, source } = syncedRig("workers");
    const items = ws.workers.endpoints().watch();
    expect(await take(items, 1)).toEqual(["synced"]);
    source.down();
    expect(await take(items, 1)).toEqual(["stale"]);
  });

  it("adds again, without a removal, when an address changes", async () => {
    const { source, items } = await watching();
    source.put(workerMetadata("w", { data: servingAt("second") }));
    expect(await take(items, 1)).toEqual(["added generate second"]);
    source.put(aSlice("s", []));
    expect(await take(items, 1)).toEqual(["removed generate second"]);
  });

  it("puts a worker's removals before its additions", async () => {
    const { source, items } = await watching();
    source.put(
      workerMetadata("w", { data: { endpoints: { a: anEndpoint({ endpoint: "a", transport: { tcp: "x" } }) } } }),
    );
    expect(await take(items, 2)).toEqual(["removed generate first", "added a x"]);
  });

  it("says nothing of metadata made again with equal content, nor of what the query leaves out", async () => {
    const { source, items, ws } = await watching();
    const next = take(items, 1);
    const endpoints = { ...servingAt("first").endpoints, other: anEndpoint({ component: "prefill" }) };
    source.put(workerMetadata("w", { uid: "again", data: { endpoints } }));
    await ws.workers.list();
    source.down();
    expect(await next).toEqual(["stale"]);
  });

  it("removes and adds when the pod is replaced, even if that arrives as one change", async () => {
    const { source, items } = await watching();
    source.put(
      aSlice("s", [{ name: "w", uid: "next", ready: true }]),
      workerMetadata("w", { owner: "next", data: servingAt("first") }),
    );
    expect(await take(items, 2)).toEqual(["removed generate first", "added generate first"]);
  });

  it("keeps apart workers of one name, and so of one id, in two workspaces", async () => {
    const { source, client } = syncedRig("workers");
    for (const namespace of ["a", "b"]) {
      const objects = [aSlice("s", ["w"]), workerMetadata("w")];
      source.put(...objects.map((object) => ({ ...object, metadata: { ...object.metadata, namespace } })));
    }
    const keys = (await client.workspaces("test/*").workers.endpoints().list()).map(({ key }) => key);
    expect(new Set(keys).size).toBe(2);
  });

  it("can be ended while a read is waiting", async () => {
    const { items } = await watching();
    const waiting = items.next();
    await items.return?.();
    expect((await waiting).done).toBe(true);
  });
});

describe("snapshots", () => {
  const namesOf = async (next: Promise<IteratorResult<{ sequence: number; workers: readonly { name: string }[] }>>) => {
    const { sequence, workers } = (await next).value;
    return `${sequence}: ${workers.map(({ name }: { name: string }) => name).join(" ")}`;
  };
  const metadata = ["a", "b", "c"].map((name) => workerMetadata(name));

  it("begin once the workers are known, with no debounce, and even if there are none", async () => {
    const { source, ws } = rig("workers");
    const first = namesOf(ws.workers.snapshots({ debounceMs: 3_600_000 }).next());
    source.put(aSlice("s", ["b", "a"]), ...metadata);
    source.listed();
    expect(await first).toBe("1: a b");
    expect(await namesOf(syncedRig("workers").ws.workers.snapshots().next())).toBe("1: ");
  });

  it("gather a burst into one, and pass over a burst that changes nothing", async () => {
    const { source, ws } = syncedRig("workers");
    source.put(aSlice("s", ["a"]), ...metadata);
    const snapshots = ws.workers.snapshots();
    const first = (await snapshots.next()).value;
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    onTestFinished(() => void vi.useRealTimers());
    const second = snapshots.next();
    const step = async (ready: string[], thenMs: number) => {
      source.put(aSlice("s", ready));
      await ws.workers.list();
      await vi.advanceTimersByTimeAsync(thenMs);
    };

    await step([], 100);
    await step(["a"], 1_000);
    await step(["a", "b"], 499);
    await step(["a", "b", "c"], 1);
    expect(await namesOf(second)).toBe("2: a b c");
    expect((await second).value.workers[0]).toBe(first.workers[0]);
    expect(first.workers).toHaveLength(1);
  });

  it("give a slow reader the newest state alone, a changed address included", async () => {
    const { source, ws } = syncedRig("workers");
    source.put(aSlice("s", ["a"]), ...metadata);
    const snapshots = ws.workers.snapshots({ debounceMs: 0 });
    await snapshots.next();
    for (const address of ["second", "third"]) {
      source.put(workerMetadata("a", { data: servingAt(address) }));
      await ws.workers.list();
    }
    expect((await snapshots.next()).value).toMatchObject({
      sequence: 2,
      workers: [{ worker: { endpoints: [{ transport: { tcp: "third" } }] } }],
    });
  });

  it("end when the signal aborts or the bus closes, synced or not", async () => {
    const stop = new AbortController();
    const aborted = syncedRig("workers").ws.workers.snapshots({ signal: stop.signal });
    await aborted.next();
    const { ws, client } = rig("workers");
    const waiting = [aborted.next(), ws.workers.snapshots().next()];
    stop.abort();
    await client.close();
    expect(await Promise.all(waiting)).toMatchObject([{ done: true }, { done: true }]);
  });

  it("refuse a debounce that is no duration", () => {
    expect(() => syncedRig("workers").ws.workers.snapshots({ debounceMs: Number.NaN })).toThrow(UsageError);
  });
});
