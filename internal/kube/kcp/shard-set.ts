import { type Health, worstHealth } from "../../runtime/source.ts";
import { unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { mayHaveCredentials } from "./endpoint-slice.ts";
import { Shard, type Tenant } from "./shard.ts";

export interface ShardSetListener {
  /** These tenants of the shard have changed. With none, its health has. */
  changed(shard: Shard, tenants: Iterable<Tenant>): void;
}

/**
 * The shards that the bus follows. Each shard adds its own endpoint to the slice, and only while it runs, so a slice
 * that lacks one proves nothing. An unlisted endpoint is therefore followed until it shows that it has no tenant.
 */
export class ShardSet {
  readonly #parts: SourceParts;
  readonly #listener: ShardSetListener;
  /** The key is the endpoint's URL. */
  readonly #shards = new Map<string, Shard>();
  /** An earlier leader followed these endpoints, and this process has not asked them. */
  readonly #unasked = new Set<string>();
  #listed: readonly string[] = [];

  constructor(parts: SourceParts, listener: ShardSetListener) {
    this.#parts = parts;
    this.#listener = listener;
  }

  get all(): Shard[] {
    return [...this.#shards.values()];
  }

  /** Every endpoint that may have a tenant. */
  get urls(): string[] {
    return [...this.#shards.keys(), ...this.#unasked].sort();
  }

  /** It is ready once each of those endpoints has listed its tenants. */
  get health(): Health {
    const health = worstHealth(this.all.map((shard) => shard.health));
    const [unasked] = this.#unasked;
    if (!health.ready || unasked === undefined) return health;
    return unhealthy("source-down", `the slice no longer lists ${unasked}, which an earlier leader followed`);
  }

  /** Takes in the endpoints that the slice lists now. */
  setListed(urls: readonly string[]): void {
    // The slice may tell of a shard's last unbinding before that shard's own watch does.
    for (const url of this.#listed) if (!urls.includes(url)) this.#shards.get(url)?.relist();
    this.#listed = urls;
    for (const url of urls) this.#open(url);
    this.#askFormer();
  }

  /** Takes in the endpoints that an earlier leader followed. */
  addFormer(urls: readonly string[]): void {
    for (const url of urls) this.#unasked.add(url);
    this.#askFormer();
  }

  /**
   * Closes each unlisted endpoint that has nothing more to tell, and returns the tenants that it had.
   * While a stored workspace is missing, an endpoint that has never answered is kept, since it may have that one.
   */
  prune(isAnyMissing: boolean): Tenant[] {
    if (!isAnyMissing) this.#unasked.clear();
    const left: Tenant[] = [];
    for (const [url, shard] of this.#shards) {
      if (this.#listed.includes(url) || !this.#isRedundant(shard)) continue;
      const hasFailed = !shard.health.ready && shard.health.reason !== "starting";
      if (shard.wasListed || (hasFailed && !isAnyMissing)) left.push(...this.#close(url, shard));
    }
    return left;
  }

  /** Whether each of its tenants is behind a listed endpoint too, as after a change of the shard's address. */
  #isRedundant({ tenants }: Shard): boolean {
    const isListed = (cluster: string) => this.#listed.some((url) => this.#shards.get(url)?.tenants.has(cluster));
    for (const cluster of tenants.keys()) if (!isListed(cluster)) return false;
    return true;
  }

  /** These URLs come from NATS, so they get kcp's credentials only on a host that the kubeconfig or the slice names. */
  #askFormer(): void {
    const { server } = this.#parts.client;
    const hosts = [server, ...this.#listed].map((url) => new URL(url).hostname);
    for (const url of this.#unasked) {
      const isTrusted = mayHaveCredentials(url, server) && hosts.includes(new URL(url).hostname);
      if (isTrusted || this.#shards.has(url)) this.#open(url);
    }
  }

  #open(url: string): void {
    this.#unasked.delete(url);
    if (this.#shards.has(url)) return;
    this.#parts.telemetry.log.info({ url }, "following an endpoint of the export");
    const shard: Shard = new Shard(this.#parts, url, {
      changed: (tenants) => this.#listener.changed(shard, tenants),
      healthChanged: () => this.#listener.changed(shard, []),
    });
    this.#shards.set(url, shard);
  }

  #close(url: string, shard: Shard): Tenant[] {
    this.#parts.telemetry.log.info({ url }, "an endpoint of the export has gone");
    this.#shards.delete(url);
    return shard.stop();
  }
}
