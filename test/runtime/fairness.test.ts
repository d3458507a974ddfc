// What one workspace's large objects and many records may cost the others, counted in work.
import { expect, test, vi } from "vitest";
import { ByteWindow, eachInSlices, TIME_SLICE_MS } from "../../internal/async/index.ts";
import { ReconcileQueue } from "../../internal/runtime/reconcile-queue.ts";
import { digestOf } from "../../internal/runtime/records.ts";
import { UniqueQueue } from "../../internal/runtime/unique-queue.ts";
import { aContract, anEvent, eventually } from "../support/index.ts";
import { drivenTopic, heapUsed } from "./driven-topic.ts";

const quietEvent = (name: string) => anEvent(name, "c", { metadata: { namespace: "quiet" } });
const largeContract = (cpus: number) => aContract("c", { spec: { cpus, vmName: "x".repeat(1_000_000) } });

test("a quiet workspace's change is announced at once, while another's contract reaches 5,000 records", async () => {
  const { put, state } = drivenTopic();
  for (let index = 0; index < 5_000; index++) put(anEvent(`e${index}`, "c"));
  const announced = [];
  state.listen({ changed: (_, { workspace }) => announced.push(workspace), healthChanged() {} });
  put(aContract("c"));
  put(quietEvent("q"));
  expect(announced.at(-1)).toBe("quiet");
  expect(announced.length).toBeLessThan(500);
  await eventually(() => announced.length === 5_001);
});

test("a hundred edits of a contract that arrive together mark its events once", async () => {
  const { put, putBatch, field } = drivenTopic();
  for (let index = 0; index < 1_000; index++) put(anEvent(`e${index}`, "c"));
  const marks = vi.spyOn(UniqueQueue.prototype, "add");
  putBatch(Array.from({ length: 100 }, (_, cpus) => aContract("c", { spec: { cpus } })));
  const { length } = marks.mock.calls;
  marks.mockRestore();
  expect(length).toBe(1_000);
  await eventually(() => field("e999", "contract")?.spec.cpus === 99);
});

test("a large contract is held and hashed once for all its events, and still changes each digest", async () => {
  const { put, state, field } = drivenTopic();
  const records = () => [...state.workspace("w").records.values()];
  for (let index = 0; index < 1_000; index++) put(anEvent(`e${index}`, "c"));
  const before = heapUsed();
  put(largeContract(1));
  await eventually(() => field("e999", "contract")?.spec.cpus === 1);
  const texts = new Set(records().map(({ fields }) => fields.contract));
  expect(texts.size).toBe(1);
  let textsMade = 0;
  for (const text of texts) text.toString = () => String(++textsMade);
  const digests = records().map((record) => digestOf(record));
  expect([textsMade, new Set(digests).size]).toEqual([0, 1_000]);
  expect(heapUsed() - before).toBeLessThan(20_000_000);

  put(largeContract(2));
  await eventually(() => state.workspace("w").unflushed === 0);
  expect(records().filter((record) => digests.includes(digestOf(record)))).toEqual([]);
});

test("a queue starts nothing while its window of bytes is full, and lanes then take turns at each key", async () => {
  const window = new ByteWindow(2_000_000);
  const started = [];
  const reconcile = (_, lane) => {
    window.take(lane === "large" ? 1_000_000 : 100);
    return new Promise(() => started.push(lane));
  };
  const queue = new ReconcileQueue({ concurrency: 512, quantum: 16, window, reconcile });
  for (let index = 0; index < 1_000; index++) queue.add(`large ${index}`, "large");
  await eventually(() => window.isFull);
  queue.add("quiet", "quiet");
  for (const count of [3, 4]) {
    window.release(1_000_000);
    await eventually(() => started.length >= count);
  }
  expect(started.slice(0, 4)).toEqual(["large", "large", "large", "quiet"]);
  expect(started.length).toBeLessThanOrEqual(5);
});

test("of many long loops, one goes on in each pass of the event loop", async () => {
  const [passes, loops] = [[], 4];
  let pass = 0;
  const counting = setInterval(() => pass++, 0);
  const work = (item) => {
    if (item > 0) passes.push(pass);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, TIME_SLICE_MS + 2);
  };
  await Promise.all(Array.from({ length: loops }, () => eachInSlices([0, 1, 2], work)));
  clearInterval(counting);
  expect(new Set(passes).size).toBe(2 * loops);
});
