import { UsageError } from "../../api/errors.ts";
import { checkValue, either, listOf, logger, optionsChecker, text } from "../../internal/input/option-rules.ts";
import { HttpTransport } from "../../internal/remote/http/http-transport.ts";
import { type Token, tokenRule } from "../../internal/remote/http/token.ts";
import { parseGateways } from "../../internal/remote/http/urls.ts";
import { type Logger, Telemetry } from "../../internal/runtime/telemetry.ts";
import { remoteClient } from "../client/remote.ts";
import type { BusClient } from "../client/workspaces.ts";
import { FETCH_CLIENT } from "./fetch-client.ts";

export interface ConnectOptions {
  /** The gateway's URL, or several, all with the scheme `https` or all with `http`. A URL may have a path. */
  servers: string | readonly string[];
  /** The bearer token. A function is called before each request, so it should keep its token until that expires. */
  token?: Token | undefined;
  /** A pino logger. Without one, nothing is logged. */
  logger?: Logger | undefined;
}

const servers = either(Array.isArray, listOf(text), text);

const checkOptions = optionsChecker({ servers, token: tokenRule, logger });

/** Connects to a bus through a gateway. Rejects with a ConnectionError if none answers; later, subscriptions say `stale`. */
export async function connect(options: ConnectOptions): Promise<BusClient> {
  checkOptions(options);
  checkValue("servers", servers, options.servers);
  const { log } = new Telemetry(options.logger);
  const transport = await HttpTransport.open(parseGateways(options.servers), options.token, FETCH_CLIENT, log);
  return remoteClient(transport, {
    // A browser freezes a hidden page, which would keep the records that it holds from the other members.
    joinGroup() {
      throw new UsageError("a browser cannot join a group: use contractbus/client");
    },
    close: () => transport.close(),
  });
}
