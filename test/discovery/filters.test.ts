import { expect, it } from "vitest";
import { createTestBus } from "../../src/testing/index.ts";
import { closedAfter } from "../support/index.ts";
import { aSlice, aVllmPod, VLLM_LABELS, workerMetadata } from "./builders.ts";

const aWorkspace = () => closedAfter(createTestBus()).workspace("eu-1/inference");

it("the views of workers hold only the workers that match", async () => {
  const ws = aWorkspace();
  for (const object of [workerMetadata("a"), workerMetadata("b"), aSlice("s", ["a", "b"])]) ws.put(object);
  const options = { fields: "worker.pod=b" };
  expect(await ws.workers.endpoints().list(options)).toMatchObject([{ worker: "b" }]);
  expect((await ws.workers.endpoints().watch(options).next()).value).toMatchObject({ entry: { worker: "b" } });
  expect((await ws.workers.snapshots(options).next()).value.workers).toMatchObject([{ name: "b" }]);
  expect(() => ws.workers.snapshots({ labels: "a" })).toThrow("labels: a record of workers has no labels");
});

it("a registry holds a pod only while it matches", async () => {
  const ws = aWorkspace();
  const prefill = { labels: { ...VLLM_LABELS, "openfuyao.com/pdRole": "prefill" } };
  ws.put(aVllmPod("a", "10.0.0.1"));
  ws.put(aVllmPod("b", "10.0.0.2", prefill));
  const registry = await ws.engines.registry({ labels: "openfuyao.com/pdRole=decode" });
  expect([...registry.snapshot().vllmPods.keys()]).toEqual(["10.0.0.1"]);
  ws.put(aVllmPod("a", "10.0.0.1", prefill));
  await expect.poll(() => registry.pod("10.0.0.1")).toBeUndefined();
});
