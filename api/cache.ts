// inference-cache's three kinds, as far as the bus reads and publishes them. Unknown status fields pass through.
import * as z from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import {
  conditionSchema,
  identityOf,
  objectIdentitySchema,
  objectMetaSchema,
  type Resource,
  stringMapSchema,
} from "./kubernetes.ts";

const GROUP_VERSION = { group: "inferencecache.io", version: "v1alpha1" };
export const CACHE_API_VERSION = `${GROUP_VERSION.group}/${GROUP_VERSION.version}`;
export const CACHE_INDICES: Resource = { ...GROUP_VERSION, plural: "cacheindices", kind: "CacheIndex" };
export const CACHE_BACKENDS: Resource = { ...GROUP_VERSION, plural: "cachebackends", kind: "CacheBackend" };
export const CACHE_TENANTS: Resource = { ...GROUP_VERSION, plural: "cachetenants", kind: "CacheTenant" };

/** The kind that each category holds. */
export const CACHE_CATEGORIES = { index: CACHE_INDICES, backends: CACHE_BACKENDS, tenants: CACHE_TENANTS } as const;

const text = z.string().optional();
/** `z.int()` would refuse the largest int64, which is a natural way to write "no limit", and make the object unreadable. */
const count = z.number().optional();
const rate = text.describe("A decimal from 0 to 1. Absent means not reported, which is not the same as 0.");
const conditions = z.array(conditionSchema).optional();
const object = { apiVersion: z.string(), kind: z.string(), metadata: objectMetaSchema };

export const cacheIndexSchema = z.object({
  ...object,
  status: z
    .looseObject({
      observedServer: text,
      lastUpdated: text.describe("When the status last changed, not when it was last checked."),
      prefixes: z.looseObject({ summary: z.looseObject({ total: count, hot: count }).optional() }).optional(),
      replicas: z
        .array(
          z.looseObject({
            id: z.string(),
            tenant: text,
            cacheMemoryBytes: count,
            hitRate: rate,
            pressure: rate,
            lastUpdate: text,
          }),
        )
        .optional(),
      tenants: z
        .array(z.looseObject({ id: z.string(), indexEntries: count, memoryUsed: count, hitRate: rate }))
        .optional(),
    })
    .optional(),
});
export type CacheIndex = z.infer<typeof cacheIndexSchema>;

export const cacheBackendSchema = z.object({
  ...object,
  spec: z.object({ engineSelector: z.looseObject({ matchLabels: stringMapSchema.optional() }).optional() }).optional(),
  status: z
    .looseObject({
      observedGeneration: count,
      conditions,
      indexParticipation: z
        .looseObject({ prefixCount: count, lastEventAt: text, hitRate: rate, t2HitRate: rate })
        .optional(),
    })
    .optional(),
});
export type CacheBackend = z.infer<typeof cacheBackendSchema>;

export const cacheTenantSchema = z.object({
  ...object,
  spec: z.object({ tenantID: text, quota: z.looseObject({ maxIndexEntries: count }).optional() }).optional(),
  status: z.looseObject({ observedGeneration: count, indexEntries: count, conditions }).optional(),
});
export type CacheTenant = z.infer<typeof cacheTenantSchema>;

function formsOf<Kind extends string, Schema extends z.ZodType>(kind: Kind, whole: Schema) {
  return dataForms({ kind: z.literal(kind) }, { object: whole }, { object: objectIdentitySchema });
}

const cacheDataSchema = z.union([
  ...formsOf("CacheIndex", cacheIndexSchema),
  ...formsOf("CacheBackend", cacheBackendSchema),
  ...formsOf("CacheTenant", cacheTenantSchema),
]);

const LABELS = new Map(Object.entries(CACHE_CATEGORIES).map(([category, { kind }]) => [category, { kind }]));

export const cacheFormat: TopicFormat<z.infer<typeof cacheDataSchema>> = {
  schema: cacheDataSchema,
  labels: ["object", "metadata", "labels"],
  category: { identifies: true, label: (category) => LABELS.get(category) },
  truncate: ({ object }) => ({ object: identityOf(object) }),
};
