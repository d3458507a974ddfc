import { z } from "zod";
import { retry } from "../../internal/async/retry.ts";
import {
  type LocalNatsServer,
  type NatsServerOptions,
  startNatsServer,
} from "../../internal/local-servers/nats-server.ts";
import { freePort, LOOPBACK } from "../../internal/local-servers/ports.ts";
import { pollUntil, readStatusPage } from "../../internal/local-servers/server-process.ts";

const JOIN_TIMEOUT_MS = 5_000;
const MAX_CLUSTER_STARTS = 5;

/** Only JetStream's leader lists replicas. */
const jszSchema = z.object({ meta_cluster: z.object({ replicas: z.array(z.unknown()).optional() }) });

export interface NatsClusterOptions extends NatsServerOptions {
  /** Whether nodes tell clients each other's addresses, which leads them past any proxy. On by default. */
  readonly advertise?: boolean;
}

export interface LocalNatsCluster {
  readonly nodes: readonly LocalNatsServer[];
  readonly urls: string[];
  close(): Promise<void>;
}

/**
 * Starts three nodes, and resolves once JetStream has a leader that counts the other two as its peers. On nats-server
 * 2.10 about one new cluster in thirty leaves a healthy node out for good, so such a cluster is made again.
 */
export function startNatsCluster(options: NatsClusterOptions = {}): Promise<LocalNatsCluster> {
  let started: LocalNatsCluster | undefined;
  const start = async (): Promise<LocalNatsCluster> => {
    const cluster = await startNodes(options);
    started = cluster;
    await pollUntil("all three nodes to join JetStream", () => hasAllPeers(cluster), JOIN_TIMEOUT_MS);
    return cluster;
  };
  return retry(start, {
    async onFailure(error, { attempt }) {
      await started?.close();
      if (!started || attempt === MAX_CLUSTER_STARTS) throw error;
      started = undefined;
    },
  });
}

async function hasAllPeers({ nodes }: LocalNatsCluster): Promise<boolean> {
  const pages = await Promise.all(nodes.map((node) => readStatusPage(`${node.monitorUrl}/jsz`)));
  return pages.some((page) => jszSchema.parse(JSON.parse(page)).meta_cluster.replicas?.length === nodes.length - 1);
}

async function startNodes(options: NatsClusterOptions): Promise<LocalNatsCluster> {
  const routePorts = [await freePort(), await freePort(), await freePort()];
  const routes = routePorts.map((port) => `"nats://${LOOPBACK}:${port}"`).join(", ");
  const quiet = options.advertise === false ? ", no_advertise: true" : "";
  const nodes: LocalNatsServer[] = [];
  const close = async (): Promise<void> => void (await Promise.all(nodes.map((node) => node.close())));
  try {
    for (const [index, port] of routePorts.entries()) {
      const membership = `cluster { name: local, listen: "${LOOPBACK}:${port}", routes: [${routes}]${quiet} }`;
      nodes.push(await startNatsServer(options, `node-${index}`, membership));
    }
    await pollUntil("the NATS cluster to elect a leader", () =>
      Promise.all(nodes.map((node) => readStatusPage(`${node.monitorUrl}/healthz`))).then(Boolean, () => false),
    );
  } catch (error) {
    await close();
    throw error;
  }
  return { nodes, urls: nodes.map((node) => node.url), close };
}
