import { z } from "zod";
import { CACHE_BACKENDS, CACHE_TENANTS, type CacheBackend, type CacheTenant } from "../../../../api/cache.ts";
import { messageOf } from "../../../../api/errors.ts";
import type { ObjectMeta, Resource } from "../../../../api/kubernetes.ts";
import { every, settledWithin } from "../../../async/index.ts";
import type { Leadership } from "../../../kube/kube-source.ts";
import { MultiMap } from "../../../runtime/multi-map.ts";
import type { ObjectChange } from "../../../runtime/source.ts";
import { FailureLog, type Metric } from "../../../runtime/telemetry.ts";
import { CACHE_DEFAULTS, type CacheOptions, snapshotUrlOf } from "../options.ts";
import { readCacheBackend, readCacheIndex, readCacheTenant } from "../projection.ts";
import { indexPatch, indexStatus, type StatusPatch } from "../status/index-status.ts";
import { participationPatch, type Usage, usageByBackend } from "../status/participation.ts";
import type { Replica, Snapshot } from "../status/snapshot.ts";
import { tenantPatch, tenantReadings } from "../status/tenant-status.ts";
import { CacheCluster } from "./cluster.ts";
import { HeldObjects } from "./held-objects.ts";
import { Scraper, type ScraperOptions } from "./scraper.ts";
import { Tier2Series } from "./tier2-series.ts";

/** How long the first tick waits for the first lists, so that it has something to write to. */
const FIRST_LISTS_MS = 5_000;

const PROBLEMS: Metric = {
  name: "contractbus_cache_status_problems",
  help: "Lists, pod lookups and writes that failed in the cache poller's latest tick.",
};

interface Kind<Value> {
  readonly resource: Resource;
  read(body: unknown): Value;
}

const BACKENDS = { resource: CACHE_BACKENDS, read: readCacheBackend };
const TENANTS = { resource: CACHE_TENANTS, read: readCacheTenant };

const tenantIdSchema = z.object({ spec: z.object({ tenantID: z.string() }) });

/** Polls the source's snapshot, if it has one, until the term ends. */
export function pollCacheSnapshot(context: Leadership & { readonly options: CacheOptions }): void {
  const { source, signal, options } = context;
  const url = snapshotUrlOf(options, source.name);
  if (url === undefined || signal.aborted) return;
  const poller = new CachePoller({ ...context, url, tokenFile: options.cacheTokenFile });
  void poller.run(options.cacheIntervalMs ?? CACHE_DEFAULTS.cacheIntervalMs);
}

/** Writes each scrape of inference-cache's snapshot into three kinds of status. A status with unknown input is left alone. */
export class CachePoller {
  readonly #options: Leadership & ScraperOptions;
  readonly #scraper: Scraper;
  readonly #cluster: CacheCluster;
  readonly #backends: HeldObjects;
  readonly #tenants: HeldObjects;
  readonly #tier2: Tier2Series;
  readonly #failureLog: FailureLog;
  /** The problems of the tick under way. */
  #problems: string[] = [];
  #lastProblemCount = 0;

  constructor(options: Leadership & ScraperOptions) {
    const { source, telemetry, signal } = options;
    this.#options = options;
    this.#scraper = new Scraper(options, telemetry, signal);
    this.#cluster = new CacheCluster(options);
    this.#backends = new HeldObjects(source, CACHE_BACKENDS, signal);
    this.#tenants = new HeldObjects(source, CACHE_TENANTS, signal);
    this.#tier2 = new Tier2Series(telemetry, signal);
    this.#failureLog = new FailureLog(telemetry.log, "writing cache statuses");
    telemetry.gauge(PROBLEMS, () => this.#lastProblemCount, signal);
  }

  /** Ticks at once and then at each interval, until the term ends. A tick that overruns delays the next tick. */
  run(intervalMs: number): Promise<void> {
    let dueAt = 0;
    const tick = (): Promise<void> => {
      dueAt = performance.now() + intervalMs;
      return this.tick();
    };
    return every(() => Math.max(dueAt - performance.now(), 0), tick, { signal: this.#options.signal });
  }

  /** Never rejects. */
  async tick(): Promise<void> {
    const { signal, report } = this.#options;
    this.#problems = [];
    // The CacheIndex is created first, so that it exists even while the snapshot's server is down.
    await this.#attempt("create the CacheIndex", () => this.#cluster.ensureIndex());
    await settledWithin(FIRST_LISTS_MS, Promise.all([this.#backends.started, this.#tenants.started]));
    const snapshot = await this.#scraper.scrape(signal);
    if (signal.aborted) return;
    report("cache-snapshot", this.#scraper.problem);
    if (snapshot) {
      const now = new Date();
      await Promise.all([
        this.#writeBackends(snapshot),
        this.#writeIndex(snapshot, now),
        this.#writeTenants(snapshot, now),
      ]);
    }
    // A tick that tried no write cannot say that writing works again.
    if (!signal.aborted && (snapshot || this.#problems.length > 0)) this.#reportProblems();
  }

  #reportProblems(): void {
    const [first, ...others] = this.#problems.sort();
    if (first === undefined) this.#failureLog.clear();
    else this.#failureLog.report(others.length > 0 ? `${first} (and ${others.length} more)` : first);
    this.#lastProblemCount = this.#problems.length;
    this.#options.report("cache-statuses", this.#failureLog.cause);
  }

  async #writeIndex(snapshot: Snapshot, now: Date): Promise<void> {
    const wanted = indexStatus(snapshot, this.#scraper.server, now);
    await this.#attempt("write the CacheIndex", () =>
      this.#cluster.updateStatus(this.#cluster.index, (index) => indexPatch(readCacheIndex(index), wanted)),
    );
  }

  async #writeBackends(snapshot: Snapshot): Promise<void> {
    const health = this.#backends.health();
    if (!health.ready) this.#problems.push(`cannot list CacheBackends: ${health.detail}`);
    const replicas = new MultiMap<string, Replica>();
    for (const replica of snapshot.replicas) replicas.add(replica.tenant, replica);

    const series: [backend: string, usage: Usage | undefined][] = [];
    const writeNamespace = async ([workspace, objects]: [string, ObjectChange[]]): Promise<void> => {
      const backends = objects.flatMap((object) => this.#read(BACKENDS, object));
      const namespace = backends[0]?.metadata.namespace ?? "";
      // If a backend is unreadable, its pods would count for the next backend whose selector fits.
      const areAllReadable = backends.length === objects.length;
      const usages = areAllReadable
        ? await this.#usageIn(workspace, backends, [...replicas.get(namespace)])
        : undefined;
      for (const backend of backends) series.push([`${namespace}/${backend.metadata.name}`, usages?.get(backend)]);
      await Promise.all(
        Array.from(usages ?? [], ([backend, usage]) =>
          this.#write(BACKENDS, workspace, backend, (current) => participationPatch(current, usage)),
        ),
      );
    };
    await Promise.all(this.#backends.byWorkspace().map(writeNamespace));
    this.#tier2.update(series);
  }

  /** Undefined unless every backend and pod of the namespace is known, since a partial sum would look like a drain. */
  async #usageIn(
    workspace: string,
    backends: readonly CacheBackend[],
    replicas: readonly Replica[],
  ): Promise<Map<CacheBackend, Usage> | undefined> {
    if (!this.#backends.health(workspace).ready) return undefined;
    const names = new Set(replicas.map(({ replicaId }) => replicaId));
    const pods = await this.#attempt(`read the pods of ${workspace}`, () => this.#cluster.pods(workspace, names));
    return pods && usageByBackend(backends, replicas, pods);
  }

  /** Writes nothing until all tenants are listed, since a tenant in one namespace can shadow a tenant in any other. */
  async #writeTenants(snapshot: Snapshot, now: Date): Promise<void> {
    const health = this.#tenants.health();
    if (!health.ready) {
      if (health.reason !== "not-installed") this.#problems.push(`cannot list CacheTenants: ${health.detail}`);
      return;
    }
    const workspaces = new Map<CacheTenant, string>();
    const unreadableIds = new Set<string>();
    for (const object of this.#tenants.byWorkspace().flatMap(([, held]) => held)) {
      const [tenant] = this.#read(TENANTS, object);
      if (tenant) workspaces.set(tenant, object.workspace);
      else unreadableIds.add(tenantIdSchema.safeParse(object.body).data?.spec.tenantID ?? "");
    }
    // An unreadable tenant may shadow the others that have its tenantID.
    const known = [...workspaces.keys()].filter(({ spec }) => !spec?.tenantID || !unreadableIds.has(spec.tenantID));
    await Promise.all(
      Array.from(tenantReadings(known, snapshot), ([tenant, reading]) =>
        this.#write(TENANTS, workspaces.get(tenant) ?? "", tenant, (current) => tenantPatch(current, reading, now)),
      ),
    );
  }

  /** Makes no request if the held object needs no patch. An object whose spec has changed waits for the next tick. */
  async #write<Value extends { metadata: ObjectMeta }>(
    { resource, read }: Kind<Value>,
    workspace: string,
    held: Value,
    patchOf: (current: Value) => StatusPatch | undefined,
  ): Promise<void> {
    if (!patchOf(held)) return;
    const { name, uid, generation } = held.metadata;
    await this.#attempt(`write ${resource.kind} ${name} in ${workspace}`, () =>
      this.#cluster.updateStatus({ resource, workspace, name }, (current) =>
        current.metadata.uid === uid && current.metadata.generation === generation ? patchOf(read(current)) : undefined,
      ),
    );
  }

  #read<Value>({ resource, read }: Kind<Value>, { workspace, name, body }: ObjectChange): Value[] {
    try {
      return [read(body)];
    } catch (error) {
      this.#problems.push(`cannot read ${resource.kind} ${name} in ${workspace}: ${messageOf(error)}`);
      return [];
    }
  }

  /** Notes a failure instead of passing it on, so that it stops nothing else. */
  async #attempt<Value>(activity: string, work: () => Promise<Value>): Promise<Value | undefined> {
    try {
      return await work();
    } catch (error) {
      this.#problems.push(`cannot ${activity}: ${messageOf(error)}`);
      return undefined;
    }
  }
}
