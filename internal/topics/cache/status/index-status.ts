import { isDeepStrictEqual } from "node:util";
import type { CacheIndex } from "../../../../api/cache.ts";
import { compareText, formatFloat32, formatTime } from "./go-text.ts";
import type { Replica, Snapshot } from "./snapshot.ts";

type IndexStatus = NonNullable<CacheIndex["status"]>;

/** A JSON merge patch of a status: `null` clears a field, and a field that is not named is left as it is. */
export type StatusPatch = Readonly<Record<string, unknown>>;

/** The cluster-wide view of one snapshot. */
export function indexStatus(snapshot: Snapshot, observedServer: string, now: Date): IndexStatus {
  // The API server refuses a list in which an id repeats.
  const tenants = new Map(snapshot.tenants.map((tenant) => [tenant.tenantId, tenant]));
  return {
    observedServer,
    lastUpdated: formatTime(now),
    prefixes: { summary: { total: snapshot.totalPrefixes, hot: snapshot.hotPrefixes } },
    replicas: unlessEmpty(
      reportingReplicas(snapshot).map((replica) => ({
        id: replica.replicaId,
        tenant: replica.tenant || undefined,
        cacheMemoryBytes: replica.cacheMemoryBytes || undefined,
        hitRate: formatFloat32(replica.hitRate),
        pressure: formatFloat32(replica.pressure),
        lastUpdate: replica.lastUpdate,
      })),
    ),
    tenants: unlessEmpty(
      [...tenants.values()].map(({ tenantId, indexEntries, hitRate, hitRateReported }) => ({
        id: tenantId,
        indexEntries,
        // The field is deprecated, and older servers count memory twice in it.
        memoryUsed: 0,
        // Older servers send no flag, but a rate above zero can only have been reported.
        hitRate: hitRateReported || hitRate !== 0 ? formatFloat32(hitRate) : undefined,
      })),
    ),
  };
}

/** Undefined if only times differ, so that steady traffic writes nothing. */
export function indexPatch({ status = {} }: CacheIndex, wanted: IndexStatus): StatusPatch | undefined {
  if (isDeepStrictEqual(withoutTimes(status), withoutTimes(wanted))) return undefined;
  return { ...wanted, replicas: wanted.replicas ?? null, tenants: wanted.tenants ?? null };
}

/** Leaves out replicas that have reported no statistics. If two share an id, the one whose tenant sorts last is kept. */
function reportingReplicas({ replicas }: Snapshot): Replica[] {
  const byId = new Map<string, Replica>();
  for (const replica of replicas) {
    if (replica.lastUpdate === undefined) continue;
    const other = byId.get(replica.replicaId);
    if (!other || compareText(replica.tenant, other.tenant) > 0) byId.set(replica.replicaId, replica);
  }
  return [...byId.values()].sort((a, b) => compareText(a.replicaId, b.replicaId));
}

function withoutTimes({ observedServer, prefixes, replicas = [], tenants = [] }: IndexStatus): unknown[] {
  return [
    observedServer,
    prefixes?.summary?.total,
    prefixes?.summary?.hot,
    replicas.map((row) => [row.id, row.tenant, row.cacheMemoryBytes, row.hitRate, row.pressure]),
    tenants.map((row) => [row.id, row.indexEntries, row.memoryUsed, row.hitRate]),
  ];
}

function unlessEmpty<Row>(rows: Row[]): Row[] | undefined {
  return rows.length > 0 ? rows : undefined;
}
