import { startGateway } from "../../src/gateway/gateway.ts";
import type { GatewayOptions } from "../../src/gateway/options.ts";
import { closedAfter } from "./cleanup.ts";

/** A gateway in this process, on a free port of loopback unless `listen` names one. */
export async function privateGateway(options: GatewayOptions) {
  return closedAfter(await startGateway({ listen: { host: "127.0.0.1", port: 0 }, ...options }));
}
