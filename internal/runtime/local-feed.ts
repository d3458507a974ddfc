import type { Status } from "../../api/status.ts";
import type { Change, TopicName } from "../../api/topics.ts";
import { Glob } from "../../api/workspaces.ts";
import { type Entry, type Feed, type FeedSink, goneEntry, type Selector } from "./feed.ts";
import { dataJson, type StateRecord } from "./records.ts";
import { departureOf, selects, workspacesOf } from "./selection.ts";
import type { Source } from "./source.ts";
import type { TopicState } from "./topic-state.ts";

export interface LocalSource {
  readonly source: Source;
  /** Starts the source's watches if need be. Undefined if the topic is off. */
  observe(topic: TopicName): TopicState | undefined;
}

/** Feeds subscriptions from keyed state in this process. */
export function localFeed(sources: readonly LocalSource[]): Feed {
  return (selector, sink, signal) => queueMicrotask(() => signal.aborted || open(sources, selector, sink, signal));
}

function open(sources: readonly LocalSource[], selector: Selector, sink: FeedSink, signal: AbortSignal): void {
  const { workspace, topic } = selector;
  const reached = sources
    .filter(({ source }) => (workspace instanceof Glob ? workspace.reaches(source.claim) : source.owns(workspace)))
    .map((local) => ({ name: local.source.name, state: local.observe(topic) }));
  const report = (): void => {
    const statuses = reached.map(({ name, state }) =>
      workspace instanceof Glob ? { ...statusOf(state), source: name } : statusOf(state, workspace),
    );
    sink.status(statuses.length > 0 ? statuses : [statusOf(undefined)]);
  };
  const changed = (before: StateRecord | undefined, after: StateRecord | undefined): void => {
    if (after && selects(selector, after)) sink.put(liveEntry(after));
    else if (before && selects(selector, before)) {
      sink.put(goneEntry(before.key, before, before.uid, departureOf(selector, after)));
    }
  };

  for (const { state } of reached) {
    if (!state) continue;
    state.listen({ changed, healthChanged: report }, signal);
    for (const held of workspacesOf(state, selector)) {
      for (const record of held.candidates(selector)) changed(undefined, record);
    }
  }
  report();
}

function statusOf(state: TopicState | undefined, workspace?: string): Status {
  const health = state?.health(workspace);
  return health?.ready ? { type: "synced" } : { type: "stale", reason: health?.reason ?? "not-served" };
}

function liveEntry(record: StateRecord): Entry {
  const { key, workspace } = record;
  return { key, workspace, gone: false, read: (): Change => Object.assign(JSON.parse(dataJson(record)), { key }) };
}
