import { expect, it } from "vitest";
import { connect } from "../../src/client/index.ts";
import { setUp, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { captureLogs, closedAfter, eventually, freshWorkspace, privateNats } from "../support/index.ts";

const failure = (message: RegExp) => ({ code: "unavailable", message: expect.stringMatching(message) });

it("a write to a source with no leader is refused by the leader of another", async () => {
  const [{ kubeconfig, namespace }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
  const options = { kubeconfig, nats: { servers: nats.url }, allowWrites: true, namespaces: [namespace] };
  const [east] = await Promise.all(["east", "west"].map((clusterName) => startedBus({ ...options, clusterName })));
  const { events } = closedAfter(await connect({ servers: nats.url })).workspace(`east/${namespace}`);
  await events.create({ name: "before", spec: {} });
  await east.close();
  await expect(events.create({ name: "after", spec: {} })).rejects.toMatchObject(failure(/source has no leader/));
});

it("a leader that closes finishes a write that NATS has given it", async () => {
  const { bus, nats, workspace } = await setUp("remote", { allowWrites: true, leaseTtlMs: 120_000 });
  const { connection } = await streamOf(nats);
  const reply = connection.request(subjects.command(workspace, "apply"), '{"name": "e", "spec": {}}', {
    timeout: 15_000,
  });
  await connection.flush();
  await bus.close();
  expect((await reply).json()).toMatchObject({ event: { metadata: { name: "e" } } });
});

it("a write says why it was not made, when no leader runs and when NATS is away", async () => {
  const nats = await privateNats();
  const logs = captureLogs();
  const { events } = closedAfter(await connect({ servers: nats.url, logger: logs.logger })).workspace("eu-1/a");
  await expect(events.delete({ name: "e" })).rejects.toMatchObject(failure(/not made.*no leader/));
  await nats.process.stop();
  await eventually(() => logs.matching(/lost the connection/).length > 0);
  await expect(events.delete({ name: "e" })).rejects.toMatchObject(failure(/not made.*connection to NATS is down/));
});

it("a write waits for a leader that answers for the status before it takes writes, and reaches it once", async () => {
  const nats = await privateNats();
  const { connection: leader } = await streamOf(nats);
  const taken = [];
  leader.subscribe(subjects.status(), {
    max: 1,
    callback(_, question) {
      leader.subscribe(subjects.allCommands, {
        callback: (_, write) => void (taken.push(write.json()) && write.respond("{}")),
      });
      question.respond(JSON.stringify({ synced: false, reason: "starting" }));
    },
  });
  await leader.flush();
  await closedAfter(await connect({ servers: nats.url }))
    .workspace("eu-1/a")
    .events.delete({ name: "e" });
  expect(taken).toEqual([{ name: "e" }]);
});
