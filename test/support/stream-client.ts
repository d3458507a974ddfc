import { openConnection } from "../../internal/nats/connection/open.ts";
import { joinOnStream } from "../../internal/nats/groups/fallback/stream-member.ts";
import { readStream } from "../../internal/nats/subscribe/mirror.ts";
import { NatsTransport } from "../../internal/nats/subscribe/nats-transport.ts";
import { remoteCommands } from "../../internal/remote/writes.ts";
import { DEFAULT_CONCURRENCY, QueuedSubscription } from "../../internal/runtime/subscription.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { busClient } from "../../src/client/workspaces.ts";

export function streamMember({ link, groupKey = undefined }, group, selector, observer, options) {
  const slots = options.concurrency ?? DEFAULT_CONCURRENCY;
  const feed = (_, sink, signal) =>
    joinOnStream({ link, selector, sink, signal }, { group, selector, groupKey }, slots);
  return new QueuedSubscription(feed, selector, observer, options, link.log);
}

/** Like `connect`, but it always reads the stream, as a client does that may not ask the leader. */
export async function connectToStream({ logger, ...options }) {
  const { log } = new Telemetry(logger);
  const link = await openConnection(options, log);
  const client = busClient({
    feed: (selector, sink, signal) => readStream({ link, selector, sink, signal }),
    command: remoteCommands(new NatsTransport(link)),
    joinGroup: (...joining) => streamMember({ link, groupKey: options.groupKey }, ...joining),
    log,
  });
  return { ...client, close: () => client.close().then(() => link.close()) };
}
