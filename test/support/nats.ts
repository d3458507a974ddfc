import { cp, rm } from "node:fs/promises";
import { type NatsServerOptions, startNatsServer } from "../../internal/local-servers/nats-server.ts";
import { closedAfter, tempDirectory } from "./cleanup.ts";
import { startNatsCluster } from "./nats-cluster.ts";

/** A panic is the server's fault and not the bus's, so the server is started again and the test goes on. */
function onPanic(panic: string): void {
  console.error(`nats-server crashed:\n${panic}`);
}

export async function privateNats(options?: NatsServerOptions) {
  return closedAfter(await startNatsServer({ onPanic, ...options }));
}

export async function privateNatsCluster(options?: NatsServerOptions) {
  return closedAfter(await startNatsCluster({ onPanic, ...options }));
}

/** Stops the server to copy its store. The result stops it again, and puts the copy back. The caller then starts it. */
export async function backUp({ process, storeDirectory }): Promise<() => Promise<void>> {
  const backup = await tempDirectory();
  await process.stop();
  await cp(storeDirectory, backup, { recursive: true });
  await process.start();
  return async () => {
    await process.stop();
    await rm(storeDirectory, { recursive: true });
    await cp(backup, storeDirectory, { recursive: true });
  };
}
