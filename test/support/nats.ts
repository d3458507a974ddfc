import { type NatsServerOptions, startNatsServer } from "../../internal/local-servers/nats-server.ts";
import { closedAfter } from "./cleanup.ts";
import { startNatsCluster } from "./nats-cluster.ts";

export async function privateNats(options?: NatsServerOptions) {
  return closedAfter(await startNatsServer(options));
}

export async function privateNatsCluster(options?: NatsServerOptions) {
  return closedAfter(await startNatsCluster(options));
}
