import { type Health, type Query, type WatchSink, worstHealth } from "../../runtime/source.ts";
import type { Scope } from "../discovery.ts";
import { unhealthy } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { resourceName } from "../paths.ts";
import type { KindWatch } from "../watch/shared-watches.ts";
import type { Directory, Reassignment } from "./directory.ts";
import type { Shard } from "./shard.ts";
import { ShardWatch } from "./shard-watch.ts";
import { locate, tenantNames } from "./workspace-names.ts";

const CHANGING = unhealthy("starting", "workspaces are changing hands");
const OUT_OF_SCOPE = unhealthy("not-served", "the workspace is out of scope; check --workspaces");

/** Watches one kind on every shard of an export. */
export class ExportWatch implements KindWatch {
  readonly #parts: SourceParts;
  readonly #directory: Directory;
  readonly #query: Query;
  readonly #sink: WatchSink;
  readonly #shards = new Map<Shard, ShardWatch>();
  readonly #stopping = new AbortController();

  constructor(parts: SourceParts, directory: Directory, query: Query, sink: WatchSink) {
    this.#parts = parts;
    this.#directory = directory;
    this.#query = query;
    this.#sink = sink;
    this.#followShards();
    const changed = (reassignments: readonly Reassignment[]): void => this.#reassign(reassignments);
    directory.listen({ changed, healthChanged: () => sink.healthChanged() }, this.#stopping.signal);
  }

  /** A known workspace depends on its own shard alone. An unknown workspace could be on any shard, so it needs all. */
  health(workspace: string | undefined, isInherited: boolean): Health {
    if (this.#directory.isChanging) return CHANGING;
    if (workspace === undefined) return this.#exportHealth();
    if (!this.#parts.inScope(workspace)) return OUT_OF_SCOPE;
    const scope = this.#scope();
    const isEither = scope === undefined || (scope === "cluster" && isInherited);
    const names = isEither ? tenantNames(workspace) : [locate(workspace, scope)?.tenant];
    for (const name of names) {
      if (name === undefined) return unhealthy("not-served", `${resourceName(this.#query.resource)} has another scope`);
      const tenant = this.#directory.tenantOf(name);
      const health = tenant ? this.#shards.get(tenant.shard)?.healthOf(tenant) : this.#directory.removalHealth(name);
      if (health) return health;
    }
    const whole = this.#exportHealth();
    return whole.ready ? (this.#directory.outsidePartition(workspace) ?? whole) : whole;
  }

  relist(): void {
    this.#directory.relist();
    for (const watch of this.#shards.values()) watch.relist();
  }

  resend(): void {
    this.#directory.relist();
    for (const watch of this.#shards.values()) watch.resend();
  }

  isNamespaced(): boolean | undefined {
    const scope = this.#scope();
    return scope && scope === "namespaced";
  }

  stop(): void {
    this.#stopping.abort();
    for (const watch of this.#shards.values()) watch.stop();
  }

  #exportHealth(): Health {
    const watches = [...this.#shards.values()];
    const health = worstHealth([this.#directory.health, ...watches.map((watch) => watch.health)]);
    return health.ready
      ? (this.#directory.lostPathProblem(() => watches.flatMap((watch) => watch.tenantsWithObjects)) ?? health)
      : health;
  }

  #scope(): Scope | undefined {
    for (const { scope } of this.#shards.values()) if (scope) return scope;
    return undefined;
  }

  /** Deletes the old tenant's objects before it adds the new tenant's, so that a recreated workspace starts clean. */
  #reassign(reassignments: readonly Reassignment[]): void {
    const ended = reassignments.flatMap(
      ({ workspace, from }) => (from && this.#shards.get(from.shard)?.withdraw(from.cluster, workspace)) ?? [],
    );
    const begun = reassignments.flatMap(
      ({ workspace, to }) => (to && this.#shards.get(to.shard)?.release(to.cluster, workspace)) ?? [],
    );
    this.#followShards();
    if (ended.length + begun.length > 0) this.#sink.changed([...ended, ...begun]);
  }

  #followShards(): void {
    const { shards } = this.#directory;
    for (const [shard, watch] of this.#shards) {
      if (shards.includes(shard)) continue;
      watch.stop();
      this.#shards.delete(shard);
    }
    for (const shard of shards) {
      const watch = this.#shards.get(shard) ?? new ShardWatch(this.#parts, shard, this.#query, this.#sink);
      this.#shards.set(shard, watch);
      watch.startIfPossible();
    }
  }
}
