import type { WatchRequest } from "../../api/watch.ts";
import { Glob } from "../../api/workspaces.ts";
import type { Entry, FeedSink, Selector } from "../runtime/feed.ts";
import type { Transport } from "./transport.ts";

/** One subscription to a bus in another process, whether plain or in a group. */
export interface RemoteSubscription {
  readonly transport: Transport;
  readonly selector: Selector;
  /** Across workspaces, the stream's reader names the source of each entry. */
  readonly sink: Pick<FeedSink, "status"> & { put(entry: Entry, source?: string): void };
  readonly signal: AbortSignal;
}

/** The body that asks for what the selector picks. */
export function requestFor({ workspace, category, name, filter, onePerWorkspace }: Selector): WatchRequest {
  const glob = workspace instanceof Glob ? { workspaces: workspace.pattern, onePerWorkspace } : undefined;
  return { contract: category, name, ...filter?.options, ...glob };
}
