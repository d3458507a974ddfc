import type { Data } from "../../api/topics.ts";
import { localFeed } from "../../internal/runtime/local-feed.ts";
import { dataJson } from "../../internal/runtime/records.ts";
import type { Health, Query, Source, WatchSink } from "../../internal/runtime/source.ts";
import { type Meter, Telemetry } from "../../internal/runtime/telemetry.ts";
import { TopicState } from "../../internal/runtime/topic-state.ts";
import { enginesTopic } from "../../internal/topics/engines/poller/mooncake.ts";
import { workersProjection } from "../../internal/topics/workers/projection.ts";
import { busClient } from "../../src/client/workspaces.ts";
import type { BusOptions } from "../../src/settings/options.ts";
import { captureLogs, cleanUp } from "../support/index.ts";

export const WORKSPACE = "test/shop";

interface Manifest {
  kind: string;
  metadata: { name: string; uid?: string; namespace?: string };
}

/** A source whose batches, and the health of each kind, a test decides. An object's UID follows from its name by default. */
class ScriptedSource implements Source {
  readonly name = "test";
  readonly claim = { kind: "kubernetes", name: "test" } as const;
  readonly watches = new Map<WatchSink, Query>();
  readonly #health = new Map<string, Health>();

  owns = () => true;
  identify = async () => this.name;
  close() {}

  watch(query: Query, sink: WatchSink) {
    this.watches.set(sink, query);
    const starting: Health = { ready: false, reason: "starting", detail: "" };
    const health = () => this.#health.get(query.resource.kind) ?? starting;
    return { health, relist() {}, stop: () => void this.watches.delete(sink) };
  }

  /** The objects of each kind arrive as one batch. */
  put(...objects: Manifest[]) {
    this.batch(objects, []);
  }

  delete(...objects: Manifest[]) {
    this.batch([], objects);
  }

  batch(present: Manifest[], gone: Manifest[]) {
    for (const [sink, { resource }] of this.watches) {
      const changes = [...gone, ...present].flatMap((object, at) => {
        const { name, namespace = "shop", uid = `${name}-${object.kind === "Pod" ? "pod" : "uid"}` } = object.metadata;
        const body = at < gone.length ? undefined : { ...object, metadata: { ...object.metadata, uid } };
        return object.kind === resource.kind ? { workspace: `test/${namespace}`, name, uid, body } : [];
      });
      if (changes.length > 0) sink.changed(changes);
    }
  }

  /** With no kind, all of them. */
  listed(kind?: string) {
    this.#setHealth({ ready: true, listedAt: performance.now() }, kind);
  }

  down() {
    this.#setHealth({ ready: false, reason: "source-down", detail: "" });
  }

  #setHealth(health: Health, only?: string) {
    for (const { resource } of this.watches.values()) this.#health.set(only ?? resource.kind, health);
    for (const sink of this.watches.keys()) sink.healthChanged();
  }
}

/** One topic, wired as a bus wires it, on a scripted source that has listed nothing yet. */
export function rig<Topic extends "workers" | "engines">(topic: Topic, options: BusOptions = {}) {
  const logs = captureLogs();
  const counts: Record<string, number> = {};
  const meter: Meter = {
    counter:
      ({ name }, { outcome }) =>
      () => {
        counts[outcome ?? name] = (counts[outcome ?? name] ?? 0) + 1;
      },
    histogram: () => () => {},
    collect: () => () => {},
  };
  const telemetry = new Telemetry(logs.logger, meter);
  const source = new ScriptedSource();
  const all = { topics: [topic], enginesIntervalMs: 5, ...options };
  const projection = topic === "workers" ? workersProjection(all) : enginesTopic(all, telemetry);
  const joined: string[] = [];
  const join: typeof projection.join = (tables) => {
    const real = projection.join(tables);
    return { ...real, record: (id) => (joined.push(id) ? real.record(id) : undefined) };
  };
  const state = new TopicState(source, { ...projection, join }, telemetry, { sliceMs: Number.POSITIVE_INFINITY });

  const announced: string[] = [];
  state.listen({
    changed: (before, after) => announced.push(after ? `+${after.name}` : `-${before?.name}`),
    healthChanged() {},
  });
  const feed = localFeed([{ source, observe: () => state }]);
  const client = busClient({ feed, log: logs.logger } as unknown as Parameters<typeof busClient>[0]);
  cleanUp(() => client.close().then(() => state.stop()));

  type Held = Exclude<Data<Topic>, { gone: true } | { truncated: true }>;
  const records = (workspace = WORKSPACE): Held[] =>
    [...(state.workspace(workspace)?.records.values() ?? [])].map((record) => JSON.parse(dataJson(record)));
  return {
    source,
    state,
    client,
    logs,
    counts,
    records,
    ws: client.workspace(WORKSPACE),
    /** The ids for which the join was asked for a record. */
    joined,
    /** `+name` or `-name` for each record that has changed since the last call. */
    news: () => announced.splice(0),
    exclusions: () => Object.fromEntries(state.workspace(WORKSPACE)?.exclusions ?? []),
  };
}

/** The same, with its first lists in, and empty. */
export function syncedRig<Topic extends "workers" | "engines">(topic: Topic, options: BusOptions = {}) {
  const made = rig(topic, options);
  made.source.listed();
  return made;
}
