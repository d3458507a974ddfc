import { recordId } from "../../api/addresses.ts";
import {
  CACHE_GROUPS,
  type CacheBackend,
  type CacheIndex,
  type CacheTenant,
  cacheBackendSchema,
  cacheIndexSchema,
  cacheTenantSchema,
} from "../../api/cache.ts";
import { nullTolerantChecker } from "../../api/check.ts";
import type { ObjectMeta } from "../../api/kubernetes.ts";
import { defineProjection, type Input, type Projection, type RecordContent } from "../runtime/projection.ts";
import { jsonText } from "./json-text.ts";

const checkIndex = nullTolerantChecker(cacheIndexSchema);
const checkBackend = nullTolerantChecker(cacheBackendSchema);
const checkTenant = nullTolerantChecker(cacheTenantSchema);

export function readCacheIndex(body: unknown): CacheIndex {
  const { apiVersion, kind, metadata, status } = checkIndex(body);
  return { apiVersion, kind, metadata: publicMetadata(metadata), status };
}

/** Of the spec, only the selector: the rest names images, endpoints and secrets. */
export function readCacheBackend(body: unknown): CacheBackend {
  const { apiVersion, kind, metadata, spec, status } = checkBackend(body);
  return {
    apiVersion,
    kind,
    metadata: publicMetadata(metadata),
    spec: { engineSelector: spec?.engineSelector },
    status,
  };
}

export function readCacheTenant(body: unknown): CacheTenant {
  const { apiVersion, kind, metadata, spec, status } = checkTenant(body);
  const { tenantID, quota } = spec ?? {};
  return { apiVersion, kind, metadata: publicMetadata(metadata), spec: { tenantID, quota }, status };
}

/** Without `resourceVersion`, so that a write to a field that is left out sends no record. */
function publicMetadata(metadata: ObjectMeta): ObjectMeta {
  const { name, namespace, uid, generation, labels, creationTimestamp, deletionTimestamp } = metadata;
  return { name, namespace, uid, generation, labels, creationTimestamp, deletionTimestamp };
}

type Group = keyof typeof CACHE_GROUPS;

/** One record for each CacheIndex, CacheBackend and CacheTenant, whoever writes its status. */
export function cacheProjection(): Projection {
  const idIn = (group: Group) => (name: string) => [recordId({ topic: "cache", group, name })];
  return defineProjection<Record<Group, RecordContent>>({
    topic: "cache",
    inputs: {
      index: input("index", readCacheIndex),
      backends: input("backends", readCacheBackend),
      tenants: { ...input("tenants", readCacheTenant), optional: true },
    },
    join: (tables) => ({
      changed: { index: idIn("index"), backends: idIn("backends"), tenants: idIn("tenants") },
      record(id) {
        const [group, name] = id.split("/") as [Group, string];
        return tables[group].get(name);
      },
    }),
  });
}

function input(group: Group, read: (body: unknown) => { metadata: ObjectMeta }): Input<RecordContent> {
  const resource = CACHE_GROUPS[group];
  const kind = JSON.stringify(resource.kind);
  return {
    from: { resource },
    standalone: true,
    read(body) {
      const object = read(body);
      const { name, uid } = object.metadata;
      return { group, name, uid, fields: { kind, object: jsonText(object) } };
    },
  };
}
