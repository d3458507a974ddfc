import type { Data, TopicName } from "../../api/topics.ts";
import type { Glob } from "../../api/workspaces.ts";
import { addUntil } from "../async/index.ts";
import { Flusher } from "./flusher.ts";
import { holdingBack } from "./hold-back.ts";
import type { Input, Projection, RecordContent } from "./projection.ts";
import type { Quota } from "./quota.ts";
import type { StateRecord } from "./records.ts";
import { type Health, type ObjectChange, type Source, type Watch, type WatchSink, worstHealth } from "./source.ts";
import { FailureLog, type Metric, type Sample, type Telemetry } from "./telemetry.ts";
import { type RecordListener, WorkspaceState } from "./workspace-state.ts";

const RECORDS: Metric = { name: "contractbus_records", help: "Records held." };
const REJECTED: Metric = { name: "contractbus_rejected_objects_total", help: "Objects that turned unreadable." };
const UNREADABLE: Metric = { name: "contractbus_unreadable_objects", help: "Objects that are unreadable now." };
const EXCLUDED: Metric = { name: "contractbus_excluded", help: "Candidates that have no record, by reason." };

/** Measuring a record is far less work than flushing it, so a turn measures this many. */
const MEASURED_PER_TURN = 256;

const MIXED_SCOPES = {
  ready: false,
  reason: "not-served",
  detail: "one of its kinds is namespaced and another is not, so no workspace holds both; give their CRDs one scope",
} as const satisfies Health;

export interface TopicListener {
  readonly changed?: RecordListener;
  /** Called after the records that the new health vouches for. Without `workspaces`, any may have changed. */
  healthChanged(workspaces?: readonly string[]): void;
  /** An unreadable object was deleted, replaced or mended. */
  rejectionEnded?(workspace: string): void;
}

export interface TopicSettings {
  readonly quota?: Quota | undefined;
  /** How long a flush runs before it yields to the event loop. */
  readonly sliceMs?: number | undefined;
}

/**
 * The keyed state of one topic of one source. A workspace's records change only while all of its inputs are ready,
 * so nobody sees a join of half a list.
 */
export class TopicState {
  readonly topic: TopicName;
  readonly #projection: Projection;
  readonly #telemetry: Telemetry;
  readonly #joining: FailureLog;
  readonly #countRejection: () => void;
  readonly #stopping = new AbortController();
  readonly #watches: { readonly input: Input<unknown>; readonly watch: Watch }[];
  readonly #workspaces = new Map<string, WorkspaceState>();
  readonly #quota: Quota | undefined;
  readonly #flusher: Flusher;
  readonly #listeners = new Set<TopicListener>();

  constructor(source: Source, projection: Projection, telemetry: Telemetry, { quota, sliceMs }: TopicSettings = {}) {
    this.topic = projection.topic;
    this.#projection = projection;
    this.#telemetry = telemetry.with({ topic: this.topic });
    this.#joining = new FailureLog(this.#telemetry.log, "joining");
    this.#countRejection = this.#telemetry.counter(REJECTED);
    this.#quota = quota;
    this.#flusher = new Flusher(
      {
        health: (name) => this.#allowedHealth(name),
        prepare: (workspace, isFlushing) => this.#measure(workspace, isFlushing),
        announce: this.#announce,
        flushed: ({ name, isEmpty }) => isEmpty && this.#workspaces.delete(name),
        caughtUp: (names) => this.#tellOfHealth(names),
      },
      sliceMs,
    );
    const { signal } = this.#stopping;
    quota?.listen((name) => {
      this.#flusher.reviewSoon(name);
      this.#tellOfHealth([name]);
    }, signal);
    this.#telemetry.gauge(RECORDS, () => this.size, signal);
    this.#telemetry.gauge(UNREADABLE, () => this.#sum((workspace) => workspace.unreadable), signal);
    this.#telemetry.gauge(EXCLUDED, () => this.#exclusionSamples(), signal);
    this.#watches = Object.entries(projection.inputs).map(([name, input]) => {
      const tables: WatchSink = {
        changed: (batch) => this.#apply(name, batch),
        healthChanged: () => this.#healthChanged(),
      };
      const { from, heldForMs } = input;
      const sink = heldForMs ? holdingBack(tables, heldForMs, signal) : tables;
      return { input, watch: typeof from === "function" ? from(source, sink) : source.watch(from, sink) };
    });
  }

  get size(): number {
    return this.#sum((workspace) => workspace.records.size);
  }

  workspaces(): Iterable<WorkspaceState> {
    return this.#workspaces.values();
  }

  workspace(name: string): WorkspaceState | undefined {
    return this.#workspaces.get(name);
  }

  /**
   * A new health shows only once the records are true to it. With no workspace, this is the health of the whole source,
   * which no quota affects. A glob has that health too, unless it matches a workspace that is past its quota.
   */
  health(workspace?: string | Glob): Health {
    if (typeof workspace === "string") {
      const health = this.#allowedHealth(workspace);
      return (health.ready && this.#flusher.healthOf(workspace)) || health;
    }
    let whole = this.#inputHealth();
    if (whole.ready && workspace) whole = this.#quota?.breach(workspace) ?? whole;
    for (const [name, health] of this.#flusher.healths()) {
      if (!whole.ready) break;
      if (health.ready || !health.isQuota || workspace?.matches(name)) whole = worstHealth([whole, health]);
    }
    return whole;
  }

  listen(listener: TopicListener, signal?: AbortSignal): void {
    addUntil(signal, this.#listeners, listener);
  }

  /** Offers stored records to the joins as last good values. */
  restore(stored: Iterable<Data>): void {
    for (const data of stored) this.#touch(data.workspace).restore(data);
  }

  /** Takes back the stored record of an object that is unreadable. */
  keep(workspace: string, content: RecordContent): void {
    this.#touch(workspace).keep(content);
    this.#flusher.flush([workspace]);
    this.#tellOfHealth([workspace]);
  }

  relist(): void {
    for (const { watch } of this.#watches) watch.relist();
  }

  stop(): void {
    for (const { watch } of this.#watches) watch.stop();
    this.#stopping.abort();
    this.#listeners.clear();
    this.#flusher.stop();
  }

  #apply(input: string, batch: readonly ObjectChange[]): void {
    const touched = new Set<string>();
    const mended = new Set<string>();
    const marked = new Set<Iterable<string>>();
    for (const change of batch) {
      const workspace = this.#touch(change.workspace);
      touched.add(workspace.name);
      const before = workspace.rejectionOf(input, change.name);
      workspace.apply(input, change, marked);
      const after = workspace.rejectionOf(input, change.name);
      if (before?.uid === after?.uid) continue;
      if (before) mended.add(workspace.name);
      if (after && !this.#projection.inputs[input]?.reportedElsewhere) {
        this.#countRejection();
        this.#telemetry.log.warn({ workspace: workspace.name, ...after }, "cannot read an object; the rest flow on");
      }
    }
    this.#flusher.flush(touched);
    for (const name of mended) for (const listener of this.#listeners) listener.rejectionEnded?.(name);
  }

  #allowedHealth(workspace: string): Health {
    const health = this.#inputHealth(workspace);
    return (health.ready && this.#quota?.breach(workspace)) || health;
  }

  #inputHealth(workspace?: string): Health {
    if (workspace === undefined && this.#hasMixedScopes()) return MIXED_SCOPES;
    const needed: Health[] = [];
    let elsewhere: Health | undefined;
    for (const { input, watch } of this.#watches) {
      const health = watch.health(workspace);
      if (!health.ready && health.reason === "not-installed" && input.optional) continue;
      if (!health.ready && health.reason === "not-served" && input.standalone) elsewhere = health;
      else needed.push(health);
    }
    return elsewhere && needed.length === 0 ? elsewhere : worstHealth(needed);
  }

  #hasMixedScopes(): boolean {
    const scopes = this.#watches.map(({ input, watch }) => (input.standalone ? undefined : watch.isNamespaced?.()));
    return scopes.includes(true) && scopes.includes(false);
  }

  #healthChanged(): void {
    if (this.#hasMixedScopes()) this.#joining.report(MIXED_SCOPES.detail);
    else this.#joining.clear();
    this.#flusher.review();
    this.#tellOfHealth();
  }

  #tellOfHealth(workspaces?: readonly string[]): void {
    for (const listener of this.#listeners) listener.healthChanged(workspaces);
  }

  #touch(name: string): WorkspaceState {
    let workspace = this.#workspaces.get(name);
    if (!workspace) {
      workspace = new WorkspaceState(name, this.#projection, this.#quota !== undefined);
      this.#workspaces.set(name, workspace);
    }
    this.#flusher.touch(workspace);
    return workspace;
  }

  /**
   * The records are measured before a flush begins, so that a change that is past the quota is not passed on. Changes that
   * come during the flush are measured alongside it, or a workspace that keeps changing would never be flushed.
   */
  #measure({ name, sizes, unflushed }: WorkspaceState, isFlushing: boolean): boolean {
    if (!sizes || !this.#inputHealth(name).ready) return true;
    const mayFlush = sizes.measure(unflushed > MEASURED_PER_TURN ? MEASURED_PER_TURN : Infinity) || isFlushing;
    if (mayFlush) this.#quota?.report(this.topic, name, sizes.usage);
    return mayFlush;
  }

  readonly #announce = (before: StateRecord | undefined, after: StateRecord | undefined): void => {
    for (const listener of this.#listeners) listener.changed?.(before, after);
  };

  #sum(count: (workspace: WorkspaceState) => number): number {
    let sum = 0;
    for (const workspace of this.#workspaces.values()) sum += count(workspace);
    return sum;
  }

  *#exclusionSamples(): Iterable<Sample> {
    for (const workspace of this.#workspaces.values()) {
      for (const [, reason] of workspace.exclusions) yield [{ reason }, 1];
    }
  }
}
