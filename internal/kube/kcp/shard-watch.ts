import { type Health, type ObjectChange, type Query, type WatchSink, worstHealth } from "../../runtime/source.ts";
import type { Scope } from "../discovery.ts";
import { unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath } from "../paths.ts";
import type { KeyedChange } from "../watch/inventory.ts";
import type { KubeObject, Metadata } from "../watch/list-watch.ts";
import type { Reflector } from "../watch/reflector.ts";
import { ALL_CLUSTERS, clusterOf, withRbacRemedy } from "./kcp-api.ts";
import { goesById, type Shard, type Tenant } from "./shard.ts";

/** How long objects wait for their binding to arrive by itself, before the bindings are listed again. */
const BINDING_LAG_MS = 1_000;

/** The objects of one kind in one logical cluster, each by `namespace/name`. */
interface Holding {
  readonly uids: Map<string, string>;
  /** The bodies of those that came while the cluster had no name. No other body is kept. */
  readonly waiting: Map<string, KubeObject>;
  /** Starts the reflector's key of each object, so that changing it makes the next list pass them all on again. */
  round: number;
  /** The holding is whole once a list has begun after this. */
  roundBeganAt?: number;
  /** When an object came with no binding in sight. Undefined if the binding was seen, even if it has gone since. */
  strayedAt: number | undefined;
}

/** One wildcard watch: one kind, in every workspace of one shard. It passes objects on under their workspace's name. */
export class ShardWatch {
  readonly #parts: SourceParts;
  readonly #shard: Shard;
  readonly #query: Query;
  readonly #sink: WatchSink;
  /** By logical cluster id. */
  readonly #holdings = new Map<string, Holding>();
  readonly #nameless = new Map<string, Holding>();
  #reflector: Reflector | undefined;
  #scope: Scope | undefined;
  #lastRoundAt: number | undefined;
  #strayTimer: NodeJS.Timeout | undefined;

  constructor(parts: SourceParts, shard: Shard, query: Query, sink: WatchSink) {
    this.#parts = parts;
    this.#shard = shard;
    this.#query = query;
    this.#sink = sink;
  }

  /** Undefined until the shard has said. */
  get scope(): Scope | undefined {
    return this.#scope;
  }

  /** The tenants that have objects of this kind. */
  get holders(): Tenant[] {
    return [...this.#holdings].flatMap(
      ([cluster, { uids }]) => (uids.size > 0 && this.#shard.tenants.get(cluster)) || [],
    );
  }

  /** Starts once the shard serves the kind, and its tenants are known, so that few objects have to wait. */
  startIfDue(): void {
    if (this.#reflector || !this.#shard.wasListed || !this.#shard.canHoldObjects) return;
    const { resource } = this.#query;
    this.#reflector = this.#parts.reflectors.start({
      client: this.#shard.client,
      path: ALL_CLUSTERS + collectionPath(resource),
      query: this.#query,
      prepare: async () => {
        this.#scope = (await this.#shard.learnScope(resource)) ?? this.#scope;
      },
      keyOf: (metadata) => this.#keyOf(metadata),
      sink: { changed: (batch) => this.#receive(batch), healthChanged: () => this.#sink.healthChanged() },
    });
  }

  /** Of one tenant's objects. */
  healthOf({ cluster }: Tenant): Health {
    const health = this.#listHealth();
    const isWhole = !health.ready || isListedSince(this.#reflector?.health, this.#holdings.get(cluster)?.roundBeganAt);
    return isWhole ? health : unhealthy("starting", `listing the objects of logical cluster ${cluster} again`);
  }

  /** Of the whole shard: ready only while no object might yet turn out to be some workspace's. */
  get health(): Health {
    const health = this.#listHealth();
    if (!health.ready) return health;
    for (const [cluster, { strayedAt }] of this.#nameless) {
      const tenant = this.#shard.tenants.get(cluster);
      // What a later list shows no binding for was left behind, as when a binding's finalizer is removed by hand.
      const waits = tenant ? tenant.path === undefined : !isListedSince(this.#shard.health, strayedAt);
      if (waits) return unhealthy("starting", `the objects of logical cluster ${cluster} wait for its path`);
    }
    const isWhole = isListedSince(this.#reflector?.health, this.#lastRoundAt);
    return isWhole ? health : unhealthy("starting", "listing the objects of a renamed workspace again");
  }

  /** Returns the end of each object that went out under a name that the cluster has lost. */
  retract(cluster: string, workspace: string): ObjectChange[] {
    const holding = this.#holdings.get(cluster);
    if (!holding) return [];
    this.#forgetIfEmpty(cluster, holding);
    return [...holding.uids].flatMap(([place, uid]) => this.#locate(workspace, place, uid, undefined) ?? []);
  }

  /** Returns what waited for the name. If some bodies went out under an earlier one, a list brings them all anew. */
  admit(cluster: string, workspace: string): ObjectChange[] {
    const holding = this.#holdings.get(cluster);
    if (!holding) return [];
    const { uids, waiting } = holding;
    const admitted: ObjectChange[] = [];
    if (waiting.size < uids.size) {
      uids.clear();
      holding.round += 1;
      holding.roundBeganAt = this.#lastRoundAt = performance.now();
      this.#reflector?.relist();
    } else {
      for (const [place, body] of waiting) {
        const change = this.#locate(workspace, place, body.metadata.uid, body);
        if (change) admitted.push(change);
        else if (this.#isForeign(cluster, body.metadata)) uids.delete(place);
      }
    }
    waiting.clear();
    holding.strayedAt = undefined;
    this.#nameless.delete(cluster);
    return admitted;
  }

  relist(): void {
    this.#reflector?.relist();
  }

  stop(): void {
    this.#reflector?.stop();
    clearTimeout(this.#strayTimer);
  }

  #listHealth(): Health {
    const bindings = this.#shard.health;
    const objects = this.#reflector?.health;
    if (!objects || (!objects.ready && !this.#shard.canHoldObjects)) return bindings;
    return worstHealth([bindings, withRbacRemedy(objects)]);
  }

  #keyOf(metadata: Metadata): string | undefined {
    const cluster = clusterOf(metadata);
    if (cluster === undefined || this.#isForeign(cluster, metadata)) return undefined;
    return `${this.#holdings.get(cluster)?.round ?? 0} ${cluster} ${metadata.namespace ?? ""}/${metadata.name}`;
  }

  /** Out of scope for good. A workspace that goes by its id may yet get a name that is in scope. */
  #isForeign(cluster: string, { namespace }: Metadata): boolean {
    const tenant = this.#shard.tenants.get(cluster);
    if (tenant?.workspace === undefined || goesById(tenant)) return false;
    return !this.#parts.inScope(within(tenant.workspace, namespace));
  }

  #receive(batch: readonly KeyedChange[]): void {
    const changes: ObjectChange[] = [];
    let concernsNameless = false;
    for (const { key, uid, body } of batch) {
      const [round, cluster = "", place = ""] = key.split(" ");
      const holding = this.#holdings.get(cluster) ?? (body && this.#hold(cluster));
      if (!holding || holding.round !== Number(round)) continue;
      if (body) holding.uids.set(place, uid);
      else if (!holding.uids.delete(place)) continue;
      const workspace = this.#shard.tenants.get(cluster)?.workspace;
      if (workspace === undefined) {
        concernsNameless = this.#keepWaiting(cluster, holding, place, body) || concernsNameless;
        continue;
      }
      const change = this.#locate(workspace, place, uid, body);
      if (change) changes.push(change);
    }
    if (changes.length > 0) this.#sink.changed(changes);
    if (concernsNameless) this.#sink.healthChanged();
  }

  #hold(cluster: string): Holding {
    const strayedAt = this.#shard.tenants.has(cluster) ? undefined : performance.now();
    const holding: Holding = { uids: new Map(), waiting: new Map(), round: 0, strayedAt };
    this.#holdings.set(cluster, holding);
    if (strayedAt !== undefined) this.#strayTimer ??= setTimeout(() => this.#checkStrays(), BINDING_LAG_MS);
    return holding;
  }

  /** Returns whether the cluster has begun or ceased to have objects that wait. */
  #keepWaiting(cluster: string, holding: Holding, place: string, body: KubeObject | undefined): boolean {
    const waited = this.#nameless.has(cluster);
    if (body) holding.waiting.set(place, body);
    else holding.waiting.delete(place);
    if (holding.waiting.size > 0) this.#nameless.set(cluster, holding);
    else this.#nameless.delete(cluster);
    this.#forgetIfEmpty(cluster, holding);
    return waited !== this.#nameless.has(cluster);
  }

  /** A round is never begun again, since the reflector may still hold its keys. */
  #forgetIfEmpty(cluster: string, { uids, round }: Holding): void {
    if (uids.size === 0 && round === 0) this.#holdings.delete(cluster);
  }

  #checkStrays(): void {
    this.#strayTimer = undefined;
    const isStray = ({ strayedAt }: Holding): boolean => !isListedSince(this.#shard.health, strayedAt);
    if ([...this.#nameless.values()].some(isStray)) this.#shard.relist();
  }

  /** Undefined if it is out of scope. */
  #locate(tenant: string, place: string, uid: string, body: KubeObject | undefined): ObjectChange | undefined {
    const slash = place.indexOf("/");
    const workspace = within(tenant, place.slice(0, slash));
    return this.#parts.inScope(workspace) ? { workspace, name: place.slice(slash + 1), uid, body } : undefined;
  }
}

/** True too if there is no such time. */
function isListedSince(health: Health | undefined, time: number | undefined): boolean {
  return time === undefined || (health?.ready === true && health.listedAt >= time);
}

function within(tenant: string, namespace: string | undefined): string {
  return namespace ? `${tenant}/${namespace}` : tenant;
}
