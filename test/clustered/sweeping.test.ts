import { expect, test } from "vitest";
import { record, streamOf, subjects } from "../bus/harness.ts";
import { placeOn } from "../jetstream/harness.ts";
import { eventually, privateNatsCluster, runCli } from "../support/index.ts";

test("no gone is swept while a group's node is away, and the group has its deletion after", async () => {
  const { nodes, urls } = await privateNatsCluster();
  const nats = { servers: urls };
  const { admin, a, newBus, remote, workspace } = await placeOn({}, { nats, streamReplicas: 3, goneTtlMs: 10_000 });
  const bus = newBus();
  await bus.start();
  const events = await remote();
  const founder = record(events, { group: "g" });
  await founder.subscription.synced;
  await founder.subscription.close();

  // With one copy, the group is silent for as long as its node is away, and not just until an election.
  const stream = await streamOf({ url: urls });
  const [{ config }] = (await stream.manager.consumers.list(subjects.stream).next()).filter(
    (info) => info.config.durable_name,
  );
  await stream.manager.consumers.delete(subjects.stream, config.name);
  const { cluster } = await stream.manager.consumers.add(subjects.stream, { ...config, num_replicas: 1 });
  const { process } = nodes.find(({ name }) => name === cluster.leader);
  await process.stop("SIGKILL");
  await admin.delete(a);

  const subject = subjects.state({ workspace, topic: "events", category: "c", name: "a" });
  const isRefused = () => /some consumers do not answer/.test(bus.readiness().sources[0].problems.sweep);
  await eventually(async () => isRefused() || (await stream.message(subject)) === null, 90_000);
  expect((await stream.message(subject))?.json().data.gone).toBe(true);
  await eventually(
    async () => expect((await runCli(["status", "--nats", urls.join()])).stderr).toMatch(/groups may be missing/),
    60_000,
  );

  await process.start();
  await eventually(async () => (await stream.message(subject)) === null, 90_000);
  const member = record(events, { group: "g" });
  await member.subscription.synced;
  expect(member.story()).toContain("stale:repairing");
});
