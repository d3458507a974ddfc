import { type BackoffPolicy, childController, yieldToEventLoop } from "../../async/index.ts";
import type { Entry, FeedStatus } from "../../runtime/feed.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { feedStatus, stalenessAfter } from "../staleness.ts";
import { type RemoteSubscription, requestFor } from "../subscription.ts";
import { hasFailedAs, type Staleness } from "../transport.ts";
import { Attempts } from "./attempts.ts";
import { type HeldRecord, HeldRecords } from "./held-records.ts";
import { areStillStored, dropMissing } from "./missing-records.ts";
import { DecodedChange, hasMore, type Page } from "./page.ts";
import type { PageRequests } from "./page-requests.ts";

/**
 * Each wait in which nothing happens is longer than the last. A busy subscription then soon notices a lost reply, and
 * a brief one leaves no request behind for long.
 */
const WAIT = { firstMs: 2_000, growth: 3, longestMs: 20_000 };
const REVIEW_MISSING_MS = 2_000;
/** NATS logs each denied request, so a subscriber that has the stream instead asks seldom. */
const DENIED_BACKOFF: BackoffPolicy = { initialMs: 2_000, maxMs: 30_000 };

/**
 * Where a source's records come from. The stream lags behind the watch, so `watch` is never left.
 * `undecided`: no leader has given records yet, but one is expected to.
 */
export type Origin = "undecided" | "stream" | "watch";

export interface WatchSubscription extends RemoteSubscription {
  /** Feeds a subscription from the stream, which only NATS can reach. */
  readonly readStream?: ((subscription: RemoteSubscription) => void) | undefined;
}

/** Repeats the watch's request for one subscription and one source, and passes on what has changed. */
export class SourceReader {
  readonly #subscription: WatchSubscription;
  readonly #requests: PageRequests;
  readonly #source: string | undefined;
  readonly #changed: () => void;
  readonly #held: HeldRecords;
  readonly #closing: AbortController;
  readonly #failureLog: FailureLog;
  readonly #attempts = new Attempts();
  #origin: Origin = "undecided";
  #state: "synced" | "replaying" | Staleness = "replaying";
  #cursor: string | undefined;
  /** A replay has begun, and the records that it did not give have yet to be dropped. */
  #isResetting = false;
  /** The last page said that more would follow at once. */
  #isPaging = false;
  /** When the leader was last asked about the missing records. */
  #reviewedAt = 0;

  /** `source` is undefined for a subscription to one workspace. `changed` is called after a new status or origin. */
  constructor(
    subscription: WatchSubscription,
    requests: PageRequests,
    source: string | undefined,
    changed: () => void,
  ) {
    const { transport, selector, sink } = subscription;
    this.#subscription = subscription;
    this.#requests = requests;
    this.#source = source;
    this.#changed = changed;
    this.#held = new HeldRecords((entry) => sink.put(entry));
    this.#failureLog = new FailureLog(transport.log.child({ topic: selector.topic }), "reading the watch");
    this.#closing = childController(subscription.signal);
    const { signal } = this.#closing;
    if (signal.aborted) return;
    requests.join(signal);
    this.#attempts.start(
      transport,
      {
        read: (attempt) => this.#read(attempt),
        disconnected: (outage) => this.#setState(outage),
        failed: (error) => this.#failed(error),
        backoff: () => (this.isDenied && this.#origin === "stream" ? DENIED_BACKOFF : undefined),
      },
      signal,
    );
  }

  get origin(): Origin {
    return this.#origin;
  }

  get status(): FeedStatus {
    return feedStatus(this.#state, this.#source);
  }

  /** The credential may not make the request. */
  get isDenied(): boolean {
    return typeof this.#state === "object" && this.#state.reason === "forbidden" && this.#state.permanent === true;
  }

  get hasRecords(): boolean {
    return this.#held.size > 0;
  }

  /** Whether it holds records from the watch that no leader vouches for. Only those can be forgotten. */
  get hasUnvouchedRecords(): boolean {
    if (this.#origin !== "watch" || this.#state === "replaying") return false;
    return this.#state === "synced" ? this.#held.hasMissing : this.hasRecords;
  }

  /** Does nothing once the watch has given state. The stream cannot filter, so the filter is applied here. */
  putFromStream(entry: Entry): void {
    if (this.#origin === "watch") return;
    this.#origin = "stream";
    const { filter } = this.#subscription.selector;
    const change = filter && entry.read();
    if (entry.gone || !isStored(entry)) this.#held.remove(entry);
    else if (change && !filter?.matches(entry.key, (field) => Reflect.get(change, field)))
      this.#held.drop(entry, "unmatched", change.traceparent);
    else this.#held.put(entry, true);
  }

  /** Drops the records that no leader vouches for, of one workspace or of all. */
  forget(workspace?: string): void {
    if (!this.hasUnvouchedRecords) return;
    if (this.#state !== "synced") {
      // The cursor would tell a later leader that these records are still held.
      this.#attempts.abandon();
      this.#cursor = undefined;
      this.#held.reset();
    }
    for (const record of this.#held.missing) {
      if ((workspace ?? record.address.workspace) === record.address.workspace) this.#held.drop(record);
    }
  }

  close(): void {
    this.#closing.abort();
  }

  async #read(signal: AbortSignal): Promise<void> {
    // The cursor may say that the subscriber has been told the state, although it has since counted itself stale.
    let next = this.#ask(undefined, 0, signal);
    let waitMs = 0;
    // The pages that were under way before an outage lack what has changed during it, so their `synced` does not count.
    let isOutdated = this.#isPaging;
    for (;;) {
      let page = await next;
      signal.throwIfAborted();
      if (isOutdated && !hasMore(page)) {
        isOutdated = false;
        if (page.state === "synced") page = { ...page, state: "replaying" };
      }
      if (page.reset && this.#origin !== "watch") {
        const wasOnStream = this.#origin === "stream";
        this.#origin = "watch";
        this.#changed();
        // The stream may have given something newer while this page was on its way.
        if (wasOnStream) return this.#read(signal);
      }
      if (hasMore(page)) {
        next = this.#ask(page, 0, signal);
        await yieldToEventLoop();
        signal.throwIfAborted();
      }
      this.#apply(page);
      if (page.state === "synced" && !(await this.#reviewMissing(signal))) {
        this.#cursor = undefined;
        return this.#read(signal);
      }
      this.#answered(page);
      if (page.state === "synced" && this.#subscription.selector.once) return this.close();
      const isIdle = page.lines.length === 0 && !this.#held.hasMissing;
      waitMs = Math.min(WAIT.longestMs, Math.max(WAIT.firstMs, isIdle ? waitMs * WAIT.growth : 0));
      if (!hasMore(page)) next = this.#ask(page, waitMs, signal);
    }
  }

  #ask(last: Page | undefined, waitMs: number, signal: AbortSignal): Promise<Page> {
    const { selector } = this.#subscription;
    const route = { to: "watch", workspace: selector.workspace, source: this.#source, topic: selector.topic } as const;
    const body = { ...requestFor(selector), cursor: last?.cursor ?? this.#cursor, waitMs };
    const after = last && hasMore(last) ? last : undefined;
    const onOverdue = (): void => this.#setState({ reason: "unanswered" });
    const page = this.#requests.ask({ route, body, after, leader: last?.leader, signal, onOverdue });
    // A page that is asked for ahead is never awaited if the page before it fails.
    page.catch(() => {});
    return page;
  }

  /** The records and the cursor change together or not at all, since the cursor says which records are held. */
  #apply(page: Page): void {
    const { lines, reset, cursor } = page;
    const changes = lines.map((line) => new DecodedChange(this.#subscription.selector.topic, line));
    if (reset) this.#held.reset();
    for (const change of changes) {
      if (change.gone) this.#held.remove(change);
      else this.#held.put(change);
    }
    this.#isResetting ||= reset;
    this.#isPaging = hasMore(page);
    this.#cursor = cursor;
  }

  /**
   * Drops the records that a replay did not give. Those of an unserved workspace are kept, and the cursor does not cover
   * them, so it asks about them again and again. Returns false if they now need a replay.
   */
  async #reviewMissing(signal: AbortSignal): Promise<boolean> {
    const isDue =
      this.#held.hasMissing && (this.#state !== "synced" || performance.now() > this.#reviewedAt + REVIEW_MISSING_MS);
    if (!this.#isResetting && !isDue) return true;
    const { transport, selector } = this.#subscription;
    const lookup = { transport, selector, signal, requests: this.#requests, source: this.#source };
    const isSettled = this.#isResetting
      ? await dropMissing(this.#held, lookup).then(() => true)
      : await areStillStored(this.#held, lookup);
    signal.throwIfAborted();
    this.#reviewedAt = performance.now();
    this.#isResetting = false;
    this.#changed();
    return isSettled;
  }

  #answered({ state, reason = "starting", detail }: Page): void {
    this.#attempts.answered();
    this.#failureLog.clear();
    if (state === "stale") this.#setState({ reason, detail }, reason !== "starting" && reason !== "not-served");
    // Changes that take more than one page are no reason to doubt a subscriber that is synced.
    else if (state === "synced" || this.#isResetting || this.#state !== "synced") this.#setState(state);
  }

  #failed(error: unknown): void {
    const { transport, readStream } = this.#subscription;
    const staleness = stalenessAfter(error, transport);
    const { detail } = staleness;
    const hasNoWatch = !transport.outage && (detail === undefined || hasFailedAs("denied", error));
    const fallsBack = hasNoWatch && readStream !== undefined && this.#origin !== "watch";
    if (detail !== undefined && !transport.outage && !fallsBack) this.#failureLog.report(detail);
    this.#setState(staleness, hasNoWatch);
  }

  /** `hasNoWatch` says that no leader is about to give records, so that the last stored state is the best there is. */
  #setState(state: "synced" | "replaying" | Staleness, hasNoWatch = false): void {
    if (state === this.#state) return;
    this.#state = state;
    if (hasNoWatch && this.#origin === "undecided" && this.#subscription.readStream) this.#origin = "stream";
    this.#changed();
  }
}

/** The stream gives a record with its address and its digest. */
function isStored(entry: Entry): entry is Entry & HeldRecord {
  return "digest" in entry;
}
