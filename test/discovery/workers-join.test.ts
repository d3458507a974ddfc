import { describe, expect, it } from "vitest";
import { anEndpoint, aPod, aSlice, DISCOVERY_LABELS, servingAt, workerMetadata } from "./builders.ts";
import { rig, syncedRig, WORKSPACE } from "./rig.ts";

/** A ready worker `w`, whose arrival has been taken from the news. */
function withWorker() {
  const made = syncedRig("workers");
  made.source.put(aSlice("s", ["w"]), workerMetadata("w", { data: servingAt("first") }));
  expect(made.news()).toEqual(["+w"]);
  return { ...made, address: () => made.records()[0]?.worker.endpoints[0]?.transport.tcp };
}

describe("the first lists", () => {
  it.each([
    ["EndpointSlice", "DynamoWorkerMetadata"],
    ["DynamoWorkerMetadata", "EndpointSlice"],
  ])("serve nothing after %s alone, and everything by the time that the topic is ready", (first, second) => {
    const { source, state, records } = rig("workers");
    source.put(aSlice("s", ["w"]), workerMetadata("w"));
    source.listed(first);
    expect([state.health(WORKSPACE), records()]).toMatchObject([{ reason: "starting" }, []]);

    const heldWhenReady: number[] = [];
    state.listen({ changed() {}, healthChanged: () => heldWhenReady.push(records().length) });
    source.listed(second);
    expect(state.health(WORKSPACE).ready).toBe(true);
    expect(heldWhenReady[0]).toBe(1);
  });
});

describe("a worker in pod mode", () => {
  it("appears when its metadata follows its readiness", () => {
    const { source, news, exclusions, records } = syncedRig("workers");
    source.put(aSlice("s", ["worker-0"]));
    expect([news(), exclusions()]).toEqual([[], { "worker-0": "no-metadata" }]);
    source.put(workerMetadata("worker-0"));
    expect([news(), exclusions()]).toEqual([["+worker-0"], {}]);
    expect(records()).toMatchObject([
      {
        uid: "worker-0-uid",
        worker: { id: "1186445869714687", pod: "worker-0", podUid: "worker-0-pod", container: null },
      },
    ]);
  });

  it.each([
    ["turns unready", aSlice("s", [{ name: "w", ready: false }])],
    ["has no ready condition", aSlice("s", [{ name: "w" }])],
    ["is named without a UID", aSlice("s", [{ name: "w", uid: "", ready: true }])],
    ["leaves its slice", { ...aSlice("s", []), endpoints: null }],
  ])("goes at once when its pod %s", (_, slice) => {
    const { source, news, exclusions } = withWorker();
    source.put(slice);
    expect([news(), exclusions()]).toEqual([["-w"], { w: "not-ready" }]);
  });

  it("goes when its metadata is deleted, and only once", () => {
    const { source, news } = withWorker();
    source.delete(workerMetadata("w"));
    source.delete(workerMetadata("w"), aSlice("s", []));
    expect(news()).toEqual(["-w"]);
  });

  it("stays, without a word, until the last slice drops it", () => {
    const { source, news } = withWorker();
    source.put(aSlice("second", ["w", "w"]));
    source.delete(aSlice("s", []));
    source.put(aSlice("second", ["w"]));
    expect(news()).toEqual([]);
    source.put(aSlice("second", []));
    expect(news()).toEqual(["-w"]);
  });

  it("is left out while two ready pods have its name", () => {
    const { source, news, exclusions } = withWorker();
    source.put(aSlice("second", [{ name: "w", uid: "other", ready: true }]));
    expect([news(), exclusions()]).toEqual([["-w"], { w: "ambiguous-pod" }]);
    source.put(aSlice("second", [{ name: "w", uid: "other", ready: false }]));
    expect(news()).toEqual(["+w"]);
  });

  it("never joins a new pod with the metadata of the one before", () => {
    const { source, news, exclusions, records } = withWorker();
    source.put(aSlice("s", [{ name: "w", uid: "next", ready: true }]));
    expect([news(), exclusions()]).toEqual([["-w"], { w: "stale-owner" }]);
    source.put(workerMetadata("w"));
    expect(news()).toEqual([]);
    source.put(workerMetadata("w", { uid: "again", owner: "next" }));
    expect([news(), records()[0]?.worker.podUid]).toEqual([["+w"], "next"]);
  });

  it.each(["another-pod", null])("goes when its metadata's owner becomes %s", (owner) => {
    const { source, news, exclusions } = withWorker();
    source.put(workerMetadata("w", { owner }));
    expect([news(), exclusions()]).toEqual([["-w"], { w: "stale-owner" }]);
  });

  it("belongs to the first of its metadata's owners that is a pod", () => {
    const { source, news } = withWorker();
    const ownedBy = (...owners: [kind: string, uid: string][]) => ({
      ...workerMetadata("w", { data: servingAt("first") }),
      metadata: { name: "w", ownerReferences: owners.map(([kind, uid]) => ({ kind, uid })) },
    });
    source.put(ownedBy(["Job", "job"], ["Pod", "w-pod"], ["Pod", "other"]));
    expect(news()).toEqual([]);
    source.put(ownedBy(["Job", "w-pod"], ["Pod", "other"], ["Pod", "w-pod"]));
    expect(news()).toEqual(["-w"]);
  });

  it("changes when its metadata is made again at the same generation", () => {
    const { source, news, records, address } = withWorker();
    source.put(workerMetadata("w", { uid: "again", data: servingAt("second") }));
    expect([news(), records()[0]?.uid, address()]).toEqual([["+w"], "again", "second"]);
  });

  it("changes with its address, and not with a rewrite of equal content", () => {
    const { source, news, address } = withWorker();
    const rewritten = { endpoints: { "new/key": anEndpoint({ transport: { tcp: "first" } }) }, model_cards: {} };
    source.put(workerMetadata("w", { data: rewritten }));
    expect(news()).toEqual([]);
    source.put(workerMetadata("w", { data: servingAt("second") }));
    expect([news(), address()]).toEqual([["+w"], "second"]);
  });

  it("sees a relist as one diff, so a move between slices is no change", () => {
    const { source, news } = withWorker();
    source.put(aSlice("s", ["w", "old"]), workerMetadata("old"), workerMetadata("new"));
    news();
    source.batch([aSlice("second", ["w", "new"])], [aSlice("s", [])]);
    expect(news().sort()).toEqual(["+new", "-old"]);
  });

  it("is never joined with another namespace's slice", () => {
    const { source, news } = syncedRig("workers");
    source.put({ ...aSlice("s", ["w"]), metadata: { name: "s", namespace: "other" } }, workerMetadata("w"));
    expect(news()).toEqual([]);
  });
});

describe.each([
  ["null", null],
  ["unreadable", { endpoints: { only: { type: "Teleporter" } } }],
])("%s data", (_, data) => {
  it("keeps the last good value, which then follows readiness", () => {
    const { source, news, address } = withWorker();
    source.put(workerMetadata("w", { data }));
    source.put(workerMetadata("w", { data }));
    expect(news()).toEqual([]);
    source.put(aSlice("s", []));
    source.put(aSlice("s", ["w"]));
    expect([news(), address()]).toEqual([["-w", "+w"], "first"]);
  });

  it("keeps nothing for metadata that was made again", () => {
    const { source, news, exclusions } = withWorker();
    source.put(workerMetadata("w", { uid: "again", data }));
    expect([news(), exclusions()]).toEqual([["-w"], { w: "unreadable" }]);
  });

  it("keeps nothing once the owner changes, even if it changes back", () => {
    const { source, news, exclusions } = withWorker();
    source.put(workerMetadata("w", { owner: "next", data }));
    source.put(workerMetadata("w", { data }));
    expect([news(), exclusions()]).toEqual([["-w"], { w: "unreadable" }]);
  });

  it.each(["before", "after"])("takes its last good value from the stream, read %s the first list", (when) => {
    const stored = withWorker().records();
    const { source, state, records } = rig("workers");
    if (when === "before") state.restore(stored);
    source.put(aSlice("s", ["w"]), workerMetadata("w", { data }));
    if (when === "after") state.restore(stored);
    source.listed();
    expect(JSON.stringify(records())).toBe(JSON.stringify(stored));
  });

  it.each([
    ["metadata", workerMetadata("w", { uid: "again", data }), "w-pod"],
    ["owner", workerMetadata("w", { owner: "next", data }), "next"],
  ])("takes nothing from the stream for another %s", (_, metadata, uid) => {
    const { source, state, exclusions } = rig("workers");
    state.restore(withWorker().records());
    source.put(aSlice("s", [{ name: "w", uid, ready: true }]), metadata);
    source.listed();
    expect(exclusions()).toEqual({ w: "unreadable" });
  });
});

describe("the warning about unreadable data", () => {
  const problemWith = (managedFields?: object[]) => {
    const { source, logs } = syncedRig("workers");
    const object = workerMetadata("w", { data: null });
    source.put({ ...object, metadata: Object.assign(object.metadata, { managedFields }) });
    return logs.lines[0]?.problem;
  };

  it("says where the fault is, and names the field managers", () => {
    expect(problemWith([{ manager: "dynamo-worker", operation: "Apply" }])).toMatch(
      /^spec\.data: .* \(written by dynamo-worker\/Apply\)$/,
    );
  });

  it("names no writer where there is no field manager", () => {
    expect(problemWith()).toMatch(/^spec\.data: .*null$/);
  });
});

describe("a worker in container mode", () => {
  const pod = (containers: Record<string, boolean>, labels: Record<string, string> = DISCOVERY_LABELS) =>
    aPod("p", "192.0.2.7", { labels, containers, ready: false });
  const metadata = ["p", "p-engine-0"].map((name) => workerMetadata(name, { owner: "p-pod" }));

  it("is one ready container, whatever its pod's condition, and `main` has the pod's name", () => {
    const { source, records, news } = syncedRig("workers", { workersMode: "container" });
    source.put(pod({ main: true, "engine-0": true }), ...metadata);
    expect(records().map(({ name, worker }) => [name, worker.pod, worker.container])).toEqual([
      ["p", "p", "main"],
      ["p-engine-0", "p", "engine-0"],
    ]);
    news();
    source.put(pod({ main: true, "engine-0": false }));
    expect(news()).toEqual(["-p-engine-0"]);
  });

  it("needs every label of the selector", () => {
    const { source, news } = syncedRig("workers", { workersMode: "container", workersSelector: "a=1,b=2" });
    source.put(pod({ main: true }, { b: "2" }), ...metadata);
    expect(news()).toEqual([]);
    source.put(pod({ main: true }, { a: "1", b: "2" }));
    expect(news()).toEqual(["+p"]);
  });
});

it("joins one record, and announces one, when one of 5,000 workers turns unready", () => {
  const { source, news, joined } = syncedRig("workers");
  const slices = Array.from({ length: 50 }, (_, slice) => Array.from({ length: 100 }, (_, at) => `w-${slice}-${at}`));
  source.put(
    ...slices.map((pods, at) => aSlice(`s-${at}`, pods)),
    ...slices.flat().map((name) => workerMetadata(name)),
  );
  expect(news()).toHaveLength(5_000);

  joined.length = 0;
  source.put(
    aSlice(
      "s-7",
      (slices[7] ?? []).map((name) => ({ name, ready: name !== "w-7-3" })),
    ),
  );
  expect([joined, news()]).toEqual([["w-7-3"], ["-w-7-3"]]);
});
