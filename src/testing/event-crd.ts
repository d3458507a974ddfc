// Finds the fields that an API server with a given CRD would prune, and so refuses in the bus's writes.
import { z } from "zod";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { isObject } from "../../internal/input/arguments.ts";

const nodeSchema = z.object({
  get properties() {
    return z.record(z.string(), nodeSchema).optional();
  },
  get items() {
    return nodeSchema.optional();
  },
  get additionalProperties() {
    return z.union([z.boolean(), nodeSchema]).optional();
  },
  "x-kubernetes-preserve-unknown-fields": z.boolean().optional(),
  "x-kubernetes-embedded-resource": z.boolean().optional(),
});
export type SchemaNode = z.infer<typeof nodeSchema>;

/** A CRD has its schema under `openAPIV3Schema`, and kcp's APIResourceSchema has it directly. */
const manifestSchema = z.object({
  spec: z.object({
    names: z.object({ kind: z.literal(CONTRACT_EVENTS.kind) }),
    versions: z.array(
      z.object({ name: z.string(), schema: nodeSchema.extend({ openAPIV3Schema: nodeSchema.optional() }) }),
    ),
  }),
});

const OF_RESOURCE = ["apiVersion", "kind", "metadata"];

/** Undefined unless the manifest defines the version of ContractEvent that the bus writes. */
export function eventSchemaOf(manifest: unknown): SchemaNode | undefined {
  const versions = manifestSchema.safeParse(manifest).data?.spec.versions;
  const schema = versions?.find(({ name }) => name === CONTRACT_EVENTS.version)?.schema;
  return schema?.openAPIV3Schema ?? schema;
}

/** The path of each field of `value` that the schema has no place for. The items of an array keep what the array keeps. */
export function* unknownFields(value: unknown, node: SchemaNode, path: string[] = [], keeps = false): Iterable<string> {
  const keepsUnknown = keeps || node["x-kubernetes-preserve-unknown-fields"] === true;
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      yield* unknownFields(item, node.items ?? {}, [`${path.join(".")}[${index}]`], keepsUnknown);
    }
  }
  if (!isObject(value)) return;
  const { properties = {}, additionalProperties } = node;
  for (const [field, child] of Object.entries(value)) {
    if (node["x-kubernetes-embedded-resource"] && OF_RESOURCE.includes(field)) continue;
    const rule = Object.hasOwn(properties, field) ? properties[field] : additionalProperties;
    if (rule !== undefined) yield* unknownFields(child, typeof rule === "object" ? rule : {}, [...path, field]);
    else if (!keepsUnknown) yield [...path, field].join(".");
  }
}
