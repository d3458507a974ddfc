import { type Health, worstHealth } from "../../runtime/source.ts";
import { unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { mayHaveCredentials } from "./endpoint-slice.ts";
import { Shard, type ShardListener, type Tenant } from "./shard.ts";

/**
 * The shards that the bus follows. A shard adds its own endpoint to the slice, and only while it runs, so a missing
 * endpoint does not prove that the shard is gone. The bus follows such an endpoint until it shows that it has no tenant.
 */
export class ShardSet {
  readonly #parts: SourceParts;
  readonly #listener: ShardListener;
  /** The key is the endpoint's URL. */
  readonly #shards = new Map<string, Shard>();
  /** An earlier leader followed these endpoints, and this process has not connected to them. */
  readonly #unopened = new Set<string>();
  #listed: readonly string[] = [];

  constructor(parts: SourceParts, listener: ShardListener) {
    this.#parts = parts;
    this.#listener = listener;
  }

  get all(): Shard[] {
    return [...this.#shards.values()];
  }

  /** Every endpoint that may have a tenant. */
  get urls(): string[] {
    return [...this.#shards.keys(), ...this.#unopened].sort();
  }

  /** It is ready once every endpoint in `urls` has listed its tenants. */
  get health(): Health {
    const health = worstHealth(this.all.map((shard) => shard.health));
    const [unopened] = this.#unopened;
    if (!health.ready || unopened === undefined) return health;
    return unhealthy("source-down", `the slice no longer lists ${unopened}, which an earlier leader followed`);
  }

  /** Takes in the endpoints that the slice lists now. */
  setListed(urls: readonly string[]): void {
    // The slice may show that a shard's last binding has gone before that shard's own watch does.
    for (const url of this.#listed) if (!urls.includes(url)) this.#shards.get(url)?.relist();
    this.#listed = urls;
    for (const url of urls) this.#open(url);
    this.#openStored();
  }

  /** Takes in the endpoints that an earlier leader followed. */
  addStored(urls: readonly string[]): void {
    for (const url of urls) this.#unopened.add(url);
    this.#openStored();
  }

  /**
   * Closes each endpoint that the slice no longer lists and that has no tenant of its own, and returns its tenants.
   * An endpoint that has never answered is kept while a stored workspace is missing, since it may have that workspace.
   */
  prune(isAnyMissing: boolean): Tenant[] {
    if (!isAnyMissing) this.#unopened.clear();
    const left: Tenant[] = [];
    for (const [url, shard] of this.#shards) {
      if (this.#listed.includes(url) || !this.#isRedundant(shard)) continue;
      const hasFailed = !shard.health.ready && shard.health.reason !== "starting";
      if (shard.wasListed || (hasFailed && !isAnyMissing)) {
        this.#parts.telemetry.log.info({ url }, "an endpoint of the export has gone");
        this.#shards.delete(url);
        left.push(...shard.stop());
      }
    }
    return left;
  }

  /** Whether a listed endpoint also has each tenant of this shard, as it does after the shard's address changes. */
  #isRedundant({ tenants }: Shard): boolean {
    const isListed = (cluster: string) => this.#listed.some((url) => this.#shards.get(url)?.tenants.has(cluster));
    for (const cluster of tenants.keys()) if (!isListed(cluster)) return false;
    return true;
  }

  /** Stored URLs come from NATS, so they get kcp's credentials only on a host that the kubeconfig or the slice names. */
  #openStored(): void {
    const { server } = this.#parts.client;
    const hosts = [server, ...this.#listed].map((url) => new URL(url).hostname);
    for (const url of this.#unopened) {
      const isTrusted = mayHaveCredentials(url, server) && hosts.includes(new URL(url).hostname);
      if (isTrusted || this.#shards.has(url)) this.#open(url);
    }
  }

  #open(url: string): void {
    this.#unopened.delete(url);
    if (this.#shards.has(url)) return;
    this.#parts.telemetry.log.info({ url }, "following an endpoint of the export");
    this.#shards.set(url, new Shard(this.#parts, url, this.#listener));
  }
}
