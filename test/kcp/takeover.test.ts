import { expect, test } from "vitest";
import { record, streamOf } from "../bus/harness.ts";
import { boundWorkspace, PROVIDER, publishedBusOn } from "../kube/kcp/test-kcp.ts";
import { anEvent } from "../support/index.ts";
import { PATIENCE_MS, SLICE, startRealKcp } from "./real-kcp.ts";

const PARTITION = {
  apiVersion: "topology.kcp.io/v1alpha1",
  kind: "Partition",
  metadata: { name: "nowhere" },
  spec: { selector: { matchLabels: { region: "nowhere" } } },
};

test("a new leader tells a shard that is unlisted from one that is unbound", { timeout: 5 * PATIENCE_MS }, async () => {
  const kcp = await startRealKcp();
  const path = await boundWorkspace(kcp, "root:tenant", anEvent("key"));
  const { nats, bus, client, start } = await publishedBusOn(kcp);
  const seen = record(client.workspace(path).events);
  await expect.poll(seen.names, { timeout: PATIENCE_MS }).toEqual(["key"]);
  await bus.close();
  const stream = await streamOf(nats);
  const sequence = await stream.lastSequence();

  // kcp empties a slice that is invalid, and a shard outside the Partition does not add its endpoint again.
  const admin = kcp.admin(PROVIDER);
  const slice = () => expect.poll(() => admin.get(SLICE), { timeout: PATIENCE_MS });
  await kcp.setPartition("nowhere");
  await slice().not.toHaveProperty("status.endpoints");
  await admin.create(PARTITION);
  await slice().toHaveProperty("status.shardSelector", "region=nowhere");
  await slice().not.toHaveProperty("status.endpoints");

  const second = await start();
  expect(await client.workspace(path).events.list()).toMatchObject([{ name: "key" }]);
  expect(await stream.lastSequence()).toBe(sequence);
  await second.close();

  await kcp.setPartition(null);
  await kcp.unbind(path);
  await slice().not.toHaveProperty("status.endpoints");
  await start();
  await expect.poll(seen.names).toEqual([]);
});
