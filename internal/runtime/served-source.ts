import type { TopicName } from "../../api/topics.ts";
import type { Wakeup } from "../async/index.ts";
import type { LocalSource } from "./local-feed.ts";
import type { Projection } from "./projection.ts";
import { Quota, type QuotaLimits } from "./quota.ts";
import type { Source } from "./source.ts";
import type { Metric, Telemetry } from "./telemetry.ts";
import { type TopicSettings, TopicState } from "./topic-state.ts";

const OVER_QUOTA: Metric = { name: "contractbus_workspaces_over_quota", help: "Workspaces that are past their quota." };

export type TopicStates = ReadonlyMap<TopicName, TopicState>;

interface Settings extends Pick<TopicSettings, "sliceMs"> {
  /** What each workspace may have. There is no quota by default. */
  readonly quota?: QuotaLimits;
}

interface Watching {
  readonly states: TopicStates;
  readonly quota: Quota | undefined;
  readonly ending: AbortController;
}

/** A source and its topics. It watches only while this process leads it, or once an embedded subscriber has read it. */
export class ServedSource<Kind extends Source = Source> implements LocalSource {
  readonly source: Kind;
  readonly projections: readonly Projection[];
  readonly topics: readonly TopicName[];
  readonly telemetry: Telemetry;
  readonly #settings: Settings;
  #watching: Watching | undefined;
  #holders = 0;
  #pinned = false;

  constructor(source: Kind, projections: readonly Projection[], telemetry: Telemetry, settings: Settings = {}) {
    this.#settings = settings;
    this.source = source;
    this.projections = projections;
    this.topics = projections.map(({ topic }) => topic);
    this.telemetry = telemetry;
  }

  /** Undefined while nothing is watched. */
  get states(): TopicStates | undefined {
    return this.#watching?.states;
  }

  /** Undefined while nothing is watched, and where no quota is set. */
  get quota(): Quota | undefined {
    return this.#watching?.quota;
  }

  /** The watches then stay on, so that no later subscriber costs the API server anything. */
  observe(topic: TopicName): TopicState | undefined {
    this.#pinned = true;
    return this.#start().get(topic);
  }

  /** Lists every topic afresh, and watches it until `signal` aborts. `progress` is fired when a health may differ. */
  hold(signal: AbortSignal, progress?: Wakeup): TopicStates {
    signal.throwIfAborted();
    for (const state of this.states?.values() ?? []) state.relist();
    this.keep(signal);
    const states = this.#start();
    for (const state of states.values()) state.listen({ healthChanged: () => progress?.fireSoon() }, signal);
    return states;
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
    const { source, telemetry } = this;
    const { quota: limits, sliceMs } = this.#settings;
    const ending = new AbortController();
    const quota = limits && (limits.records ?? limits.bytes) ? new Quota(limits, telemetry.log) : undefined;
    telemetry.gauge(OVER_QUOTA, () => quota?.breaches ?? 0, ending.signal);
    const states = new Map(
      this.projections.map((each) => [each.topic, new TopicState(source, each, telemetry, { quota, sliceMs })]),
    );
    this.#watching = { states, quota, ending };
    return states;
  }

  #stop(): void {
    for (const state of this.states?.values() ?? []) state.stop();
    this.#watching?.ending.abort();
    this.#watching = undefined;
  }
}
