import type { Data, TopicName } from "../../api/topics.ts";
import { addUntil } from "../async/index.ts";
import type { Input, Projection, RecordContent } from "./projection.ts";
import type { StateRecord } from "./records.ts";
import { type Health, type ObjectChange, type Source, type Watch, type WatchSink, worstHealth } from "./source.ts";
import { FailureLog, type Metric, type Sample, type Telemetry } from "./telemetry.ts";
import { type RecordListener, WorkspaceState } from "./workspace-state.ts";

const RECORDS: Metric = { name: "contractbus_records", help: "Records held." };
const REJECTED: Metric = { name: "contractbus_rejected_objects_total", help: "Objects that turned unreadable." };
const UNREADABLE: Metric = { name: "contractbus_unreadable_objects", help: "Objects that are unreadable now." };
const EXCLUDED: Metric = { name: "contractbus_excluded", help: "Candidates that have no record, by reason." };

/** One change may reach any number of records. A workspace flushes so many at a time, a few milliseconds' work. */
const RECORDS_PER_SLICE = 500;

const MIXED_SCOPES = {
  ready: false,
  reason: "not-served",
  detail: "one of its kinds is namespaced and another is not, so no workspace holds both; give their CRDs one scope",
} as const satisfies Health;

export interface TopicListener {
  readonly changed?: RecordListener;
  /** Called after the records that the new health vouches for. */
  healthChanged(): void;
  /** An unreadable object was deleted, replaced or mended. */
  rejectionEnded?(workspace: string): void;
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
  readonly #unflushed = new Set<WorkspaceState>();
  readonly #listeners = new Set<TopicListener>();
  readonly #halfFlushed = new Set<WorkspaceState>();
  #nextSlice: NodeJS.Immediate | undefined;

  constructor(source: Source, projection: Projection, telemetry: Telemetry) {
    this.topic = projection.topic;
    this.#projection = projection;
    this.#telemetry = telemetry.with({ topic: this.topic });
    this.#joining = new FailureLog(this.#telemetry.log, "joining");
    this.#countRejection = this.#telemetry.counter(REJECTED);
    const { signal } = this.#stopping;
    this.#telemetry.gauge(RECORDS, () => this.size, signal);
    this.#telemetry.gauge(UNREADABLE, () => this.#sum((workspace) => workspace.rejections.length), signal);
    this.#telemetry.gauge(EXCLUDED, () => this.#exclusionSamples(), signal);
    this.#watches = Object.entries(projection.inputs).map(([name, input]) => {
      const sink: WatchSink = {
        changed: (batch) => this.#apply(name, batch),
        healthChanged: () => this.#healthChanged(),
      };
      const { from } = input;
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

  /** With no workspace, the health of the whole source. */
  health(workspace?: string): Health {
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
    this.#healthChanged();
  }

  relist(): void {
    for (const { watch } of this.#watches) watch.relist();
  }

  stop(): void {
    for (const { watch } of this.#watches) watch.stop();
    this.#stopping.abort();
    this.#listeners.clear();
    clearImmediate(this.#nextSlice);
  }

  #apply(input: string, batch: readonly ObjectChange[]): void {
    const touched = new Set<WorkspaceState>();
    const mended = new Set<string>();
    for (const change of batch) {
      const workspace = this.#touch(change.workspace);
      touched.add(workspace);
      const before = workspace.rejectionOf(input, change.name);
      workspace.apply(input, change);
      const after = workspace.rejectionOf(input, change.name);
      if (before?.uid === after?.uid) continue;
      if (before) mended.add(workspace.name);
      if (after && !this.#projection.inputs[input]?.reportedElsewhere) {
        this.#countRejection();
        this.#telemetry.log.warn({ workspace: workspace.name, ...after }, "cannot read an object; the rest flow on");
      }
    }
    this.#flush(touched, mended.size > 0 ? "at once" : "in slices");
    for (const name of mended) for (const listener of this.#listeners) listener.rejectionEnded?.(name);
  }

  #hasMixedScopes(): boolean {
    const scopes = this.#watches.map(({ input, watch }) => (input.standalone ? undefined : watch.isNamespaced?.()));
    return scopes.includes(true) && scopes.includes(false);
  }

  #healthChanged(): void {
    if (this.#hasMixedScopes()) this.#joining.report(MIXED_SCOPES.detail);
    else this.#joining.clear();
    this.#flush(this.#unflushed, "at once");
    for (const listener of this.#listeners) listener.healthChanged();
  }

  #touch(name: string): WorkspaceState {
    let workspace = this.#workspaces.get(name);
    if (!workspace) {
      workspace = new WorkspaceState(name, this.#projection);
      this.#workspaces.set(name, workspace);
    }
    this.#unflushed.add(workspace);
    return workspace;
  }

  /** After a workspace's first records, a new health or a mended object, listeners compare all of it. So those flush at once. */
  #flush(workspaces: Iterable<WorkspaceState>, pace: "at once" | "in slices"): void {
    for (const workspace of workspaces) {
      this.#halfFlushed.delete(workspace);
      if (!this.health(workspace.name).ready) {
        workspace.compact();
        continue;
      }
      const limit = pace === "in slices" && workspace.records.size > 0 ? RECORDS_PER_SLICE : Number.POSITIVE_INFINITY;
      if (workspace.flush(this.#announce, limit)) {
        this.#unflushed.delete(workspace);
        if (workspace.isEmpty) this.#workspaces.delete(workspace.name);
      } else {
        this.#halfFlushed.add(workspace);
        this.#nextSlice ??= setImmediate(() => this.#flushMore());
      }
    }
  }

  #flushMore(): void {
    this.#nextSlice = undefined;
    this.#flush([...this.#halfFlushed], "in slices");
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
