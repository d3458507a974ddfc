import type { Query, Watch, WatchSink } from "../../runtime/source.ts";
import { collectionPath } from "../paths.ts";

type StartWatch = (query: Query, sink: WatchSink) => Watch;

interface Shared {
  readonly watch: Watch;
  readonly members: Set<{ readonly sink: WatchSink }>;
}

/** Equal queries share one watch if they start in the same tick. A later query cannot join, since no bodies are kept. */
export class SharedWatches {
  readonly #start: StartWatch;
  readonly #joinable = new Map<string, Shared>();

  constructor(start: StartWatch) {
    this.#start = start;
  }

  watch(query: Query, sink: WatchSink): Watch {
    const { resource, labelSelector = "", exactIntegers = false, needsManagedFields = false } = query;
    const key = JSON.stringify([collectionPath(resource), labelSelector, exactIntegers, needsManagedFields]);
    const joinable = this.#joinable.get(key);
    const { watch, members } = joinable?.members.size ? joinable : this.#share(key, query);
    const member = { sink };
    members.add(member);
    return {
      health: (workspace) => watch.health(workspace),
      isNamespaced: () => watch.isNamespaced?.(),
      relist: () => watch.relist(),
      stop: () => {
        if (members.delete(member) && members.size === 0) watch.stop();
      },
    };
  }

  #share(key: string, query: Query): Shared {
    const members: Shared["members"] = new Set();
    queueMicrotask(() => this.#joinable.delete(key));
    const watch = this.#start(query, {
      changed: (batch) => {
        for (const { sink } of members) sink.changed(batch);
      },
      healthChanged: () => {
        for (const { sink } of members) sink.healthChanged();
      },
    });
    const shared = { watch, members };
    this.#joinable.set(key, shared);
    return shared;
  }
}
