import { logger, optionsChecker } from "../../internal/input/option-rules.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { NATS_RULES, type NatsOptions } from "../../internal/nats/connection/options.ts";
import { joinGroup as joinOverNats } from "../../internal/nats/groups/join.ts";
import { readStream } from "../../internal/nats/subscribe/mirror.ts";
import { NatsTransport } from "../../internal/nats/subscribe/nats-transport.ts";
import { namesGateway } from "../../internal/remote/http/urls.ts";
import type { Transport } from "../../internal/remote/transport.ts";
import { joinGroup } from "../../internal/remote/work/join.ts";
import { type Logger, Telemetry } from "../../internal/runtime/telemetry.ts";
import { type GatewayOptions, openGateway } from "./gateway.ts";
import { remoteClient } from "./remote.ts";
import type { BusClient } from "./workspaces.ts";

export interface ConnectOptions extends NatsOptions {
  /** A pino logger. Without one, nothing is logged. */
  logger?: Logger | undefined;
}

const checkOptions = optionsChecker({ ...NATS_RULES, logger });

/**
 * Connects to a bus over NATS, or through a gateway if `servers` has the scheme `https` or `http`. Rejects with a
 * ConnectionError if the first attempt fails; after that it reconnects without limit, and subscriptions say `stale` meanwhile.
 */
export async function connect(options: ConnectOptions | GatewayOptions = {}): Promise<BusClient> {
  return (await (isForGateway(options) ? connectToGateway(options) : connectToNats(options))).bus;
}

/** The transport is for a command that has requests of its own to send. */
interface Connected {
  readonly bus: BusClient;
  readonly transport: Transport;
}

export async function connectToGateway(options: GatewayOptions): Promise<Connected> {
  const transport = await openGateway(options);
  const bus = remoteClient(transport, {
    joinGroup: (...joining) => joinGroup({ transport, groupKey: options.groupKey }, ...joining),
    close: () => transport.close(),
  });
  return { bus, transport };
}

export async function connectToNats(options: ConnectOptions): Promise<Connected> {
  checkOptions(options);
  const link = await openConnection(options, new Telemetry(options.logger).log);
  const transport = new NatsTransport(link);
  const bus = remoteClient(transport, {
    readStream: (subscription) => readStream({ ...subscription, link }),
    joinGroup: (...joining) => joinOverNats({ link, groupKey: options.groupKey }, ...joining),
    close: () => link.close(),
  });
  return { bus, transport };
}

/** The options have yet to be checked, and may be anything. */
function isForGateway(options: ConnectOptions | GatewayOptions): options is GatewayOptions {
  return namesGateway(Object(options).servers ?? []);
}
