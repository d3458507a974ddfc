import { remoteCommands } from "../../internal/nats/commands/client.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { joinGroup } from "../../internal/nats/groups/member.ts";
import { readStream } from "../../internal/nats/subscribe/mirror.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { busClient } from "../../src/client/workspaces.ts";

/** Like `connect`, but it always reads the stream, as a client does that has no watch to ask. */
export async function connectToStream({ logger, ...options }) {
  const { log } = new Telemetry(logger);
  const link = await openConnection(options, log);
  const client = busClient({
    feed: (selector, sink, signal) => readStream({ link, selector, sink, signal }),
    command: remoteCommands(link),
    joinGroup: (...joining) => joinGroup({ link, groupKey: options.groupKey }, ...joining),
    log,
  });
  return { ...client, close: () => client.close().then(() => link.close()) };
}
