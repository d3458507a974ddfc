import type { Input } from "../../internal/runtime/projection.ts";
import type { ObjectChange, Query, WatchSink } from "../../internal/runtime/source.ts";
import { type EngineRules, readEnginePod } from "../../internal/topics/engines/engine-pods.ts";
import type { Answer } from "../../internal/topics/engines/projection.ts";
import { type Segment, segmentResolver } from "../../internal/topics/engines/segments.ts";

/** Stands in for each workspace's Mooncake master, and for the poller that asks it. */
export class MemoryMooncake {
  readonly input: Input<Answer>;
  readonly #rules: EngineRules;
  readonly #segments = new Map<string, Segment[]>();
  readonly #pods = new Map<string, ObjectChange>();
  #sink: WatchSink | undefined;

  constructor(rules: EngineRules, pods: Query) {
    this.#rules = rules;
    this.input = {
      from: (source, sink) => {
        this.#sink = sink;
        return source.watch(pods, { changed: (batch) => this.#answer(batch), healthChanged() {} });
      },
      read: (body) => body as Answer,
    };
  }

  setSegments(workspace: string, segments: readonly string[]): void {
    const listed = segments.map((name) => ({ name: name.trim() }));
    this.#segments.set(workspace, listed);
    this.#answer([...this.#pods.values()].filter((pod) => pod.workspace === workspace));
  }

  #answer(pods: readonly ObjectChange[]): void {
    for (const pod of pods) this.#pods.set(`${pod.workspace} ${pod.name}`, pod);
    this.#sink?.changed(pods.map((pod) => ({ ...pod, body: this.#answerFor(pod) })));
  }

  #answerFor({ workspace, uid, body }: ObjectChange): Answer | undefined {
    const pod = body === undefined ? undefined : readEnginePod(body, this.#rules);
    if (pod?.kind === "mooncake") return { uid, podIP: pod.engine.podIP };
    if (pod?.kind !== "vllm") return undefined;
    return { uid, podIP: pod.engine.podIP, mooncake: segmentResolver(this.#segments.get(workspace) ?? [])(pod.ips) };
  }
}
