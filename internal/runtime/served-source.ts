import { addUntil, childController, onAbort, type Wakeup } from "../async/index.ts";
import type { LocalSource } from "./local-feed.ts";
import { type Projection, queryOf } from "./projection.ts";
import { Quota, type QuotaLimits } from "./quota.ts";
import type { Source } from "./source.ts";
import type { Metric, Telemetry } from "./telemetry.ts";
import { type TopicSettings, TopicState } from "./topic-state.ts";

const OVER_QUOTA: Metric = { name: "contractbus_workspaces_over_quota", help: "Workspaces that are past their quota." };

export type TopicStates = ReadonlyMap<string, TopicState>;

interface Settings extends Pick<TopicSettings, "sliceMs"> {
  /** What each workspace may have. There is no quota by default. */
  readonly quota?: QuotaLimits;
}

interface Watching {
  readonly states: Map<string, TopicState>;
  readonly quota: Quota | undefined;
  readonly ending: AbortController;
}

/** A source and its topics. It watches only while this process leads it, or once an embedded subscriber has read it. */
export class ServedSource<Kind extends Source = Source> implements LocalSource {
  readonly source: Kind;
  readonly telemetry: Telemetry;
  readonly #settings: Settings;
  readonly #listeners = new Set<(state: TopicState) => void>();
  readonly #problems = new Map<string, string>();
  #projections: ReadonlyMap<string, Projection>;
  #watching: Watching | undefined;
  #holders = 0;
  #pinned = false;

  constructor(source: Kind, projections: readonly Projection[], telemetry: Telemetry, settings: Settings = {}) {
    this.#settings = settings;
    this.source = source;
    this.#projections = byTopic(projections);
    this.telemetry = telemetry;
  }

  get projections(): Projection[] {
    return [...this.#projections.values()];
  }

  get topics(): string[] {
    return [...this.#projections.keys()];
  }

  serves(topic: string): boolean {
    return this.#projections.has(topic);
  }

  /** Undefined while nothing is watched. */
  get states(): TopicStates | undefined {
    return this.#watching?.states;
  }

  /** Undefined while nothing is watched, and where no quota is set. */
  get quota(): Quota | undefined {
    return this.#watching?.quota;
  }

  /** What is wrong, but leaves the topics as a whole as they are, by what it concerns. */
  get problems(): Record<string, string> {
    return { ...this.quota?.problems, ...Object.fromEntries(this.#problems) };
  }

  /** Shows a problem, or withdraws it if `problem` is undefined. */
  report(concern: string, problem: string | undefined): void {
    if (problem === undefined) this.#problems.delete(concern);
    else this.#problems.set(concern, problem);
  }

  /** The watches then stay on, so that no later subscriber costs the API server anything. */
  observe(topic: string): TopicState | undefined {
    this.#pinned = true;
    return this.#start().get(topic);
  }

  /** Lists every topic afresh, and watches it until `signal` aborts. `progress` is fired when a health may differ. */
  hold(signal: AbortSignal, progress?: Wakeup): TopicStates {
    signal.throwIfAborted();
    for (const state of this.states?.values() ?? []) state.relist();
    this.keep(signal);
    const states = this.#start();
    this.eachTopic(signal, (state, until) => state.listen({ healthChanged: () => progress?.fireSoon() }, until));
    return states;
  }

  /** Calls `begin` for each topic that is watched now or later. Its signal aborts with `signal`, or when the topic is dropped. */
  eachTopic(signal: AbortSignal, begin: (state: TopicState, until: AbortSignal) => void): void {
    const listener = (state: TopicState): void => {
      const ending = childController(signal);
      onAbort(state.signal, () => ending.abort(), ending.signal);
      begin(state, ending.signal);
    };
    addUntil(signal, this.#listeners, listener);
    for (const state of this.states?.values() ?? []) listener(state);
  }

  /** Serves these from now on. A topic whose projection is the same object goes on undisturbed. */
  replace(projections: readonly Projection[]): void {
    const [before, watching] = [this.#projections, this.#watching];
    this.#projections = byTopic(projections);
    if (!watching) return;
    for (const [topic, state] of watching.states) {
      const [old, next] = [before.get(topic), this.#projections.get(topic)];
      if (next === old) continue;
      // Another kind may have another scope, and no list would then come to replace the records of the old workspaces.
      if (next && mainResourceOf(next) === mainResourceOf(old)) state.reproject(next);
      else {
        watching.states.delete(topic);
        state.stop();
        watching.quota?.drop(topic);
      }
    }
    this.#startTopics(watching);
  }

  /** Keeps whatever is watched from being stopped before `signal` aborts. */
  keep(signal: AbortSignal): void {
    this.#holders++;
    signal.addEventListener("abort", () => --this.#holders === 0 && !this.#pinned && this.#stop());
  }

  close(): void {
    this.#stop();
    this.source.close();
  }

  #start(): TopicStates {
    if (this.#watching) return this.#watching.states;
    const { quota: limits } = this.#settings;
    const ending = new AbortController();
    const quota = limits && (limits.records ?? limits.bytes) ? new Quota(limits, this.telemetry.log) : undefined;
    this.telemetry.gauge(OVER_QUOTA, () => quota?.breaches ?? 0, ending.signal);
    this.#watching = { states: new Map(), quota, ending };
    this.#startTopics(this.#watching);
    return this.#watching.states;
  }

  #startTopics({ states, quota }: Watching): void {
    const { sliceMs } = this.#settings;
    for (const [topic, projection] of this.#projections) {
      if (states.has(topic)) continue;
      const state = new TopicState(this.source, projection, this.telemetry, { quota, sliceMs });
      states.set(topic, state);
      for (const listener of this.#listeners) listener(state);
    }
  }

  #stop(): void {
    for (const state of this.states?.values() ?? []) state.stop();
    this.#watching?.ending.abort();
    this.#watching = undefined;
  }
}

function byTopic(projections: readonly Projection[]): Map<string, Projection> {
  return new Map(projections.map((projection) => [projection.topic, projection]));
}

function mainResourceOf(projection: Projection | undefined): string | undefined {
  const main = Object.values(projection?.inputs ?? {}).find(({ joinedAs }) => joinedAs === undefined);
  const resource = main && queryOf(main)?.resource;
  return resource && `${resource.plural}.${resource.group}`;
}
