import { beforeAll, describe, expect, it } from "vitest";
import { workerId } from "../../internal/topics/workers/worker-id.ts";
import { record, setUp, startedBus, streamOf } from "../bus/harness.ts";
import { eventually, findProgram, freshWorkspace, runProgram, sharedCluster } from "../support/index.ts";
import {
  aChannel,
  aPod,
  aSlice,
  aVllmPod,
  DISCOVERY_LABELS,
  servingAt,
  workerMetadata,
  workerMetadataCrd,
} from "./builders.ts";
import { mockMaster } from "./mock-master.ts";

const UNREADABLE = { endpoints: { only: { type: "Teleporter" } } };

beforeAll(async () => {
  await (await sharedCluster()).admin.installCrd(workerMetadataCrd());
});

/** A namespace in which pods can be made. */
async function placeForPods() {
  const place = await freshWorkspace();
  await place.admin.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } });
  return place;
}

describe("workers, from a real API server through NATS", () => {
  it("come and go with readiness and ownership, and a rewrite publishes nothing", async () => {
    const { admin, ws, bus, nats } = await setUp("stream", { topics: ["workers"] });
    const stream = await streamOf(nats);
    const seen = record(ws.workers);
    const excluded = (reason: string) =>
      eventually(async () => expect(await bus.metrics()).toMatch(RegExp(`contractbus_excluded{.*"${reason}".*} 1\n`)));
    const told = (count: number) => eventually(() => seen.changes().length >= count);
    await seen.until("synced");
    const before = await stream.lastSequence();

    await admin.apply(aSlice("s", ["w"]));
    await excluded("no-metadata");
    const metadata = await admin.apply(workerMetadata("w", { data: servingAt("first") }));
    await told(1);
    await admin.patch(metadata, { metadata: { annotations: { write: "2" } }, spec: { data: { model_cards: {} } } });
    await admin.apply(workerMetadata("w", { data: UNREADABLE }));
    await admin.apply(workerMetadata("w", { data: servingAt("second") }));
    await told(2);
    expect(seen.get("w").worker).toMatchObject({ id: workerId("w"), endpoints: [{ transport: { tcp: "second" } }] });

    await admin.apply(aSlice("other", [{ name: "w", uid: "next", ready: true }]));
    await excluded("ambiguous-pod");
    await admin.delete(aSlice("s", []));
    await excluded("stale-owner");
    await admin.apply(workerMetadata("w", { owner: "next", data: UNREADABLE }));
    await excluded("unreadable");
    await told(3);
    await admin.apply(workerMetadata("w", { owner: "next" }));
    await told(4);
    await admin.apply(aSlice("other", [{ name: "w", uid: "next", ready: false }]));
    await excluded("not-ready");
    await told(5);

    expect(seen.story()).toEqual(["synced", "+w", "+w", "-w", "+w", "-w"]);
    expect((await stream.lastSequence()) - before).toBe(5);
  });

  it("keep ids past 2^53 exact, even those that the API server rounds", async () => {
    const { admin, ws, namespace, kubeconfig } = await setUp("remote", { topics: ["workers"] });
    const ids = [2n ** 53n + 1n, 2n ** 63n - 1n, 2n ** 64n - 15n];
    const channels = ids.map((id) => [
      `t/${id.toString(16)}`,
      aChannel({ namespace: "shop", component: "", instance_id: `#${id}` }),
    ]);
    const object = workerMetadata("w", { data: { event_channels: Object.fromEntries(channels) } });
    const input = JSON.stringify(object).replace(/"#(\d+)"/g, "$1");
    const path = `/apis/nvidia.com/v1alpha1/namespaces/${namespace}/dynamoworkermetadatas`;
    const args = ["--kubeconfig", kubeconfig, "create", "--raw", path, "-f", "-"];
    const { stdout } = await runProgram(await findProgram("kubectl"), args, { input });
    expect(stdout).toContain('"instance_id":18446744073709552000');
    await admin.apply(aSlice("s", ["w"]));
    await ws.workers.waitFor(() => true);
    const found = await ws.workers.eventChannels({ namespace: "shop" }).list();
    expect(found.map(({ instanceId }) => instanceId).sort()).toEqual(ids.map(String).sort());
  });

  it("keep a last good value across a restart, which publishes nothing, and still go when unready", async () => {
    const { admin, ws, bus, nats, options } = await setUp("remote", { topics: ["workers"] });
    const stream = await streamOf(nats);
    const seen = record(ws.workers);
    await Promise.all(
      [aSlice("s", ["bad", "good"]), workerMetadata("bad"), workerMetadata("good")].map((one) => admin.apply(one)),
    );
    await eventually(() => seen.names().length === 2);
    await admin.apply(workerMetadata("bad", { data: UNREADABLE }));
    await bus.close();
    const before = await stream.lastSequence();

    await startedBus(options);
    expect((await ws.workers.list()).map(({ name }) => name)).toEqual(["bad", "good"]);
    expect(await stream.lastSequence()).toBe(before);
    await admin.apply(aSlice("s", ["good"]));
    await eventually(() => expect(seen.names()).toEqual(["good"]));
    expect(seen.changes()).toHaveLength(3);
  });
});

describe("engines, from a real API server", () => {
  const enginesIntervalMs = 20;

  it.each(["embedded", "remote"] as const)("reach a registry and its callbacks (%s)", async (mode) => {
    const place = await placeForPods();
    const master = await mockMaster(["10.0.0.1:14001"]);
    const [first] = await Promise.all([
      place.admin.create(aVllmPod("first", "10.0.0.1")),
      place.admin.create(master.pod()),
    ]);
    const { admin, ws } = await setUp(mode, { topics: ["engines"], enginesIntervalMs }, place);
    const registry = await ws.engines.registry();
    expect(registry.transportEndpoint("10.0.0.1")).toBe("10.0.0.1:14001");

    const calls: string[] = [];
    await registry.observe({
      onAdded: ({ name }) => calls.push(`+${name}`),
      onRemoved: ({ name }) => calls.push(`-${name}`),
      onMasterChanged: (pod) => calls.push(`master ${pod?.name}`),
    }).synced;
    master.lists("10.0.0.1:14002");
    await admin.delete(first);
    await admin.create(aVllmPod("second", "10.0.0.1"));
    await eventually(
      () => registry.pod("10.0.0.1")?.name === "second" && registry.transportEndpoint("10.0.0.1") === "10.0.0.1:14002",
    );
    await admin.delete(master.pod());
    await eventually(() =>
      expect(calls).toEqual(["+first", "master master-0", "-first", "+second", "master undefined"]),
    );
  });

  it.each(["answers", "fails"])("publish nothing on a restart, or on any poll, while the master %s", async (how) => {
    const place = await placeForPods();
    const master = await mockMaster(["10.0.0.1:14001"]);
    await Promise.all([place.admin.create(aVllmPod("v", "10.0.0.1")), place.admin.create(master.pod())]);
    const { ws, bus, nats, options } = await setUp("remote", { topics: ["engines"], enginesIntervalMs }, place);
    const stream = await streamOf(nats);
    const resolved = { engine: { mooncake: { transportEndpoint: "10.0.0.1:14001" } } };
    expect(await ws.engines.get("v")).toMatchObject(resolved);
    await bus.close();
    const before = await stream.lastSequence();

    if (how === "fails") master.answers((reply) => reply.writeHead(503).end());
    await startedBus(options);
    await master.polled();
    expect(await ws.engines.get("v")).toMatchObject(resolved);
    expect(await stream.lastSequence()).toBe(before);
    expect((await stream.subjects()).map((subject) => subject.split(".").slice(3).join("."))).toEqual([
      "engines.mooncake.master",
      "engines.vllm.v",
    ]);
  });

  it("share one pod watch with workers in container mode", async () => {
    const place = await placeForPods();
    const pod = await place.admin.create(
      aPod("p", "10.0.0.9", { labels: DISCOVERY_LABELS, containers: { "engine-0": true } }),
    );
    await place.admin.create(workerMetadata("p-engine-0", { owner: pod.metadata.uid }));
    await place.admin.create(aVllmPod("v", "10.0.0.1"));
    const { ws, bus } = await setUp("embedded", { topics: ["workers", "engines"], workersMode: "container" }, place);
    expect([await ws.workers.list(), await ws.engines.list()]).toMatchObject([
      [{ name: "p-engine-0" }],
      [{ name: "v" }],
    ]);
    expect((await bus.metrics()).match(/^contractbus_lists_total{.*"pods".*/gm)).toEqual([
      expect.stringMatching(/ 1$/),
    ]);
  });
});
