import type { AnyData } from "../../api/topics.ts";
import type { ServedKind } from "../kinds/kind-name.ts";
import type { Json } from "./shared-json.ts";
import type { Query, Source, Watch, WatchSink } from "./source.ts";

/** One kind of object that a topic is made from, and what to keep of it. */
export interface Input<Value> {
  /** Objects of the source; or, for what is polled, a function that starts a watch of its own. */
  readonly from: Query | ((source: Source, sink: WatchSink) => Watch);
  /** The record's name for these objects, if they are joined to its main object. */
  readonly joinedAs?: string;
  /** The keys of each path that a setting names in these objects, to be checked against the kind's schema. */
  readonly paths?: readonly (readonly string[])[];
  /** A CRD that is not installed counts as having no objects. */
  readonly optional?: boolean | undefined;
  /**
   * Set if the input's records do not need the other inputs. The topic is then served in any workspace that can hold
   * one such input, even if the others are of another scope.
   */
  readonly standalone?: boolean;
  /** Set where another topic reads the same objects, and counts and logs the unreadable ones. */
  readonly reportedElsewhere?: boolean;
  /** For how long to keep an unfinished object from the join, unless it changes before then. It is 0 for any other. */
  readonly heldForMs?: (body: unknown) => number;
  /**
   * Checks an object and keeps what the join needs; undefined to leave it out. Throws if it is unreadable.
   * `before` is what it kept of the object last time, and `text` is what `body` was parsed from.
   */
  read(body: unknown, before?: Value, text?: string): Value | undefined;
  /** What to hold for an unreadable object. `lastGood` is given only while the UID stands, and is the default. */
  salvage?(body: unknown, lastGood: Value | undefined): Value | undefined;
}

/** What a record holds. */
export interface RecordContent {
  readonly category?: string;
  readonly name: string;
  readonly uid: string;
  readonly fields: Readonly<Record<string, Json>>;
}

/** The current value of each object of one workspace, by input and then by name. */
export type Tables<Values> = { readonly [Name in keyof Values]: ReadonlyMap<string, Values[Name]> };

export interface JoinedReference {
  readonly join: string;
  /** Undefined if the join refers to no object. */
  readonly name?: string | undefined;
  readonly exists: boolean;
}

/** What a namespace may see of its cluster: the objects of the inputs whose query `isInherited`. */
export interface ClusterObjects {
  get(input: string, name: string): unknown;
  /** From now on, the join is told of this object's changes as it is of its own workspace's. */
  follow(input: string, name: string): void;
  unfollow(input: string, name: string): void;
}

/** The pure join of one workspace. Ids are those of `recordId`. */
export interface Join<Values> {
  /**
   * Told of each object once its table is up to date. Returns the ids of the records that may differ now. A Set that is
   * returned again in one batch is not read again, so an id that is added to such a Set must be returned then too.
   */
  readonly changed: {
    readonly [Name in keyof Values]: (
      name: string,
      before: Values[Name] | undefined,
      after: Values[Name] | undefined,
    ) => Iterable<string>;
  };
  record(id: string): RecordContent | undefined;
  /** Offers a stored record as a last good value, when a leader takes over. Returns the ids that may differ now. */
  restore?(data: AnyData): Iterable<string>;
  /** Each candidate that has no record, and why, as one of a few fixed words. */
  exclusions?(): Iterable<readonly [name: string, reason: string]>;
  /** For `explain`: what the object of this name refers to. */
  references?(name: string): readonly JoinedReference[];
}

/** A topic's rules. Each workspace gets a join of its own, which sees no other workspace but through `cluster`. */
export interface Projection<Values = Record<string, unknown>> {
  readonly topic: string;
  readonly inputs: { readonly [Name in keyof Values]: Input<Values[Name]> };
  /** Set if the join has `restore`, which costs a read of the topic's stored bodies at each takeover. */
  readonly restores?: boolean;
  join(tables: Tables<Values>, cluster?: ClusterObjects): Join<Values>;
  /** Cuts a last good record, which other rules may have made, down to what these rules let subscribers see. */
  redact?(content: RecordContent): RecordContent;
  /** Says why the inputs' scopes do not fit together. By default they must all be the same. */
  scopeProblem?(isNamespaced: (input: string) => boolean | undefined): string | undefined;
  /** Told what discovery says of an input's `kind`: before its first object, and whenever that changes. */
  found?(input: string, kind: ServedKind): void;
}

/** Checks a projection against its own value types, then hides them: the runtime only carries values from input to join. */
export function defineProjection<Values>(projection: Projection<Values>): Projection {
  return projection as unknown as Projection;
}

/** Undefined for an input that is polled. */
export function queryOf({ from }: Input<unknown>): Query | undefined {
  return typeof from === "function" ? undefined : from;
}
