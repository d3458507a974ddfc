import { z } from "zod";
import type { Resource } from "../../../api/kubernetes.ts";
import type { Health } from "../../runtime/source.ts";
import { Discovery, type Scope } from "../discovery.ts";
import type { ApiClient } from "../http/api-client.ts";
import { KindFinder } from "../kind-finder.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath } from "../paths.ts";
import type { KeyedChange } from "../watch/inventory.ts";
import { type Metadata, promptReplyMs } from "../watch/list-watch.ts";
import type { Reflector } from "../watch/reflector.ts";
import { ALL_CLUSTERS, API_BINDINGS, clusterOf, pathOf, withRbacRemedy } from "./kcp-api.ts";

const bindingSchema = z.object({
  metadata: z.object({ creationTimestamp: z.string().catch("") }),
  status: z.object({ phase: z.string() }).catch({ phase: "" }),
});

/** A logical cluster that binds the export. */
export interface Tenant {
  readonly shard: Shard;
  readonly cluster: string;
  /** When its first binding was created, by kcp's clock. It is RFC 3339 in UTC, so it sorts as text. */
  readonly createdAt: string;
  /** The names of its bindings to the export; empty once it has left. */
  readonly bindings: Set<string>;
  /** Whether one of its bindings has reached the phase `Bound`. Until then the tenant can hold no object. */
  isBound: boolean;
  /** Undefined until kcp gives the path. Where kcp gives none, the cluster's id stands in until kcp does. */
  path?: string;
  /** The workspace name that the directory has filed it under. Two tenants can ask for the same name. */
  requestedName?: string;
  /** The name that its objects are published under. Undefined without a path, or while a newer tenant has that path. */
  workspace?: string;
}

/** Whether the tenant's id stands in for a path that kcp has not given. The root's id is its real path. */
export function isNamedById({ path, cluster }: Tenant): boolean {
  return path === cluster && cluster !== "root";
}

/** Gets the tenants that came, left, completed a binding or got a path. An empty list reports a change of health. */
export type ShardListener = (shard: Shard, tenants: Iterable<Tenant>) => void;

/** One endpoint of the export, and the tenants behind it. */
export class Shard {
  readonly client: ApiClient;
  /** The key is the logical cluster's id. */
  readonly tenants = new Map<string, Tenant>();
  readonly finder: KindFinder;
  readonly #discovery: Discovery;
  readonly #scopes = new Map<string, Scope | undefined>();
  readonly #bindings: Reflector;
  #wasListed = false;

  constructor({ client, reflectors }: SourceParts, url: string, listener: ShardListener) {
    this.client = client.at(url);
    this.#discovery = new Discovery(
      client.at(this.client.server + ALL_CLUSTERS),
      promptReplyMs(reflectors.timing.watchTimeoutMs),
    );
    this.finder = new KindFinder(this.#discovery);
    this.#bindings = reflectors.start({
      client: this.client,
      path: ALL_CLUSTERS + collectionPath(API_BINDINGS),
      query: { resource: API_BINDINGS },
      partitionOf: clusterOf,
      sink: {
        changed: (batch) => {
          const changed = this.#apply(batch);
          if (changed.size > 0) listener(this, changed);
        },
        healthChanged: () => {
          this.#wasListed ||= this.#bindings.health.ready;
          listener(this, []);
        },
      },
    });
  }

  /** The health of the watch of bindings, from which the tenants are known. */
  get health(): Health {
    const { health } = this.#bindings;
    if (health.ready || health.reason !== "not-installed") return withRbacRemedy(health);
    return { ready: false, reason: "source-down", detail: `${this.client.server} does not serve the export yet` };
  }

  get wasListed(): boolean {
    return this.#wasListed;
  }

  /** kcp lists an endpoint as soon as a binding exists, but answers 404 for its kinds until a binding is `Bound`. */
  get canHoldObjects(): boolean {
    for (const { isBound } of this.tenants.values()) if (isBound) return true;
    return false;
  }

  /** Undefined if the export lacks the kind. */
  async learnScope(resource: Resource): Promise<Scope | undefined> {
    const scope = await this.#discovery.scopeOf(resource);
    this.#scopes.set(collectionPath(resource), scope);
    return scope;
  }

  /** Returns the scope that was learnt last, and asks the shard only if there is none. */
  async scopeOf(resource: Resource): Promise<Scope | undefined> {
    return this.#scopes.get(collectionPath(resource)) ?? (await this.learnScope(resource));
  }

  relist(): void {
    this.#bindings.relist();
  }

  /** Returns the tenants that the shard still had. They count as gone from now on. */
  stop(): Tenant[] {
    this.#bindings.stop();
    const tenants = [...this.tenants.values()];
    for (const tenant of tenants) tenant.bindings.clear();
    this.tenants.clear();
    return tenants;
  }

  #apply(batch: readonly KeyedChange[]): Set<Tenant> {
    const changed = new Set<Tenant>();
    for (const { partition: cluster, name, body } of batch) {
      let tenant = this.tenants.get(cluster);
      if (!body) {
        if (tenant?.bindings.delete(name)) changed.add(tenant);
        continue;
      }
      const { metadata, status } = bindingSchema.parse(body);
      tenant ??= { shard: this, cluster, createdAt: metadata.creationTimestamp, bindings: new Set(), isBound: false };
      this.tenants.set(cluster, tenant);
      const path = pathOf(body.metadata as Metadata) ?? tenant.path;
      const completes = !tenant.isBound && status.phase === "Bound";
      if (completes || path !== tenant.path || !tenant.bindings.has(name)) changed.add(tenant);
      tenant.isBound ||= completes;
      tenant.path = path;
      tenant.bindings.add(name);
    }
    for (const { cluster, bindings } of changed) if (bindings.size === 0) this.tenants.delete(cluster);
    return changed;
  }
}
