import type { Resource } from "../../api/kubernetes.ts";
import type { LeaderReason } from "../../api/status.ts";
import type { Claim } from "../../api/workspaces.ts";
import type { KindName, ServedKind } from "../kinds/kind-name.ts";

/** Says which objects to follow. The queries of one kind on one source share a watch. */
export interface Query {
  readonly resource: Resource;
  /** With it, discovery decides which resource is followed, and `resource` is only the one that is expected. */
  readonly kind?: KindName | undefined;
  /** If the kind is cluster-scoped, every namespace needs its objects, even if the cluster's own workspace is out of scope. */
  readonly isInherited?: boolean;
  readonly labelSelector?: string | undefined;
  /** Delivers each integer past 2^53 as a decimal string, where JSON.parse would round it. */
  readonly exactIntegers?: boolean;
  /** Without it, bodies may lack `metadata.managedFields`. */
  readonly needsManagedFields?: boolean;
  /** Asks for each change's `text`. A watch that another query began may still give none. */
  readonly wantsText?: boolean;
}

/** An object's new state. `body` is unchecked JSON, shared and read-only, or undefined once the object is gone. */
export interface ObjectChange {
  readonly workspace: string;
  readonly name: string;
  readonly uid: string;
  readonly body: unknown;
  /** What `body` was parsed from, if the source has that. */
  readonly text?: string | undefined;
  /** The context of the write that caused it, where the object's annotation cannot hold that. */
  readonly traceparent?: string;
}

export type Health =
  | {
      readonly ready: true;
      /** When the latest complete list began, by `performance.now()`. What is held is no older than that. */
      readonly listedAt: number;
    }
  | {
      readonly ready: false;
      readonly reason: Exclude<LeaderReason, "repairing">;
      /** The cause and the remedy, for operators. Tenants see the reason alone, unless the cause is their quota. */
      readonly detail: string;
      readonly isQuota?: true;
    };

export interface WatchSink {
  /** A batch applies as a whole. A first list comes page by page, and a relist's differences once it is complete. */
  changed(batch: readonly ObjectChange[]): void;
  /** Some workspace's health, or its `listedAt`, may differ. Called after the changes that the new health vouches for. */
  healthChanged(): void;
  /** Told what discovery says of the query's `kind`, before each list. */
  found?(kind: ServedKind): void;
}

export interface Watch {
  /**
   * Ready only while every object of the workspace has reached the sink; with no workspace, of the whole source.
   * `not-served` says that this kind cannot exist there, as a namespaced kind cannot in a cluster's own workspace.
   */
  health(workspace?: string): Health;
  /** Whether the kind lives in namespaces, where a source has learnt that. */
  isNamespaced?(): boolean | undefined;
  /** Starts a consistent list. Health stays ready meanwhile. */
  relist(): void;
  /** The sink is not called after this. */
  stop(): void;
}

/** What earlier leaders of a source have left in NATS. */
export interface Takeover {
  /** These had records in the stream when the term began. */
  readonly workspaces: readonly string[];
  /** Whether the stream holds records of the workspace now. */
  hasRecords(workspace: string): boolean;
  /** The URLs that those records may have come from. Undefined if no leader has stored them. */
  readonly endpoints: readonly string[] | undefined;
  storeEndpoints(urls: readonly string[]): void;
}

/** One cluster or one kcp APIExport. It makes no request until it is asked to. */
export interface Source {
  readonly name: string;
  readonly claim: Claim;
  /** Whether the workspace is this source's to answer for, be it in scope or not. */
  owns(workspace: string): boolean;
  /** Whether the workspace is its own and in scope. The settings decide that, so it is known before any list. */
  serves(workspace: string): boolean;
  /** One attempt to learn the cluster's identity, in the form that `isSameCluster` compares. */
  identify(signal: AbortSignal): Promise<string>;
  /** A source that has several servers learns here which to ask. It is called as a term begins, with the term's signal. */
  takeOver?(takeover: Takeover, signal: AbortSignal): void;
  /** Retries for ever, never calls the sink before it has returned, and passes on only what is in scope. */
  watch(query: Query, sink: WatchSink): Watch;
  close(): void;
}

/** The health of several things that are all needed: a failure before `starting`, or else the oldest list. */
export function worstHealth(healths: Iterable<Health>): Health {
  let starting: Health | undefined;
  let listedAt = Number.POSITIVE_INFINITY;
  for (const health of healths) {
    if (health.ready) listedAt = Math.min(listedAt, health.listedAt);
    else if (health.reason === "starting") starting = health;
    else return health;
  }
  return starting ?? { ready: true, listedAt };
}

/** What a tenant may be told of the cause. Any other detail is about the cluster, and could tell it of other workspaces. */
export function detailForTenants(health: Health | undefined): string | undefined {
  return health?.ready === false && health.isQuota ? health.detail : undefined;
}
