import { recordId } from "../../api/addresses.ts";
import type { Status } from "../../api/status.ts";
import type { AnyChange } from "../../api/topics.ts";
import { Glob } from "../../api/workspaces.ts";
import { eachInSlices } from "../async/index.ts";
import { type Entry, type Feed, type FeedSink, goneEntry, type Selector, withTrace } from "./feed.ts";
import { dataJson, type StateRecord } from "./records.ts";
import { departureOf, selects, workspacesOf } from "./selection.ts";
import { detailForTenants, type Health, type Source } from "./source.ts";
import type { TopicListener, TopicState } from "./topic-state.ts";
import type { RecordListener, WorkspaceState } from "./workspace-state.ts";

export interface LocalSource {
  readonly source: Source;
  /** Starts the source's watches if need be. Undefined if the topic is off. */
  observe(topic: string): TopicState | undefined;
  /** Set if topics can come and go. One that comes has no records yet. */
  eachTopic?(signal: AbortSignal, begin: (state: TopicState, until: AbortSignal) => void): void;
}

/** Feeds subscriptions from keyed state in this process. */
export function localFeed(sources: readonly LocalSource[]): Feed {
  return (selector, sink, signal) => queueMicrotask(() => signal.aborted || open(sources, selector, sink, signal));
}

/** Those that own the workspace, or that the glob reaches. */
export function sourcesOf<Local extends LocalSource>(sources: readonly Local[], workspace: string | Glob): Local[] {
  return sources.filter(({ source }) =>
    workspace instanceof Glob ? workspace.reaches(source.claim) : source.owns(workspace),
  );
}

async function open(
  sources: readonly LocalSource[],
  selector: Selector,
  sink: FeedSink,
  signal: AbortSignal,
): Promise<void> {
  const { workspace, topic } = selector;
  const reached = sourcesOf(sources, workspace).map((local) => ({
    local,
    name: local.source.name,
    state: local.observe(topic),
    hasSynced: false,
  }));
  const states = reached.flatMap(({ state }) => state ?? []);
  let isReplayed = false;
  const report = (): void => {
    if (!isReplayed) return;
    const statuses = reached.map(({ name, state }) => ({
      ...statusOf(state?.health(workspace)),
      ...(workspace instanceof Glob && { source: name }),
    }));
    for (const [at, each] of reached.entries()) each.hasSynced ||= statuses[at]?.type === "synced";
    sink.status(statuses.length > 0 ? statuses : [statusOf(undefined)]);
  };
  const changed: RecordListener = (before, after, traceparent) => {
    if (after && selects(selector, after)) sink.put(withTrace(liveEntry(after), traceparent));
    else if (before && selects(selector, before)) {
      sink.put(withTrace(goneEntry(before.key, before, before.uid, departureOf(selector, after)), traceparent));
    }
  };

  for (const each of reached) {
    // A subscriber that comes before the first list gets its replay as changes, which must carry no context.
    const isLive = (record?: StateRecord): boolean =>
      each.hasSynced || each.state?.health(record?.workspace).ready === true;
    const listener: TopicListener = {
      changed: (before, after, traceparent) =>
        changed(before, after, traceparent && isLive(after ?? before) ? traceparent : undefined),
      healthChanged: report,
    };
    each.state?.listen(listener, signal);
    each.local.eachTopic?.(signal, (state, until) => {
      if (state.topic !== topic) return;
      if (state !== each.state) state.listen(listener, signal);
      each.state = state;
      until.addEventListener("abort", () => {
        each.state = undefined;
        if (!signal.aborted) report();
      });
      report();
    });
  }
  const existing = states
    .flatMap((state) => workspacesOf(state, selector))
    .map((held) => ({ held, records: [...held.candidates(selector)] }));
  await eachInSlices(unchanged(existing), (record) => changed(undefined, record), signal);
  isReplayed = !signal.aborted;
  report();
}

/** Leaves out each record that changes before it is reached, since the listener has passed that one on. */
function* unchanged(existing: readonly { held: WorkspaceState; records: StateRecord[] }[]): Iterable<StateRecord> {
  for (const { held, records } of existing) {
    for (const record of records) if (held.records.get(recordId(record)) === record) yield record;
  }
}

function statusOf(health: Health | undefined): Status {
  if (health?.ready) return { type: "synced" };
  const detail = detailForTenants(health);
  return { type: "stale", reason: health?.reason ?? "not-served", ...(detail && { detail }) };
}

function liveEntry(record: StateRecord): Entry {
  const { key, workspace } = record;
  return { key, workspace, gone: false, read: (): AnyChange => Object.assign(JSON.parse(dataJson(record)), { key }) };
}
