import { readFile } from "node:fs/promises";
import { parse } from "yaml";
import { contractCrds } from "../../../../api/crds.ts";
import { type LocalApiServer, startApiServer } from "../../../../internal/local-servers/api-server.ts";
import type { Manifest } from "../../../../internal/local-servers/kube-admin.ts";
import { temporaryDirectory } from "../../../../internal/local-servers/leftovers.ts";
import { startNatsServer } from "../../../../internal/local-servers/nats-server.ts";
import { type Bus, type BusClient, connect, createBus } from "../../../index.ts";
import { createLogger } from "../../output/log.ts";

const CLUSTER_NAME = "demo";

type Closing = () => Promise<void>;

/** All that the demo runs: the servers, a bus between them, and a connection for subscribers. */
export class Stage {
  readonly cluster: LocalApiServer;
  readonly natsUrl: string;
  /** Has no cluster credentials. */
  readonly client: BusClient;
  /** For files to try things with. */
  readonly directory: string;
  readonly #closings: Closing[];
  #bus: Bus | undefined;

  private constructor(parts: Pick<Stage, "cluster" | "natsUrl" | "client" | "directory">, closings: Closing[]) {
    this.cluster = parts.cluster;
    this.natsUrl = parts.natsUrl;
    this.client = parts.client;
    this.directory = parts.directory;
    this.#closings = closings;
  }

  /** The bus is not started yet. */
  static async open(onProgress: (step: string) => void): Promise<Stage> {
    const closings: Closing[] = [];
    try {
      onProgress("Starting etcd, kube-apiserver and nats-server, on loopback and with temporary data");
      const directory = await temporaryDirectory("demo");
      closings.push(directory.remove);
      const cluster = await startApiServer({ name: CLUSTER_NAME });
      closings.push(cluster.close);
      const nats = await startNatsServer();
      closings.push(nats.close);
      const client = await connect({ servers: nats.url });
      closings.push(() => client.close());
      onProgress("Installing the CRDs");
      for (const crd of [...contractCrds("Namespaced"), await workerMetadataCrd()]) await cluster.admin.installCrd(crd);
      return new Stage({ cluster, natsUrl: nats.url, client, directory: directory.path }, closings);
    } catch (error) {
      await closeAll(closings);
      throw error;
    }
  }

  workspaceOf(namespace: string): string {
    return `${CLUSTER_NAME}/${namespace}`;
  }

  async startBus(): Promise<void> {
    this.#bus = createBus({
      kubeconfig: this.cluster.kubeconfig,
      topics: ["events", "contracts", "workers"],
      nats: { servers: this.natsUrl },
      allowWrites: true,
      logger: createLogger("warn", "text"),
    });
    await this.#bus.start();
  }

  async stopBus(): Promise<void> {
    await this.#bus?.close();
  }

  async close(): Promise<void> {
    await this.client.close();
    await this.stopBus();
    await closeAll(this.#closings);
  }
}

async function closeAll(closings: readonly Closing[]): Promise<void> {
  for (const close of closings.toReversed()) await close();
}

async function workerMetadataCrd(): Promise<Manifest> {
  const file = new URL("deploy/stand-ins/dynamoworkermetadatas.yaml", import.meta.resolve("contractbus/package.json"));
  return parse(await readFile(file, "utf8"));
}
