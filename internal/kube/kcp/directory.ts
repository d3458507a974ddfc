import { MultiMap } from "../../runtime/multi-map.ts";
import { type Health, worstHealth } from "../../runtime/source.ts";
import type { Metric } from "../../runtime/telemetry.ts";
import type { SourceParts } from "../kube-source.ts";
import { EndpointSlice, type Endpoints } from "./endpoint-slice.ts";
import { needsPath, PathLookup } from "./path-lookup.ts";
import { Shard, type Tenant } from "./shard.ts";

const WORKSPACES: Metric = { name: "contractbus_kcp_workspaces", help: "Workspaces that bind the export." };
const ENDPOINTS: Metric = { name: "contractbus_kcp_endpoints", help: "Shards that the export is followed on." };

/** For this long a workspace that was seen to go counts as empty, so that its deletions wait for no other shard. */
const DEPARTURE_MS = 10_000;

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

/** What showed that a workspace is gone. */
interface Witness {
  readonly health: Health;
}

/** Which workspaces bind an export, and where each is: the slice's endpoints, and the bindings behind each. */
export class Directory {
  readonly #parts: SourceParts;
  readonly #prefix: string;
  readonly #slice: EndpointSlice;
  readonly #lookup: PathLookup;
  readonly #withdrawGauges: (() => void)[];
  readonly #listeners = new Set<DirectoryListener>();
  /** By URL, each with the UID of the valid slice that lists it. */
  readonly #endpoints = new Map<string, { readonly shard: Shard; vouchedBy: string | undefined }>();
  readonly #claimed = new Map<Tenant, string>();
  /** A name has several if it was made again on one shard before the bus saw it go from another. */
  readonly #claimants = new MultiMap<string, Tenant>();
  readonly #holders = new Map<string, Tenant>();
  readonly #departures = new Map<string, { readonly witness: Witness; readonly timer: NodeJS.Timeout }>();
  #listed: readonly string[] = [];
  #isChanging = false;

  constructor(parts: SourceParts, { exportName, alias }: KcpExport) {
    this.#parts = parts;
    this.#prefix = alias === undefined ? "" : `${alias}:`;
    this.#lookup = new PathLookup(parts, (tenant) => this.#place([tenant], undefined));
    this.#slice = new EndpointSlice(parts, exportName, {
      changed: (endpoints) => this.#follow(endpoints),
      healthChanged: () => this.#healthChanged(),
    });
    this.#withdrawGauges = [
      parts.telemetry.gauge(WORKSPACES, () => this.#holders.size),
      parts.telemetry.gauge(ENDPOINTS, () => this.#endpoints.size),
    ];
  }

  get shards(): Shard[] {
    return Array.from(this.#endpoints.values(), ({ shard }) => shard);
  }

  /** Ready only while every tenant is known. */
  get health(): Health {
    return worstHealth([this.#slice.health, ...this.shards.map(({ health }) => health)]);
  }

  /** Whether a first list, or a path, is still on its way. */
  get isLearning(): boolean {
    const isStarting = ({ health }: Witness): boolean => !health.ready && health.reason === "starting";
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

  /**
   * An endpoint's removal means that its last binding has gone only if the valid slice that listed it drops it.
   * A slice that was deleted or invalid starts again from none, so then each shard is kept until it shows no tenant.
   */
  #follow({ urls, vouchedBy }: Endpoints): void {
    const dropped: string[] = [];
    for (const [url, endpoint] of this.#endpoints) {
      if (urls.includes(url)) endpoint.vouchedBy = vouchedBy;
      else if (vouchedBy !== undefined && endpoint.vouchedBy === vouchedBy) dropped.push(url);
      else endpoint.vouchedBy = undefined;
    }
    this.#listed = urls;
    for (const url of urls) {
      if (!this.#endpoints.has(url)) this.#endpoints.set(url, { shard: this.#open(url), vouchedBy });
    }
    const gone = dropped.flatMap((url) => this.#close(url));
    // A new endpoint may be an old shard at another address, with all of its tenants.
    this.#place(gone, this.shards.every(({ wasListed }) => wasListed) ? this.#slice : undefined);
  }

  #open(url: string): Shard {
    this.#parts.telemetry.log.info({ url }, "following an endpoint of the export");
    const shard: Shard = new Shard(this.#parts, url, {
      changed: (tenants) => this.#place(tenants, shard),
      healthChanged: () => this.#place([], undefined),
    });
    return shard;
  }

  #close(url: string): Tenant[] {
    this.#parts.telemetry.log.info({ url }, "an endpoint of the export has gone");
    const tenants = this.#endpoints.get(url)?.shard.stop() ?? [];
    this.#endpoints.delete(url);
    return tenants;
  }

  #place(tenants: Iterable<Tenant>, witness: Witness | undefined): void {
    const contested = new Set<string>();
    for (const tenant of tenants) {
      if (needsPath(tenant)) this.#lookup.request(tenant);
      for (const workspace of this.#claim(tenant)) contested.add(workspace);
    }
    const moves = [...contested].flatMap((workspace) => this.#award(workspace, witness) ?? []);
    for (const { from } of moves) if (from) from.workspace = undefined;
    for (const { to, workspace } of moves) if (to) to.workspace = workspace;
    for (const [url, { shard }] of this.#endpoints) {
      if (!this.#listed.includes(url) && shard.tenants.size === 0 && shard.health.ready) this.#close(url);
    }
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
  #award(workspace: string, witness: Witness | undefined): Move | undefined {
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

  #setDeparture(workspace: string, witness: Witness | undefined): void {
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
    for (const listener of this.#listeners) listener.healthChanged();
  }
}
