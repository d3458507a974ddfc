import * as z from "zod";

/** Names a kind of object to list and watch. The core group is `""`. */
export interface Resource {
  readonly group: string;
  readonly version: string;
  readonly plural: string;
  readonly kind: string;
}

export function apiVersionOf({ group, version }: Resource): string {
  return group === "" ? version : `${group}/${version}`;
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
}

/** The API server accepts 10,000 levels, but JSON.stringify overflows on those, and many subscribers' parsers stop at 128. */
export const MAX_OBJECT_DEPTH = 100;

export const stringMapSchema = z.record(z.string(), z.string());

/** Admits any int64, rounded past 2^53. `z.int()` would refuse the largest, which is a natural way to write "no limit". */
export const int64Schema = z
  .number()
  .refine(Number.isInteger, "Invalid input: expected a whole number")
  .meta({ type: "integer", format: "int64" });

export const objectMetaSchema = z.looseObject({
  name: z.string(),
  uid: z.string(),
  namespace: z.string().optional(),
  generation: z.number().optional(),
  resourceVersion: z.string().optional(),
  creationTimestamp: z.string().optional(),
  deletionTimestamp: z.string().optional(),
  labels: stringMapSchema.optional(),
  annotations: stringMapSchema.optional(),
  finalizers: z.array(z.string()).optional(),
  ownerReferences: z
    .array(z.looseObject({ apiVersion: z.string(), kind: z.string(), name: z.string(), uid: z.string() }))
    .optional(),
});
export type ObjectMeta = z.infer<typeof objectMetaSchema>;

/** What every object has, whatever its CRD admits. */
export const anyObjectSchema = z.looseObject({ apiVersion: z.string(), kind: z.string(), metadata: objectMetaSchema });
export type AnyObject = z.infer<typeof anyObjectSchema>;

export const conditionSchema = z.looseObject({
  type: z.string(),
  status: z.string(),
  reason: z.string().optional(),
  message: z.string().optional(),
  observedGeneration: int64Schema.optional(),
  lastTransitionTime: z.string().optional(),
});

/** What is left of an object in a truncated record. */
export const objectIdentitySchema = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.object({ name: z.string(), uid: z.string(), namespace: z.string().optional() }),
});
export type ObjectIdentity = z.infer<typeof objectIdentitySchema>;

export function identityOf({ apiVersion, kind, metadata: { name, namespace, uid } }: ObjectIdentity): ObjectIdentity {
  return { apiVersion, kind, metadata: { name, namespace, uid } };
}

const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

/** The annotation of an event that was created with a status. api/pending-status.ts says what it is for. */
export const STATUS_FOLLOWS = "contractbus/status-follows";

/** Drops `managedFields`, which is bulk, the last-applied annotation, which repeats the whole spec, and the bus's own. */
export function withoutBookkeeping<T extends { metadata: ObjectMeta }>(object: T): T {
  const held = object.metadata.annotations;
  const hasAnnotation = (held?.[LAST_APPLIED] ?? held?.[STATUS_FOLLOWS]) !== undefined;
  if (!hasAnnotation && object.metadata.managedFields === undefined) return object;
  const { managedFields: _, ...metadata } = object.metadata;
  if (hasAnnotation) {
    const { [LAST_APPLIED]: _applied, [STATUS_FOLLOWS]: _mark, ...annotations } = held ?? {};
    metadata.annotations = Object.keys(annotations).length > 0 ? annotations : undefined;
  }
  return { ...object, metadata };
}

const DNS_SUBDOMAIN = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$/;

export function isObjectName(text: string): boolean {
  return text.length <= 253 && DNS_SUBDOMAIN.test(text);
}
