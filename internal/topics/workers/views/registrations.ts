import { dequal } from "dequal/lite";
import type { Status } from "../../../../api/status.ts";
import type { Change } from "../../../../api/topics.ts";
import { type Registration, type RegistrationKind, registrationIdentity } from "../../../../api/workers.ts";
import { derive } from "../../../reader/derive.ts";
import { checkEndpointQuery, checkEventQuery } from "../../../reader/options.ts";
import type { ListOptions, TopicReader, WatchOptions } from "../../../reader/topic-reader.ts";
import type { WatchItem } from "../../../reader/watch-items.ts";

/** Each field that is given must be equal. `null` selects the registrations that do not have that field. */
export interface RegistrationQuery {
  namespace?: string | undefined;
  component?: string | null | undefined;
  endpoint?: string | null | undefined;
  topic?: string | undefined;
}

/** A registration and its worker. `key` is opaque, and stays the same while the registration keeps its identity. */
export type Registered<Kind extends RegistrationKind = RegistrationKind> = Registration<Kind> & {
  key: string;
  workspace: string;
  /** The name of the worker's record. */
  worker: string;
  podUid: string;
};

/** An `added` with a known key replaces the earlier entry. A `removed` carries the entry that was last added. */
export type RegistrationItem<Kind extends RegistrationKind = RegistrationKind> =
  { readonly type: "added" | "removed"; readonly entry: Registered<Kind> } | Status;

export interface RegistrationReader<Kind extends RegistrationKind = RegistrationKind> {
  /** Throws a StaleError if the workers cannot be known in time. */
  list(options?: Omit<ListOptions, "contract">): Promise<Registered<Kind>[]>;
  /** Yields an `added` for each match, then `synced`, then changes. Within one worker's change, removals come first. */
  watch(options?: Omit<WatchOptions, "contract">): AsyncIterableIterator<RegistrationItem<Kind>>;
}

export function registrationReader<Kind extends RegistrationKind>(
  workers: TopicReader<"workers">,
  kind: Kind,
  query: RegistrationQuery,
): RegistrationReader<Kind> {
  const matches = matcher(kind, query);
  const entriesOf = (change: Change<"workers">): Registered<Kind>[] => {
    if (change.gone || change.truncated) return [];
    const { key, workspace, name, worker } = change;
    const registrations: Registration<Kind>[] = worker[kind];
    return registrations.filter(matches).map((registration) => ({
      ...registration,
      key: `${key} ${registrationIdentity(registration)}`,
      workspace,
      worker: name,
      podUid: worker.podUid,
    }));
  };
  return {
    list: async (options) => (await workers.list(options)).flatMap(entriesOf),
    watch(options) {
      const items = workers.watch(options);
      return derive(differences(items, entriesOf), () => items.return?.());
    },
  };
}

function matcher(kind: RegistrationKind, query: RegistrationQuery): (registration: RegistrationQuery) => boolean {
  (kind.startsWith("event") ? checkEventQuery : checkEndpointQuery)(query);
  const wanted = Object.entries(query).filter(([, value]) => value !== undefined);
  return (registration) => wanted.every(([field, value]) => (Reflect.get(registration, field) ?? null) === value);
}

async function* differences<Kind extends RegistrationKind>(
  items: AsyncIterable<WatchItem<"workers">>,
  entriesOf: (change: Change<"workers">) => Registered<Kind>[],
): AsyncGenerator<RegistrationItem<Kind>, void> {
  const held = new Map<string, ReadonlyMap<string, Registered<Kind>>>();
  for await (const item of items) {
    if (item.type !== "change") {
      yield item;
      continue;
    }
    const before = held.get(item.change.key);
    const after = new Map(entriesOf(item.change).map((entry) => [entry.key, entry]));
    if (after.size > 0) held.set(item.change.key, after);
    else held.delete(item.change.key);
    // A new pod under an old name has the old ids, but none of the old connections or caches.
    for (const entry of before?.values() ?? []) {
      if (after.get(entry.key)?.podUid !== entry.podUid) yield { type: "removed", entry };
    }
    for (const entry of after.values()) {
      if (!dequal(entry, before?.get(entry.key))) yield { type: "added", entry: structuredClone(entry) };
    }
  }
}
