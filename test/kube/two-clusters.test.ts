import { expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { allStored, record, startedBus, streamOf } from "../bus/harness.ts";
import {
  anEvent,
  closedAfter,
  eventually,
  freshWorkspace,
  kubeconfigFile,
  privateCluster,
  privateNats,
} from "../support/index.ts";

test("killing one of two API servers leaves the other's subscribers live, and its own records intact and stale", async () => {
  const [doomed, healthy, nats] = await Promise.all([privateCluster(), freshWorkspace(), privateNats()]);
  await Promise.all([doomed.admin.create(anEvent("kept")), healthy.admin.create(anEvent("before"))]);
  const bus = await startedBus({
    kubeconfig: await kubeconfigFile({ eu: doomed.access, us: healthy.cluster.access }),
    allContexts: true,
    workspaces: ["eu/default", `us/${healthy.namespace}`],
    nats: { servers: nats.url },
  });
  const remote = closedAfter(await connect({ servers: nats.url }));
  const dead = [bus, remote].map((client) => record(client.workspace("eu/default").events));
  const live = [bus, remote].map((client) => record(client.workspace(`us/${healthy.namespace}`).events));
  await Promise.all([...dead, ...live].map(({ until }) => until("synced")));
  const storyBefore = [...dead, ...live].map(({ story }) => story().length);
  const since = () => [...dead, ...live].map(({ story }, index) => story().slice(storyBefore[index]));

  await doomed.process.stop("SIGKILL");
  await Promise.all(dead.map(({ until }) => until("stale", "source-down")));
  await healthy.admin.create(anEvent("after"));
  await eventually(() =>
    expect(since()).toEqual([["stale:source-down"], ["stale:source-down"], ["+after"], ["+after"]]),
  );

  const late = record(remote.workspace("eu/default").events);
  await late.until("stale", "source-down");
  await eventually(() => expect([...dead, late].map(({ names }) => names())).toEqual([["kept"], ["kept"], ["kept"]]));
  const stream = await streamOf(nats);
  await allStored(bus);
  const sequence = await stream.lastSequence();

  await doomed.process.start();
  await Promise.all(dead.map(({ until }) => until("synced")));
  expect(dead.map(({ changes }) => changes().length)).toEqual([1, 1]);
  expect(await stream.lastSequence()).toBe(sequence);
});
