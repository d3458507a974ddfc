// As much of kcp as the bus can see, with any number of shards. test/kcp checks its answers against a real kcp's.
import { randomBytes, randomUUID } from "node:crypto";
import { CONTRACT_API_VERSION } from "../../../api/resources.ts";
import type { KubeAccess } from "../../../internal/local-servers/kube-admin.ts";
import { cleanUp, freePort, kubeconfigFile } from "../../support/index.ts";
import { type Answer, Collection, Refusal, StandInShard } from "./stand-in-shard.ts";
import { EXPORT_NAME, PROVIDER, type TestKcp } from "./test-kcp.ts";

const APIS = "apis.kcp.io/v1alpha1";
const BINDING = { apiVersion: APIS, kind: "APIBinding", metadata: { name: EXPORT_NAME } };
const SLICE = { apiVersion: APIS, kind: "APIExportEndpointSlice", metadata: { name: EXPORT_NAME } };

interface Options {
  shards?: number;
  namespaced?: boolean;
}

interface Workspace {
  path: string;
  id: string;
  shard: StandInShard;
}

export async function startStandIn(options: Options = {}): Promise<StandInKcp> {
  const ports = [];
  while (ports.length < (options.shards ?? 1)) ports.push(await freePort());
  const kcp = new StandInKcp(ports, options.namespaced ?? false);
  cleanUp(() => kcp.stop());
  await kcp.start();
  kcp.kubeconfig = await kubeconfigFile({ kcp: kcp.access });
  return kcp;
}

export class StandInKcp implements TestKcp {
  /** The first is the root shard, which has the export's workspace. */
  readonly shards: StandInShard[];
  readonly access: KubeAccess;
  readonly slices = new Collection();
  kubeconfig = "";
  /** The bus's user may get each workspace's LogicalCluster, which deploy/kcp does not grant. */
  showsLogicalClusters = false;
  /** The bus's user lacks `apiexports/content`. */
  refusesContent = false;
  readonly #namespaced: boolean;
  readonly #exportUid = randomUUID();
  readonly #providerId = newId();
  readonly #workspaces = new Map<string, Workspace>();
  /** In seconds. It ticks with each binding, so that no test has to wait for a later time. */
  #clock = 0;

  constructor(ports: number[], namespaced: boolean) {
    this.#namespaced = namespaced;
    this.shards = ports.map((port, index) => new StandInShard(port, this.#route.bind(this, index)));
    this.access = { url: `${this.shards[0].url}/clusters/${PROVIDER}`, ca: "", token: "contractbus" };
    this.publishEndpoints();
  }

  workspace(path: string): Workspace {
    return this.#workspaces.get(path);
  }

  endpointOf(shard: StandInShard): string {
    return `${shard.url}/services/apiexport/${this.#providerId}/${EXPORT_NAME}`;
  }

  async createWorkspace(path: string, shard = 0): Promise<void> {
    this.#workspaces.set(path, { path, id: newId(), shard: this.shards[shard] });
  }

  async deleteWorkspace(path: string): Promise<void> {
    await this.unbind(path);
    this.#workspaces.delete(path);
  }

  async bind(path: string, { phase = "Bound", withPath = true } = {}): Promise<void> {
    const { id, shard } = this.workspace(path);
    const creationTimestamp =
      shard.bindings.get(id, BINDING)?.metadata.creationTimestamp ??
      new Date(++this.#clock * 1000).toISOString().replace(".000", "");
    const metadata = { ...BINDING.metadata, creationTimestamp, annotations: withPath ? { "kcp.io/path": path } : {} };
    shard.bindings.put(id, { ...BINDING, metadata, status: { phase } });
    if (shard.bindings.objects.size === 1) this.publishEndpoints();
  }

  /** Removing a binding's finalizer by hand leaves its objects behind. */
  async unbind(path: string, { leaveObjects = false } = {}): Promise<void> {
    const { id, shard } = this.workspace(path);
    if (!leaveObjects) for (const objects of Object.values(shard.kinds)) objects.deleteAll(id);
    shard.bindings.deleteAll(id);
    if (shard.bindings.objects.size === 0) this.publishEndpoints();
  }

  async create(path: string, object) {
    const { id, shard } = this.workspace(path);
    return kindOf(shard, object).put(id, object);
  }

  async patchStatus(path: string, object, status: object) {
    const { id, shard } = this.workspace(path);
    return kindOf(shard, object).put(id, { ...kindOf(shard, object).get(id, object), status });
  }

  async delete(path: string, object): Promise<void> {
    const { id, shard } = this.workspace(path);
    kindOf(shard, object).delete(id, object);
  }

  /** By default as kcp does: one URL for each shard that has a binding. */
  publishEndpoints({ urls = this.#boundEndpoints(), exportValid = true, shardSelector = "" } = {}): void {
    const conditions = [
      { type: "APIExportValid", status: exportValid ? "True" : "False" },
      { type: "PartitionValid", status: "True" },
    ];
    const endpoints = urls.map((url) => ({ url }));
    this.#putSlice({ conditions, ...(urls.length > 0 && { endpoints }), ...(shardSelector && { shardSelector }) });
  }

  /** Replaces the slice with a new one, which has no status yet. */
  remakeSlice(): void {
    this.deleteSlice();
    this.#putSlice(undefined);
  }

  deleteSlice(): void {
    this.slices.delete(this.#providerId, SLICE);
  }

  async start(): Promise<void> {
    await Promise.all(this.shards.map((shard) => shard.start()));
  }

  async stop(): Promise<void> {
    await Promise.all(this.shards.map((shard) => shard.stop()));
  }

  #putSlice(status: object | undefined): void {
    const ownerReferences = [{ apiVersion: APIS, kind: "APIExport", name: EXPORT_NAME, uid: this.#exportUid }];
    this.slices.put(this.#providerId, { ...SLICE, metadata: { ...SLICE.metadata, ownerReferences }, status });
  }

  #boundEndpoints(): string[] {
    return this.shards.filter(({ bindings }) => bindings.objects.size > 0).map((shard) => this.endpointOf(shard));
  }

  #route(index: number, method: string, url: URL, body): Answer {
    const shard = this.shards[index];
    const [, base, cluster, rest] = url.pathname.match(/^(.*)\/clusters\/([^/]+)\/apis\/(.*)$/) ?? [];
    if (base === "") return this.#workspaceRoute(cluster, rest, url.searchParams);
    if (shard.url + base !== this.endpointOf(shard) || this.refusesContent) throw new Refusal(403);
    if (cluster === "*" && rest === `${APIS}/apibindings`) return { collection: shard.bindings };
    if (rest === CONTRACT_API_VERSION) {
      const resources = Object.keys(shard.kinds).map((name) => ({ name, namespaced: this.#namespaced }));
      return { reply: { kind: "APIResourceList", resources } };
    }
    const [, namespace, plural, name] = rest.match(/^[^/]+\/[^/]+(?:\/namespaces\/([^/]+))?\/([^/]+)\/?(.*)$/) ?? [];
    const collection: Collection = shard.kinds[plural];
    if (!collection) throw new Refusal(404);
    if (cluster === "*") {
      if ([...shard.bindings.objects.values()].some(({ status }) => status.phase === "Bound")) return { collection };
      throw new Refusal(404);
    }
    if (!shard.bindings.get(cluster, BINDING)) throw new Refusal(403);
    const reply =
      method === "POST"
        ? collection.put(cluster, { ...body, metadata: { ...body.metadata, namespace } })
        : collection.get(cluster, { metadata: { name, namespace } });
    if (!reply) throw new Refusal(404);
    return { reply };
  }

  #workspaceRoute(cluster: string, rest: string, query: URLSearchParams): Answer {
    const name = query.get("fieldSelector")?.replace("metadata.name=", "");
    if (cluster === PROVIDER && rest === `${APIS}/apiexportendpointslices` && name === EXPORT_NAME) {
      return { collection: this.slices, name };
    }
    const workspace = [...this.#workspaces.values()].find(({ id }) => id === cluster);
    if (workspace && this.showsLogicalClusters && rest === "core.kcp.io/v1alpha1/logicalclusters/cluster") {
      const annotations = { "kcp.io/cluster": cluster, "kcp.io/path": workspace.path };
      return { reply: { kind: "LogicalCluster", metadata: { name: "cluster", annotations } } };
    }
    throw new Refusal(403);
  }
}

function kindOf(shard: StandInShard, { kind }): Collection {
  return shard.kinds[`${kind.toLowerCase()}s`];
}

function newId(): string {
  return randomBytes(8).toString("hex");
}
