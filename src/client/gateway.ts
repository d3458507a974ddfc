import { UsageError } from "../../api/errors.ts";
import { logger, optionsChecker } from "../../internal/input/option-rules.ts";
import { NATS_RULES, type NatsOptions } from "../../internal/nats/connection/options.ts";
import { HttpTransport } from "../../internal/remote/http/http-transport.ts";
import { type Token, tokenRule } from "../../internal/remote/http/token.ts";
import { parseGateways } from "../../internal/remote/http/urls.ts";
import { type Logger, Telemetry } from "../../internal/runtime/telemetry.ts";
import { nodeHttp } from "./node-http.ts";

/** How to reach a bus through its gateway. */
export interface GatewayOptions extends Pick<NatsOptions, "tls" | "groupKey"> {
  /** One URL or several, all with the scheme `https` or all with `http`. A URL may have a path. */
  servers: string | readonly string[];
  /** The bearer token. A function is called before each request, so it should keep its token until that expires. */
  token?: Token | undefined;
  /** A pino logger. Without one, nothing is logged. */
  logger?: Logger | undefined;
}

const { servers, tls, groupKey } = NATS_RULES;
const RULES = { servers, tls, groupKey, token: tokenRule, logger };

const NATS_ONLY = Object.keys(NATS_RULES).filter((name) => !(name in RULES));

const checkOptions = optionsChecker({ ...NATS_RULES, ...RULES });

/** Throws a UsageError or a ConnectionError, whose message holds no secret. */
export async function openGateway(options: GatewayOptions): Promise<HttpTransport> {
  checkOptions(options);
  const urls = parseGateways(options.servers);
  const stray = NATS_ONLY.find((name) => Reflect.get(options, name));
  if (stray) throw new UsageError(`options.${stray} is for NATS, and does not go with a gateway's URL`);
  const isSecure = urls.every((url) => url.startsWith("https:"));
  if (options.tls && !isSecure) throw new UsageError("the TLS settings need a gateway's URL that starts with https://");
  return HttpTransport.open(urls, options.token, nodeHttp(isSecure, options.tls), new Telemetry(options.logger).log);
}
