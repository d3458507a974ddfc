import { LabelSelector } from "../../runtime/label-selector.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { Health, ObjectChange, Query, Watch, WatchSink } from "../../runtime/source.ts";
import { unhealthy } from "../failures.ts";
import { resourceName } from "../paths.ts";

/** A source's one watch of a kind. Its query changes as members come and go, and is read afresh for each list. */
export interface KindWatch extends Omit<Watch, "health"> {
  /** With `isInherited`, a namespace has its cluster's health if the kind is cluster-scoped. */
  health(workspace: string | undefined, isInherited: boolean): Health;
  /** Like `relist`, and that list passes on every object, changed or not. */
  resend(): void;
}

type StartWatch = (query: Query, sink: WatchSink) => KindWatch;

interface Member {
  readonly query: Query;
  readonly selector: LabelSelector;
  readonly sink: WatchSink;
}

/** Gives all the queries of one kind and version one watch. No bodies are kept, so a query that joins later costs a list. */
export class SharedWatches {
  readonly #start: StartWatch;
  readonly #running = new MultiMap<string, Shared>();

  constructor(start: StartWatch) {
    this.#start = start;
  }

  watch(query: Query, sink: WatchSink): Watch {
    const { resource, kind, exactIntegers = false, needsManagedFields = false } = query;
    const isOfAnyGroup = kind !== undefined && kind.group === undefined;
    const key = JSON.stringify([resourceName(resource), isOfAnyGroup, exactIntegers, needsManagedFields]);
    const member = { query, sink, selector: LabelSelector.parse(query.labelSelector ?? "") };
    const running = [...this.#running.get(key)].find((each) => each.admits(query));
    const listedAfter = running?.add(member) ?? 0;
    const shared = running ?? new Shared(member, this.#start);
    this.#running.add(key, shared);
    const { watch } = shared;
    const joining = unhealthy("starting", `listing ${resourceName(resource)}`);
    return {
      health(workspace) {
        const health = watch.health(workspace, query.isInherited ?? false);
        return health.ready && health.listedAt < listedAfter ? joining : health;
      },
      isNamespaced: () => watch.isNamespaced?.(),
      relist: () => watch.relist(),
      stop: () => void (shared.remove(member) && this.#running.delete(key, shared)),
    };
  }
}

class Shared {
  readonly watch: KindWatch;
  readonly #members: Set<Member>;
  /** Covers every member's. */
  readonly #query: { -readonly [Key in keyof Query]: Query[Key] };
  /** Whether the watch has ever had to ask for more than some member wants. */
  #isWidened = false;
  #isNew = true;

  constructor(first: Member, start: StartWatch) {
    this.#members = new Set([first]);
    this.#query = { ...first.query };
    queueMicrotask(() => (this.#isNew = false));
    this.watch = start(this.#query, {
      changed: (batch) => {
        for (const { sink, selector } of this.#members)
          sink.changed(this.#isWidened && !selector.selectsAll ? narrowed(batch, selector) : batch);
      },
      healthChanged: () => {
        for (const { sink } of this.#members) sink.healthChanged();
      },
      found: (kind) => {
        for (const { sink } of [...this.#members]) sink.found?.(kind);
      },
    });
  }

  /** A query must not get another version than it would get alone, since versions differ in their fields. */
  admits({ resource }: Query): boolean {
    return resource.version === this.#query.resource.version;
  }

  /** Returns the time, by `performance.now()`, after which a list must begin for the member to have every object. */
  add(member: Member): number {
    this.#isWidened ||= member.query.labelSelector !== this.#query.labelSelector;
    this.#members.add(member);
    this.#cover();
    if (this.#isNew) return 0;
    const now = performance.now();
    this.watch.resend();
    return now;
  }

  /** Returns whether that has stopped the watch. */
  remove(member: Member): boolean {
    if (!this.#members.delete(member)) return false;
    if (this.#members.size > 0) this.#cover();
    else this.watch.stop();
    return this.#members.size === 0;
  }

  #cover(): void {
    const members = [...this.#members];
    const queries = members.map(({ query }) => query);
    const strictest = queries.find(({ kind }) => !kind) ?? queries.find(({ kind }) => kind?.version) ?? queries[0];
    const labelSelector = this.#isWidened
      ? LabelSelector.covering(members.map(({ selector }) => selector)).text
      : this.#query.labelSelector;
    const isInherited = queries.some((query) => query.isInherited);
    Object.assign(this.#query, { resource: strictest?.resource, kind: strictest?.kind, labelSelector, isInherited });
  }
}

/** An object that does not match counts as deleted, as it would in a watch with that selector. */
function narrowed(batch: readonly ObjectChange[], selector: LabelSelector): ObjectChange[] {
  return batch.map((change) =>
    change.body === undefined || selector.matches(Object(change.body).metadata.labels ?? {})
      ? change
      : { ...change, body: undefined },
  );
}
