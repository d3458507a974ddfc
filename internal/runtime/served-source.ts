import type { TopicName } from "../../api/topics.ts";
import type { Wakeup } from "../async/index.ts";
import type { LocalSource } from "./local-feed.ts";
import type { Projection } from "./projection.ts";
import type { Source } from "./source.ts";
import type { Telemetry } from "./telemetry.ts";
import { TopicState } from "./topic-state.ts";

export type TopicStates = ReadonlyMap<TopicName, TopicState>;

/** A source and its topics. It watches only while this process leads it, or once an embedded subscriber has read it. */
export class ServedSource<Kind extends Source = Source> implements LocalSource {
  readonly source: Kind;
  readonly projections: readonly Projection[];
  readonly topics: readonly TopicName[];
  readonly telemetry: Telemetry;
  #states: TopicStates | undefined;
  #holders = 0;
  #pinned = false;

  constructor(source: Kind, projections: readonly Projection[], telemetry: Telemetry) {
    this.source = source;
    this.projections = projections;
    this.topics = projections.map(({ topic }) => topic);
    this.telemetry = telemetry;
  }

  /** Undefined while nothing is watched. */
  get states(): TopicStates | undefined {
    return this.#states;
  }

  /** The watches then stay on, so that no later subscriber costs the API server anything. */
  observe(topic: TopicName): TopicState | undefined {
    this.#pinned = true;
    return this.#start().get(topic);
  }

  /** Lists every topic afresh, and watches it until `signal` aborts. `progress` is fired when a health may differ. */
  hold(signal: AbortSignal, progress?: Wakeup): TopicStates {
    signal.throwIfAborted();
    for (const state of this.#states?.values() ?? []) state.relist();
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
    this.#states ??= new Map(
      this.projections.map((projection) => [projection.topic, new TopicState(this.source, projection, this.telemetry)]),
    );
    return this.#states;
  }

  #stop(): void {
    for (const state of this.#states?.values() ?? []) state.stop();
    this.#states = undefined;
  }
}
