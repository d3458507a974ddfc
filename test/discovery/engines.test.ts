import type { ServerResponse } from "node:http";
import { networkInterfaces } from "node:os";
import { describe, expect, it } from "vitest";
import type { BusOptions } from "../../src/settings/options.ts";
import { eventually } from "../support/index.ts";
import { aVllmPod, MASTER_LABELS, VLLM_LABELS } from "./builders.ts";
import { mockMaster } from "./mock-master.ts";
import { rig, syncedRig, WORKSPACE } from "./rig.ts";

/** A master and the pod `v` at 10.0.0.1, which have been sent but not yet vouched for. */
async function fleet(options?: BusOptions) {
  const master = await mockMaster(["10.0.0.1:14001"]);
  const made = rig("engines", options);
  made.source.put(master.pod(), aVllmPod("v", "10.0.0.1"));
  const endpointOf = (name: string) => {
    const record = made.records().find((one) => one.name === name);
    const mooncake = record?.kind === "vllm" ? record.engine.mooncake : undefined;
    return mooncake?.resolved ? mooncake.transportEndpoint : mooncake?.source;
  };
  return { ...made, master, endpointOf, ready: () => eventually(() => made.state.health(WORKSPACE).ready) };
}

async function resolvedFleet(options?: BusOptions) {
  const made = await fleet(options);
  made.source.listed();
  await made.ready();
  expect([made.news().sort(), made.endpointOf("v")]).toEqual([["+master", "+v"], "10.0.0.1:14001"]);
  return made;
}

describe("an engine pod", () => {
  it("is a record with just the fields that subscribers need", async () => {
    const { records, master } = await resolvedFleet();
    const mooncake = {
      resolved: true,
      source: "master-segment",
      transportEndpoint: "10.0.0.1:14001",
      host: "10.0.0.1",
      transferPort: 14001,
    };
    expect(
      Object.fromEntries(records().map(({ kind, name, uid, engine }) => [`${kind} ${name} ${uid}`, engine])),
    ).toEqual({
      "vllm v v-pod": { podIP: "10.0.0.1", zmqPort: 5557, labels: VLLM_LABELS, mooncake },
      "mooncake master master-0-pod": {
        pod: "master-0",
        podIP: "127.0.0.1",
        httpPort: master.port,
        rpcPort: 50_052,
        labels: MASTER_LABELS,
      },
    });
    expect(new Set(master.paths)).toEqual(new Set(["/get_segments_detail"]));
  });

  it.each([
    ["is not Ready", { ready: false }],
    ["is not Running", { status: { phase: "Succeeded" } }],
    ["has no IP", { status: { podIP: undefined } }],
  ])("is left out while it %s", (_, parts) => {
    const { source, news, exclusions } = syncedRig("engines");
    source.put(aVllmPod("v", "10.0.0.1"));
    source.put(aVllmPod("v", "10.0.0.1", parts));
    expect([news(), exclusions()]).toEqual([["+v", "-v"], { v: "not-ready" }]);
  });

  it("needs a known role, is a vLLM pod if it has the labels of both kinds, and may lack a ZMQ port", () => {
    const { source, records } = syncedRig("engines");
    source.put(
      aVllmPod("roleless", "127.0.0.1", { labels: { ...VLLM_LABELS, "openfuyao.com/pdRole": "other" } }),
      aVllmPod("both", "127.0.0.1", { labels: { ...VLLM_LABELS, ...MASTER_LABELS }, ports: {} }),
    );
    expect(records()).toMatchObject([{ name: "both", kind: "vllm", engine: { zmqPort: 0 } }]);
  });

  it("is found by the labels and port names that are set", async () => {
    const master = await mockMaster();
    const selectors = { vllmSelector: "app=v", mooncakeSelector: "app=m" };
    const names = { vllmZmqPortName: "kv", mooncakeHttpPortName: "http", mooncakeRpcPortName: "grpc" };
    const { source, records } = syncedRig("engines", { ...selectors, ...names });
    source.put(aVllmPod("v", "10.0.0.1", { labels: { app: "v" }, ports: { kv: 1 } }));
    source.put(master.pod("m", { labels: { app: "m" }, ports: { http: master.port, grpc: 3 } }));
    expect(records()).toMatchObject([{ engine: { zmqPort: 1 } }, { engine: { httpPort: master.port, rpcPort: 3 } }]);
  });

  it("is the master if it is the first by name of those that answer, with the ports that are set where it names none", async () => {
    const master = await mockMaster();
    const { source, records, exclusions } = syncedRig("engines", { mooncakeHttpPort: master.port });
    source.put(master.pod("b", { ports: {} }), master.pod("a"), master.pod("c"));
    await expect
      .poll(() => [records(), exclusions()])
      .toMatchObject([[{ engine: { pod: "a" } }], { b: "spare-master", c: "spare-master" }]);
    source.delete(master.pod("a"));
    expect(records()).toMatchObject([{ engine: { pod: "b", httpPort: master.port, rpcPort: 50_051 } }]);
  });
});

describe("polling the master", () => {
  it("is part of syncing, in its own workspace alone", async () => {
    const { source, state, master, records, ready, news, endpointOf } = await fleet();
    const held = master.holdNext();
    source.listed();
    const answer = await held;
    expect([state.health(WORKSPACE), state.health(), records()]).toMatchObject([
      { reason: "starting" },
      { ready: false },
      [],
    ]);
    expect(state.health("test/other").ready).toBe(true);
    answer("10.0.0.1:7");
    await ready();
    expect([news().sort(), endpointOf("v")]).toEqual([["+master", "+v"], "10.0.0.1:7"]);
  });

  it("does not make a synced workspace stale when its first master comes", async () => {
    const master = await mockMaster();
    const { source, state } = syncedRig("engines");
    const held = master.holdNext();
    source.put(master.pod(), aVllmPod("v", "10.0.0.1"));
    await held;
    expect(state.health(WORKSPACE).ready).toBe(true);
  });

  it("announces a resolution that changes or ends, and nothing else", async () => {
    const { master, news, endpointOf } = await resolvedFleet();
    master.lists("10.0.0.9:1", "10.0.0.1:14001");
    await master.polled();
    expect(news()).toEqual([]);
    master.lists("10.0.0.1:14002");
    await master.polled();
    expect([news(), endpointOf("v")]).toEqual([["+v"], "10.0.0.1:14002"]);
    master.lists();
    await master.polled();
    expect([news(), endpointOf("v")]).toEqual([["+v"], "unresolved"]);
  });

  it.each<[string, (reply: ServerResponse) => void]>([
    ["status", (reply) => reply.writeHead(503).end('{"error_code":-1011}')],
    ["redirect", (reply) => reply.writeHead(307, { location: "/elsewhere" }).end()],
    ["too-large", (reply) => reply.end(Buffer.alloc(16 * 1024 * 1024 + 1, "\n"))],
    [
      "too-large",
      (reply) =>
        reply.req.url === "/get_all_segments"
          ? reply.end(Buffer.alloc(4 * 1024 * 1024 + 1, "\n"))
          : reply.writeHead(404).end(),
    ],
    ["unreachable", (reply) => reply.destroy()],
  ])("changes nothing while it fails (%s), and says so once", async (failure, how) => {
    const { master, news, state, logs, counts } = await resolvedFleet();
    master.answers(how);
    await eventually(() => (counts[failure] ?? 0) >= 3);
    expect([news(), state.health(WORKSPACE).ready]).toEqual([[], true]);
    master.lists("10.0.0.1:14001");
    await eventually(() => logs.matching(/works again/).length > 0);
    expect(logs.lines).toMatchObject([{ level: "warn", workspace: WORKSPACE }, { level: "info" }]);
    expect(master.paths).not.toContain("/elsewhere");
  });

  it("gives up on a master that hangs, and syncs without it", async () => {
    const { source, master, ready, counts, endpointOf } = await fleet();
    master.answers(() => {});
    source.listed();
    await ready();
    expect([counts.timeout, endpointOf("v")]).toEqual([1, "unresolved"]);
  });

  it("asks about a new pod without waiting for the interval", async () => {
    const { source, master, endpointOf } = await resolvedFleet({ enginesIntervalMs: 3_600_000 });
    master.lists("10.0.0.1:14001", "10.0.0.2:2", "10.0.0.3:3");
    source.put(aVllmPod("second", "10.0.0.2"), aVllmPod("third", "10.0.0.3"));
    await eventually(() => endpointOf("third") === "10.0.0.3:3");
    expect(master.paths).toHaveLength(2);
  });

  it("never gives a new pod what was said of the last one at its name and IP", async () => {
    const { source, master, endpointOf } = await resolvedFleet();
    const answerAboutTheOld = await master.holdNext();
    source.put(aVllmPod("v", "10.0.0.1", { uid: "next" }));
    expect(endpointOf("v")).toBe("unresolved");
    answerAboutTheOld("10.0.0.1:14001");
    const answerAboutTheNew = await master.holdNext();
    expect(endpointOf("v")).toBe("unresolved");
    answerAboutTheNew("10.0.0.1:14002");
    await eventually(() => endpointOf("v") === "10.0.0.1:14002");
  });

  it("moves to the next master, and unresolves every pod once there is none", async () => {
    const { source, master, endpointOf } = await resolvedFleet();
    const next = await mockMaster(["10.0.0.1:2"]);
    source.batch([next.pod("master-1")], [master.pod()]);
    expect(endpointOf("v")).toBe("10.0.0.1:14001");
    await eventually(() => endpointOf("v") === "10.0.0.1:2");
    source.delete(next.pod("master-1"));
    await eventually(() => endpointOf("v") === "unresolved");
  });

  it("rests while the source is down, and goes on afterwards", async () => {
    const { source, master, endpointOf } = await resolvedFleet();
    const answer = await master.holdNext();
    source.down();
    answer("10.0.0.1:14001");
    const polls = master.paths.length;
    await (await resolvedFleet()).master.polled();
    expect(master.paths).toHaveLength(polls);
    master.lists("10.0.0.1:2");
    source.listed();
    await eventually(() => endpointOf("v") === "10.0.0.1:2");
  });

  it("is done again before a relist counts as complete", async () => {
    const { source, state, master, endpointOf } = await resolvedFleet({ enginesIntervalMs: 3_600_000 });
    master.lists("10.0.0.1:2");
    const askedAt = performance.now();
    const whenComplete = new Promise((resolve) => {
      const healthChanged = () => {
        const health = state.health(WORKSPACE);
        if (health.ready && health.listedAt >= askedAt) resolve(endpointOf("v"));
      };
      state.listen({ changed() {}, healthChanged });
    });
    state.relist();
    source.listed();
    expect(await whenComplete).toBe("10.0.0.1:2");
  });

  const hasIPv6 = Object.values(networkInterfaces())
    .flat()
    .some((one) => one?.address === "::1");
  it("reaches a master at an IPv6 address", async () => {
    // Where there is no IPv6 loopback, the mapped form of the IPv4 one is still dialled as an IPv6 address.
    const master = await mockMaster(["[fd00::1]:7"], hasIPv6 ? "::1" : "::ffff:127.0.0.1");
    const { source, records } = syncedRig("engines");
    source.put(aVllmPod("v", "fd00::1"), master.pod());
    await eventually(() =>
      expect(records()[0]).toMatchObject({ engine: { mooncake: { host: "fd00::1", transferPort: 7 } } }),
    );
  });
});

describe("after a restart", () => {
  it("a stored resolution stands while the master fails, for the same pod alone, until the master answers", async () => {
    const stored = (await resolvedFleet()).records();
    const { source, state, master, ready, endpointOf } = await fleet();
    state.restore([...stored, ...stored.map((data) => ({ ...data, name: "replaced" }))]);
    source.put(aVllmPod("replaced", "10.0.0.1"));
    master.answers((reply) => reply.writeHead(500).end());
    source.listed();
    await ready();
    expect([endpointOf("v"), endpointOf("replaced")]).toEqual(["10.0.0.1:14001", "unresolved"]);
    master.lists();
    await eventually(() => endpointOf("v") === "unresolved");
  });
});
