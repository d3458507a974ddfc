import { z } from "zod";
import { messageOf } from "../../../api/errors.ts";
import { stringMapSchema } from "../../../api/kubernetes.ts";
import { SERVER_BACKOFF } from "../../async/backoff.ts";
import { type Outcome, ReconcileQueue } from "../../runtime/reconcile-queue.ts";
import { FailureLog, type Logger } from "../../runtime/telemetry.ts";
import { ApiError } from "../api-error.ts";
import type { ApiClient } from "../http/api-client.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath } from "../paths.ts";
import { LOGICAL_CLUSTERS, pathOf } from "./kcp-api.ts";
import type { Tenant } from "./shard.ts";

/** A new binding can lack its path for a moment. One that lacks it for this long is not about to get it. */
const PATH_GRACE_MS = 5_000;
const CONCURRENT_LOOKUPS = 4;

const logicalClusterSchema = z.object({ metadata: z.object({ annotations: stringMapSchema.optional() }) });

/** Names the tenants whose bindings have no path, as before kcp 0.30: by their LogicalCluster, or else by their id. */
export class PathLookup {
  readonly #client: ApiClient;
  readonly #log: Logger;
  readonly #failureLog: FailureLog;
  readonly #named: (tenant: Tenant) => void;
  readonly #queue: ReconcileQueue;
  readonly #stopped = new AbortController();
  /** By the queue's key, which tells apart one cluster's tenants on two endpoints. */
  readonly #wanted = new Map<string, { readonly tenant: Tenant; readonly since: number }>();
  #hasWarned = false;

  constructor({ client, telemetry }: SourceParts, named: (tenant: Tenant) => void) {
    this.#client = client.at(client.server.replace(/\/clusters\/[^/]+$/, ""));
    this.#log = telemetry.log;
    this.#failureLog = new FailureLog(telemetry.log, "looking up a workspace's path");
    this.#named = named;
    this.#queue = new ReconcileQueue({
      concurrency: CONCURRENT_LOOKUPS,
      backoff: SERVER_BACKOFF,
      reconcile: (key) => this.#name(key),
      onError: (error) => this.#stopped.signal.aborted || this.#failureLog.report(messageOf(error)),
    });
  }

  get isBusy(): boolean {
    for (const { tenant } of this.#wanted.values()) if (needsPath(tenant)) return true;
    return false;
  }

  /** Sets the tenant's path in due course, unless it has got one or has left by then. */
  request(tenant: Tenant): void {
    const key = `${tenant.cluster} ${tenant.shard.client.server}`;
    if (this.#wanted.get(key)?.tenant === tenant) return;
    this.#wanted.set(key, { tenant, since: performance.now() });
    this.#queue.add(key);
  }

  stop(): void {
    this.#stopped.abort();
    void this.#queue.close();
  }

  async #name(key: string): Promise<Outcome> {
    const wanted = this.#wanted.get(key);
    if (!wanted) return;
    const { tenant, since } = wanted;
    const path = needsPath(tenant) ? await this.#ask(tenant.cluster) : undefined;
    if (this.#stopped.signal.aborted || this.#wanted.get(key) !== wanted) return;
    this.#failureLog.clear();
    const graceLeftMs = since + PATH_GRACE_MS - performance.now();
    if (needsPath(tenant) && path === undefined && graceLeftMs > 0) return { requeueAfterMs: graceLeftMs };
    this.#wanted.delete(key);
    if (!needsPath(tenant)) return;
    if (path === undefined) this.#warnOnce(tenant.cluster);
    tenant.path = path ?? tenant.cluster;
    this.#named(tenant);
  }

  /** Undefined if kcp has no path to give, or none for this user. */
  async #ask(cluster: string): Promise<string | undefined> {
    try {
      const path = `/clusters/${cluster}${collectionPath(LOGICAL_CLUSTERS)}/cluster`;
      const reply = await this.#client.request(path, { signal: this.#stopped.signal });
      return pathOf(logicalClusterSchema.parse(reply).metadata);
    } catch (error) {
      if (error instanceof ApiError && (error.status === 403 || error.status === 404)) return undefined;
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
