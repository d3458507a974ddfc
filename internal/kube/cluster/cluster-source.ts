import { z } from "zod";
import type { Resource } from "../../../api/kubernetes.ts";
import { type Claim, claimCovers, namespaceWorkspace } from "../../../api/workspaces.ts";
import { type Query, type Watch, type WatchSink, worstHealth } from "../../runtime/source.ts";
import { ApiError, statusOf } from "../api-error.ts";
import { Discovery, type Scope, type Served } from "../discovery.ts";
import { listNotFound, notInstalled, type Unhealthy, Unready, unhealthy } from "../failures.ts";
import type { Collection } from "../http/api-client.ts";
import type { KubeSource, SourceParts } from "../kube-source.ts";
import { collectionPath, isNamespaceName, resourceName } from "../paths.ts";
import type { KeyedChange } from "../watch/inventory.ts";
import { type Metadata, promptReplyMs } from "../watch/list-watch.ts";
import { SharedWatches } from "../watch/shared-watches.ts";

/** How long a kind's scope is relied on for single requests. Every list asks afresh. */
const SCOPE_TTL_MS = 5_000;

const namespaceSchema = z.object({ metadata: z.object({ uid: z.string().regex(/^[\w-]{1,64}$/) }) });

/** One Kubernetes cluster. It is a workspace itself, and so is each of its namespaces. */
export class ClusterSource implements KubeSource {
  readonly name: string;
  readonly claim: Claim;
  readonly #parts: SourceParts;
  readonly #namespaces: ReadonlySet<string> | undefined;
  readonly #discovery: Discovery;
  readonly #scopes = new Map<string, Served & { readonly learntAt: number }>();
  readonly #watches = new SharedWatches((query, sink) => this.#startWatch(query, sink));

  /** Given `namespaces`, the source serves only those, and not the cluster's own workspace. */
  constructor(parts: SourceParts, namespaces?: readonly string[]) {
    this.name = parts.name;
    this.claim = { kind: "kubernetes", name: parts.name };
    this.#parts = parts;
    this.#namespaces = namespaces && new Set(namespaces);
    this.#discovery = new Discovery(parts.client, promptReplyMs(parts.reflectors.timing.watchTimeoutMs));
  }

  owns(workspace: string): boolean {
    return claimCovers(this.claim, workspace);
  }

  async identify(signal: AbortSignal): Promise<string> {
    const { client } = this.#parts;
    const namespace = await client.request("/api/v1/namespaces/kube-system", { signal }).catch((error: unknown) => {
      // Even a refusal proves that the server's certificate is from the authority that `trustMark` names.
      if (![403, 404].includes(statusOf(error))) throw error;
    });
    const uid = namespaceSchema.safeParse(namespace).data?.metadata.uid;
    return [...(uid ? [`uid:${uid}`] : []), client.trustMark()].join(",");
  }

  watch(query: Query, sink: WatchSink): Watch {
    return this.#watches.watch(query, sink);
  }

  async collection(workspace: string, resource: Resource): Promise<Collection | undefined> {
    if (!this.serves(workspace)) return undefined;
    const known = this.#scopes.get(collectionPath(resource));
    const isFresh = known?.scope && performance.now() - known.learntAt < SCOPE_TTL_MS;
    const { scope, otherVersions } = isFresh ? known : await this.#discover(resource);
    if (scope === undefined) throw new ApiError(notInstalled(resource, otherVersions).message, { status: 503 });
    const namespace = this.#namespaceOf(workspace);
    return scope === scopeOf(namespace)
      ? this.#parts.client.collection(collectionPath(resource, namespace))
      : undefined;
  }

  close(): void {
    this.#parts.reflectors.close();
    this.#parts.client.close();
  }

  #startWatch(query: Query, sink: WatchSink): Watch {
    const { client, reflectors } = this.#parts;
    const { resource } = query;
    let scope: Scope | undefined;
    const prepare = async (): Promise<void> => {
      const { scope: learnt, otherVersions } = await this.#discover(resource);
      const hasChanged = scope !== undefined && learnt !== scope;
      scope = learnt;
      if (scope === undefined) throw notInstalled(resource, otherVersions);
      // If the health stayed ready, workspaces that have never been listed would count as synced.
      if (hasChanged) throw new Unready("starting", `${resourceName(resource)} has been installed with another scope`);
      if (scope === "namespaced" || !this.#namespaces) return;
      throw new Unready("not-served", `${resourceName(resource)} is cluster-scoped; drop the list of namespaces`);
    };
    // Discovery has just found the kind, so a 404 for its list does not show that it is absent.
    const reword = (health: Unhealthy, during: string): Unhealthy =>
      health.reason === "not-installed" && during === "listing" && scope ? listNotFound(resource) : health;
    const follow = (namespace: string | undefined) =>
      reflectors.start({
        client,
        path: collectionPath(resource, namespace),
        query,
        prepare,
        reword,
        keyOf: this.#keyOf,
        sink: { changed: (batch) => sink.changed(batch.map(this.#locate)), healthChanged: () => sink.healthChanged() },
      });
    const byNamespace = new Map(
      [...(this.#namespaces ?? [undefined])].map((namespace) => [namespace, follow(namespace)]),
    );
    const otherScope = unhealthy("not-served", `${resourceName(resource)} has another scope than this workspace`);

    return {
      health: (workspace) => {
        if (workspace === undefined) return worstHealth(Array.from(byNamespace.values(), ({ health }) => health));
        if (!this.serves(workspace)) return OUT_OF_SCOPE;
        const namespace = this.#namespaceOf(workspace);
        if (scope !== undefined && scope !== scopeOf(namespace)) return otherScope;
        return byNamespace.get(this.#namespaces && namespace)?.health ?? OUT_OF_SCOPE;
      },
      isNamespaced: () => scope && scope === "namespaced",
      relist: () => {
        for (const reflector of byNamespace.values()) reflector.relist();
      },
      stop: () => {
        for (const reflector of byNamespace.values()) reflector.stop();
      },
    };
  }

  async #discover(resource: Resource): Promise<Served> {
    const served = await this.#discovery.find(resource);
    this.#scopes.set(collectionPath(resource), { ...served, learntAt: performance.now() });
    return served;
  }

  serves(workspace: string): boolean {
    if (!this.owns(workspace)) return false;
    const namespace = this.#namespaceOf(workspace);
    if (namespace !== undefined && !isNamespaceName(namespace)) return false;
    return (this.#namespaces?.has(namespace ?? "") ?? true) && this.#parts.inScope(workspace);
  }

  #namespaceOf(workspace: string): string | undefined {
    return workspace === this.name ? undefined : workspace.slice(this.name.length + 1);
  }

  readonly #keyOf = ({ name, namespace }: Metadata): string | undefined => {
    if (!this.#parts.inScope(namespaceWorkspace(this.name, namespace))) return undefined;
    return namespace ? `${namespace}/${name}` : name;
  };

  readonly #locate = ({ key, uid, body }: KeyedChange) => {
    const slash = key.indexOf("/");
    const workspace = namespaceWorkspace(this.name, body ? body.metadata.namespace : key.slice(0, Math.max(slash, 0)));
    return { workspace, name: body?.metadata.name ?? key.slice(slash + 1), uid, body };
  };
}

const OUT_OF_SCOPE = unhealthy(
  "not-served",
  "the workspace is out of scope; check --workspaces and the list of namespaces",
);

function scopeOf(namespace: string | undefined): Scope {
  return namespace === undefined ? "cluster" : "namespaced";
}
