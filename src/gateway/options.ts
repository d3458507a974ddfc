import { UsageError } from "../../api/errors.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import { DEFAULT_GATEWAY, type HttpAddress, isLoopback } from "../settings/addresses.ts";
import type { GatewaySettings } from "../settings/gateway-options.ts";
import type { BusOptions } from "../settings/options.ts";

export interface GatewayOptions extends GatewaySettings {
  readonly listen?: HttpAddress | undefined;
  /** The flag that gave the address, for the message if it cannot be used. */
  readonly listenFlag?: string;
  readonly nats: NatsOptions;
  /** For `auth: "kubernetes"`: the clusters, as `createBus` takes them. */
  readonly sources?: BusOptions | undefined;
  readonly logger?: Logger | undefined;
}

/** Throws a UsageError unless the options fit together. The kind of auth is never guessed, so no slip opens a gateway. */
export function checkGatewayOptions(options: GatewayOptions): void {
  const { listen = DEFAULT_GATEWAY, auth, tokens, tokenAudience, httpsCert, httpsKey } = options;
  if ((auth === "tokens") !== (tokens !== undefined))
    throw new UsageError("--auth tokens and --tokens FILE go together");
  if (tokenAudience !== undefined && auth !== "kubernetes") {
    throw new UsageError("--token-audience goes with --auth kubernetes");
  }
  if (auth === undefined && !isLoopback(listen.host)) {
    throw new UsageError("a gateway beyond loopback needs --auth: kubernetes, tokens, or none to let anybody in");
  }
  if ((httpsCert === undefined) !== (httpsKey === undefined)) {
    throw new UsageError("--https-cert and --https-key go together");
  }
}

export function gatewayWarnings({
  listen = DEFAULT_GATEWAY,
  auth,
  tokenAudience,
  httpsCert,
}: GatewayOptions): string[] {
  const isOnNetwork = !isLoopback(listen.host);
  return [
    auth === "none" && isOnNetwork && "with --auth none, anybody who reaches the gateway has all its rights",
    auth !== "none" && isOnNetwork && !httpsCert && "tokens cross the network in the clear, unless a proxy adds TLS",
    auth === "kubernetes" &&
      !tokenAudience &&
      "without --token-audience, callers send tokens that their cluster takes too",
  ].flatMap((warning) => warning || []);
}
