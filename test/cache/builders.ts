import { parseSnapshot } from "../../internal/topics/cache/status/snapshot.ts";

export const NEVER = "0001-01-01T00:00:00Z";
export const INJECTED_BY = "inferencecache.io/injected-by";
const apiVersion = "inferencecache.io/v1alpha1";

/** A replica as the server writes it, with statistics unless `lastUpdate` is NEVER. */
export function replica(tenant, replicaId, fields = {}) {
  const zeros = { cacheMemoryBytes: 0, hitRate: 0, pressure: 0, prefixCount: 0, lastEventAt: NEVER };
  return { replicaId, tenant, ...zeros, lastUpdate: "2026-03-01T10:00:00.5Z", ...fields };
}

export function snapshotBody(fields = {}) {
  return JSON.stringify({ replicas: null, tenants: null, totalPrefixes: 0, hotPrefixes: 0, ...fields });
}

export function snapshot(fields = {}) {
  return parseSnapshot(snapshotBody(fields));
}

export function backend(namespace, name, matchLabels = undefined) {
  const spec = { runtime: "VLLM", engineSelector: matchLabels && { matchLabels } };
  return { apiVersion, kind: "CacheBackend", metadata: { namespace, name }, spec };
}

export function tenant(namespace, name, tenantID, maxIndexEntries = undefined) {
  const spec = { tenantID, quota: maxIndexEntries === undefined ? undefined : { maxIndexEntries } };
  return { apiVersion, kind: "CacheTenant", metadata: { namespace, name }, spec };
}

export function pod(namespace, name, labels = {}, annotations = {}) {
  const spec = { containers: [{ name: "engine", image: "engine" }] };
  return { apiVersion: "v1", kind: "Pod", metadata: { namespace, name, labels, annotations }, spec };
}

/** As it would be after a trip through JSON. */
export const onTheWire = (value) => JSON.parse(JSON.stringify(value));
