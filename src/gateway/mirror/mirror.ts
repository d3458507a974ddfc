import { checker } from "../../../api/check.ts";
import { CommandError, StaleError } from "../../../api/errors.ts";
import { GATEWAY_LIMITS } from "../../../api/gateway.ts";
import { STALE_ADVICE, type Status } from "../../../api/status.ts";
import { stampSchema } from "../../../api/watch.ts";
import { Glob } from "../../../api/workspaces.ts";
import { sharedRun, Wakeup } from "../../../internal/async/index.ts";
import { stalenessAfter } from "../../../internal/remote/staleness.ts";
import type { Route, Staleness, Transport } from "../../../internal/remote/transport.ts";
import { Attempts } from "../../../internal/remote/watch/attempts.ts";
import { hasMore, type Page, readChange } from "../../../internal/remote/watch/page.ts";
import type { PageRequests } from "../../../internal/remote/watch/page-requests.ts";
import { FailureLog } from "../../../internal/runtime/telemetry.ts";
import { recordOf } from "./record.ts";
import type { Selection } from "./selection.ts";
import { VersionOrder } from "./version-order.ts";
import type { View } from "./view.ts";
import { Views } from "./views.ts";

/** A lost reply is noticed after this long. A dead leader is noticed sooner, by the connection's heartbeat. */
const WAIT_MS = 20_000;
/** A probe may fail although the mirror is synced. Its caller tries again after this long. */
const RETRY_MS = 1_000;

const checkStamp = checker(stampSchema);

/** What a mirror follows. A glob stays within one source, since versions do. */
export interface MirrorAddress {
  readonly workspace: string | Glob;
  readonly source?: string;
  readonly topic: string;
}

export function mirrorId({ workspace, source, topic }: MirrorAddress): string {
  return JSON.stringify([workspace instanceof Glob ? workspace.pattern : workspace, topic, source]);
}

/** The gateway's copy of one workspace's topic. It repeats the watch's request once for all its callers. */
export class Mirror {
  readonly #route: Route & MirrorAddress;
  readonly #transport: Transport;
  readonly #requests: PageRequests;
  readonly #signal: AbortSignal;
  readonly #failureLog: FailureLog;
  readonly #progress = new Wakeup();
  readonly #attempts = new Attempts();
  /** All callers that arrive during one probe share the next. */
  readonly #probe = sharedRun(() => this.#requests.probe({ ...this.#asking(), signal: this.#signal }));
  #state: "synced" | "replaying" | Staleness = "replaying";
  #views: Views;
  #order = new VersionOrder();
  #cursor: string | undefined;
  /** That of the last page. */
  #version = 0n;
  /** That of the last batch. */
  #completeThrough = 0n;
  /** A batch has come since the last outage or reset, so the next one has all that was missed. */
  #hasHadBatch = false;
  #batches = 0;
  /** The leader has taken our cursor for equal records, which it and other gateways may know by higher versions. */
  #hasOldVersions = false;

  constructor(address: MirrorAddress, transport: Transport, requests: PageRequests, signal: AbortSignal) {
    this.#route = { to: "watch", ...address };
    this.#transport = transport;
    this.#requests = requests;
    this.#signal = signal;
    this.#views = new Views(mirrorId(address));
    this.#failureLog = new FailureLog(transport.log.child({ topic: address.topic }), "reading the watch");
    requests.join(signal);
    this.#attempts.start(
      transport,
      {
        read: (attempt) => this.#read(attempt),
        disconnected: (outage) => this.#setState(outage),
        failed: (error) => this.#failed(error),
      },
      signal,
    );
  }

  get status(): Status {
    if (this.#state === "synced") return { type: "synced" };
    const { reason, detail } = this.#state === "replaying" ? ({ reason: "repairing" } as Staleness) : this.#state;
    return { type: "stale", reason, detail };
  }

  get hasSynced(): boolean {
    return this.#batches > 0;
  }

  get records(): number {
    return this.#views.all.size;
  }

  /**
   * Gives a view that has every change which the leader had when this was called. So a caller that comes from another
   * gateway never goes back in time. Throws a StaleError if the state is unknown.
   *
   * `showsVersions` is for a caller that is told the version of each record. After a takeover, the first such caller
   * costs the mirror and its followers a replay.
   */
  async open(selection: Selection, signal: AbortSignal, { showsVersions = false } = {}): Promise<View> {
    await this.#untilSynced(0n, signal);
    const page = await this.#probe().catch((error: unknown) => {
      throw error instanceof CommandError ? error : this.#staleError(stalenessAfter(error, this.#transport));
    });
    if (page.state === "stale") throw this.#staleError({ reason: page.reason ?? "starting", detail: page.detail });
    const needsReplay = (): boolean => showsVersions && this.#hasOldVersions;
    do {
      if (needsReplay()) this.#replay();
      await this.#untilSynced(BigInt(page.version ?? 0), signal);
      // Another caller may have begun a replay since that wait ended.
    } while (needsReplay() || this.#state !== "synced");
    const view = await this.#views.open(selection, signal);
    if (view.state === "closed") throw this.#staleError({ reason: "repairing" });
    return view;
  }

  /** After `open` has failed: resolves once it is worth another try, or once the caller is due a heartbeat. */
  retryable(signal: AbortSignal): Promise<void> {
    const [state, batches] = [JSON.stringify(this.#state), this.#batches];
    const hasNews = (): boolean => this.#batches > batches || JSON.stringify(this.#state) !== state;
    return this.#progress.until(hasNews, this.#state === "synced" ? RETRY_MS : GATEWAY_LIMITS.heartbeatMs, signal);
  }

  sweep(): void {
    this.#views.sweep();
  }

  async #untilSynced(version: bigint, signal: AbortSignal): Promise<void> {
    const isSynced = (): boolean => this.#state === "synced" && this.#completeThrough >= version;
    await this.#progress.until(() => isSynced() || typeof this.#state === "object", GATEWAY_LIMITS.syncMs, signal);
    signal.throwIfAborted();
    if (!isSynced()) throw this.#staleError(typeof this.#state === "object" ? this.#state : { reason: "starting" });
  }

  #staleError({ reason, detail }: Staleness): StaleError {
    return new StaleError(reason, `cannot read ${this.#route.topic} (${reason}): ${detail ?? STALE_ADVICE[reason]}`);
  }

  #asking(): { route: Route; body: { cursor: string | undefined; workspaces: string | undefined } } {
    const { workspace } = this.#route;
    const workspaces = workspace instanceof Glob ? workspace.pattern : undefined;
    return { route: this.#route, body: { cursor: this.#cursor, workspaces } };
  }

  async #read(signal: AbortSignal): Promise<void> {
    const onOverdue = (): void => this.#setState({ reason: "unanswered" });
    let [last, waitMs]: [Page | undefined, number] = [undefined, 0];
    for (;;) {
      const { route, body } = this.#asking();
      const after: Page | undefined = last && hasMore(last) ? last : undefined;
      last = await this.#requests.ask({
        route,
        body: { ...body, waitMs },
        after,
        leader: last?.leader,
        signal,
        onOverdue,
      });
      signal.throwIfAborted();
      this.#attempts.answered();
      this.#failureLog.clear();
      waitMs = (await this.#receive(last, signal)) ? WAIT_MS : 0;
    }
  }

  /** Returns whether the next request may wait for news. */
  async #receive(page: Page, signal: AbortSignal): Promise<boolean> {
    const { topic } = this.#route;
    const records = page.lines.map((line) => recordOf(topic, readChange(line, checkStamp)));
    const version = page.version === undefined ? undefined : BigInt(page.version);
    if (page.reset) this.#startOver();
    // Versions begin again lower if the lease bucket is lost and a clock goes back.
    this.#cursor = version !== undefined && version < this.#version ? undefined : page.cursor;
    if (this.#cursor === undefined) return false;
    if (version !== undefined) {
      if (records.length === 0 && !hasMore(page) && version > this.#version) {
        this.#views.skip(version);
        // A first page that is empty follows no cursor. If it counted, an empty workspace would replay without end.
        this.#hasOldVersions = this.#version > 0n;
      }
      this.#version = version;
      this.#order.add(version, records);
    }
    if (page.state === "stale") this.#setState({ reason: page.reason ?? "starting", detail: page.detail });
    if (page.state !== "synced") return !hasMore(page);

    const batch = this.#order.take();
    await this.#views.apply(batch);
    signal.throwIfAborted();
    this.#completeThrough = batch.completeThrough;
    if (batch.isExact || this.#hasHadBatch) this.#setState("synced");
    this.#hasHadBatch = true;
    this.#batches++;
    this.#progress.fire();
    return batch.isExact;
  }

  #replay(): void {
    this.#cursor = undefined;
    this.#startOver();
    this.#attempts.restart();
  }

  #startOver(): void {
    this.#hasOldVersions = false;
    this.#views.setState("closed");
    this.#views = new Views(mirrorId(this.#route));
    this.#order = new VersionOrder();
    [this.#version, this.#completeThrough] = [0n, 0n];
    this.#setState("replaying");
  }

  #failed(error: unknown): void {
    const staleness = stalenessAfter(error, this.#transport);
    if (staleness.detail !== undefined && !this.#transport.outage) this.#failureLog.report(staleness.detail);
    this.#setState(staleness);
  }

  #setState(state: "synced" | "replaying" | Staleness): void {
    this.#state = state;
    this.#hasHadBatch &&= state === "synced";
    this.#views.setState(state === "synced" ? state : "stale");
    this.#progress.fire();
  }
}
