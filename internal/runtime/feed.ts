import { type Address, type Departure, goneData } from "../../api/addresses.ts";
import type { Status } from "../../api/status.ts";
import type { AnyChange } from "../../api/topics.ts";
import { Glob } from "../../api/workspaces.ts";
import type { Filter } from "./filter.ts";
import type { Outcome } from "./reconcile-queue.ts";

/** Which records a subscription is about. */
export interface Selector {
  readonly topic: string;
  readonly workspace: string | Glob;
  /** Only this category. A record that moves out of it then arrives as gone. */
  readonly category?: string;
  readonly name?: string;
  /** A record that stops matching it arrives as gone. */
  readonly filter?: Filter;
  /** One record of each workspace is enough. A feed may give more. */
  readonly onePerWorkspace?: boolean;
  /** The subscription closes once it is synced, so a feed need not follow the changes after that. */
  readonly once?: boolean;
}

/** One state of one record. */
export interface Entry {
  readonly key: string;
  readonly workspace: string;
  readonly gone: boolean;
  /** Each call gives a copy that nobody else holds. */
  read(): AnyChange;
  /**
   * Set by a feed that keeps unfinished work itself, as a group does. It calls `run` once, and sees to any retry.
   * The observer is given `signal` if there is one, which must abort no later than the feed's own.
   * Such a feed's gones reach the observer even if the observer has never seen the record.
   */
  attempt?(run: (signal?: AbortSignal) => Promise<Outcome>): Promise<void>;
}

/** `replaying`: the source is well, and its records are on their way. A new subscriber is not told of this state. */
export type FeedStatus = Status | { readonly type: "replaying"; readonly source?: string };

export interface FeedSink {
  put(entry: Entry): void;
  /** The latest status of each source that the selector reaches. `synced` follows the entries that it vouches for. */
  status(statuses: readonly FeedStatus[]): void;
}

/** Starts to pass on what exists and then every change, until `signal` aborts. Never calls the sink before it returns. */
export type Feed = (selector: Selector, sink: FeedSink, signal: AbortSignal) => void;

export function selectsWorkspace({ workspace }: Selector, name: string): boolean {
  return workspace instanceof Glob ? workspace.matches(name) : workspace === name;
}

/** The address may be a whole record. Only its names are kept, since a failing observer holds the entry for long. */
export function goneEntry(key: string, address: Address, uid: string, departure?: Departure): Entry {
  const { workspace, topic, category, name } = address;
  const read = (): AnyChange => ({ ...goneData({ workspace, topic, category, name }, uid, departure), key });
  return { key, workspace, gone: true, read };
}

/** The entry of a live change, whose context the observer is given. */
export function withTrace(entry: Entry, traceparent: string | undefined): Entry {
  return traceparent === undefined ? entry : { ...entry, read: () => Object.assign(entry.read(), { traceparent }) };
}
