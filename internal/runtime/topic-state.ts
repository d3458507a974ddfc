import type { AnyData } from "../../api/topics.ts";
import type { Glob } from "../../api/workspaces.ts";
import { addUntil, childController, RateLimit } from "../async/index.ts";
import type { ServedKind } from "../kinds/kind-name.ts";
import { Flusher } from "./flusher.ts";
import { Inheritance } from "./inheritance.ts";
import { InputWatches } from "./input-watches.ts";
import { type Projection, queryOf, type RecordContent } from "./projection.ts";
import type { Quota } from "./quota.ts";
import { type Health, type ObjectChange, type Source, worstHealth } from "./source.ts";
import { FailureLog, type Metric, type Sample, type Telemetry } from "./telemetry.ts";
import { type Marked, type RecordListener, WorkspaceState } from "./workspace-state.ts";

const RECORDS: Metric = { name: "contractbus_records", help: "Records held." };
const REJECTED: Metric = { name: "contractbus_rejected_objects_total", help: "Objects that turned unreadable." };
const UNREADABLE: Metric = { name: "contractbus_unreadable_objects", help: "Objects that are unreadable now." };
const EXCLUDED: Metric = { name: "contractbus_excluded", help: "Candidates that have no record, by reason." };

/** Measuring a record is far less work than flushing it, so a turn measures this many. */
const MEASURED_PER_TURN = 256;

/** A mistake in a declaration can make every object unreadable at once. */
const REJECTION_LOG_RATE = { burst: 100, perSecond: 1 };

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
  readonly topic: string;
  readonly #source: Source;
  readonly #telemetry: Telemetry;
  readonly #joining: FailureLog;
  readonly #countRejection: () => void;
  readonly #rejectionLogRate = new RateLimit(REJECTION_LOG_RATE);
  readonly #stopping = childController();
  readonly #workspaces = new Map<string, WorkspaceState>();
  readonly #quota: Quota | undefined;
  readonly #flusher: Flusher;
  readonly #listeners = new Set<TopicListener>();
  #projection: Projection;
  #inheritance: Inheritance;
  #watches: InputWatches;

  constructor(source: Source, projection: Projection, telemetry: Telemetry, { quota, sliceMs }: TopicSettings = {}) {
    this.topic = projection.topic;
    this.#source = source;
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
    this.#inheritance = this.#newInheritance();
    this.#watches = this.#watch();
  }

  /** Aborts once the topic is stopped. */
  get signal(): AbortSignal {
    return this.#stopping.signal;
  }

  /** The kinds that discovery has found, by input. */
  get found(): ReadonlyMap<string, ServedKind> {
    return this.#watches.found;
  }

  get isClusterScoped(): boolean {
    return this.#watches.isClusterScoped;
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
    let whole = this.#watches.health();
    if (whole.ready && workspace) whole = this.#quota?.breach(workspace) ?? whole;
    for (const [name, health] of this.#flusher.healths()) {
      if (!whole.ready) break;
      if (health.ready || !health.isQuota || workspace?.matches(name)) whole = worstHealth([whole, health]);
    }
    return whole;
  }

  /** Whether the records are true to a list that began at `time` or later, by `performance.now()`. */
  isListedSince(time: number, workspace?: string): boolean {
    // Listeners ask this for each record of a first flush, so the cheapest reason to say no comes first.
    if (workspace !== undefined && this.#flusher.healthOf(workspace)?.ready === false) return false;
    const health = this.health(workspace);
    return health.ready && health.listedAt >= time;
  }

  listen(listener: TopicListener, signal?: AbortSignal): void {
    addUntil(signal, this.#listeners, listener);
  }

  /** Offers stored records to the joins as last good values. */
  restore(stored: Iterable<AnyData>): void {
    for (const data of stored) this.#touch(data.workspace).restore(data);
  }

  /** Takes back the stored record of an object that is unreadable. */
  keep(workspace: string, content: RecordContent): void {
    this.#touch(workspace).keep(content);
    this.#flusher.flush([workspace]);
    this.#tellOfHealth([workspace]);
  }

  /** Goes on under other rules. The topic is `starting` until they are listed, and listeners hear only of the difference. */
  reproject(projection: Projection): void {
    this.#watches.stop();
    this.#projection = projection;
    this.#inheritance = this.#newInheritance();
    this.#watches = this.#watch();
    for (const workspace of this.#workspaces.values()) {
      this.#flusher.touch(workspace);
      workspace.reproject(projection, this.#inheritance.clusterObjectsOf(workspace.name));
    }
    this.#healthChanged();
  }

  relist(): void {
    this.#watches.relist();
  }

  stop(): void {
    this.#watches.stop();
    this.#stopping.abort();
    this.#listeners.clear();
    this.#flusher.stop();
  }

  #watch(): InputWatches {
    return new InputWatches(this.#source, this.#projection, {
      changed: (input, batch) => this.#apply(input, batch),
      healthChanged: () => this.#healthChanged(),
    });
  }

  #newInheritance(): Inheritance {
    const inherited = Object.entries(this.#projection.inputs).filter(([, input]) => queryOf(input)?.isInherited);
    const heldOf = (workspace: string, input: string, name: string): unknown =>
      this.workspace(workspace)?.heldOf(input, name);
    return new Inheritance(
      inherited.map(([input]) => input),
      heldOf,
    );
  }

  #apply(input: string, batch: readonly ObjectChange[]): void {
    const touched = new Set<string>();
    const mended = new Set<string>();
    const marked: Marked = new Map();
    for (const change of batch) {
      const workspace = this.#touch(change.workspace);
      touched.add(workspace.name);
      const before = workspace.rejectionOf(input, change.name);
      const held = workspace.apply(input, change, marked);
      if (held) {
        for (const follower of this.#inheritance.followersOf(workspace.name, input, change.name)) {
          touched.add(follower);
          this.#touch(follower).tellJoin(held, marked);
        }
      }
      const after = workspace.rejectionOf(input, change.name);
      if (before?.uid === after?.uid) continue;
      if (before) mended.add(workspace.name);
      if (after && !this.#projection.inputs[input]?.reportedElsewhere) {
        this.#countRejection();
        if (!this.#rejectionLogRate.admits(input)) continue;
        this.#telemetry.log.warn({ workspace: workspace.name, ...after }, "cannot read an object; the rest flow on");
      }
    }
    this.#flusher.flush(touched);
    for (const name of mended) for (const listener of this.#listeners) listener.rejectionEnded?.(name);
  }

  #allowedHealth(workspace: string): Health {
    const health = this.#watches.health(workspace);
    return (health.ready && this.#quota?.breach(workspace)) || health;
  }

  #healthChanged(): void {
    if (this.#watches.hasLostKind()) {
      this.reproject(this.#projection);
      return;
    }
    const { scopeProblem } = this.#watches;
    if (scopeProblem === undefined) this.#joining.clear();
    else this.#joining.report(scopeProblem);
    this.#flusher.review();
    this.#tellOfHealth();
  }

  #tellOfHealth(workspaces?: readonly string[]): void {
    for (const listener of this.#listeners) listener.healthChanged(workspaces);
  }

  #touch(name: string): WorkspaceState {
    let workspace = this.#workspaces.get(name);
    if (!workspace) {
      const cluster = this.#inheritance.clusterObjectsOf(name);
      workspace = new WorkspaceState(name, this.#projection, this.#quota !== undefined, cluster);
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
    if (!sizes || !this.#watches.health(name).ready) return true;
    const mayFlush = sizes.measure(unflushed > MEASURED_PER_TURN ? MEASURED_PER_TURN : Infinity) || isFlushing;
    if (mayFlush) this.#quota?.report(this.topic, name, sizes.usage);
    return mayFlush;
  }

  readonly #announce: RecordListener = (before, after, traceparent) => {
    for (const listener of this.#listeners) listener.changed?.(before, after, traceparent);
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
