import { setTimeout as delay } from "node:timers/promises";
import { contractCrds } from "../../../api/crds.ts";
import { CONTRACT_API_VERSION } from "../../../api/resources.ts";
import { type LocalApiServer, startApiServer } from "../../../internal/local-servers/api-server.ts";
import type { Manifest } from "../../../internal/local-servers/kube-admin.ts";
import { pollUntil } from "../../../internal/local-servers/server-process.ts";
import { Child } from "../child.ts";
import { type Bridge, LIMIT } from "../contenders.ts";
import { SOURCE, workspaceOf } from "../input.ts";
import { contractObject, eventObject } from "../objects.ts";
import { percentile } from "../results.ts";
import type { Bench, Scenario } from "../scenario.ts";
import { Stream } from "../stream.ts";
import { withReader } from "./reading.ts";

const WRITES_A_SECOND = 200;
/** Enough for Node to have compiled the path of a write. */
const WARM_UP_WRITES = 2_000;
const NAMESPACE = "default";

interface Cluster {
  readonly server: LocalApiServer;
  readonly events: readonly Manifest[];
}

/**
 * 200 status writes a second, 1,000 in each run after a warm-up of 2,000. Every write must arrive. It is timed from
 * just before the request until a subscriber in another process has it. That subscriber is the contractbus client, or
 * a bare consumer for a peer.
 */
export const latency: Scenario = async (bench) => {
  const server = await startApiServer({ name: SOURCE });
  try {
    const cluster = { server, events: await populate(server) };
    for (let round = 0; round < bench.rounds; round++) {
      for (const bridge of await bench.bridges()) await throughBridge(bench, cluster, bridge);
      await withReader(async (reader) => {
        await reader.call("followWatch", server.access, `/apis/${CONTRACT_API_VERSION}/contractevents`);
        await measure(bench, cluster, LIMIT, reader);
      });
    }
  } finally {
    await server.close();
  }
};

/** An event for each write of a second, so that no two writes to one can merge. */
async function populate({ admin }: LocalApiServer): Promise<Manifest[]> {
  const create = ({ metadata: { name, labels }, ...object }: ReturnType<typeof eventObject | typeof contractObject>) =>
    admin.create({ ...object, metadata: { name, labels } });
  const identity = (name: string) => ({ namespace: NAMESPACE, name, version: 1 });
  for (const crd of contractCrds("Namespaced")) await admin.installCrd(crd);
  await create(contractObject(identity("render")));
  return Promise.all(
    Array.from({ length: WRITES_A_SECOND }, (_, index) => create(eventObject(identity(`in-key-${index}`), "render"))),
  );
}

async function throughBridge(bench: Bench, cluster: Cluster, bridge: Bridge): Promise<void> {
  const stream = await Stream.start(bench.nats.program);
  const { url } = stream.server;
  const child = new Child(bridge.name, bridge.command(cluster.server.kubeconfig, url));
  try {
    await withReader(async (reader) => {
      await stream.reached(cluster.events.length + 1, child.checkRunning);
      if (bridge === bench.ours) await reader.call("followClient", url, workspaceOf(NAMESPACE));
      else await reader.call("followStream", url, "contractbus.state.*.events.>");
      await measure(bench, cluster, bridge.name, reader);
    });
  } finally {
    await child.stop();
    await stream.close();
  }
}

/** Writes keep to their schedule whatever the answers do. Every timed one must arrive, the last of each event too. */
async function measure(bench: Bench, { server, events }: Cluster, name: string, reader: Child): Promise<void> {
  const stamps: string[] = [];
  const writes: Promise<unknown>[] = [];
  const startedAt = performance.now();
  const warmUp = bench.sized(WARM_UP_WRITES);
  for (let count = 0; count < warmUp + bench.sized(1_000); count++) {
    await delay(Math.max(0, startedAt + (count * 1_000) / WRITES_A_SECOND - performance.now()));
    const message = String(process.hrtime.bigint());
    if (count >= warmUp) stamps.push(message);
    writes.push(server.admin.patchStatus(events[count % events.length] as Manifest, { message }));
  }
  await Promise.all(writes);
  let delays: number[] = [];
  await pollUntil(`every write to arrive through ${name}`, async () => {
    delays = await reader.call("delays", stamps);
    return delays.length === stamps.length;
  });
  bench.record("latencyP50", name, percentile(delays, 0.5));
  bench.record("latencyP99", name, percentile(delays, 0.99));
}
