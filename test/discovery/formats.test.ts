import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { enginesFormat } from "../../api/engines.ts";
import { workersFormat } from "../../api/workers.ts";
import { readSegmentNames, segmentResolver, UNRESOLVED } from "../../internal/topics/engines/segments.ts";
import { readRegistrations } from "../../internal/topics/workers/registrations.ts";
import { workerId } from "../../internal/topics/workers/worker-id.ts";
import { aChannel, aModel, anEndpoint, aPod, aSlice, aVllmPod, DISCOVERY_LABELS, workerMetadata } from "./builders.ts";
import { syncedRig } from "./rig.ts";

const fixture = (name: string) => readFileSync(new URL(`fixtures/${name}`, import.meta.url), "utf8");
const read = (data: unknown) => readRegistrations({ spec: { data } });
const SHOP = { kind: "namespace", name: "shop" };

it.each([
  ["", "121655548788207"],
  ["a", "7688582637611507"],
  ["worker0", "1501419231896964"],
  ["worker-1", "6167992384364830"],
  ["worker-0-engine-0", "8051026481054291"],
  ["vllm-decode-7d9c8b6f4-x2k9p", "3996324022928045"],
  ["prefill-0-abcde", "238474148319508"],
])("gives the worker %j the id that Rust's hasher does, cut to 53 bits", (name, id) => {
  expect(workerId(name)).toBe(id);
});

describe("what a real Dynamo 1.6.1 worker wrote", () => {
  it("is joined in pod mode, under the id that the worker gave itself", () => {
    const object = JSON.parse(fixture("dynamo-pod-mode.json"));
    const { source, records } = syncedRig("workers");
    source.put(object, aSlice("s", [{ name: "worker-0", uid: object.metadata.ownerReferences[0].uid, ready: true }]));

    const scope = { namespace: "shop", component: "decode", endpoint: "generate" };
    const instanceId = "1186445869714687";
    const transport = { tcp: "127.0.0.1:32895/43710f49c0cff/shop/decode/generate" };
    expect(workersFormat.schema.parse(records()[0])).toEqual(records()[0]);
    expect(records()[0]?.worker).toMatchObject({
      id: instanceId,
      endpoints: [
        { ...scope, instanceId, transport, deviceType: "cuda", requestPlaneCodec: "msgpack" },
        { endpoint: "worker_kv_query_source_a280417da26d" },
      ],
      models: [{ ...scope, instanceId, card: { runtime_config: { taints: ["alpha", "mid", "zeta"] } } }],
      eventChannels: [{ ...scope, topic: "kv-events", instanceId: "178671738266221", transport: { kind: "Zmq" } }],
      eventSources: [{ ...scope, publisherId: "178671738266221", metadata: { worker: { dp_rank: 0 } } }],
    });
  });

  it("is joined in container mode, under the id that the worker gave itself", () => {
    const object = JSON.parse(fixture("dynamo-container-mode.json"));
    const { source, records } = syncedRig("workers", { workersMode: "container" });
    const { uid } = object.metadata.ownerReferences[0];
    source.put(
      object,
      aPod("worker-1", "192.0.2.7", { uid, labels: DISCOVERY_LABELS, containers: { "engine-0": true } }),
    );
    expect(records()).toMatchObject([{ name: "worker-1-engine-0", worker: { id: "611812182392194" } }]);
  });

  it("still reads after a shutdown, which leaves one emptied map as null", () => {
    const object = JSON.parse(fixture("dynamo-after-shutdown.json"));
    expect(object.spec.data.event_channels).toBeNull();
    expect(readRegistrations(object)).toMatchObject({ endpoints: [], eventChannels: [], models: [{}] });
  });
});

describe("a worker's data", () => {
  it("reads a missing or null map as empty, and ignores unknown fields", () => {
    expect(read({ endpoints: null, novelty: 1 })).toEqual({
      endpoints: [],
      models: [],
      eventChannels: [],
      eventSources: [],
    });
  });

  it("gives an old channel the scope that its component implies, and lets a stated scope win", () => {
    const event_channels = {
      a: aChannel({ namespace: "a", component: "" }),
      b: aChannel({ namespace: "b", component: "decode" }),
      c: aChannel({ namespace: "ignored", component: "ignored", scope: SHOP }),
      d: aChannel({ scope: { kind: "component", namespace: "till", component: "prefill" } }),
    };
    expect(read({ event_channels }).eventChannels.map(({ namespace, component }) => [namespace, component])).toEqual([
      ["a", undefined],
      ["b", "decode"],
      ["shop", undefined],
      ["till", "prefill"],
    ]);
  });

  it("tells publishers apart by their id and adapters by their suffix, and not by their key", () => {
    const { eventChannels, models } = read({
      event_channels: { a: aChannel({ scope: SHOP, instance_id: 1 }), b: aChannel({ scope: SHOP, instance_id: 2 }) },
      model_cards: { a: aModel({ model_suffix: null }), b: aModel({ model_suffix: "lora" }), again: aModel() },
    });
    expect(eventChannels.map(({ instanceId }) => instanceId)).toEqual(["1", "2"]);
    expect(models.map(({ modelSuffix }) => modelSuffix)).toEqual(["lora", undefined]);
  });

  it.each([
    ["past 2^53", "9007199254740993", "any", "9007199254740993"],
    ["within int64, whatever its key says", "9223372036854775806", "t/7fffffffffffffff", "9223372036854775806"],
    ["that the API server rounded", "18446744073709552000", "t/fffffffffffffff1", "18446744073709551601"],
    [
      "that was rounded and written with an exponent",
      1.2345678901234567e19,
      "t/ab54a98ceb1f0ad2",
      "12345678901234567890",
    ],
    [
      "that was rounded, as it is, if the key does not help",
      "12345678901234567000",
      "t/ffffffffffffff",
      "12345678901234567000",
    ],
  ])("keeps an id %s", (_, instance_id, key, expected) => {
    const { eventChannels } = read({ event_channels: { [key]: aChannel({ scope: SHOP, instance_id }) } });
    expect(eventChannels[0]?.instanceId).toBe(expected);
  });

  it.each([
    ["an unknown type", anEndpoint({ type: "Teleporter" }), "endpoints.bad.type"],
    ["a negative id", anEndpoint({ instance_id: -1 }), "endpoints.bad.instance_id"],
    ["no transport", anEndpoint({ transport: {} }), "endpoints.bad.transport"],
    ["endless nesting", anEndpoint({ extra: JSON.parse("[".repeat(500) + "]".repeat(500)) }), "more than 128 deep"],
  ])("is unreadable as a whole if one entry has %s", (_, bad, problem) => {
    expect(() => read({ endpoints: { good: anEndpoint(), bad } })).toThrow(problem);
  });
});

describe("a Mooncake master's segments", () => {
  it("resolve pods as the real master lists them, IPv6 too", () => {
    const resolve = segmentResolver(readSegmentNames(fixture("mooncake-segments.txt")));
    const found = { resolved: true, source: "master-segment" };
    expect(["127.0.0.3", "::1", "127.0.0.1"].map((ip) => resolve([ip]))).toEqual([
      { ...found, transportEndpoint: "127.0.0.3:14001", host: "127.0.0.3", transferPort: 14001 },
      { ...found, transportEndpoint: "[::1]:13764", host: "::1", transferPort: 13764 },
      UNRESOLVED,
    ]);
  });

  it.each([
    ["the first line for a host", " 10.0.0.1:1 \r\n\n10.0.0.1:2", ["10.0.0.1"], "10.0.0.1:1"],
    ["a line that names a device", "10.0.0.1:7:npu_1", ["10.0.0.1"], "10.0.0.1:7:npu_1"],
    ["another spelling of an IPv6 address", "[FD00:0::0001]:7", ["fd00::1"], "[FD00:0::0001]:7"],
    ["an IPv6 address without brackets", "fd00::1:7000", ["fd00::1"], "fd00::1:7000"],
    ["a dual-stack pod's second address", "[fd00::1]:7", ["10.0.0.1", "fd00::1"], "[fd00::1]:7"],
  ])("resolve a pod by %s", (_, reply, ips, transportEndpoint) => {
    expect(segmentResolver(readSegmentNames(reply))(ips)).toMatchObject({ transportEndpoint });
  });

  it.each(["", "10.0.0.10:7", "10.0.0.1", "10.0.0.1:", "10.0.0.1:70000", "10.0.0.1:7/x", "<b>10.0.0.1:7"])(
    "resolve nothing by %j",
    (name) => expect(segmentResolver([{ name }])(["10.0.0.1"])).toEqual(UNRESOLVED),
  );
});

it("cuts a record that is too large down to something that its schema allows", () => {
  const workers = syncedRig("workers");
  workers.source.put(aSlice("s", ["w"]), workerMetadata("w"));
  const engines = syncedRig("engines");
  engines.source.put(aVllmPod("v", "10.0.0.1"));
  const cut = [
    ...workers
      .records()
      .map((data) => workersFormat.schema.parse({ ...data, ...workersFormat.truncate(data), truncated: true })),
    ...engines
      .records()
      .map((data) => enginesFormat.schema.parse({ ...data, ...enginesFormat.truncate(data), truncated: true })),
  ];
  expect(cut).toMatchObject([{ worker: { podUid: "w-pod" } }, { engine: { podIP: "10.0.0.1" } }]);
});
