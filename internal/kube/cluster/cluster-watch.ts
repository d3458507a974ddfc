import { namespaceWorkspace } from "../../../api/workspaces.ts";
import type { ServedKind } from "../../kinds/kind-name.ts";
import { type Health, type ObjectChange, type Query, type WatchSink, worstHealth } from "../../runtime/source.ts";
import { listNotFound, type Unhealthy, Unready, unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath, resourceName } from "../paths.ts";
import type { KeyedChange } from "../watch/inventory.ts";
import type { Metadata } from "../watch/list-watch.ts";
import type { Location, Reflector } from "../watch/reflector.ts";
import type { KindWatch } from "../watch/shared-watches.ts";

const OUT_OF_SCOPE = unhealthy(
  "not-served",
  "the workspace is out of scope; check --workspaces and the list of namespaces",
);

/** What a watch needs of its source. */
export interface Cluster extends SourceParts {
  /** Undefined if the source serves every namespace. */
  readonly namespaces: ReadonlySet<string> | undefined;
  serves(workspace: string): boolean;
  namespaceOf(workspace: string): string | undefined;
  /** Throws an Unready if the kind is not installed. */
  discover(query: Query): Promise<ServedKind>;
}

/** Watches one kind in a cluster: with one reflector, or with one for each of the source's namespaces. */
export class ClusterWatch implements KindWatch {
  readonly #cluster: Cluster;
  readonly #query: Query;
  readonly #sink: WatchSink;
  /** By namespace. The first also reads the kind if that turns out to be cluster-scoped. */
  readonly #reflectors = new Map<string | undefined, Reflector>();
  /** Undefined while the kind is not known to be installed. */
  #kind: ServedKind | undefined;

  constructor(cluster: Cluster, query: Query, sink: WatchSink) {
    this.#cluster = cluster;
    this.#query = query;
    this.#sink = sink;
    this.#arrangeReflectors();
  }

  health(workspace: string | undefined, isInherited: boolean): Health {
    const { namespaces, serves, namespaceOf } = this.#cluster;
    if (workspace !== undefined && !serves(workspace)) return OUT_OF_SCOPE;
    const isNamespaced = this.isNamespaced();
    if (isNamespaced === false && namespaces && !isInherited && workspace === undefined) return this.#noNamespace;
    if (workspace === undefined || (isNamespaced === false && isInherited))
      return worstHealth(Array.from(this.#reflectors.values(), ({ health }) => health));
    const namespace = namespaceOf(workspace);
    if (isNamespaced === (namespace === undefined))
      return unhealthy("not-served", `${this.#name} has another scope than this workspace`);
    return this.#reflectors.get(namespaces && namespace)?.health ?? OUT_OF_SCOPE;
  }

  isNamespaced(): boolean | undefined {
    return this.#kind?.isNamespaced;
  }

  relist(): void {
    for (const reflector of this.#reflectors.values()) reflector.relist();
  }

  resend(): void {
    for (const reflector of this.#reflectors.values()) reflector.resend();
  }

  stop(): void {
    for (const reflector of this.#reflectors.values()) reflector.stop();
  }

  get #name(): string {
    return resourceName(this.#kind ?? this.#query.resource);
  }

  get #noNamespace(): Unhealthy {
    return unhealthy("not-served", `${this.#name} is cluster-scoped; drop the list of namespaces`);
  }

  #arrangeReflectors(): void {
    for (const [index, namespace] of [...(this.#cluster.namespaces ?? [undefined])].entries()) {
      const running = this.#reflectors.get(namespace);
      if (index === 0 || this.isNamespaced() !== false)
        this.#reflectors.set(namespace, running ?? this.#follow(namespace));
      else if (this.#reflectors.delete(namespace)) running?.stop();
    }
  }

  #follow(namespace: string | undefined): Reflector {
    const { client, reflectors } = this.#cluster;
    const sink = this.#sink;
    return reflectors.start({
      client,
      path: collectionPath(this.#query.resource, namespace),
      query: this.#query,
      prepare: (signal) => this.#prepare(namespace, signal),
      // Discovery has just found the kind, so a 404 for its list does not show that it is absent.
      reword: (health, during) =>
        health.reason === "not-installed" && during === "listing" && this.#kind ? listNotFound(this.#kind) : health,
      partitionOf: this.#partitionOf,
      sink: { changed: (batch) => sink.changed(batch.map(this.#locate)), healthChanged: () => sink.healthChanged() },
    });
  }

  async #prepare(namespace: string | undefined, signal: AbortSignal): Promise<Location> {
    const kind = await this.#cluster.discover(this.#query).catch((error: unknown) => {
      if (error instanceof Unready) this.#learn(undefined, signal);
      throw error;
    });
    const hasChanged = this.isNamespaced() === !kind.isNamespaced;
    this.#learn(kind, signal);
    this.#sink.found?.(kind);
    signal.throwIfAborted();
    // If the health stayed ready, workspaces that have never been listed would count as synced.
    if (hasChanged) throw new Unready("starting", `${this.#name} has been installed with another scope`);
    if (kind.isNamespaced) return { resource: kind, path: collectionPath(kind, namespace) };
    if (this.#cluster.namespaces && !this.#query.isInherited) throw new Unready("not-served", this.#noNamespace.detail);
    return { resource: kind, path: collectionPath(kind) };
  }

  #learn(kind: ServedKind | undefined, signal: AbortSignal): void {
    signal.throwIfAborted();
    this.#kind = kind;
    this.#arrangeReflectors();
  }

  readonly #partitionOf = ({ namespace }: Metadata): string | undefined => {
    const isWanted = !namespace && this.#query.isInherited;
    if (!isWanted && !this.#cluster.inScope(namespaceWorkspace(this.#cluster.name, namespace))) return undefined;
    return namespace ?? "";
  };

  readonly #locate = ({ partition, name, uid, body, text }: KeyedChange): ObjectChange => {
    return { workspace: namespaceWorkspace(this.#cluster.name, partition), name, uid, body, text };
  };
}
