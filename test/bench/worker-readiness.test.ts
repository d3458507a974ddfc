import PQueue from "p-queue";
import { expect, it } from "vitest";
import { record, setUp, streamOf } from "../bus/harness.ts";
import { aSlice, workerMetadata, workerMetadataCrd } from "../discovery/builders.ts";
import { eventually, freshWorkspace } from "../support/index.ts";

it("publishes one message when one of 5,000 workers turns unready", { timeout: 600_000 }, async () => {
  const place = await freshWorkspace();
  await place.admin.installCrd(workerMetadataCrd());
  const slices = Array.from({ length: 50 }, (_, slice) => Array.from({ length: 100 }, (_, at) => `w-${slice}-${at}`));
  const objects = slices.flatMap((pods, at) => [aSlice(`s-${at}`, pods), ...pods.map((pod) => workerMetadata(pod))]);
  await new PQueue({ concurrency: 16 }).addAll(objects.map((object) => () => place.admin.create(object)));

  const { admin, ws, nats } = await setUp("remote", { topics: ["workers"] }, place);
  const stream = await streamOf(nats);
  const seen = record(ws.workers);
  await seen.subscription.synced;
  expect(seen.names()).toHaveLength(5_000);
  const before = await stream.lastSequence();

  const pods = (slices[7] ?? []).map((name) => ({ name, ready: name !== "w-7-3" }));
  await admin.apply(aSlice("s-7", pods));
  await eventually(() => seen.changes().length > 5_000);
  expect(await ws.workers.list()).toHaveLength(4_999);
  expect([seen.story().slice(5_000), (await stream.lastSequence()) - before]).toEqual([["synced", "-w-7-3"], 1]);
});
