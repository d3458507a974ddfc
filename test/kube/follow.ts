import { CONTRACT_EVENTS } from "../../api/resources.ts";
import type { ObjectChange, Query, Source } from "../../internal/runtime/source.ts";
import { type Labels, type Meter, type Sample, Telemetry } from "../../internal/runtime/telemetry.ts";
import { openSources } from "../../src/server/sources.ts";
import type { BusOptions } from "../../src/settings/options.ts";
import { captureLogs, closedAfter, eventually } from "../support/index.ts";

/** Opens sources that are closed with the test, and keeps their logs and metrics. */
export function open(options: BusOptions) {
  const logs = captureLogs();
  const series: { name: string; read(): Iterable<Sample> }[] = [];
  const meter: Meter = {
    counter: ({ name }, labels) => {
      let total = 0;
      series.push({ name, read: () => [[labels, total]] });
      return (amount = 1) => {
        total += amount;
      };
    },
    histogram: () => () => {},
    collect: ({ name }, _type, read) => {
      series.push({ name, read });
      return () => {};
    },
  };
  const metric = (name: string, wanted: Labels = {}) =>
    series
      .flatMap((one) => (one.name === name ? [...one.read()] : []))
      .filter(([labels]) => Object.entries(wanted).every(([label, value]) => labels[label] === value))
      .reduce((sum, [, value]) => sum + value, 0);
  const sources = openSources(options, new Telemetry(logs.logger, meter)).map(closedAfter);
  return { sources, source: sources[0], logs, metric };
}

/** Watches a source, and keeps all that its sink is told. */
export function follow(source: Source, query: Query = { resource: CONTRACT_EVENTS }) {
  const batches: (readonly ObjectChange[])[] = [];
  const held = new Map<string, ObjectChange>();
  /** Each state that the whole source has been in, after the first. */
  const states: string[] = [];
  const watch = source.watch(query, {
    changed(batch) {
      batches.push(batch);
      for (const change of batch) {
        if (change.body) held.set(`${change.workspace} ${change.name}`, change);
        else held.delete(`${change.workspace} ${change.name}`);
      }
    },
    healthChanged() {
      if (states.at(-1) !== state()) states.push(state());
    },
  });
  const state = (workspace?: string) => {
    const health = watch.health(workspace);
    return health.ready ? "ready" : health.reason;
  };
  return {
    watch,
    batches,
    held,
    states,
    state,
    names: () => Array.from(held.values(), ({ name }) => name).sort(),
    /** Each batch as `name` for a change and `-name` for a deletion. */
    history: () => batches.map((batch) => batch.map(({ name, body }) => (body ? name : `-${name}`)).join(" ")),
    /** Resolves with the health's detail. */
    async becomes(wanted: string, workspace?: string): Promise<string> {
      return eventually(() => {
        const health = watch.health(workspace);
        if (state(workspace) !== wanted) throw new Error(`not ${wanted}, but ${JSON.stringify(health)}`);
        return health.ready ? "" : health.detail;
      });
    },
  };
}
