import { namespaceWorkspace } from "../../../api/workspaces.ts";
import { type Health, type ObjectChange, type Query, type WatchSink, worstHealth } from "../../runtime/source.ts";
import type { Scope } from "../discovery.ts";
import { unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath } from "../paths.ts";
import type { KeyedChange } from "../watch/inventory.ts";
import type { KubeObject, Metadata } from "../watch/list-watch.ts";
import type { Location, Reflector } from "../watch/reflector.ts";
import { ALL_CLUSTERS, clusterOf, withRbacRemedy } from "./kcp-api.ts";
import { isNamedById, type Shard, type Tenant } from "./shard.ts";

/** How long objects wait for their binding to arrive by itself, before the bindings are listed again. */
const BINDING_LAG_MS = 1_000;

/** The objects of one kind in one logical cluster, each by `namespace/name`. */
interface ClusterObjects {
  readonly uids: Map<string, string>;
  /** The bodies of the objects that came while the cluster had no workspace name. No other body is kept. */
  readonly waiting: Map<string, KubeObject>;
  /** It is part of each object's key in the reflector, so raising it makes the next list pass every object on again. */
  generation: number;
  /** The cluster's objects are complete once a list has begun after this time. */
  generationBeganAt?: number;
  /** When the first object came, if the cluster had no known binding then. It is cleared once the cluster has a name. */
  unboundAt: number | undefined;
}

/** Watches one kind in every workspace of one shard, and passes each object on under its workspace's name. */
export class ShardWatch {
  readonly #parts: SourceParts;
  readonly #shard: Shard;
  readonly #query: Query;
  readonly #sink: WatchSink;
  /** The key is the logical cluster's id. */
  readonly #clusters = new Map<string, ClusterObjects>();
  readonly #unnamed = new Map<string, ClusterObjects>();
  #reflector: Reflector | undefined;
  #scope: Scope | undefined;
  #lastGenerationAt: number | undefined;
  #bindingTimer: NodeJS.Timeout | undefined;

  constructor(parts: SourceParts, shard: Shard, query: Query, sink: WatchSink) {
    this.#parts = parts;
    this.#shard = shard;
    this.#query = query;
    this.#sink = sink;
  }

  /** Undefined until the shard's discovery has answered. */
  get scope(): Scope | undefined {
    return this.#scope;
  }

  /** The tenants that have objects of this kind. */
  get tenantsWithObjects(): Tenant[] {
    return [...this.#clusters].flatMap(
      ([cluster, { uids }]) => (uids.size > 0 && this.#shard.tenants.get(cluster)) || [],
    );
  }

  /** Starts the watch once the shard serves the kind and its tenants are known, so that few objects wait for a name. */
  startIfPossible(): void {
    if (this.#reflector || !this.#shard.wasListed || !this.#shard.canHoldObjects) return;
    const { resource } = this.#query;
    this.#reflector = this.#parts.reflectors.start({
      client: this.#shard.client,
      path: ALL_CLUSTERS + collectionPath(resource),
      query: this.#query,
      prepare: () => this.#prepare(),
      partitionOf: (metadata) => this.#partitionOf(metadata),
      sink: { changed: (batch) => this.#receive(batch), healthChanged: () => this.#sink.healthChanged() },
    });
  }

  /** The health of one tenant's objects. */
  healthOf({ cluster }: Tenant): Health {
    const health = this.#listHealth();
    const isComplete =
      !health.ready || isListedSince(this.#reflector?.health, this.#clusters.get(cluster)?.generationBeganAt);
    return isComplete ? health : unhealthy("starting", `listing the objects of logical cluster ${cluster} again`);
  }

  /** The health of the whole shard. It is not ready while objects wait for a name, since they could be any workspace's. */
  get health(): Health {
    const health = this.#listHealth();
    if (!health.ready) return health;
    for (const [cluster, { unboundAt }] of this.#unnamed) {
      const tenant = this.#shard.tenants.get(cluster);
      // If a later list still shows no binding, the objects are orphans, as when a binding's finalizer is removed by hand.
      const waits = tenant ? tenant.path === undefined : !isListedSince(this.#shard.health, unboundAt);
      if (waits) return unhealthy("starting", `the objects of logical cluster ${cluster} wait for its path`);
    }
    const isComplete = isListedSince(this.#reflector?.health, this.#lastGenerationAt);
    return isComplete ? health : unhealthy("starting", "listing the objects of a renamed workspace again");
  }

  /** Returns a deletion for each object that was passed on under a name which the cluster has now lost. */
  withdraw(cluster: string, workspace: string): ObjectChange[] {
    const objects = this.#clusters.get(cluster);
    if (!objects) return [];
    this.#forgetIfEmpty(cluster, objects);
    return [...objects.uids].flatMap(([id, uid]) => this.#locate(workspace, id, uid, undefined) ?? []);
  }

  /** Returns the objects that waited for the name. Bodies passed on under an earlier name are not kept, so it relists. */
  release(cluster: string, workspace: string): ObjectChange[] {
    const objects = this.#clusters.get(cluster);
    if (!objects) return [];
    const { uids, waiting } = objects;
    const released: ObjectChange[] = [];
    if (waiting.size < uids.size) {
      uids.clear();
      objects.generation += 1;
      objects.generationBeganAt = this.#lastGenerationAt = performance.now();
      this.#reflector?.relist();
    } else {
      for (const [id, body] of waiting) {
        const change = this.#locate(workspace, id, body.metadata.uid, body);
        if (change) released.push(change);
        else if (this.#isOutOfScope(cluster, body.metadata)) uids.delete(id);
      }
    }
    waiting.clear();
    objects.unboundAt = undefined;
    this.#unnamed.delete(cluster);
    return released;
  }

  relist(): void {
    this.#reflector?.relist();
  }

  resend(): void {
    this.#reflector?.resend();
  }

  stop(): void {
    this.#reflector?.stop();
    clearTimeout(this.#bindingTimer);
  }

  async #prepare(): Promise<Location> {
    const { kind: name, resource: fixed } = this.#query;
    const kind = name && (await this.#shard.finder.find(name));
    if (kind) this.#scope = kind.isNamespaced ? "namespaced" : "cluster";
    else this.#scope = (await this.#shard.learnScope(fixed)) ?? this.#scope;
    if (kind) this.#sink.found?.(kind);
    const resource = kind ?? fixed;
    return { resource, path: ALL_CLUSTERS + collectionPath(resource) };
  }

  #listHealth(): Health {
    const bindings = this.#shard.health;
    const objects = this.#reflector?.health;
    if (!objects || (!objects.ready && !this.#shard.canHoldObjects)) return bindings;
    return worstHealth([bindings, withRbacRemedy(objects)]);
  }

  #partitionOf(metadata: Metadata): string | undefined {
    const cluster = clusterOf(metadata);
    if (cluster === undefined || this.#isOutOfScope(cluster, metadata)) return undefined;
    return `${this.#clusters.get(cluster)?.generation ?? 0} ${cluster} ${metadata.namespace ?? ""}`;
  }

  /** Whether the object can be dropped. A workspace that is named by its id may still get a path that is in scope. */
  #isOutOfScope(cluster: string, { namespace }: Metadata): boolean {
    const tenant = this.#shard.tenants.get(cluster);
    if (tenant?.workspace === undefined || isNamedById(tenant)) return false;
    return !this.#isWanted(tenant.workspace, namespace);
  }

  #receive(batch: readonly KeyedChange[]): void {
    const changes: ObjectChange[] = [];
    let affectsHealth = false;
    for (const { partition, name, uid, body, text } of batch) {
      const [generation, cluster = "", namespace] = partition.split(" ");
      const id = `${namespace}/${name}`;
      const objects = this.#clusters.get(cluster) ?? (body && this.#addCluster(cluster));
      if (!objects || objects.generation !== Number(generation)) continue;
      if (body) objects.uids.set(id, uid);
      else if (!objects.uids.delete(id)) continue;
      const workspace = this.#shard.tenants.get(cluster)?.workspace;
      if (workspace === undefined) {
        affectsHealth = this.#keepWaiting(cluster, objects, id, body) || affectsHealth;
        continue;
      }
      const change = this.#locate(workspace, id, uid, body, text);
      if (change) changes.push(change);
    }
    if (changes.length > 0) this.#sink.changed(changes);
    if (affectsHealth) this.#sink.healthChanged();
  }

  #addCluster(cluster: string): ClusterObjects {
    const unboundAt = this.#shard.tenants.has(cluster) ? undefined : performance.now();
    const objects: ClusterObjects = { uids: new Map(), waiting: new Map(), generation: 0, unboundAt };
    this.#clusters.set(cluster, objects);
    if (unboundAt !== undefined)
      this.#bindingTimer ??= setTimeout(() => this.#relistBindingsIfMissing(), BINDING_LAG_MS);
    return objects;
  }

  /** Keeps a body until its cluster has a name. Returns true if that adds the cluster to `#unnamed`, or removes it. */
  #keepWaiting(cluster: string, objects: ClusterObjects, id: string, body: KubeObject | undefined): boolean {
    const waited = this.#unnamed.has(cluster);
    if (body) objects.waiting.set(id, body);
    else objects.waiting.delete(id);
    if (objects.waiting.size > 0) this.#unnamed.set(cluster, objects);
    else this.#unnamed.delete(cluster);
    this.#forgetIfEmpty(cluster, objects);
    return waited !== this.#unnamed.has(cluster);
  }

  /** A raised generation is never forgotten, since the reflector may still hold keys of generation 0. */
  #forgetIfEmpty(cluster: string, { uids, generation }: ClusterObjects): void {
    if (uids.size === 0 && generation === 0) this.#clusters.delete(cluster);
  }

  #relistBindingsIfMissing(): void {
    this.#bindingTimer = undefined;
    const awaitsBinding = ({ unboundAt }: ClusterObjects): boolean => !isListedSince(this.#shard.health, unboundAt);
    if ([...this.#unnamed.values()].some(awaitsBinding)) this.#shard.relist();
  }

  /** Undefined if the object is out of scope. */
  #locate(
    tenant: string,
    id: string,
    uid: string,
    body: KubeObject | undefined,
    text?: string,
  ): ObjectChange | undefined {
    const slash = id.indexOf("/");
    const namespace = id.slice(0, slash);
    if (!this.#isWanted(tenant, namespace)) return undefined;
    return { workspace: namespaceWorkspace(tenant, namespace), name: id.slice(slash + 1), uid, body, text };
  }

  #isWanted(tenant: string, namespace: string | undefined): boolean {
    return (!namespace && this.#query.isInherited) || this.#parts.inScope(namespaceWorkspace(tenant, namespace));
  }
}

/** Whether a complete list has begun since `time`. It is true if `time` is undefined. */
function isListedSince(health: Health | undefined, time: number | undefined): boolean {
  return time === undefined || (health?.ready === true && health.listedAt >= time);
}
