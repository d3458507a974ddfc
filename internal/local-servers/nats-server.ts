import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { temporaryDirectory } from "./leftovers.ts";
import { freePort, LOOPBACK } from "./ports.ts";
import { findProgram } from "./programs.ts";
import { ServerProcess } from "./server-process.ts";

export interface NatsServerOptions {
  /** Further lines of the configuration file: accounts, TLS, limits. */
  readonly config?: string;
  /** On by default. */
  readonly jetstream?: boolean;
  /** The path of the nats-server to run, in place of the one that `findProgram` gives. */
  readonly program?: string;
  /** If given, a server that dies of a Go panic is started again, and this gets what it printed. */
  readonly onPanic?: (panic: string) => void;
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

/** `name` and `membership`, a line of the configuration file, make the server a node of a cluster. */
export async function startNatsServer(
  options: NatsServerOptions = {},
  name = "local",
  membership = "",
): Promise<LocalNatsServer> {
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
  const isReady = async (): Promise<boolean> => server.output.includes("Server is ready");
  const server = new ServerProcess(program, ["--config", configFile], isReady, options.onPanic);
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
