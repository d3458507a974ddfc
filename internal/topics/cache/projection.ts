import { recordId } from "../../../api/addresses.ts";
import {
  CACHE_CATEGORIES,
  type CacheBackend,
  type CacheIndex,
  type CacheTenant,
  cacheBackendSchema,
  cacheIndexSchema,
  cacheTenantSchema,
} from "../../../api/cache.ts";
import { nullTolerantChecker } from "../../../api/check.ts";
import type { ObjectMeta } from "../../../api/kubernetes.ts";
import { defineProjection, type Input, type Projection, type RecordContent } from "../../runtime/projection.ts";
import { jsonText } from "../json-text.ts";

const checkIndex = nullTolerantChecker(cacheIndexSchema);
const checkBackend = nullTolerantChecker(cacheBackendSchema);
const checkTenant = nullTolerantChecker(cacheTenantSchema);

export function readCacheIndex(body: unknown): CacheIndex {
  const { apiVersion, kind, metadata, status } = checkIndex(body);
  return { apiVersion, kind, metadata: publicMetadata(metadata), status };
}

/** Keeps only the selector of the spec, since the rest names images, endpoints and secrets. */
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

/** Leaves out `resourceVersion`, so that a write to an unpublished field sends no record. */
function publicMetadata(metadata: ObjectMeta): ObjectMeta {
  const { name, namespace, uid, generation, labels, creationTimestamp, deletionTimestamp } = metadata;
  return { name, namespace, uid, generation, labels, creationTimestamp, deletionTimestamp };
}

type Category = keyof typeof CACHE_CATEGORIES;

/** One record for each CacheIndex, CacheBackend and CacheTenant, whoever writes its status. */
export function cacheProjection(): Projection {
  const idIn = (category: Category) => (name: string) => [recordId({ topic: "cache", category, name })];
  return defineProjection<Record<Category, RecordContent>>({
    topic: "cache",
    inputs: {
      index: input("index", readCacheIndex),
      backends: input("backends", readCacheBackend),
      tenants: { ...input("tenants", readCacheTenant), optional: true },
    },
    join: (tables) => ({
      changed: { index: idIn("index"), backends: idIn("backends"), tenants: idIn("tenants") },
      record(id) {
        const [category, name] = id.split("/") as [Category, string];
        return tables[category].get(name);
      },
    }),
  });
}

function input(category: Category, read: (body: unknown) => { metadata: ObjectMeta }): Input<RecordContent> {
  const resource = CACHE_CATEGORIES[category];
  const kind = JSON.stringify(resource.kind);
  return {
    from: { resource },
    standalone: true,
    read(body) {
      const object = read(body);
      const { name, uid } = object.metadata;
      return { category, name, uid, fields: { kind, object: jsonText(object) } };
    },
  };
}
