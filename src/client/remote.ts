import { askTopics } from "../../internal/remote/questions.ts";
import type { Transport } from "../../internal/remote/transport.ts";
import type { WatchSubscription } from "../../internal/remote/watch/source-reader.ts";
import { watchFeed } from "../../internal/remote/watch/watch-feed.ts";
import { remoteCommands } from "../../internal/remote/writes.ts";
import { type Backend, type BusClient, busClient } from "./workspaces.ts";

interface Connection extends Pick<Backend, "joinGroup">, Pick<WatchSubscription, "readStream"> {
  close(): Promise<void>;
}

/** The client of a bus in another process. Its `close` closes the connection too. */
export function remoteClient(transport: Transport, { joinGroup, readStream, close }: Connection): BusClient {
  const client = busClient({
    feed: watchFeed(transport, readStream),
    topics: (workspace) => askTopics(transport, workspace),
    command: remoteCommands(transport),
    joinGroup,
    log: transport.log,
  });
  return { ...client, close: () => client.close().then(close) };
}
