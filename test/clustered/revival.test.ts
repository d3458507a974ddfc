import { expect, test } from "vitest";
import { record, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, freshWorkspace, privateNatsCluster } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";

/** Each lands on a node at random, so this many all but surely read every one. */
const NEWCOMERS = 20;

test.each(["follows", "leads"])(
  "a deleted record stays deleted after the crash of a node that %s the stream",
  async (role) => {
    const { kubeconfig, workspace, admin } = await freshWorkspace();
    const { nodes, urls } = await privateNatsCluster();
    const nats = { servers: urls };
    await startedBus({
      kubeconfig,
      workspaces: [workspace],
      topics: ["events"],
      nats,
      streamReplicas: 3,
      goneTtlMs: 1_000,
    });
    const { events } = closedAfter(await connectToStream(nats)).workspace(workspace);
    const stream = await streamOf({ url: urls });
    const seen = record(events);
    await admin.create(anEvent("kept", "c"));
    const doomed = await admin.create(anEvent("doomed", "c"));
    await eventually(() => seen.names().length === 2);
    await admin.delete(doomed);
    await eventually(async () => seen.names().length === 1 && (await stream.subjects()).length === 1);
    await eventually(async () => (await stream.info()).cluster.replicas.every(({ current }) => current));

    const { leader, replicas } = (await stream.info()).cluster;
    const name = role === "leads" ? leader : replicas[0].name;
    const { process } = nodes[Number(name.at(-1))];
    await process.stop("SIGKILL");
    await process.start();
    const peer = async () => (await stream.info()).cluster.replicas.find((replica) => replica.name === name);
    await eventually(async () => (await stream.info()).cluster.leader === name || (await peer()).current, 60_000);

    for (let count = 0; count < NEWCOMERS; count++) {
      expect((await events.list()).map((change) => change.name)).toEqual(["kept"]);
    }
    expect(seen.story().filter((item) => item.endsWith("doomed"))).toEqual(["+doomed", "-doomed"]);

    // A node that has refused the gone would store nothing after it either.
    await admin.create(anEvent("later", "c"));
    const probe = { filter_subject: `${subjects.bus}.state.*.events.c.later`, ack_policy: "none", num_replicas: 1 };
    await eventually(async () => {
      const { name: consumer, cluster, num_pending } = await stream.manager.consumers.add(subjects.stream, probe);
      await stream.manager.consumers.delete(subjects.stream, consumer);
      expect({ node: cluster.leader, num_pending }).toEqual({ node: name, num_pending: 1 });
    });
    expect(process.output).not.toContain("Resetting stream cluster state");
  },
);
