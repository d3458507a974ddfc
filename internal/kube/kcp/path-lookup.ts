import { z } from "zod";
import { messageOf } from "../../../api/errors.ts";
import { stringMapSchema } from "../../../api/kubernetes.ts";
import { SERVER_BACKOFF } from "../../async/index.ts";
import { type Outcome, ReconcileQueue } from "../../runtime/reconcile-queue.ts";
import { FailureLog, type Logger } from "../../runtime/telemetry.ts";
import { statusOf } from "../api-error.ts";
import type { ApiClient } from "../http/api-client.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath } from "../paths.ts";
import { LOGICAL_CLUSTERS, outsideWorkspace, pathOf } from "./kcp-api.ts";
import type { Tenant } from "./shard.ts";

/** A new binding can lack its path for a moment. After this long, the bus stops waiting for the path. */
const PATH_GRACE_MS = 5_000;
const CONCURRENT_LOOKUPS = 4;

const logicalClusterSchema = z.object({ metadata: z.object({ annotations: stringMapSchema.optional() }) });

/** Before kcp 0.30 a binding has no path. This names such a tenant by its LogicalCluster's path, or else by its id. */
export class PathLookup {
  readonly #client: ApiClient;
  readonly #log: Logger;
  readonly #failureLog: FailureLog;
  readonly #onNamed: (tenant: Tenant) => void;
  readonly #queue: ReconcileQueue;
  readonly #stopped = new AbortController();
  /** The key holds the endpoint too, since one logical cluster can show behind two endpoints. */
  readonly #pending = new Map<string, { readonly tenant: Tenant; readonly since: number }>();
  #hasWarned = false;

  constructor({ client, telemetry }: SourceParts, onNamed: (tenant: Tenant) => void) {
    this.#client = outsideWorkspace(client);
    this.#log = telemetry.log;
    this.#failureLog = new FailureLog(telemetry.log, "looking up a workspace's path");
    this.#onNamed = onNamed;
    this.#queue = new ReconcileQueue({
      concurrency: CONCURRENT_LOOKUPS,
      backoff: SERVER_BACKOFF,
      reconcile: (key) => this.#lookUp(key),
      onError: (error) => this.#stopped.signal.aborted || this.#failureLog.report(messageOf(error)),
    });
  }

  get isBusy(): boolean {
    for (const { tenant } of this.#pending.values()) if (needsPath(tenant)) return true;
    return false;
  }

  /** Queues a lookup that sets the tenant's path, unless the tenant has got a path or has left by then. */
  request(tenant: Tenant): void {
    const key = `${tenant.cluster} ${tenant.shard.client.server}`;
    if (this.#pending.get(key)?.tenant === tenant) return;
    this.#pending.set(key, { tenant, since: performance.now() });
    this.#queue.add(key);
  }

  stop(): void {
    this.#stopped.abort();
    void this.#queue.close();
  }

  async #lookUp(key: string): Promise<Outcome> {
    const pending = this.#pending.get(key);
    if (!pending) return;
    const { tenant, since } = pending;
    const path = needsPath(tenant) ? await this.#fetchPath(tenant.cluster) : undefined;
    if (this.#stopped.signal.aborted || this.#pending.get(key) !== pending) return;
    this.#failureLog.clear();
    const graceLeftMs = since + PATH_GRACE_MS - performance.now();
    if (needsPath(tenant) && path === undefined && graceLeftMs > 0) return { requeueAfterMs: graceLeftMs };
    this.#pending.delete(key);
    if (!needsPath(tenant)) return;
    if (path === undefined) this.#warnOnce(tenant.cluster);
    tenant.path = path ?? tenant.cluster;
    this.#onNamed(tenant);
  }

  /** Undefined if kcp has no path for the cluster, or does not let the bus read it. */
  async #fetchPath(cluster: string): Promise<string | undefined> {
    try {
      const path = `/clusters/${cluster}${collectionPath(LOGICAL_CLUSTERS)}/cluster`;
      const reply = await this.#client.request(path, { signal: this.#stopped.signal });
      return pathOf(logicalClusterSchema.parse(reply).metadata);
    } catch (error) {
      if ([403, 404].includes(statusOf(error))) return undefined;
      throw error;
    }
  }

  #warnOnce(cluster: string): void {
    if (this.#hasWarned) return;
    this.#hasWarned = true;
    this.#log.warn(
      { cluster },
      "kcp gives no path for some workspaces, so they are named by their ids; update their APIBindings on kcp 0.30 " +
        "or later, or let the bus get their logicalclusters",
    );
  }
}

export function needsPath({ path, isBound, bindings }: Tenant): boolean {
  return path === undefined && isBound && bindings.size > 0;
}
