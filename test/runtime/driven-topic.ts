import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { localFeed } from "../../internal/runtime/local-feed.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { TopicState } from "../../internal/runtime/topic-state.ts";
import { eventsProjection } from "../../internal/topics/contracts/events.ts";

export const READY = { ready: true, listedAt: 0 };
export const DOWN = { ready: false, reason: "source-down", detail: "" };

/** The events topic on a source that the test drives, counting the records that its join is asked for. A namespace is a workspace. */
export function drivenTopic(settings = {}) {
  const inputs = new Map();
  const source = {
    name: "w",
    owns: () => true,
    watch({ resource }, sink) {
      const input = { sink, health: READY };
      inputs.set(resource.kind, input);
      return { health: () => input.health };
    },
  };
  const projection = eventsProjection();
  const work = { joins: 0 };
  const join = (tables) => {
    const real = projection.join(tables);
    return { ...real, record: (id) => ++work.joins && real.record(id) };
  };
  const state = new TopicState(source, { ...projection, join }, new Telemetry(), { sliceMs: 0, ...settings });
  const send = (objects, uid, exists) => {
    const changes = objects.map(({ metadata, ...object }) => {
      const body = exists ? { ...object, metadata: { ...metadata, uid } } : undefined;
      return { workspace: metadata.namespace ?? "w", name: metadata.name, uid, body };
    });
    inputs.get(objects[0].kind).sink.changed(changes);
  };
  return {
    state,
    work,
    feed: localFeed([{ source, observe: () => state }]),
    put: (object, uid = "uid") => send([object], uid, true),
    putBatch: (objects) => send(objects, "uid", true),
    remove: (object) => send([object], "uid", false),
    field: (name, field) => JSON.parse(state.workspace("w").records.get(name).fields[field]),
    setHealth(kind, health) {
      inputs.get(kind).health = health;
      inputs.get(kind).sink.healthChanged();
    },
  };
}

export function heapUsed(): number {
  setFlagsFromString("--expose-gc");
  runInNewContext("gc")();
  return process.memoryUsage().heapUsed;
}
