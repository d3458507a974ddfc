// The flag with which `watch` and `get` read through a gateway.
import type { Command } from "commander";
import { UsageError } from "../../api/errors.ts";
import { listOf, text } from "../../internal/input/option-rules.ts";
import { parseGateways } from "../../internal/remote/http/urls.ts";
import type { GatewayOptions } from "../client/gateway.ts";
import { natsOptionsOf, readFlags, readSettings } from "../settings/read.ts";
import { flagOf, NATS_SETTINGS, setting, variableOf } from "../settings/schema.ts";

/** It has no variable and no key in the file, since those of this name tell `serve` where to listen. */
export const GATEWAY_FLAG = {
  gateway: setting(listOf(text), "list URL", "read through this gateway and not NATS; takes --token and --tls-*"),
};

const SHARED = ["token", "tls", "tlsCa", "tlsCert", "tlsKey"];

/** Undefined without `--gateway`. The settings file is never read, since its token and certificates are meant for NATS. */
export function gatewayOptions(command: Command): GatewayOptions | undefined {
  const flags = command.opts();
  const { gateway } = readFlags(GATEWAY_FLAG, flags);
  if (gateway === undefined) return undefined;
  const servers = parseGateways(gateway);
  const stray = ["config", ...Object.keys(NATS_SETTINGS)].find((key) => !SHARED.includes(key) && key in flags);
  if (stray) throw new UsageError(`${flagOf(stray)} is for NATS, and does not go with --gateway`);
  const variables = Object.fromEntries(SHARED.map(variableOf).map((name) => [name, process.env[name]]));
  const { token, tls } = natsOptionsOf(readSettings(NATS_SETTINGS, flags, variables));
  return { servers, token, tls };
}
