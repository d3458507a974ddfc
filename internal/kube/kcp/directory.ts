import { claimCovers } from "../../../api/workspaces.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import { type Health, type Takeover, worstHealth } from "../../runtime/source.ts";
import { FailureLog, type Metric } from "../../runtime/telemetry.ts";
import { printable, type Unhealthy, unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { EndpointSlice } from "./endpoint-slice.ts";
import { needsPath, PathLookup } from "./path-lookup.ts";
import { goesById, type Shard, type Tenant } from "./shard.ts";
import { ShardSet } from "./shard-set.ts";
import { keptRecords, StoredWorkspaces } from "./stored-workspaces.ts";

const WORKSPACES: Metric = { name: "contractbus_kcp_workspaces", help: "Workspaces that bind the export." };
const ENDPOINTS: Metric = { name: "contractbus_kcp_endpoints", help: "Shards that the export is followed on." };

/** For this long a workspace that was seen to go counts as empty, so that its deletions wait for no other shard. */
const DEPARTURE_MS = 10_000;

const NO_ENDPOINTS_STORED = unhealthy("source-down", "the lease does not say which shards earlier leaders followed");

export interface KcpExport {
  readonly exportName: string;
  /** Comes before each path, with a colon. */
  readonly alias?: string;
}

/** A workspace's name has passed from one tenant, or none, to another, or none. */
export interface Move {
  readonly workspace: string;
  readonly from: Tenant | undefined;
  readonly to: Tenant | undefined;
}

export interface DirectoryListener {
  /** Shards or tenants have changed. */
  changed?(moves: readonly Move[]): void;
  /** Called once every listener has had the change. */
  healthChanged(): void;
}

/** Which workspaces bind an export, and where each is: the shards that are followed, and the bindings on each. */
export class Directory {
  readonly #parts: SourceParts;
  readonly #prefix: string;
  readonly #slice: EndpointSlice;
  readonly #lookup: PathLookup;
  readonly #withdrawGauges: (() => void)[];
  readonly #listeners = new Set<DirectoryListener>();
  readonly #shards: ShardSet;
  readonly #failureLog: FailureLog;
  readonly #claimed = new Map<Tenant, string>();
  /** A name has several if it was made again on one shard before the bus saw it go from another. */
  readonly #claimants = new MultiMap<string, Tenant>();
  readonly #holders = new Map<string, Tenant>();
  /** The witness is the shard that showed the workspace to be gone. */
  readonly #departures = new Map<string, { readonly witness: Shard; readonly timer: NodeJS.Timeout }>();
  #stored: StoredWorkspaces | undefined;
  #isChanging = false;

  constructor(parts: SourceParts, { exportName, alias }: KcpExport) {
    this.#parts = parts;
    this.#prefix = alias === undefined ? "" : `${alias}:`;
    this.#lookup = new PathLookup(parts, (tenant) => this.#place([tenant], undefined));
    this.#shards = new ShardSet(parts, { changed: (shard, tenants) => this.#place(tenants, shard) });
    this.#failureLog = new FailureLog(parts.telemetry.log, "finding the stored workspaces");
    this.#slice = new EndpointSlice(parts, exportName, {
      changed: (urls) => {
        this.#shards.setListed(urls);
        this.#place([], undefined);
      },
      healthChanged: () => this.#healthChanged(),
    });
    this.#withdrawGauges = [
      parts.telemetry.gauge(WORKSPACES, () => this.#holders.size),
      parts.telemetry.gauge(ENDPOINTS, () => this.shards.length),
    ];
  }

  get shards(): Shard[] {
    return this.#shards.all;
  }

  /** Ready only while every tenant is known. */
  get health(): Health {
    return this.#doubt() ?? worstHealth([this.#slice.health, this.#shards.health]);
  }

  /** Whether a first list, or a path, is still on its way. */
  get isLearning(): boolean {
    const isStarting = ({ health }: { health: Health }): boolean => !health.ready && health.reason === "starting";
    return [this.#slice, ...this.shards].some(isStarting) || this.#lookup.isBusy;
  }

  /** True while some listeners have had a change and others have not. A join made then could mix two tenants. */
  get isChanging(): boolean {
    return this.#isChanging;
  }

  tenantOf(workspace: string): Tenant | undefined {
    return this.#holders.get(workspace);
  }

  /** Defined for a workspace that went a moment ago: whether that can be relied on. */
  departureOf(workspace: string): Health | undefined {
    return this.#departures.get(workspace)?.witness.health;
  }

  /** It is defined if a workspace that no known shard has could be on one that the slice's Partition leaves out. */
  outsidePartition(workspace: string): Health | undefined {
    const selector = this.#slice.shardSelector;
    if (selector === undefined || this.#stored?.hasRecords(workspace)) return undefined;
    return unhealthy("not-served", printable(`the workspace is on none of the shards that match ${selector}`));
  }

  /** It is defined if one of these tenants, which hold objects, may be a missing workspace that kcp no longer names. */
  lostPath(tenants: () => Tenant[]): Health | undefined {
    const stored = this.#stored;
    const paths = stored?.missing.filter((name) => claimCovers({ kind: "kcp" }, name.slice(this.#prefix.length))) ?? [];
    if (paths.length === 0) return undefined;
    const unnamed = tenants().find((tenant) => goesById(tenant) && !stored?.hadTenant(this.#prefix + tenant.cluster));
    if (!unnamed) return undefined;
    const remedy = "update its APIBinding, or let the bus get its logicalcluster";
    return unhealthy("forbidden", `kcp gives no path for ${unnamed.cluster}: ${remedy}; ${keptRecords(paths)}`);
  }

  /** While this process leads, a stored workspace counts as gone only once every shard that could have it has answered. */
  setTakeover(takeover: Takeover | undefined): void {
    this.#stored = takeover && new StoredWorkspaces(takeover, this.#parts.inScope);
    this.#shards.addFormer(takeover?.endpoints ?? []);
    this.#place([], undefined);
  }

  /** Returns a function that ends the listening. */
  listen(listener: DirectoryListener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  relist(): void {
    this.#slice.relist();
    for (const shard of this.shards) shard.relist();
  }

  stop(): void {
    this.#slice.stop();
    this.#lookup.stop();
    for (const shard of this.shards) shard.stop();
    for (const { timer } of this.#departures.values()) clearTimeout(timer);
    for (const withdraw of this.#withdrawGauges) withdraw();
    this.#listeners.clear();
  }

  /** Says why the stored workspaces that are missing cannot count as gone, and what an operator can do. */
  #doubt(): Unhealthy | undefined {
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

  #place(tenants: Iterable<Tenant>, witness: Shard | undefined): void {
    const contested = new Set<string>();
    for (const tenant of tenants) {
      if (needsPath(tenant)) this.#lookup.request(tenant);
      for (const workspace of this.#claim(tenant)) contested.add(workspace);
    }
    this.#stored?.markFound((name) => this.#claimants.get(name).size > 0);
    const isAnyMissing = (this.#stored?.missing.length ?? 0) > 0;
    for (const tenant of this.#shards.prune(isAnyMissing)) {
      for (const workspace of this.#claim(tenant)) contested.add(workspace);
    }
    this.#stored?.storeEndpoints(this.#shards.urls);
    const moves = [...contested].flatMap((workspace) => this.#award(workspace, witness) ?? []);
    for (const { from } of moves) if (from) from.workspace = undefined;
    for (const { to, workspace } of moves) if (to) to.workspace = workspace;
    this.#isChanging = true;
    try {
      for (const listener of this.#listeners) listener.changed?.(moves);
    } finally {
      this.#isChanging = false;
    }
    this.#healthChanged();
  }

  /** Brings a tenant's claim up to date, and returns the names that this concerns. */
  #claim(tenant: Tenant): string[] {
    const before = this.#claimed.get(tenant);
    const after = tenant.path !== undefined && tenant.bindings.size > 0 ? this.#prefix + tenant.path : undefined;
    if (before === after) return [];
    if (before !== undefined) this.#claimants.delete(before, tenant);
    if (after === undefined) this.#claimed.delete(tenant);
    else {
      this.#claimed.set(tenant, after);
      this.#claimants.add(after, tenant);
    }
    return [before, after].filter((name) => name !== undefined);
  }

  /** Gives a name to its newest claimant. In a tie, as when one cluster shows on two shards, the holder keeps it. */
  #award(workspace: string, witness: Shard | undefined): Move | undefined {
    const claimants = this.#claimants.get(workspace);
    const from = this.#holders.get(workspace);
    let to = from && claimants.has(from) ? from : undefined;
    for (const claimant of claimants) if (!to || claimant.createdAt > to.createdAt) to = claimant;
    if (to === from) return undefined;
    if (to) this.#holders.set(workspace, to);
    else this.#holders.delete(workspace);
    this.#setDeparture(workspace, to ? undefined : witness);
    return { workspace, from, to };
  }

  #setDeparture(workspace: string, witness: Shard | undefined): void {
    clearTimeout(this.#departures.get(workspace)?.timer);
    this.#departures.delete(workspace);
    if (!witness) return;
    const timer = setTimeout(() => {
      this.#departures.delete(workspace);
      this.#healthChanged();
    }, DEPARTURE_MS);
    this.#departures.set(workspace, { witness, timer });
  }

  #healthChanged(): void {
    const doubt = this.#doubt();
    if (doubt && doubt.reason !== "starting") this.#failureLog.report(doubt.detail);
    else if (this.health.ready) this.#failureLog.clear();
    for (const listener of this.#listeners) listener.healthChanged();
  }
}
