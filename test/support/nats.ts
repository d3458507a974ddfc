import { type NatsServerOptions, startNatsCluster, startNatsServer } from "../../internal/local-servers/nats-server.ts";
import { closedAfter } from "./cleanup.ts";

export async function privateNats(options?: NatsServerOptions) {
  return closedAfter(await startNatsServer(options));
}

export async function privateNatsCluster(options?: NatsServerOptions) {
  return closedAfter(await startNatsCluster(options));
}
