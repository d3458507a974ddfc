import { Glob } from "../../../api/workspaces.ts";
import { childController } from "../../async/index.ts";
import type { Feed, FeedStatus } from "../../runtime/feed.ts";
import { followSources } from "../polling.ts";
import { feedStatus } from "../staleness.ts";
import type { RemoteSubscription } from "../subscription.ts";
import type { Staleness, Transport } from "../transport.ts";
import { PageRequests } from "./page-requests.ts";
import { SourceReader, type WatchSubscription } from "./source-reader.ts";

/** Feeds subscriptions from the watch, and with `readStream` from the stream for as long as a source has no watch to ask. */
export function watchFeed(transport: Transport, readStream?: WatchSubscription["readStream"]): Feed {
  const requests = new PageRequests(transport);
  return (selector, sink, signal) => new Watch({ transport, selector, sink, signal, readStream }, requests).start();
}

type Fallback =
  | { readonly type: "off" }
  | { readonly type: "on"; readonly ending: AbortController; statuses: readonly FeedStatus[] }
  /** The credential may use the watch, and has no right on the stream. */
  | { readonly type: "denied" };

/** One subscription: a reader for each source that it reaches, and the stream for those that need it. */
class Watch {
  readonly #subscription: WatchSubscription;
  readonly #requests: PageRequests;
  /** By source. A subscription to one workspace has one reader, under `undefined`. */
  readonly #readers = new Map<string | undefined, SourceReader>();
  #fallback: Fallback = { type: "off" };
  /** The status of a glob for as long as it reaches no source. */
  #sourceless: "replaying" | Staleness = "replaying";
  #hearsOfForgetting = false;

  constructor(subscription: WatchSubscription, requests: PageRequests) {
    this.#subscription = subscription;
    this.#requests = requests;
  }

  start(): void {
    const { workspace } = this.#subscription.selector;
    if (workspace instanceof Glob) this.#followSources(workspace);
    else this.#reader(undefined);
  }

  #reader(source: string | undefined): SourceReader {
    const reader =
      this.#readers.get(source) ?? new SourceReader(this.#subscription, this.#requests, source, () => this.#review());
    this.#readers.set(source, reader);
    return reader;
  }

  #followSources(glob: Glob): void {
    followSources(this.#subscription, glob, {
      listed: (sources) => this.#listed(sources),
      failed: (staleness) => {
        this.#sourceless = staleness;
        this.#review();
      },
    });
  }

  async #listed(listed: readonly string[]): Promise<boolean> {
    const { transport } = this.#subscription;
    for (const source of listed) this.#reader(source);
    // An unlisted source whose records remain has not been forgotten: its lease was lost with the bucket.
    for (const [source = "", reader] of this.#readers) {
      if (listed.includes(source)) continue;
      if (reader.hasUnvouchedRecords && (await transport.isForgotten?.(source))) reader.forget();
      if (reader.hasRecords || reader.status.type !== "stale") continue;
      reader.close();
      this.#readers.delete(source);
    }
    this.#sourceless = { reason: "unanswered" };
    this.#review();
    return this.#readers.size > 0;
  }

  #review(): void {
    const { sink, signal } = this.#subscription;
    if (signal.aborted) return;
    const readers = [...this.#readers.values()];
    this.#reviewFallback(readers);
    if (!this.#hearsOfForgetting && readers.some((reader) => reader.hasUnvouchedRecords)) this.#hearOfForgetting();
    const statuses = Array.from(this.#readers, ([source, reader]) => this.#statusOf(reader, source));
    sink.status(statuses.length > 0 ? statuses : [feedStatus(this.#sourceless, undefined)]);
  }

  #reviewFallback(readers: readonly SourceReader[]): void {
    const fallback = this.#fallback;
    const onStream = readers.filter(({ origin }) => origin === "stream");
    const isWatchDenied = onStream.some(({ isDenied }) => isDenied);
    if (fallback.type !== "on") {
      if (onStream.length > 0 && (fallback.type === "off" || isWatchDenied)) this.#fallBack();
      return;
    }
    const isDenied = fallback.statuses.some(
      (status) => status.type === "stale" && status.reason === "forbidden" && status.permanent,
    );
    if (onStream.length > 0 && (isWatchDenied || !isDenied)) return;
    fallback.ending.abort();
    this.#fallback = { type: isDenied ? "denied" : "off" };
  }

  /** One consumer serves all the sources, since a subject filter cannot tell their workspaces apart. */
  #fallBack(): void {
    const { transport, selector, signal, readStream } = this.#subscription;
    const fallback: Fallback = { type: "on", ending: childController(signal), statuses: [] };
    this.#fallback = fallback;
    const status = (statuses: readonly FeedStatus[]): void => {
      fallback.statuses = statuses;
      this.#review();
    };
    const sink: RemoteSubscription["sink"] = {
      put: (entry, source) => this.#reader(source).putFromStream(entry),
      status,
    };
    readStream?.({ transport, selector, sink, signal: fallback.ending.signal });
  }

  #statusOf(reader: SourceReader, source: string | undefined): FeedStatus {
    if (reader.origin !== "stream" || this.#fallback.type !== "on") return reader.status;
    const { statuses } = this.#fallback;
    // Until the stream has been tried, a bus without the watch is no reason to be stale.
    if (statuses.length === 0) return feedStatus("replaying", source);
    const status = statuses.find((each) => (each.source ?? source) === source);
    return status ? { ...status, ...(source !== undefined && { source }) } : reader.status;
  }

  #hearOfForgetting(): void {
    const { transport, selector, signal } = this.#subscription;
    this.#hearsOfForgetting = true;
    const forget = (workspace: string): void => {
      for (const reader of this.#readers.values()) reader.forget(workspace);
    };
    transport.onForgotten?.(selector, forget, signal);
  }
}
