// What a run records. Times are milliseconds of the machine's monotonic clock, which all its processes share.
import { hash } from "node:crypto";

export type Topic = "events" | "contracts";

/** One state of one object. Every write has a higher step than any before it, and leaves it in the object. */
export interface State {
  readonly step: number;
  readonly uid: string;
  /** A hash of the labels, the spec and the status. */
  readonly content: string;
  /** The key of the contract that an event names. */
  readonly contract?: string;
  /** The label that filters select by. */
  readonly tier?: string;
}

/** A write that took effect. */
export interface Write extends Omit<State, "content"> {
  readonly key: string;
  readonly sentAt: number;
  readonly gone: boolean;
}

/** `joined` is the contract that came with an event. Only a plain loop and an informer see a `version`. */
export type Sighting = { readonly at: number; readonly key: string; readonly version?: string } & (
  | ({ readonly type: "live"; readonly joined?: State | null } & State)
  | { readonly type: "gone"; readonly uid: string }
);

export interface StatusReport {
  readonly at: number;
  readonly type: "synced" | "stale" | "replaying";
  readonly reason?: string;
  readonly source?: string;
  /** Which gateway it was about, for a subscriber of theirs. */
  readonly gateway?: number;
}

/** One call of a group member's observer. It starts at `given.at`, and has no end while it is under way. */
export interface Attempt {
  readonly given: Sighting;
  end?: { readonly at: number; readonly by: "return" | "abort" | "death" };
}

/** From just before SIGSTOP. The process is awake once it has had SIGCONT and has run the timers that were then due. */
export interface Freeze {
  readonly from: number;
  thawedAt?: number;
  awakeAt?: number;
}

/**
 * `library` is `connect`, which reads through the watch. `stream` is a client that reads only the stream. `loop` repeats
 * the watch's request on a stock NATS client. `event-stream` and `informer` read from the gateways.
 */
export type SubscriberKind = "embedded" | "library" | "stream" | "loop" | "event-stream" | "informer";
export const GATEWAY_KINDS: readonly SubscriberKind[] = ["event-stream", "informer"];

export interface Subscriber {
  readonly name: string;
  readonly kind: SubscriberKind;
  readonly topic: Topic;
  readonly workspaces: readonly string[];
  /** The key of the contract that it filters by. */
  readonly contract?: string;
  /** The label that it filters by. */
  readonly tier?: string;
  readonly group?: string;
  readonly told: (Sighting | StatusReport)[];
  /** Only a group's member has these two. */
  readonly attempts?: Attempt[];
  readonly freezes?: readonly Freeze[];
}

/** A moment with no fault and no write under way, after the bus has had time to settle. */
export interface Rest {
  readonly at: number;
  /** What the API server lists, by key. */
  readonly cluster: Readonly<Record<string, State>>;
  /** The subscribers that are running. */
  readonly present: readonly string[];
}

export interface History {
  readonly writes: Write[];
  readonly subscribers: Subscriber[];
  readonly rests: Rest[];
  readonly faults: { readonly name: string; readonly from: number; readonly to: number }[];
  /** How many messages each takeover stored, of those made while nothing changed. */
  readonly idleTakeovers: number[];
  /** The processes that ended without being told to. */
  readonly crashes: string[];
  /** What nats-server printed each time that it died of a bug of its own. To the bus that is one more fault. */
  readonly panics: { readonly at: number; readonly text: string }[];
}

export function emptyHistory(): History {
  return { writes: [], subscribers: [], rests: [], faults: [], idleTakeovers: [], crashes: [], panics: [] };
}

export function readsTheWatch({ kind, group }: Subscriber): boolean {
  return kind === "loop" || (kind === "library" && !group);
}

export function now(): number {
  return Number(process.hrtime.bigint() / 1_000n) / 1_000;
}

export function keyOf(workspace: string, topic: Topic, name: string): string {
  return `${workspace} ${topic} ${name}`;
}

export function partsOf(key: string) {
  const [workspace, topic, name] = key.split(" ");
  return { source: sourceOf(workspace), workspace, topic, name };
}

export function sourceOf(workspace: string): string {
  return workspace.split("/")[0];
}

/** Reads an object in the same way whether it came from the API server or from the bus. */
export function stateOf(workspace: string, { metadata, spec, status }): State {
  const inKeyOrder = (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;
  return {
    step: Math.max(Number(metadata.labels.step), status?.observedGeneration ?? 0),
    uid: metadata.uid,
    content: hash("sha1", JSON.stringify([metadata.labels, spec, status], inKeyOrder)).slice(0, 12),
    contract: spec.contractRef && keyOf(workspace, "contracts", spec.contractRef.name),
    tier: metadata.labels.tier,
  };
}

export function sightingOf(at: number, topic: Topic, change): Sighting {
  const { workspace, name, uid, version, gone, event, contract } = change;
  const seen = { at, key: keyOf(workspace, topic, name), version };
  if (gone) return { ...seen, type: "gone", uid };
  if (topic === "contracts") return { ...seen, type: "live", ...stateOf(workspace, contract) };
  return { ...seen, type: "live", ...stateOf(workspace, event), joined: contract && stateOf(workspace, contract) };
}
