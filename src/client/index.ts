export type { NatsOptions } from "../../internal/nats/connection/options.ts";
export * from "./common.ts";
export { type ConnectOptions, connect } from "./connect.ts";
export type { GatewayOptions } from "./gateway.ts";
