import { describe, expect, it, onTestFinished, vi } from "vitest";
import { ClosedError, TerminalError } from "../../api/errors.ts";
import type { EngineCallbacks } from "../../internal/topics/engines/views/callbacks.ts";
import { eventually } from "../support/index.ts";
import { aVllmPod, MASTER_LABELS, VLLM_LABELS } from "./builders.ts";
import { mockMaster } from "./mock-master.ts";
import { rig, WORKSPACE } from "./rig.ts";

const IP = "10.0.0.1";

/** A registry that holds a master, and the pod `v`, resolved. */
async function openRegistry() {
  const master = await mockMaster([`${IP}:14001`]);
  const made = rig("engines");
  made.source.put(master.pod(), aVllmPod("v", IP));
  made.source.listed();
  return { ...made, master, registry: await made.ws.engines.registry() };
}

/** The same, with callbacks whose replay is over. `next` waits for so many more calls, and gives all that came. */
async function observed(overrides: EngineCallbacks = {}) {
  const made = await openRegistry();
  const calls: string[] = [];
  const subscription = made.registry.observe({
    onAdded: (pod) => calls.push(`added ${pod.uid}`),
    onRemoved: (pod) => calls.push(`removed ${pod.uid}`),
    onResolutionChanged: (pod) => calls.push(`resolved ${made.registry.transportEndpoint(pod.podIP)}`),
    onMasterChanged: (master) => calls.push(`master ${master?.name}`),
    ...overrides,
  });
  await subscription.synced;
  const next = (count: number) => eventually(() => calls.length >= count).then(() => calls.splice(0));
  return { ...made, subscription, replayed: calls.splice(0), next };
}

describe("the engine registry", () => {
  it("maps a pod's IP to the pod and to its transport endpoint", async () => {
    const { registry } = await openRegistry();
    expect(registry.pod(IP)).toMatchObject({ name: "v", uid: "v-pod", zmqPort: 5557, labels: VLLM_LABELS });
    expect(registry.transportEndpoint(IP)).toBe(`${IP}:14001`);
    expect([registry.pod("10.0.0.2"), registry.transportEndpoint("10.0.0.2")]).toEqual([undefined, undefined]);
  });

  it("gives snapshots that stay as they were, with a version that rises on a change alone", async () => {
    const { registry, source, master } = await openRegistry();
    const first = registry.snapshot();
    expect(first).toMatchObject({ workspace: WORKSPACE, master: { name: "master-0", httpPort: master.port } });
    await master.polled();
    expect(registry.snapshot().version).toBe(first.version);
    source.put(aVllmPod("second", "10.0.0.2"));
    await eventually(() => registry.snapshot().version > first.version);
    expect([first, registry.snapshot()].map(({ vllmPods }) => [...vllmPods.keys()])).toEqual([[IP], [IP, "10.0.0.2"]]);
    expect(registry.transportEndpoint("10.0.0.2")).toBeUndefined();
  });

  it("goes on answering while stale, with its times stopped", async () => {
    const { registry, source } = await openRegistry();
    vi.useFakeTimers({ toFake: ["Date"], now: 1_000 });
    onTestFinished(() => void vi.useRealTimers());
    const times = () => [registry.snapshot().refreshedAt.getTime(), registry.pod(IP)?.lastSeenAt.getTime()];
    source.down();
    vi.setSystemTime(2_000);
    expect([registry.status.type, times()]).toEqual(["stale", [1_000, 1_000]]);
    source.listed();
    await eventually(() => registry.status.type === "synced");
    expect(times()).toEqual([2_000, 2_000]);
  });

  it("is not handed out before the engines are known", async () => {
    await expect(rig("engines").ws.engines.registry({ timeoutMs: 10 })).rejects.toMatchObject({ reason: "starting" });
  });
});

describe("engine callbacks", () => {
  it("are told of what exists, and then of what goes", async () => {
    const { replayed, source, master, next } = await observed();
    expect(replayed).toEqual(["added v-pod", "master master-0"]);
    source.delete(aVllmPod("v", IP), master.pod());
    expect(await next(2)).toEqual(["removed v-pod", "master undefined"]);
  });

  it.each([
    ["another pod", aVllmPod("a", IP), "a-pod"],
    ["the same name, made again", aVllmPod("v", IP, { uid: "next" }), "next"],
    ["another ZMQ port", aVllmPod("v", IP, { ports: { "zmq-pub": 1 } }), "v-pod"],
  ])("see an IP that passes to %s as a removal and then an addition", async (_, successor, uid) => {
    const { source, next } = await observed({ onResolutionChanged: undefined });
    source.batch([successor], successor.metadata.name === "v" ? [] : [aVllmPod("v", IP)]);
    expect(await next(2)).toEqual(["removed v-pod", `added ${uid}`]);
  });

  it("keep an IP's new pod when the old one's deletion comes late", async () => {
    const { source, next, registry } = await observed({ onResolutionChanged: undefined });
    source.put(aVllmPod("w", IP));
    expect(await next(2)).toEqual(["removed v-pod", "added w-pod"]);
    source.delete(aVllmPod("v", IP));
    source.put(aVllmPod("last", "10.0.0.2"));
    expect([await next(1), registry.pod(IP)?.name]).toEqual([["added last-pod"], "w"]);
  });

  it("are told of a new resolution once the registry holds it, and never of labels", async () => {
    const { source, master, next } = await observed();
    source.put(
      aVllmPod("v", IP, { labels: { ...VLLM_LABELS, a: "1" } }),
      master.pod("master-0", { labels: { ...MASTER_LABELS, a: "1" } }),
    );
    master.lists(`${IP}:14002`);
    expect(await next(1)).toEqual([`resolved ${IP}:14002`]);
  });

  it("are told of a master with another port or pod", async () => {
    const { source, master, next } = await observed();
    source.put(master.pod("master-0", { ports: { "http-api": master.port, rpc: 1 } }));
    expect(await next(1)).toEqual(["master master-0"]);
    source.put(master.pod("earlier"));
    expect(await next(1)).toEqual(["master earlier"]);
  });

  it("are retried after a throw, without holding up other pods", async () => {
    const onAdded = vi.fn().mockRejectedValueOnce(new Error("busy"));
    const { replayed, logs } = await observed({ onAdded });
    expect([replayed, logs.lines]).toMatchObject([["master master-0"], [{ cause: "busy" }]]);
    await eventually(() => onAdded.mock.calls.length === 2);
  });

  it("still get the addition after a removal that failed for good", async () => {
    const [failure, onError] = [new TerminalError("no"), vi.fn()];
    const { source, next } = await observed({ onRemoved: () => Promise.reject(failure), onError });
    source.put(aVllmPod("v", IP, { ports: {} }));
    expect([await next(1), onError.mock.calls]).toEqual([["added v-pod"], [[failure]]]);
  });

  it("do not hold up look-ups while one hangs, and stop when closed", async () => {
    let release = () => {};
    const onRemoved = vi.fn(() => new Promise<void>((resolve) => (release = resolve)));
    const { source, registry, subscription, next } = await observed({ onRemoved });
    source.put(aVllmPod("v", IP, { ports: {} }));
    await eventually(() => onRemoved.mock.calls.length > 0);
    source.put(aVllmPod("second", "10.0.0.2"));
    await eventually(() => registry.pod("10.0.0.2") !== undefined);
    const closed = subscription.close();
    release();
    await closed;
    expect(await next(0)).toEqual([]);
  });

  it("cannot be added once the bus is closed", async () => {
    const { client, registry } = await openRegistry();
    await client.close();
    expect(() => registry.observe({})).toThrow(ClosedError);
  });
});
