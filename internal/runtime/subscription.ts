import { ClosedError, messageOf } from "../../api/errors.ts";
import type { Status } from "../../api/status.ts";
import type { Change, TopicName, TopicType } from "../../api/topics.ts";
import { childController, onAbort } from "../async/index.ts";
import type { Entry, Feed, Selector } from "./feed.ts";
import { type Outcome, ReconcileQueue } from "./reconcile-queue.ts";
import { StatusBoard } from "./status-board.ts";
import { type Logger, logThrow } from "./telemetry.ts";

export const DEFAULT_CONCURRENCY = 2;

/** Return nothing when done, or `requeueAfterMs` to run again. A throw retries with backoff; a TerminalError does not. */
export type Observer<Topic extends TopicType = TopicName> = (
  change: Change<Topic>,
  context: { readonly signal: AbortSignal },
) => Outcome | Promise<Outcome>;

export interface SubscriptionOptions<Topic extends TopicType = TopicName> {
  /** How many records are handled at a time; 2 by default. One record never runs twice at once. */
  concurrency?: number | undefined;
  onStatus?(status: Status): void;
  /** Told of each failed attempt. Without it, failures go to the logger, or else the first to a process warning. */
  onError?(error: unknown, change: Change<Topic>): void;
  /** Closes the subscription. */
  signal?: AbortSignal | undefined;
}

/** The options that go with `group`. */
export interface MemberOptions {
  /** What `contractbus groups` and `explain` call this member. By default: the host's name, the process id and a number. */
  member?: string | undefined;
  /** How long the member may be silent before its records go to others; 10,000 by default, 1,000 to 600,000. */
  memberTimeoutMs?: number | undefined;
}

export interface Subscription {
  /**
   * Resolves once the first attempt at each replayed record has settled, and rejects if closed before.
   * Across workspaces, it waits for one source to be synced and for the others to be synced or to have failed.
   */
  readonly synced: Promise<void>;
  /** Across workspaces, `stale` while any source is. */
  readonly status: Status;
  /** Aborts the observer's signal, and waits up to 5 s for the attempts under way. */
  close(): Promise<void>;
}

export interface OpenSubscription extends Subscription {
  /** Aborts, with a ClosedError, when the subscription closes. */
  readonly signal: AbortSignal;
}

/** The one path from any feed to any observer. It holds only what the observer has yet to finish. */
export class QueuedSubscription implements OpenSubscription {
  readonly #observer: Observer;
  readonly #options: SubscriptionOptions;
  readonly #log: Logger;
  readonly #queue: ReconcileQueue;
  readonly #board: StatusBoard;
  readonly #closing = childController();
  readonly #context = { signal: this.#closing.signal };
  readonly #latest = new Map<string, Entry>();
  /** The records that the observer has seen, and so must be told the gone of. */
  readonly #known = new Set<string>();

  constructor(feed: Feed, selector: Selector, observer: Observer, options: SubscriptionOptions, log: Logger) {
    const { concurrency = DEFAULT_CONCURRENCY, signal } = options;
    this.#observer = observer;
    this.#options = options;
    this.#log = log;
    this.#queue = new ReconcileQueue({
      concurrency,
      reconcile: (key) => this.#deliver(key),
      onDone: (key) => this.#done(key),
    });
    this.#board = new StatusBoard(
      (passed) => this.#queue.afterAttempts(passed),
      (status) => this.#guard("onStatus", () => options.onStatus?.(status)),
    );
    if (signal) onAbort(signal, () => void this.close(), this.signal);
    if (this.signal.aborted) return;
    feed(selector, { put: (entry) => this.#put(entry), status: (all) => this.#board.update(all) }, this.signal);
  }

  get synced(): Promise<void> {
    return this.#board.synced;
  }

  get status(): Status {
    return this.#board.overall;
  }

  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  async close(): Promise<void> {
    const error = new ClosedError("the subscription is closed");
    this.#board.close(error);
    const idle = this.#queue.close();
    this.#closing.abort(error);
    await idle;
  }

  #put(entry: Entry): void {
    if (entry.gone && !entry.attempt && !this.#known.has(entry.key)) {
      this.#latest.delete(entry.key);
      this.#queue.drop(entry.key);
    } else {
      this.#latest.set(entry.key, entry);
      this.#queue.add(entry.key, entry.workspace);
    }
  }

  #deliver(key: string): Promise<Outcome> | undefined {
    const entry = this.#latest.get(key);
    if (!entry) return undefined;
    if (entry.attempt) return entry.attempt((signal) => this.#run(entry, signal && { signal }));
    if (!entry.gone) this.#known.add(key);
    return this.#run(entry);
  }

  async #run(entry: Entry, context = this.#context): Promise<Outcome> {
    // The observer was made for the selector's topic, whichever that is.
    const read = (): Change => entry.read() as Change;
    try {
      return await this.#observer(read(), context);
    } catch (error) {
      if (!context.signal.aborted) this.#failed(error, read());
      throw error;
    }
  }

  #done(key: string): void {
    if (this.#latest.get(key)?.gone) this.#known.delete(key);
    this.#latest.delete(key);
  }

  #failed(error: unknown, change: Change): void {
    if (this.#options.onError) this.#guard("onError", () => this.#options.onError?.(error, change));
    else
      logThrow(
        this.#log,
        "warn",
        { workspace: change.workspace, record: change.name, cause: messageOf(error) },
        "an observer failed",
      );
  }

  /** A callback that throws or rejects must not reach the feed, which other subscribers share. */
  #guard(callback: string, call: () => unknown): void {
    (async () => call())().catch((error) =>
      logThrow(this.#log, "error", { callback, cause: messageOf(error) }, "a callback threw"),
    );
  }
}
