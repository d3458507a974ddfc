import { claimCovers } from "../../../api/workspaces.ts";
import { addUntil, childController, Wakeup } from "../../async/index.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import { type Health, type Takeover, worstHealth } from "../../runtime/source.ts";
import { FailureLog, type Metric } from "../../runtime/telemetry.ts";
import { printable, type Unhealthy, unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { Departures } from "./departures.ts";
import { EndpointSlice } from "./endpoint-slice.ts";
import { needsPath, PathLookup } from "./path-lookup.ts";
import { isNamedById, type Shard, type Tenant } from "./shard.ts";
import { ShardSet } from "./shard-set.ts";
import { keptRecords, StoredWorkspaces } from "./stored-workspaces.ts";

const WORKSPACES: Metric = { name: "contractbus_kcp_workspaces", help: "Workspaces that bind the export." };
const ENDPOINTS: Metric = { name: "contractbus_kcp_endpoints", help: "Shards that the export is followed on." };

/** A workspace that was just removed counts as empty for this long, so that its deletions wait for no other shard. */
const REMOVAL_MS = 10_000;

const NO_ENDPOINTS_STORED = unhealthy("source-down", "the lease does not say which shards earlier leaders followed");

export interface KcpExport {
  readonly exportName: string;
  /** The alias and a colon come before each workspace's path. */
  readonly alias?: string;
}

/** A workspace's name has passed from one tenant to another. A new name has no `from`, and a removed name has no `to`. */
export interface Reassignment {
  readonly workspace: string;
  readonly from: Tenant | undefined;
  readonly to: Tenant | undefined;
}

export interface DirectoryListener {
  /** Shards or tenants have changed. */
  changed(reassignments: readonly Reassignment[]): void;
  /** Called after `changed` has been called on every listener. */
  healthChanged(): void;
}

/** Knows which workspaces bind an export and on which shard each is, from the endpoint slice and each shard's bindings. */
export class Directory {
  readonly #parts: SourceParts;
  readonly #prefix: string;
  readonly #slice: EndpointSlice;
  readonly #lookup: PathLookup;
  readonly #stopping = childController();
  readonly #listeners = new Set<DirectoryListener>();
  readonly #progress = new Wakeup();
  readonly #shards: ShardSet;
  readonly #failureLog: FailureLog;
  /** A name has several candidates if its workspace was recreated on one shard before the bus saw it leave another. */
  readonly #candidates = new MultiMap<string, Tenant>();
  readonly #tenants = new Map<string, Tenant>();
  /** The workspaces that were just removed, each with the shard that reported the removal. */
  readonly #removals = new Map<string, { readonly shard: Shard; readonly timer: NodeJS.Timeout }>();
  readonly #departures = new Departures(() => this.#healthChanged());
  #stored: StoredWorkspaces | undefined;
  #isChanging = false;

  constructor(parts: SourceParts, { exportName, alias }: KcpExport) {
    this.#parts = parts;
    this.#prefix = alias === undefined ? "" : `${alias}:`;
    this.#lookup = new PathLookup(parts, (tenant) => this.#update([tenant]));
    this.#shards = new ShardSet(parts, (shard, tenants) => this.#update(tenants, shard));
    this.#failureLog = new FailureLog(parts.telemetry.log, "finding the stored workspaces");
    this.#slice = new EndpointSlice(parts, exportName, {
      changed: (urls) => {
        this.#shards.setListed(urls);
        this.#update([]);
      },
      healthChanged: () => this.#healthChanged(),
    });
    parts.telemetry.gauge(WORKSPACES, () => this.#tenants.size, this.#stopping.signal);
    parts.telemetry.gauge(ENDPOINTS, () => this.shards.length, this.#stopping.signal);
  }

  get shards(): Shard[] {
    return this.#shards.all;
  }

  /** It is ready only while every tenant is known. */
  get health(): Health {
    return this.#missingWorkspacesProblem() ?? worstHealth([this.#slice.health, this.#shards.health]);
  }

  /** Whether the directory still waits for a first list, or for the path of a tenant. */
  get isLoading(): boolean {
    const isStarting = ({ health }: { health: Health }): boolean => !health.ready && health.reason === "starting";
    return [this.#slice, ...this.shards].some(isStarting) || this.#lookup.isBusy;
  }

  /** True while only some listeners have been told of a change. A join made then could mix two tenants' objects. */
  get isChanging(): boolean {
    return this.#isChanging;
  }

  tenantOf(workspace: string): Tenant | undefined {
    return this.#tenants.get(workspace);
  }

  /** For a workspace that was just removed, the health of the shard that reported it. Otherwise undefined. */
  removalHealth(workspace: string): Health | undefined {
    return this.#removals.get(workspace)?.shard.health;
  }

  /** Whether subscribers may still hold records of a workspace that no shard shows. */
  isDeparting(workspace: string): boolean {
    return this.#stored?.isMissing(workspace) || this.#departures.includes(workspace);
  }

  /** Returns `not-served` if this unknown workspace could be on a shard that the slice's Partition leaves out. */
  outsidePartition(workspace: string): Health | undefined {
    const selector = this.#slice.shardSelector;
    if (selector === undefined || this.isDeparting(workspace)) return undefined;
    return unhealthy("not-served", printable(`the workspace is on none of the shards that match ${selector}`));
  }

  /** Returns a problem if a tenant that is named by its id could be a stored workspace whose path kcp no longer gives. */
  lostPathProblem(tenants: () => Tenant[]): Health | undefined {
    const stored = this.#stored;
    const paths = stored?.missing.filter((name) => claimCovers({ kind: "kcp" }, name.slice(this.#prefix.length))) ?? [];
    if (paths.length === 0) return undefined;
    const unnamed = tenants().find(
      (tenant) => isNamedById(tenant) && !stored?.hadTenant(this.#prefix + tenant.cluster),
    );
    if (!unnamed) return undefined;
    const remedy = "update its APIBinding, or let the bus get its logicalcluster";
    return unhealthy("forbidden", `kcp gives no path for ${unnamed.cluster}: ${remedy}; ${keptRecords(paths)}`);
  }

  /** While this process leads, a stored workspace counts as gone only once every shard that could have it has answered. */
  setTakeover(takeover: Takeover | undefined): void {
    this.#stored =
      takeover && new StoredWorkspaces(takeover, this.#parts.inScope, (name) => this.#departures.add(name));
    this.#shards.addStored(takeover?.endpoints ?? []);
    this.#update([]);
  }

  listen(listener: DirectoryListener, signal: AbortSignal): void {
    addUntil(signal, this.#listeners, listener);
  }

  until(isMet: () => boolean, atMostMs: number): Promise<void> {
    return this.#progress.until(isMet, atMostMs, this.#stopping.signal);
  }

  relist(): void {
    this.#slice.relist();
    for (const shard of this.shards) shard.relist();
  }

  stop(): void {
    this.#slice.stop();
    this.#lookup.stop();
    this.#departures.stop();
    for (const shard of this.shards) shard.stop();
    for (const { timer } of this.#removals.values()) clearTimeout(timer);
    this.#stopping.abort();
    this.#listeners.clear();
  }

  /** Says why the stored workspaces that are missing cannot count as gone, and what an operator can do. */
  #missingWorkspacesProblem(): Unhealthy | undefined {
    const stored = this.#stored;
    if (!stored || !this.#slice.health.ready) return undefined;
    const { health } = this.#shards;
    const cause = health.ready && !stored.areEndpointsKnown ? NO_ENDPOINTS_STORED : health;
    if (cause.ready || cause.reason === "starting") return undefined;
    const { missing } = stored;
    if (missing.length === 0) return undefined;
    if (health.ready && this.#lookup.isBusy) return unhealthy("starting", "waiting for the paths of some workspaces");
    return unhealthy(cause.reason, `${printable(cause.detail)}; ${keptRecords(missing)}`);
  }

  /** Assigns names to the changed tenants, and tells the listeners. `shard` is given if a shard reported the change. */
  #update(tenants: Iterable<Tenant>, shard?: Shard): void {
    const affected = new Set<string>();
    for (const tenant of tenants) {
      if (needsPath(tenant)) this.#lookup.request(tenant);
      for (const workspace of this.#refile(tenant)) affected.add(workspace);
    }
    this.#stored?.markFound((name) => this.#candidates.get(name).size > 0);
    const isAnyMissing = (this.#stored?.missing.length ?? 0) > 0;
    for (const tenant of this.#shards.prune(isAnyMissing)) {
      for (const workspace of this.#refile(tenant)) affected.add(workspace);
    }
    this.#stored?.storeEndpoints(this.#shards.urls);
    const reassignments = [...affected].flatMap((workspace) => this.#assign(workspace, shard) ?? []);
    for (const { from } of reassignments) if (from) from.workspace = undefined;
    for (const { to, workspace } of reassignments) if (to) to.workspace = workspace;
    this.#isChanging = true;
    try {
      for (const listener of this.#listeners) listener.changed(reassignments);
    } finally {
      this.#isChanging = false;
    }
    this.#healthChanged();
  }

  /** Files a tenant under the name that it asks for now, and returns the names whose candidates have changed. */
  #refile(tenant: Tenant): string[] {
    const before = tenant.requestedName;
    const after = tenant.path !== undefined && tenant.bindings.size > 0 ? this.#prefix + tenant.path : undefined;
    if (before === after) return [];
    tenant.requestedName = after;
    if (before !== undefined) this.#candidates.delete(before, tenant);
    if (after !== undefined) this.#candidates.add(after, tenant);
    return [before, after].filter((name) => name !== undefined);
  }

  /** Gives a name to its newest candidate. In a tie, as when one cluster shows on two shards, nothing changes. */
  #assign(workspace: string, shard: Shard | undefined): Reassignment | undefined {
    const candidates = this.#candidates.get(workspace);
    const from = this.#tenants.get(workspace);
    let to = from && candidates.has(from) ? from : undefined;
    for (const candidate of candidates) if (!to || candidate.createdAt > to.createdAt) to = candidate;
    if (to === from) return undefined;
    if (to) this.#tenants.set(workspace, to);
    else this.#tenants.delete(workspace);
    if (!to) this.#departures.add(workspace);
    this.#setRemoval(workspace, to ? undefined : shard);
    return { workspace, from, to };
  }

  #setRemoval(workspace: string, shard: Shard | undefined): void {
    clearTimeout(this.#removals.get(workspace)?.timer);
    this.#removals.delete(workspace);
    if (!shard) return;
    const timer = setTimeout(() => {
      this.#removals.delete(workspace);
      this.#healthChanged();
    }, REMOVAL_MS);
    this.#removals.set(workspace, { shard, timer });
  }

  #healthChanged(): void {
    const problem = this.#missingWorkspacesProblem();
    if (problem && problem.reason !== "starting") this.#failureLog.report(problem.detail);
    else if (this.health.ready) this.#failureLog.clear();
    for (const listener of this.#listeners) listener.healthChanged();
    this.#progress.fire();
  }
}
