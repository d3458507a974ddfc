import { type NatsServerOptions, startNatsServer } from "../../internal/local-servers/nats-server.ts";
import { closedAfter } from "./cleanup.ts";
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
