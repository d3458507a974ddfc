import PQueue from "p-queue";
import { z } from "zod";
import { CACHE_API_VERSION, CACHE_INDICES } from "../../../../api/cache.ts";
import { checker } from "../../../../api/check.ts";
import { ClosedError } from "../../../../api/errors.ts";
import { isObjectName, type ObjectMeta, objectMetaSchema, type Resource } from "../../../../api/kubernetes.ts";
import { statusOf } from "../../../kube/api-error.ts";
import { type ConflictPolicy, retryOnConflict } from "../../../kube/conflicts.ts";
import type { ApiRequest, Collection } from "../../../kube/http/api-client.ts";
import type { Leadership } from "../../../kube/kube-source.ts";
import type { Metric } from "../../../runtime/telemetry.ts";
import { PODS } from "../../pods.ts";
import type { StatusPatch } from "../status/index-status.ts";
import type { PodMeta } from "../status/participation.ts";

const INDEX_NAME = "cluster-default";
const AS_THE_BUS = { fieldManager: "contractbus" };
const MERGE_PATCH = { method: "PATCH", query: AS_THE_BUS, contentType: "application/merge-patch+json" } as const;
const REQUESTS_AT_ONCE = 8;
/** A 404 means that the object was deleted after it was read. A write that gives up is left to the next tick. */
const CONFLICTS: ConflictPolicy = { statuses: [404, 409], maxAttempts: 3, backoff: { initialMs: 0, maxMs: 0 } };

const WRITES: Metric = {
  name: "contractbus_cache_status_writes_total",
  help: "Status patches sent by the cache poller, by kind and result.",
};

const checkObject = checker(z.object({ metadata: objectMetaSchema }));

interface Target {
  readonly resource: Resource;
  readonly workspace: string;
  readonly name: string;
}

/** The poller's requests to the API server. Each rejects if it fails, but an object that is gone is no failure. */
export class CacheCluster {
  readonly index: Target;
  readonly #leadership: Leadership;
  readonly #requests = new PQueue({ concurrency: REQUESTS_AT_ONCE });

  constructor(leadership: Leadership) {
    this.index = { resource: CACHE_INDICES, workspace: leadership.source.name, name: INDEX_NAME };
    this.#leadership = leadership;
  }

  /** Does nothing if the cluster's own workspace is out of scope. */
  async ensureIndex(): Promise<void> {
    const { resource, workspace, name } = this.index;
    const indices = await this.#leadership.source.collection(workspace, resource);
    if (!indices || (await this.#send(indices, { segments: [name] }, 404))) return;
    const body = { apiVersion: CACHE_API_VERSION, kind: resource.kind, metadata: { name }, spec: {} };
    await this.#send(indices, { method: "POST", query: AS_THE_BUS, body }, 409);
  }

  /** Reads the named pods, and leaves out those that do not exist. After one failure it sends no more requests. */
  async pods(workspace: string, names: ReadonlySet<string>): Promise<Map<string, PodMeta>> {
    const found = new Map<string, PodMeta>();
    if (names.size === 0) return found;
    const pods = await this.#leadership.source.collection(workspace, PODS);
    if (!pods) throw new TypeError("the workspace can hold no pods");
    const lookups = new PQueue({ concurrency: REQUESTS_AT_ONCE });
    const lookUp = async (name: string): Promise<void> => {
      const pod = await this.#send(pods, { segments: [name] }, 404);
      if (!pod) return;
      const { namespace, labels, annotations } = checkObject(pod).metadata;
      found.set(name, { namespace, labels, annotations });
    };
    try {
      await lookups.addAll([...names].filter(isObjectName).map((name) => () => lookUp(name)));
    } finally {
      lookups.clear();
      await lookups.onIdle();
    }
    return found;
  }

  /**
   * Reads the object from the server, and patches it only if it has not changed since. So a watch that lags causes
   * no second write, and nothing that another writer has just added is lost.
   */
  async updateStatus(
    { resource, workspace, name }: Target,
    decide: (current: { metadata: ObjectMeta }) => StatusPatch | undefined,
  ): Promise<void> {
    const collection = await this.#leadership.source.collection(workspace, resource);
    if (!collection) return;
    const { signal, telemetry } = this.#leadership;
    const count = (result: string): void => telemetry.counter(WRITES, { kind: resource.kind, result })();
    const attempt = async (): Promise<void> => {
      const found = await this.#send(collection, { segments: [name] }, 404);
      const current = found ? checkObject(found) : undefined;
      const status = current && decide(current);
      if (!status) return;
      const body = { metadata: { resourceVersion: current.metadata.resourceVersion }, status };
      try {
        await this.#send(collection, { ...MERGE_PATCH, segments: [name, "status"], body });
        count("ok");
      } catch (error) {
        count(CONFLICTS.statuses.includes(statusOf(error)) ? "conflict" : "failed");
        throw error;
      }
    };
    await retryOnConflict(attempt, CONFLICTS, signal);
  }

  /** Resolves with undefined if the server answers with the `tolerated` status. */
  #send(collection: Collection, request: ApiRequest, tolerated?: number): Promise<unknown> {
    return this.#requests.add(async () => {
      const { signal, isLeading } = this.#leadership;
      signal.throwIfAborted();
      if (request.method && !isLeading()) throw new ClosedError("this process no longer leads the source");
      try {
        return await collection.request({ ...request, signal });
      } catch (error) {
        if (statusOf(error) === tolerated) return undefined;
        throw error;
      }
    });
  }
}
