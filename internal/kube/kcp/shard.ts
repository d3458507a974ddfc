import { z } from "zod";
import type { Resource } from "../../../api/kubernetes.ts";
import type { Health } from "../../runtime/source.ts";
import { Discovery, type Scope } from "../discovery.ts";
import type { ApiClient } from "../http/api-client.ts";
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
  /** When it first bound, by kcp's clock. RFC 3339 in UTC, so it sorts as text. */
  readonly createdAt: string;
  /** The names of its bindings to the export; empty once it has left. */
  readonly bindings: Set<string>;
  /** Whether a binding has completed. Until then it can hold no object. */
  isBound: boolean;
  /** Undefined until it is known. It changes afterwards only if it is the id, standing in for a path. */
  path: string | undefined;
  /** The name that its objects go out under. Undefined without a path, or while a newer tenant has the same one. */
  workspace: string | undefined;
}

/** Whether its id stands in for a path that kcp has not given. The root's id is its path. */
export function goesById({ path, cluster }: Tenant): boolean {
  return path === cluster && cluster !== "root";
}

export interface ShardListener {
  /** These came, left, completed a binding, or got a path. */
  changed(tenants: ReadonlySet<Tenant>): void;
  healthChanged(): void;
}

/** One endpoint of the export, and the tenants behind it. */
export class Shard {
  readonly client: ApiClient;
  /** By logical cluster id. */
  readonly tenants = new Map<string, Tenant>();
  readonly #discovery: Discovery;
  readonly #scopes = new Map<string, Scope | undefined>();
  readonly #bindings: Reflector;
  #boundTenants = 0;
  #wasListed = false;

  constructor({ client, reflectors }: SourceParts, url: string, listener: ShardListener) {
    this.client = client.at(url);
    this.#discovery = new Discovery(this.client, promptReplyMs(reflectors.timing.watchTimeoutMs));
    this.#bindings = reflectors.start({
      client: this.client,
      path: ALL_CLUSTERS + collectionPath(API_BINDINGS),
      query: { resource: API_BINDINGS },
      keyOf: (metadata) => {
        const cluster = clusterOf(metadata);
        return cluster && `${cluster}/${metadata.name}`;
      },
      sink: {
        changed: (batch) => {
          const changed = this.#apply(batch);
          if (changed.size > 0) listener.changed(changed);
        },
        healthChanged: () => {
          this.#wasListed ||= this.#bindings.health.ready;
          listener.healthChanged();
        },
      },
    });
  }

  /** Of the list of tenants. */
  get health(): Health {
    const { health } = this.#bindings;
    if (health.ready || health.reason !== "not-installed") return withRbacRemedy(health);
    return { ready: false, reason: "source-down", detail: `${this.client.server} does not serve the export yet` };
  }

  get wasListed(): boolean {
    return this.#wasListed;
  }

  /** kcp lists an endpoint as soon as a binding exists, but answers 404 for its kinds until one is complete. */
  get canHoldObjects(): boolean {
    return this.#boundTenants > 0;
  }

  /** Undefined if the export lacks the kind. */
  async learnScope(resource: Resource): Promise<Scope | undefined> {
    const scope = await this.#discovery.scopeOf(resource, ALL_CLUSTERS);
    this.#scopes.set(collectionPath(resource), scope);
    return scope;
  }

  /** As last learnt, or else learnt now. */
  async scopeOf(resource: Resource): Promise<Scope | undefined> {
    return this.#scopes.get(collectionPath(resource)) ?? (await this.learnScope(resource));
  }

  relist(): void {
    this.#bindings.relist();
  }

  /** Returns the tenants that were left, which count as gone from here on. */
  stop(): Tenant[] {
    this.#bindings.stop();
    const tenants = [...this.tenants.values()];
    for (const tenant of tenants) tenant.bindings.clear();
    this.tenants.clear();
    return tenants;
  }

  #apply(batch: readonly KeyedChange[]): Set<Tenant> {
    const changed = new Set<Tenant>();
    for (const { key, body } of batch) {
      const [cluster = "", name = ""] = key.split("/");
      let tenant = this.tenants.get(cluster);
      if (!body) {
        if (tenant?.bindings.delete(name)) changed.add(tenant);
        continue;
      }
      const { metadata, status } = bindingSchema.parse(body);
      tenant ??= this.#add(cluster, metadata.creationTimestamp);
      const path = pathOf(body.metadata as Metadata) ?? tenant.path;
      const completes = !tenant.isBound && status.phase === "Bound";
      if (completes || path !== tenant.path || !tenant.bindings.has(name)) changed.add(tenant);
      if (completes) this.#boundTenants += 1;
      tenant.isBound ||= completes;
      tenant.path = path;
      tenant.bindings.add(name);
    }
    for (const { cluster, bindings, isBound } of changed) {
      if (bindings.size > 0) continue;
      this.tenants.delete(cluster);
      if (isBound) this.#boundTenants -= 1;
    }
    return changed;
  }

  #add(cluster: string, createdAt: string): Tenant {
    const unknown = { isBound: false, path: undefined, workspace: undefined };
    const tenant: Tenant = { shard: this, cluster, createdAt, bindings: new Set(), ...unknown };
    this.tenants.set(cluster, tenant);
    return tenant;
  }
}
