import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pollUntil } from "../../../internal/local-servers/server-process.ts";
import { connect } from "../../../src/client/index.ts";
import { Child, pathOf } from "../child.ts";
import { INFORMERS, OURS } from "../contenders.ts";
import { type Contents, Playback } from "../playback.ts";
import { nodeOf, POD_KINDS, podName, podOf } from "../pods.ts";
import type { Bench, Scenario } from "../scenario.ts";
import { now, Stream } from "../stream.ts";

const DECLARE = {
  pods: {
    from: "v1/Pod",
    fields: ["spec.nodeName", "status.phase", "status.podIP"],
    join: { node: { from: "v1/Node", name: "spec.nodeName", fields: ["metadata.labels"] } },
  },
};
const HEARTBEATS_PER_NODE = 10;
const LIMIT_MS = 300_000;

interface Cluster {
  readonly pods: number;
  readonly nodes: number;
  readonly playback: Playback;
  readonly kubeconfig: string;
}

/**
 * 100,000 pods in 1,000 namespaces, and 2,000 nodes. contractbus is timed until every record is stored, and the
 * informers of `test/bench/peers/informers.js` until they have listed; they drop `managedFields`. Memory is the peak
 * resident size until then. Each node then sends 10 heartbeats, and one gets a label, whose records stop the clock.
 * Every record's node is checked.
 */
export const podsWithNodes: Scenario = async (bench) => {
  const [pods, nodes] = [bench.sized(100_000), bench.sized(2_000)];
  const playback = await Playback.start(contentsOf(pods, nodes), POD_KINDS);
  const cluster = { pods, nodes, playback, kubeconfig: join(bench.directory, "kubeconfig-pods") };
  await writeFile(cluster.kubeconfig, playback.kubeconfig);
  try {
    for (let round = 0; round < bench.rounds; round++) {
      await measureBus(bench, cluster);
      if (bench.withLimit) await measureInformers(bench, cluster);
    }
  } finally {
    playback.close();
  }
};

function contentsOf(pods: number, nodes: number): Contents {
  const encode = (object: object): Buffer => Buffer.from(`,${JSON.stringify(object)}`);
  const items: Record<string, Buffer[]> = {
    pods: Array.from({ length: pods }, (_, index) => encode(podOf(index, nodes))),
    nodes: Array.from({ length: nodes }, (_, index) => encode(nodeOf(index, 1))),
  };
  console.error(`  A pod has ${items.pods?.[0]?.length} bytes, and a node ${items.nodes?.[0]?.length}`);
  return {
    page(plural, first, limit) {
      const all = items[plural] ?? [];
      const page = all.slice(first, first + limit);
      return { items: Buffer.concat(page).subarray(1), version: pods, remaining: all.length - first - page.length };
    },
  };
}

async function measureBus(bench: Bench, { pods, nodes, playback, kubeconfig }: Cluster): Promise<void> {
  const settings = join(bench.directory, "pods.json");
  await writeFile(settings, JSON.stringify({ declare: DECLARE }));
  const stream = await Stream.start(bench.nats.program);
  const startedAt = now();
  const child = new Child(OURS, [...bench.ours.command(kubeconfig, stream.server.url), "--config", settings]);
  try {
    bench.record("joinStart", OURS, ((await stream.reached(pods, child.checkRunning)) - startedAt) / 1_000);
    bench.record("joinMemory", OURS, child.peakMegabytes);
    await pollUntil("the bus to watch", async () => playback.isWatched);

    // A label of the first node changes last, so its pods' records show that every heartbeat has been read.
    const heartbeats = nodes * HEARTBEATS_PER_NODE;
    const changes = Array.from({ length: heartbeats }, (_, index) => nodeOf(index % nodes, pods + 1 + index));
    const chunks = chunksOf([...changes, nodeOf(0, pods + 1 + heartbeats, { draining: "true" })]);
    const onFirstNode = Math.ceil(pods / nodes);
    const sentAt = now();
    playback.play({ plural: "nodes", chunks });
    const endedAt = await stream.reached(pods + onFirstNode, child.checkRunning);
    await checkRecords(stream, pods, nodes);
    bench.record("heartbeats", OURS, (heartbeats / (endedAt - sentAt)) * 1_000);
    bench.record("heartbeatWrites", OURS, (await stream.written()) - pods - onFirstNode);
  } finally {
    await child.stop("SIGTERM");
    await stream.close();
  }
}

/** As the chunks of an HTTP response. */
function chunksOf(nodes: readonly object[]): Buffer {
  const lines = nodes.map(
    (node) => `${JSON.stringify({ type: "MODIFIED", object: { kind: "Node", apiVersion: "v1", ...node } })}\n`,
  );
  return Buffer.concat(lines.map((line) => Buffer.from(`${line.length.toString(16)}\r\n${line}\r\n`)));
}

async function checkRecords(stream: Stream, pods: number, nodes: number): Promise<void> {
  const client = await connect({ servers: stream.server.url });
  const records = await client.workspaces("**").topic("pods").list({ timeoutMs: LIMIT_MS }).finally(client.close);
  const byName = new Map(records.map((record) => [record.name, record]));
  assert.equal(byName.size, pods);
  for (let index = 0; index < pods; index++) {
    const { labels } = nodeOf(index % nodes, 1, index % nodes === 0 ? { draining: "true" } : {}).metadata;
    assert.deepEqual(Object(byName.get(podName(index))?.joined.node).metadata.labels, labels);
  }
}

async function measureInformers(bench: Bench, { pods, nodes, kubeconfig }: Cluster): Promise<void> {
  const startedAt = now();
  const child = new Child(INFORMERS, [
    process.execPath,
    "--max-old-space-size=8192",
    pathOf("peers/informers.js"),
    kubeconfig,
  ]);
  try {
    const isHolding = async (): Promise<boolean> => child.output.includes(`holding ${pods} pods and ${nodes} nodes`);
    await pollUntil("the informers to list", () => Promise.resolve(child.checkRunning()).then(isHolding), LIMIT_MS);
    bench.record("joinStart", INFORMERS, (now() - startedAt) / 1_000);
    bench.record("joinMemory", INFORMERS, child.peakMegabytes);
  } finally {
    await child.stop();
  }
}
