import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { retry } from "../async/retry.ts";
import { temporaryDirectory } from "./leftovers.ts";
import { freePort, LOOPBACK } from "./ports.ts";
import { findProgram } from "./programs.ts";
import { pollUntil, readStatusPage, ServerProcess } from "./server-process.ts";

const JOIN_TIMEOUT_MS = 5_000;
const MAX_CLUSTER_STARTS = 5;

/** Only JetStream's leader lists replicas. */
const jszSchema = z.object({ meta_cluster: z.object({ replicas: z.array(z.unknown()).optional() }) });

export interface NatsServerOptions {
  /** Further lines of the configuration file: accounts, TLS, limits. */
  readonly config?: string;
  /** On by default. */
  readonly jetstream?: boolean;
  /** The path of the nats-server to run, in place of the one that `findProgram` gives. */
  readonly program?: string;
}

export interface NatsClusterOptions extends NatsServerOptions {
  /** Whether nodes tell clients each other's addresses, which leads them past any proxy. On by default. */
  readonly advertise?: boolean;
}

export interface LocalNatsServer {
  readonly name: string;
  readonly url: string;
  readonly port: number;
  /** The root of the monitoring pages, such as `/connz` and `/jsz`. */
  readonly monitorUrl: string;
  readonly storeDirectory: string;
  readonly process: ServerProcess;
  /** Restarts on the same port. It keeps its data unless told to `wipe` it; `config` replaces the further lines. */
  restart(changes?: { readonly wipe?: boolean; readonly config?: string }): Promise<void>;
  /** Ends the server and removes its data. */
  close(): Promise<void>;
}

export interface LocalNatsCluster {
  readonly nodes: readonly LocalNatsServer[];
  readonly urls: string[];
  close(): Promise<void>;
}

export function startNatsServer(options: NatsServerOptions = {}): Promise<LocalNatsServer> {
  return startNode("local", "", options);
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
      nodes.push(await startNode(`node-${index}`, membership, options));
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

async function startNode(name: string, membership: string, options: NatsServerOptions): Promise<LocalNatsServer> {
  const program = options.program ?? (await findProgram("nats-server"));
  const directory = await temporaryDirectory("nats");
  const configFile = join(directory.path, "nats.conf");
  const storeDirectory = join(directory.path, "store");
  const port = await freePort();
  const monitorAddress = `${LOOPBACK}:${await freePort()}`;

  const configure = (furtherLines = ""): Promise<void> => {
    const lines = [
      `server_name: ${name}`,
      `listen: "${LOOPBACK}:${port}"`,
      `http: "${monitorAddress}"`,
      options.jetstream === false ? "" : `jetstream { store_dir: ${JSON.stringify(storeDirectory)} }`,
      membership,
      furtherLines,
    ];
    return writeFile(configFile, `${lines.join("\n")}\n`);
  };
  // This reads the log, since in a cluster /healthz waits for the other nodes.
  const server: ServerProcess = new ServerProcess(program, ["--config", configFile], async () =>
    server.output.includes("Server is ready"),
  );
  const close = async (): Promise<void> => {
    await server.stop("SIGKILL");
    await directory.remove();
  };
  const restart: LocalNatsServer["restart"] = async ({ wipe, config } = {}) => {
    await server.stop();
    if (wipe) await rm(storeDirectory, { recursive: true, force: true });
    if (config !== undefined) await configure(config);
    await server.start();
  };

  try {
    await configure(options.config);
    await server.start();
  } catch (error) {
    await close();
    throw error;
  }
  const url = `nats://${LOOPBACK}:${port}`;
  return { name, url, port, monitorUrl: `http://${monitorAddress}`, storeDirectory, process: server, restart, close };
}
