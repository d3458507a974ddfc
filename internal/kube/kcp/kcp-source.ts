import { UsageError } from "../../../api/errors.ts";
import { isObjectName, type Resource } from "../../../api/kubernetes.ts";
import { COMPUTE_CONTRACTS, CONTRACT_EVENTS } from "../../../api/resources.ts";
import { type Claim, claimCovers } from "../../../api/workspaces.ts";
import type { Query, Takeover, Watch, WatchSink } from "../../runtime/source.ts";
import { WriteTraces } from "../../runtime/write-traces.ts";
import { ApiError } from "../api-error.ts";
import { notInstalled, unhealthy } from "../failures.ts";
import type { Collection } from "../http/api-client.ts";
import type { KubeSource, SourceParts } from "../kube-source.ts";
import { collectionPath, resourceName } from "../paths.ts";
import { type KindWatch, SharedWatches } from "../watch/shared-watches.ts";
import { Directory, type KcpExport } from "./directory.ts";
import { exportMark } from "./endpoint-slice.ts";
import { ExportWatch } from "./export-watch.ts";
import type { Tenant } from "./shard.ts";
import { locate, tenantNames } from "./workspace-names.ts";

/** Of the built-in topics' kinds. The others are about pods, which kcp does not have. */
const SERVED_KINDS = [CONTRACT_EVENTS, COMPUTE_CONTRACTS].map(resourceName);

/** How long a single request waits for the first list of workspaces. */
const DIRECTORY_WAIT_MS = 5_000;

/** Serves every workspace that binds one kcp APIExport. It needs one watch for each kind on each shard. */
export class KcpSource implements KubeSource {
  readonly name: string;
  readonly claim: Claim;
  readonly writeTraces = new WriteTraces();
  readonly #parts: SourceParts;
  readonly #export: KcpExport;
  readonly #watches = new SharedWatches((query, sink) => this.#startWatch(query, sink));
  /** The directory runs while a watch or a leader's term uses it. After a call of `collection`, it runs until `close`. */
  readonly #users = new Set<object>();
  #directory: Directory | undefined;
  #closed = false;

  constructor(parts: SourceParts, kcpExport: KcpExport) {
    if (!isObjectName(kcpExport.exportName)) {
      throw new UsageError(
        `${JSON.stringify(kcpExport.exportName.slice(0, 80))} cannot be an APIExport's name. ` +
          "Give the name alone, and point the kubeconfig's context at the export's workspace.",
      );
    }
    this.name = parts.name;
    this.claim = { kind: "kcp", alias: kcpExport.alias };
    this.#parts = parts;
    this.#export = kcpExport;
  }

  /** Without an alias, the claim does not cover a workspace named by its id. The source owns it while it is known. */
  owns(workspace: string): boolean {
    if (claimCovers(this.claim, workspace)) return true;
    const directory = this.#directory;
    if (!directory) return false;
    return tenantNames(workspace).some((name) => directory.tenantOf(name)) || directory.isDeparting(workspace);
  }

  serves(workspace: string): boolean {
    return this.owns(workspace) && this.#parts.inScope(workspace);
  }

  async identify(signal: AbortSignal): Promise<string> {
    const { client } = this.#parts;
    return `${await exportMark(client, this.#export.exportName, signal)},${client.trustMark()}`;
  }

  takeOver(takeover: Takeover, signal: AbortSignal): void {
    if (this.#closed || signal.aborted) return;
    const directory = this.#use(takeover);
    directory.setTakeover(takeover);
    signal.addEventListener("abort", () => {
      directory.setTakeover(undefined);
      this.#release(takeover);
    });
  }

  watch(query: Query, sink: WatchSink): Watch {
    if (query.kind ? !this.#closed : this.#servesKind(query.resource))
      return this.#watches.watch(query, this.writeTraces.marking(query, sink));
    const health = unhealthy(
      "not-served",
      `a kcp source serves events, contracts and declared topics only, not ${resourceName(query.resource)}`,
    );
    return { health: () => health, relist: () => {}, stop: () => {} };
  }

  /** kcp routes a request under an endpoint by id only, and only for the workspaces of that endpoint's shard. */
  async collection(workspace: string, resource: Resource): Promise<Collection | undefined> {
    if (!this.#servesKind(resource) || !this.#parts.inScope(workspace)) return undefined;
    const directory = this.#use(this);
    const found = await findTenant(directory, tenantNames(workspace));
    if (!found) return undefined;
    const scope = await found.shard.scopeOf(resource);
    if (scope === undefined) throw new ApiError(notInstalled(resource).message, { status: 503 });
    const location = locate(workspace, scope);
    const tenant = location && directory.tenantOf(location.tenant);
    return tenant?.shard.client.collection(
      `/clusters/${tenant.cluster}${collectionPath(resource, location?.namespace)}`,
    );
  }

  close(): void {
    this.#closed = true;
    this.#directory?.stop();
    this.#parts.reflectors.close();
    this.#parts.client.close();
  }

  #servesKind(resource: Resource): boolean {
    return !this.#closed && SERVED_KINDS.includes(resourceName(resource));
  }

  #startWatch(query: Query, sink: WatchSink): KindWatch {
    // A new watch must rest on lists that begin after this call, and the directory's lists are among those.
    this.#directory?.relist();
    const user = {};
    const watch = new ExportWatch(this.#parts, this.#use(user), query, sink);
    return {
      health: (workspace, isInherited) => watch.health(workspace, isInherited),
      isNamespaced: () => watch.isNamespaced(),
      relist: () => watch.relist(),
      resend: () => watch.resend(),
      stop: () => {
        watch.stop();
        this.#release(user);
      },
    };
  }

  #use(user: object): Directory {
    this.#users.add(user);
    this.#directory ??= new Directory(this.#parts, this.#export);
    return this.#directory;
  }

  #release(user: object): void {
    if (!this.#users.delete(user) || this.#users.size > 0) return;
    this.#directory?.stop();
    this.#directory = undefined;
  }
}

/** Undefined if no tenant has any of the names. Rejects if the tenant could be on a shard that has not answered. */
async function findTenant(directory: Directory, names: readonly string[]): Promise<Tenant | undefined> {
  const find = (): Tenant | undefined => names.map((name) => directory.tenantOf(name)).find(Boolean);
  await directory.until(() => find() !== undefined || !directory.isLoading, DIRECTORY_WAIT_MS);
  const tenant = find();
  if (tenant) return tenant;
  const { health } = directory;
  if (health.ready && !directory.isLoading) return undefined;
  if (health.ready) throw new ApiError("the paths of some workspaces are not known yet", { status: 503 });
  throw new ApiError(health.detail, { status: health.reason === "forbidden" ? 403 : 503 });
}
