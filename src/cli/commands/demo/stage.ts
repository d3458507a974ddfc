import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { join } from "node:path";
import { parse } from "yaml";
import { contractCrds } from "../../../../api/crds.ts";
import { namespaceWorkspace } from "../../../../api/workspaces.ts";
import { type LocalApiServer, startApiServer } from "../../../../internal/local-servers/api-server.ts";
import type { Manifest } from "../../../../internal/local-servers/kube-admin.ts";
import { temporaryDirectory } from "../../../../internal/local-servers/leftovers.ts";
import { startNatsServer } from "../../../../internal/local-servers/nats-server.ts";
import { LOOPBACK } from "../../../../internal/local-servers/ports.ts";
import { type Bus, type BusClient, connect, createBus, type TopicDeclaration } from "../../../index.ts";
import { createLogger } from "../../output/log.ts";

export const CLUSTER_NAME = "demo";

const PODS_WITH_NODES: TopicDeclaration = {
  from: "v1/Pod",
  fields: ["status.phase"],
  join: { node: { from: "v1/Node", name: "spec.nodeName", fields: ["metadata.labels"] } },
};

/** Everything that the demo runs: the servers, a bus between them, and a connection for subscribers. */
export interface Stage {
  readonly cluster: LocalApiServer;
  readonly natsUrl: string;
  /** This client has no cluster credentials. */
  readonly client: BusClient;
  /** A temporary directory for the files that the user can try things with. */
  readonly directory: string;
  startBus(): Promise<void>;
  stopBus(): Promise<void>;
  /** Gives its URL. It lets in anybody on this machine. */
  startGateway(): Promise<string>;
  close(): Promise<void>;
}

/** Starts the servers, but not the bus or the gateway. */
export async function openStage(onProgress: (step: string) => void): Promise<Stage> {
  let bus: Bus | undefined;
  const stopBus = async (): Promise<void> => bus?.close();
  const closings: (() => Promise<void>)[] = [];
  const close = async (): Promise<void> => {
    for (const closing of closings.toReversed()) await closing();
  };
  try {
    onProgress("Starting etcd, kube-apiserver and nats-server, on loopback and with temporary data");
    const directory = await temporaryDirectory("demo");
    closings.push(directory.remove);
    const cluster = await startApiServer({ name: CLUSTER_NAME });
    closings.push(cluster.close);
    const nats = await startNatsServer();
    closings.push(nats.close, stopBus);
    const client = await connect({ servers: nats.url });
    closings.push(() => client.close());
    onProgress("Installing the CRDs");
    for (const crd of [...contractCrds("Namespaced"), await workerMetadataCrd()]) await cluster.admin.installCrd(crd);
    const startBus = async (): Promise<void> => {
      bus = createBus({
        kubeconfig: cluster.kubeconfig,
        topics: ["events", "contracts", "workers"],
        declare: { pods: PODS_WITH_NODES },
        nats: { servers: nats.url },
        allowWrites: true,
        logger: createLogger("warn", "text"),
      });
      await bus.start();
    };
    const startGateway = async (): Promise<string> => {
      // The story does not need it, so it is loaded only now.
      const { startGateway } = await import("../../../gateway/gateway.ts");
      const gateway = await startGateway({
        listen: { host: LOOPBACK, port: 0 },
        nats: { servers: nats.url },
        logger: createLogger("warn", "text"),
      });
      closings.push(() => gateway.close());
      return gateway.url;
    };
    return { cluster, natsUrl: nats.url, client, directory: directory.path, startBus, stopBus, startGateway, close };
  } catch (error) {
    await close();
    throw error;
  }
}

export function workspaceOf(namespace: string): string {
  return namespaceWorkspace(CLUSTER_NAME, namespace);
}

async function workerMetadataCrd(): Promise<Manifest> {
  const manifest = createRequire(import.meta.url).resolve("contractbus/package.json");
  return parse(await readFile(join(manifest, "../deploy/stand-ins/dynamoworkermetadatas.yaml"), "utf8"));
}
