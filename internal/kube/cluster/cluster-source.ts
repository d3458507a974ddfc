import { z } from "zod";
import type { Resource } from "../../../api/kubernetes.ts";
import { type Claim, claimCovers } from "../../../api/workspaces.ts";
import type { Query, Watch, WatchSink } from "../../runtime/source.ts";
import { WriteTraces } from "../../runtime/write-traces.ts";
import { ApiError, statusOf } from "../api-error.ts";
import { Discovery, type Scope, type Served } from "../discovery.ts";
import { notInstalled } from "../failures.ts";
import type { Collection } from "../http/api-client.ts";
import { KindFinder } from "../kind-finder.ts";
import type { KubeSource, SourceParts } from "../kube-source.ts";
import { pathProblems } from "../openapi.ts";
import { collectionPath, isNamespaceName } from "../paths.ts";
import { promptReplyMs } from "../watch/list-watch.ts";
import { type KindWatch, SharedWatches } from "../watch/shared-watches.ts";
import { type Cluster, ClusterWatch } from "./cluster-watch.ts";

/** How long a kind's scope is relied on for single requests. Every list asks afresh. */
const SCOPE_TTL_MS = 5_000;

const namespaceSchema = z.object({ metadata: z.object({ uid: z.string().regex(/^[\w-]{1,64}$/) }) });

/** One Kubernetes cluster. It is a workspace itself, and so is each of its namespaces. */
export class ClusterSource implements KubeSource {
  readonly name: string;
  readonly claim: Claim;
  readonly writeTraces = new WriteTraces();
  readonly #parts: SourceParts;
  readonly #namespaces: ReadonlySet<string> | undefined;
  readonly #discovery: Discovery;
  readonly #finder: KindFinder;
  readonly #scopes = new Map<string, Served & { readonly learntAt: number }>();
  readonly #watches = new SharedWatches((query, sink) => this.#startWatch(query, sink));

  /** Given `namespaces`, the source serves only those, and not the cluster's own workspace. */
  constructor(parts: SourceParts, namespaces?: readonly string[]) {
    this.name = parts.name;
    this.claim = { kind: "kubernetes", name: parts.name };
    this.#parts = parts;
    this.#namespaces = namespaces && new Set(namespaces);
    this.#discovery = new Discovery(parts.client, promptReplyMs(parts.reflectors.timing.watchTimeoutMs));
    this.#finder = new KindFinder(this.#discovery);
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
    return this.#watches.watch(query, this.writeTraces.marking(query, sink));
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

  pathProblems(resource: Resource, paths: readonly (readonly string[])[]): Promise<string[]> {
    return pathProblems(this.#parts.client, resource, paths);
  }

  close(): void {
    this.#parts.reflectors.close();
    this.#parts.client.close();
  }

  #startWatch(query: Query, sink: WatchSink): KindWatch {
    const cluster: Cluster = {
      ...this.#parts,
      namespaces: this.#namespaces,
      serves: (workspace) => this.serves(workspace),
      namespaceOf: (workspace) => this.#namespaceOf(workspace),
      discover: async ({ kind, resource }) => {
        if (kind) return this.#finder.find(kind);
        const { scope, otherVersions } = await this.#discover(resource);
        if (scope === undefined) throw notInstalled(resource, otherVersions);
        return { ...resource, isNamespaced: scope === "namespaced", aliases: [] };
      },
    };
    return new ClusterWatch(cluster, query, sink);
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
}

function scopeOf(namespace: string | undefined): Scope {
  return namespace === undefined ? "cluster" : "namespaced";
}
