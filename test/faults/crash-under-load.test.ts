// After this crash, nats-server 2.9 usually holds some records that it cannot find by their subject.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { CONTRACT_API_VERSION, CONTRACT_EVENTS } from "../../api/resources.ts";
import { startedBus } from "../bus/harness.ts";
import { cleanUp, closedAfter, eventually, privateNats, tempFile } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";

const RECORDS = 20_000;

/** Stands in for kube-apiserver, which takes too few writes a second. */
async function busyCluster() {
  const versions = Array<number>(RECORDS).fill(1);
  let latest = 1;
  const watches = new Set();
  const event = (index) => ({
    apiVersion: CONTRACT_API_VERSION,
    kind: CONTRACT_EVENTS.kind,
    metadata: { name: `e${index}`, namespace: "ns", uid: `u${index}`, resourceVersion: String(versions[index]) },
    spec: { ciphertext: "x".repeat(800) },
  });
  const server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://cluster");
    const isEvents = pathname.endsWith(CONTRACT_EVENTS.plural);
    response.setHeader("content-type", "application/json");
    if (searchParams.has("watch")) {
      if (isEvents) watches.add(response.on("close", () => watches.delete(response)));
      // This server keeps no history, so a watch from an older version is told to list again.
      if (isEvents && Number(searchParams.get("resourceVersion")) < latest) response.statusCode = 410;
      return response.statusCode === 410 ? response.end("{}") : response.flushHeaders();
    }
    const resources = ["contractevents", "computecontracts"].map((name) => ({ name, namespaced: true }));
    const items = isEvents ? versions.map((_, index) => event(index)) : [];
    response.end(
      JSON.stringify({
        kind: "APIResourceList",
        resources,
        items,
        metadata: { resourceVersion: String(latest), uid: "cluster" },
      }),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close().closeAllConnections());
  const config = {
    "current-context": "busy",
    contexts: [{ name: "busy", context: { cluster: "busy" } }],
    clusters: [{ name: "busy", cluster: { server: `http://127.0.0.1:${server.address().port}` } }],
  };
  const change = (index) => {
    versions[index] = ++latest;
    for (const watch of watches) watch.write(`${JSON.stringify({ type: "MODIFIED", object: event(index) })}\n`);
  };
  return { kubeconfig: await tempFile("kubeconfig", JSON.stringify(config)), versions, change };
}

test("the bus recovers from a crash of NATS under a thousand changes a second", { timeout: 300_000 }, async () => {
  const [{ kubeconfig, versions, change }, nats] = await Promise.all([busyCluster(), privateNats()]);
  await startedBus({ kubeconfig, topics: ["events"], nats: { servers: nats.url } });
  for (let batch = 0; batch < 300; batch++) {
    for (let count = 0; count < 20; count++) change(Math.floor(Math.random() * RECORDS));
    // This sets the pace of the load. Nothing is waited for.
    await delay(20);
  }
  await nats.process.stop("SIGKILL");
  for (let index = 0; index < RECORDS; index++) change(index);
  await nats.process.start();

  const { events } = closedAfter(await connectToStream({ servers: nats.url })).workspace("busy/ns");
  await eventually(async () => {
    const listed = await events.list();
    const behind = listed.filter(
      ({ name, event }) => Number(event.metadata.resourceVersion) !== versions[name.slice(1)],
    );
    expect([listed.length, behind.length]).toEqual([RECORDS, 0]);
  }, 120_000);
});
