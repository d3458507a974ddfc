import { describe, expect, test } from "vitest";
import { createBus, UsageError } from "../../../src/index.ts";
import { record, startedBus, streamOf } from "../../bus/harness.ts";
import { aContract, anEvent, captureLogs, closedAfter, eventually } from "../../support/index.ts";
import { ScriptedServer } from "../scripted-server.ts";
import { startStandIn } from "./stand-in.ts";
import { boundWorkspace, busOn, EXPORT_NAME, placesIn, publishedBusOn } from "./test-kcp.ts";

const NOT_SERVED = { reason: "not-served" };

describe("paths", () => {
  test("an object that arrives before its path waits for it, and meanwhile no unknown workspace counts as empty", async () => {
    const kcp = await startStandIn();
    await boundWorkspace(kcp, "root:known");
    const bus = await busOn(kcp);
    const [all, known] = [record(bus.workspaces("**").events), record(bus.workspace("root:known").events)];
    await all.subscription.synced;

    const release = kcp.shards[0].bindings.lag();
    await boundWorkspace(kcp, "root:late", anEvent("key"));
    await eventually(() => all.story().includes("stale:starting"));
    release();
    await eventually(() => expect(all.story()).toEqual(["synced", "stale:starting", "+key", "synced"]));
    expect(all.get("key").workspace).toBe("root:late");
    expect(known.story()).toEqual(["synced"]);
  });

  test("a path that a new binding lacks at first is waited for", async () => {
    const kcp = await startStandIn();
    const all = record((await busOn(kcp)).workspaces("**").events);
    await kcp.createWorkspace("root:a");
    await kcp.bind("root:a", { withPath: false });
    await kcp.create("root:a", anEvent("key"));
    await eventually(() => kcp.shards[0].openWatches === 4);

    await kcp.bind("root:a");
    await eventually(() => expect(all.changes()).toMatchObject([{ workspace: "root:a", name: "key" }]));
  });

  test("where bindings have no path, it is read from the workspace's LogicalCluster", async () => {
    const kcp = await startStandIn();
    kcp.showsLogicalClusters = true;
    await kcp.createWorkspace("root:a");
    await kcp.bind("root:a", { withPath: false });
    await kcp.create("root:a", anEvent("key"));
    expect(await placesIn((await busOn(kcp)).workspaces("**").events)).toEqual(["root:a key"]);
  });

  test("where kcp gives no path at all, a workspace goes by its id, and its records move once it has one", async () => {
    const kcp = await startStandIn();
    await kcp.createWorkspace("root:a");
    await kcp.bind("root:a", { withPath: false });
    for (const object of [aContract("render"), anEvent("key", "render")]) await kcp.create("root:a", object);
    const { id } = kcp.workspace("root:a");
    const logs = captureLogs();
    const { client } = await publishedBusOn(kcp, { logger: logs.logger });
    const byId = record(client.workspace(id).events);
    await byId.subscription.synced;
    expect(byId.names()).toEqual(["key"]);
    expect(logs.matching(/named by their ids/)).toHaveLength(1);

    const byPath = record(client.workspace("root:a").events);
    await kcp.bind("root:a");
    await eventually(() => expect([byId.names(), byPath.names()]).toEqual([[], ["key"]]));
    expect(byPath.changes()).toMatchObject([{ contract: { metadata: { name: "render" } } }]);
  });

  test("objects that outlive their binding are gone, hold up nobody, and return with a new binding", async () => {
    const kcp = await startStandIn();
    await boundWorkspace(kcp, "root:stays");
    await boundWorkspace(kcp, "root:a", anEvent("key"));
    const seen = record((await busOn(kcp)).workspace("root:a").events);
    await seen.subscription.synced;

    await kcp.unbind("root:a", { leaveObjects: true });
    await eventually(() => expect(seen.names()).toEqual([]));
    const later = await busOn(kcp);
    expect(await later.workspaces("**").events.list()).toEqual([]);

    await kcp.bind("root:a");
    await eventually(() => expect(seen.names()).toEqual(["key"]));
    await later.workspace("root:a").events.waitFor(({ name }) => name === "key");
  });

  test("a home workspace keeps its user's name, whatever characters that has", async () => {
    const kcp = await startStandIn();
    const path = await boundWorkspace(kcp, "user:https://id.example/#Ada L.", anEvent("key"));
    const { client } = await publishedBusOn(kcp);
    expect(await placesIn(client.workspace(path).events)).toEqual([`${path} key`]);
  });

  test("namespaced kinds make each namespace of a workspace a workspace", async () => {
    const kcp = await startStandIn({ namespaced: true });
    const [inA, inB] = ["a", "b"].map((namespace) => ({ metadata: { namespace } }));
    await boundWorkspace(kcp, "root:acme", aContract("render", inA), anEvent("key", "render", inB));
    const bus = await busOn(kcp);
    expect(await bus.workspace("root:acme/b").events.list()).toMatchObject([{ name: "key", contract: null }]);
    await expect(bus.workspace("root:acme").events.list()).rejects.toMatchObject(NOT_SERVED);

    await bus.workspace("root:acme/a").events.create({ name: "key", spec: { contractRef: { name: "render" } } });
    await bus.workspace("root:acme/a").events.waitFor(({ contract }) => Boolean(contract));
  });
});

describe("what is served", () => {
  test("workspaces out of scope are not held, published or written to", async () => {
    const kcp = await startStandIn();
    for (const path of ["root:acme", "root:acme:prod", "root:other"]) await boundWorkspace(kcp, path, anEvent("key"));
    const { nats, bus } = await publishedBusOn(kcp, { workspaces: ["root:acme:**"] });
    await boundWorkspace(kcp, "root:later", anEvent("key"));
    await boundWorkspace(kcp, "root:acme:later", anEvent("key"));

    const stream = await streamOf(nats);
    const subjects = ["later", "prod"].map((name) => `contractbus.state.root:acme:${name}.events._.key`);
    await eventually(async () => expect(await stream.subjects()).toEqual(subjects));
    expect(await bus.workspaces("**").names()).toEqual(["root:acme:later", "root:acme:prod"]);
    const { events } = bus.workspace("root:other");
    await expect(events.list()).rejects.toMatchObject(NOT_SERVED);
    await expect(events.create({ name: "x", spec: {} })).rejects.toMatchObject({ code: "forbidden" });
  });

  test("other topics, and namespaces of a cluster-scoped kind, are not served", async () => {
    const kcp = await startStandIn();
    await boundWorkspace(kcp, "root:a");
    const bus = await busOn(kcp, { topics: ["events", "cache", "engines", "workers"] });
    const { cache, engines, workers } = bus.workspace("root:a");
    for (const reader of [cache, engines, workers, bus.workspace("root:a/default").events]) {
      await expect(reader.list()).rejects.toMatchObject(NOT_SERVED);
    }
  });

  test("an alias is a prefix, which lets two installations with the same paths share a bus", async () => {
    const [first, second] = [await startStandIn(), await startStandIn()];
    await boundWorkspace(first, "root:acme", anEvent("one"));
    await boundWorkspace(second, "root:acme", anEvent("two"));
    const sources = [
      { kubeconfig: first.kubeconfig, kcpExport: EXPORT_NAME },
      { kubeconfig: second.kubeconfig, kcpExport: EXPORT_NAME, alias: "eu" },
    ];
    const bus = await startedBus({ sources });
    expect(await placesIn(bus.workspaces("**").events)).toEqual(["eu:root:acme two", "root:acme one"]);
    await bus.workspace("eu:root:acme").events.create({ name: "three", spec: {} });
    expect(second.shards[0].kinds.contractevents.objects.size).toBe(2);
  });

  test("another installation cannot take over the name of a source", async () => {
    const [first, second] = [await startStandIn(), await startStandIn()];
    await boundWorkspace(first, "root:acme", anEvent("key"));
    const { nats, bus } = await publishedBusOn(first);
    await bus.close();
    await expect(busOn(second, { nats: { servers: nats.url } })).rejects.toThrow(/belongs to another cluster/);
  });
});

describe("mistakes", () => {
  test.each([
    { mistake: "no slice", make: (kcp) => kcp.deleteSlice(), state: "not-installed", detail: /check --kcp-export/ },
    {
      mistake: "no right to the export's content",
      make: (kcp) => Object.assign(kcp, { refusesContent: true }),
      state: "forbidden",
      detail: /rbac-read\.yaml/,
    },
    {
      mistake: "an endpoint that is no URL",
      make: (kcp) => kcp.publishEndpoints({ urls: ["shard-1"] }),
      state: "source-down",
      detail: /check each Shard's URLs/,
    },
  ])("with $mistake, nothing counts as empty and readiness gives the remedy", async ({ make, state, detail }) => {
    const kcp = await startStandIn();
    await boundWorkspace(kcp, "root:a");
    make(kcp);
    const bus = closedAfter(createBus({ kubeconfig: kcp.kubeconfig, kcpExport: EXPORT_NAME }));
    await record(bus.workspace("root:a").events).until("stale", state);
    expect(bus.readiness().sources[0].topics[0]).toMatchObject({ state, detail: expect.stringMatching(detail) });
  });

  test("credentials for TLS are never sent to an endpoint without it", async () => {
    const [plain, secure] = [await startStandIn(), await ScriptedServer.start()];
    await boundWorkspace(plain, "root:a");
    secure.objects = [...plain.slices.objects.values()];
    const bus = closedAfter(createBus({ kubeconfig: await secure.kubeconfig(), kcpExport: EXPORT_NAME }));
    await record(bus.workspace("root:a").events).until("stale", "source-down");
    expect(bus.readiness().sources[0].topics[0].detail).toContain("not https");
    expect(plain.shards[0].connections).toBe(0);
  });

  test("a path in place of an export's name is refused", async () => {
    const { kubeconfig } = await startStandIn();
    expect(() => createBus({ kubeconfig, kcpExport: "root:provider:computecontracts" })).toThrow(UsageError);
  });
});
