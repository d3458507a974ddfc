import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Resource } from "../../../api/kubernetes.ts";
import { backoffMs, childController, jitter, MAX_TIMER_MS, pause, SERVER_BACKOFF } from "../../async/index.ts";
import type { Health } from "../../runtime/source.ts";
import type { Metric, Telemetry } from "../../runtime/telemetry.ts";
import { ApiError } from "../api-error.ts";
import { healthAfter, type Unhealthy, Unready, unhealthy } from "../failures.ts";
import { asksToWait, mayPass, retrying } from "../http/retries.ts";
import { resourceName } from "../paths.ts";
import { countDrift } from "./drift.ts";
import { Inventory, type KeyedChange, type PartitionOf } from "./inventory.ts";
import { HELD_WATCH_MS, HELD_WATCH_WARNING, isOlder, ListWatch, type Retry, type Selection } from "./list-watch.ts";
import { ReflectorHealth } from "./reflector-health.ts";

const LISTS: Metric = { name: "contractbus_lists_total", help: "Complete lists of a resource, by cause." };
const DRIFT: Metric = {
  name: "contractbus_drift_total",
  help: "Objects that a periodic relist found to differ, through changes that the watch had missed.",
};

/** Failures that go on for longer than this are an outage; until then the watch may simply resume. */
const TRANSIENT_MS = 500;
/** A pause longer than this is an outage too, whether the server asks for it or the backoff has grown to it. */
const LONGEST_READY_PAUSE_MS = 2_000;
/** A watch that lasts this long has worked, however it ends. */
const HEALTHY_WATCH_MS = 900;
/** A list may differ in any number of objects. They are passed on so many at a time, with other work in between. */
const BATCH_SIZE = 500;

/** Where a kind's objects are served. */
export interface Location {
  readonly resource: Resource;
  readonly path: string;
}

/** The query is read afresh for each list. */
export interface ReflectorOptions extends Selection {
  readonly partitionOf: PartitionOf;
  /** Runs before each list, and fails it by throwing an ApiError or an Unready. It may say where to list from now on. */
  prepare?(signal: AbortSignal): Promise<Location | undefined>;
  /** Rewords a failure whose usual remedy does not fit, before it is logged. */
  reword?(health: Unhealthy, during: Activity["type"]): Unhealthy;
  readonly sink: {
    changed(batch: readonly KeyedChange[]): void;
    healthChanged(): void;
  };
}

export interface Timing {
  readonly watchTimeoutMs: number;
  readonly relistIntervalMs: number;
}

type ListCause = "start" | "expired" | "outage" | "unversioned" | "requested" | "periodic";

type Activity =
  | { readonly type: "listing"; readonly cause: ListCause }
  | { readonly type: "watching" }
  /** A watch ended early, so the server may have been restored from a backup meanwhile. */
  | { readonly type: "resuming" };

type State = Activity | { readonly type: "waiting"; readonly ms: number; readonly next: Activity };

/**
 * Follows one collection for ever: lists it, watches it, and lists it again whenever the watch cannot be trusted.
 * It is ready from when a watch opens after a complete list, until an outage; only a new list ends an outage.
 */
export class Reflector {
  readonly resource: string;
  readonly #options: ReflectorOptions;
  readonly #timing: Timing;
  readonly #telemetry: Telemetry;
  readonly #health: ReflectorHealth;
  readonly #countDrift: (amount: number) => void;
  readonly #inventory: Inventory;
  readonly #stopped = new AbortController();
  #selection: Selection;
  #requests: ListWatch;
  #version = "";
  /** When `resend` was last called, until a list that began later is complete. */
  #resendAfter: number | undefined;
  /** When the latest complete list began. */
  #listedAt: number | undefined;
  #heardAt = performance.now();
  /** The number of failures since a watch last worked. */
  #failures = 0;
  /** The time of the first failure since a watch last opened. */
  #failingSince: number | undefined;
  #wantedList: ListCause | undefined;
  #openWatch: AbortController | undefined;
  #relistTimer: NodeJS.Timeout | undefined;

  constructor(options: ReflectorOptions, timing: Timing, telemetry: Telemetry) {
    this.resource = resourceName(options.query.resource);
    this.#options = options;
    this.#timing = timing;
    this.#telemetry = telemetry.with({ resource: this.resource });
    this.#countDrift = this.#telemetry.counter(DRIFT);
    this.#selection = { ...options, query: { ...options.query } };
    this.#requests = new ListWatch(this.#selection, timing.watchTimeoutMs);
    this.#inventory = new Inventory(options.partitionOf);
    const starting = unhealthy("starting", `listing ${this.resource}`);
    this.#health = new ReflectorHealth(starting, this.#telemetry.log, () => options.sink.healthChanged(), this.signal);
    queueMicrotask(() => this.#run());
  }

  get health(): Health {
    return this.#health.current;
  }

  /** When the server last answered, by `performance.now()`. */
  get heardAt(): number {
    return this.#heardAt;
  }

  /** Aborts once the reflector is stopped. */
  get signal(): AbortSignal {
    return this.#stopped.signal;
  }

  /** Ensures that a list begins after this call. */
  relist(): void {
    this.#wantList("requested");
  }

  /** Like `relist`, and that list passes on every object, changed or not. */
  resend(): void {
    this.#resendAfter = performance.now();
    this.relist();
  }

  stop(): void {
    this.#stopped.abort();
    clearTimeout(this.#relistTimer);
  }

  async #run(): Promise<void> {
    let state: State = { type: "listing", cause: "start" };
    while (!this.signal.aborted) state = await this.#step(state);
  }

  async #step(state: State): Promise<State> {
    try {
      switch (state.type) {
        case "listing":
          return await this.#list(state.cause);
        case "watching":
          return await this.#watch();
        case "resuming":
          return await this.#resume();
        case "waiting":
          await pause(state.ms, this.signal);
          return state.next;
      }
    } catch (error) {
      return state.type === "waiting" || this.signal.aborted ? state : this.#recover(state, error);
    }
  }

  /** The first list is passed on page by page, since nobody relies on it yet. A later list is passed on once it is complete. */
  async #list(cause: ListCause): Promise<State> {
    const retry: Retry = (request) => this.#retrying("listing", request);
    this.#select(await retry(async () => this.#options.prepare?.(this.signal)));
    const startedAt = performance.now();
    this.#wantedList = undefined;
    this.#inventory.beginList();
    let changes: KeyedChange[] = [];
    let listed: string | undefined;
    for await (const page of this.#requests.list(this.signal, retry)) {
      const { version } = page;
      this.#heardAt = performance.now();
      this.#health.worked();
      // A server that was restored from a backup reuses its versions for other content.
      if (listed === undefined && isOlder(version, this.#version)) this.#inventory.invalidate();
      listed ??= version;
      const unchanged = this.#resendAfter === undefined ? undefined : [];
      this.#inventory.comparePage(page, changes, unchanged);
      // These need not wait for the end of the list, which would take memory for every body.
      if (unchanged) await this.#commit(unchanged);
      if (this.#listedAt !== undefined) continue;
      await this.#commit(changes);
      changes = [];
    }
    this.#inventory.endList(changes);
    await this.#commit(changes);
    if (cause === "periodic" && changes.length > 0 && this.#version !== "") this.#reportDrift(changes);
    this.#version = listed ?? "";
    this.#listedAt = startedAt;
    if (startedAt >= (this.#resendAfter ?? 0)) this.#resendAfter = undefined;
    this.#telemetry.counter(LISTS, { cause })();
    clearTimeout(this.#relistTimer);
    const intervalMs = jitter(Math.min(this.#timing.relistIntervalMs, MAX_TIMER_MS));
    this.#relistTimer = setTimeout(() => this.#wantList("periodic"), intervalMs);
    return { type: "watching" };
  }

  /** A list and the watches that follow it ask for the same objects. */
  #select(location: Location | undefined): void {
    const { path, resource } = location ?? { path: this.#selection.path, resource: this.#selection.query.resource };
    const [before, query] = [this.#selection, { ...this.#options.query, resource }];
    // In another version, an object has other content under the same resourceVersion.
    if (path !== before.path) this.#inventory.invalidate();
    if (path === before.path && isDeepStrictEqual(query, before.query)) return;
    this.#selection = { ...before, path, query };
    this.#requests = new ListWatch(this.#selection, this.#timing.watchTimeoutMs);
  }

  async #watch(): Promise<State> {
    const startedAt = performance.now();
    const watch = childController(this.signal);
    try {
      await this.#follow(watch);
    } catch (error) {
      if (!watch.signal.aborted) throw error;
    } finally {
      this.#openWatch = undefined;
      watch.abort();
    }
    const lastedMs = performance.now() - startedAt;
    if (lastedMs < HEALTHY_WATCH_MS && !this.#wantedList) {
      throw new ApiError("the API server ends each watch at once", {});
    }
    return this.#listInstead() ?? { type: lastedMs < this.#timing.watchTimeoutMs * 0.9 ? "resuming" : "watching" };
  }

  async #follow(watch: AbortController): Promise<void> {
    const { accepted } = await this.#retrying("watching", () => this.#requests.start(this.#version, watch.signal));
    const openedAt = performance.now();
    let wasAccepted = false;
    this.#openWatch = watch;
    try {
      this.#health.set({ ready: true, listedAt: this.#listedAt ?? openedAt });
      if (this.#wantedList) watch.abort();
      const batches = await accepted;
      wasAccepted = true;
      if (performance.now() - openedAt > HELD_WATCH_MS) this.#health.warnOnce(HELD_WATCH_WARNING);
      this.#heardAt = performance.now();
      this.#failingSince = undefined;
      this.#health.worked();
      if (this.#wantedList) return;
      for await (const events of batches) {
        this.#heardAt = performance.now();
        const changes = this.#inventory.follow(events);
        this.#deliver(changes);
        if (changes.length > 0) this.#failures = 0;
        // Without a list's version a watch starts with the objects in any order, so there is no place to resume from.
        if (this.#version !== "") this.#version = events.at(-1)?.object.metadata.resourceVersion ?? this.#version;
      }
      this.#heardAt = performance.now();
    } finally {
      if (this.#wantedList || (wasAccepted && performance.now() - openedAt >= HEALTHY_WATCH_MS)) this.#failures = 0;
    }
  }

  #listInstead(): State | undefined {
    const cause = this.#wantedList ?? (this.#version === "" ? "unversioned" : undefined);
    return cause && { type: "listing", cause };
  }

  /** Checks the server's version first, since a restored server accepts a watch from a later version and stays silent. */
  async #resume(): Promise<State> {
    const list = this.#listInstead();
    if (list) return list;
    const current = await this.#retrying("resuming", () => this.#requests.currentVersion(this.signal));
    if (!isOlder(current, this.#version)) return { type: "watching" };
    throw new Unready("source-down", "the API server has gone back to an older state");
  }

  /**
   * Repeats a request that may succeed the next time. A page is repeated even during an outage, so that a long list can
   * finish on a server that refuses some requests. Any other request gives up then, and a new list follows.
   */
  #retrying<Value>(during: Activity["type"], request: () => Promise<Value>): Promise<Value> {
    let since: number | undefined;
    return retrying(request, this.signal, (error, ms) => {
      if (!(during === "listing" ? mayPass(error) : asksToWait(error))) return false;
      since ??= performance.now();
      const health = this.#healthAfter(error, during);
      if (isTransient(since, ms)) this.#health.noteTransient(health);
      else this.#health.fail(health);
      return during === "listing" || isTransient(since, ms);
    });
  }

  #recover(failed: Activity, error: unknown): State {
    const { status, retryAfterMs = 0 } = error instanceof ApiError ? error : {};
    const ms = Math.max(backoffMs(SERVER_BACKOFF, ++this.#failures), retryAfterMs);
    const then = (next: Activity): State => ({ type: "waiting", ms, next });
    if (status === 410 && ms <= LONGEST_READY_PAUSE_MS) return then({ type: "listing", cause: "expired" });

    this.#failingSince ??= performance.now();
    const isBrief = isTransient(this.#failingSince, ms);
    const health = this.#healthAfter(error, failed.type);
    if (this.health.ready && isBrief && error instanceof ApiError && health.reason === "source-down") {
      if (status !== undefined) this.#health.noteTransient(health);
      return then(failed.type === "listing" ? failed : { type: "resuming" });
    }
    this.#health.fail(health);
    return then({ type: "listing", cause: this.#listedAt === undefined ? "start" : "outage" });
  }

  #healthAfter(error: unknown, during: Activity["type"]): Unhealthy {
    const usual = healthAfter(error, during === "watching" ? "watch" : "list", this.#selection.query.resource);
    return this.#options.reword?.(usual, during) ?? usual;
  }

  #wantList(cause: ListCause): void {
    this.#wantedList ??= cause;
    this.#openWatch?.abort();
  }

  async #commit(changes: readonly KeyedChange[]): Promise<void> {
    for (let start = 0; start < changes.length; start += BATCH_SIZE) {
      if (start > 0) await yieldToEventLoop();
      this.signal.throwIfAborted();
      const batch = changes.slice(start, start + BATCH_SIZE);
      this.#inventory.commit(batch);
      this.#deliver(batch);
    }
    // The sink itself may have stopped the reflector, and then no timer may be set.
    this.signal.throwIfAborted();
  }

  /** A sink that throws has taken an unknown part of the batch, so the next list gives it everything. */
  #deliver(changes: readonly KeyedChange[]): void {
    try {
      if (changes.length > 0 && !this.signal.aborted) this.#options.sink.changed(changes);
    } catch (error) {
      this.#inventory.invalidate(changes);
      throw error;
    }
  }

  #reportDrift(differences: readonly KeyedChange[]): void {
    const watched = { requests: this.#requests, version: this.#version, partitionOf: this.#options.partitionOf };
    countDrift(differences, watched, this.signal).then(
      (objects) => {
        this.#countDrift(objects);
        if (objects > 0) this.#telemetry.log.warn({ objects }, "a relist mended changes that the watch had missed");
      },
      (err: unknown) => this.#telemetry.log.debug({ err }, "cannot tell whether a relist's differences were drift"),
    );
  }
}

function isTransient(failingSince: number, pauseMs: number): boolean {
  return performance.now() - failingSince <= TRANSIENT_MS && pauseMs <= LONGEST_READY_PAUSE_MS;
}
