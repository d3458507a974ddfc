import { checkOptions, logger } from "../../internal/input/option-rules.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { NATS_RULES, type NatsOptions } from "../../internal/nats/connection/options.ts";
import { joinGroup } from "../../internal/nats/groups/join.ts";
import { readStream } from "../../internal/nats/subscribe/mirror.ts";
import { NatsTransport } from "../../internal/nats/subscribe/nats-transport.ts";
import { askTopics } from "../../internal/remote/questions.ts";
import { watchFeed } from "../../internal/remote/watch/watch-feed.ts";
import { remoteCommands } from "../../internal/remote/writes.ts";
import { type Logger, Telemetry } from "../../internal/runtime/telemetry.ts";
import { type BusClient, busClient } from "./workspaces.ts";

export interface ConnectOptions extends NatsOptions {
  /** A pino logger. Without one, nothing is logged. */
  logger?: Logger | undefined;
}

/**
 * Connects to a bus over NATS. Rejects with a ConnectionError if the first attempt fails; after that it reconnects
 * without limit, and subscriptions say `stale` meanwhile.
 */
export async function connect(options: ConnectOptions = {}): Promise<BusClient> {
  checkOptions({ ...NATS_RULES, logger }, options);
  const { log } = new Telemetry(options.logger);
  const link = await openConnection(options, log);
  const transport = new NatsTransport(link);
  const client = busClient({
    feed: watchFeed(transport, (subscription) => readStream({ ...subscription, link })),
    topics: (workspace) => askTopics(transport, workspace),
    command: remoteCommands(transport),
    joinGroup: (...joining) => joinGroup({ link, groupKey: options.groupKey }, ...joining),
    log,
  });
  return {
    ...client,
    async close() {
      await client.close();
      await link.close();
    },
  };
}
