import { z } from "zod";
import type { Resource } from "./kubernetes.ts";
import { COMPUTE_CONTRACTS, CONTRACT_EVENTS, computeContractSchema, contractEventSchema } from "./resources.ts";

export type Scope = "Cluster" | "Namespaced";

interface KindDefinition {
  readonly resource: Resource;
  readonly description: string;
  /** The schema of the whole object. If it has a `status` field, the kind gets a status subresource. */
  readonly schema: z.ZodObject;
  /** What `kubectl get` shows: the JSON path of a string, under its heading. */
  readonly columns: Readonly<Record<string, string>>;
}

const CONTRACT_KINDS: readonly KindDefinition[] = [
  {
    resource: COMPUTE_CONTRACTS,
    description: "A request for compute, and the agreement that it led to.",
    schema: computeContractSchema,
    columns: { Phase: ".status.phase", Contract: ".status.contract.phase", Winner: ".status.contract.winner.did" },
  },
  {
    resource: CONTRACT_EVENTS,
    description: "A message to or from the machine of a ComputeContract.",
    schema: contractEventSchema,
    columns: {
      Contract: ".spec.contractRef.name",
      Direction: ".spec.direction",
      NSID: ".spec.nsid",
      Tag: ".spec.tag",
      Phase: ".status.phase",
    },
  },
];

type JsonSchema = z.core.JSONSchema.BaseSchema;

export type CustomResourceDefinition = {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string };
  readonly spec: {
    readonly group: string;
    readonly names: Readonly<Record<"kind" | "listKind" | "plural" | "singular", string>>;
    readonly scope: Scope;
    readonly versions: readonly {
      readonly name: string;
      readonly served: boolean;
      readonly storage: boolean;
      readonly subresources?: { readonly status: object };
      readonly additionalPrinterColumns: readonly Readonly<Record<"name" | "type" | "jsonPath", string>>[];
      readonly schema: { readonly openAPIV3Schema: JsonSchema };
    }[];
  };
};

/** ComputeContract, then ContractEvent. */
export function contractCrds(scope: Scope): CustomResourceDefinition[] {
  return CONTRACT_KINDS.map((definition) => crdOf(definition, scope));
}

function crdOf(definition: KindDefinition, scope: Scope): CustomResourceDefinition {
  const { resource, description, schema, columns } = definition;
  const { group, version, plural, kind } = resource;
  const whole = structural(z.toJSONSchema(schema, { target: "openapi-3.0", io: "input" }));
  // The API server has its own rules for metadata, and refuses a schema that adds to them.
  const properties = { ...whole.properties, metadata: { type: "object" } } as const;
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      names: { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase() },
      scope,
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: "status" in schema.shape ? { status: {} } : undefined,
          additionalPrinterColumns: [
            ...Object.entries(columns).map(([name, jsonPath]) => ({ name, type: "string", jsonPath })),
            { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
          ],
          schema: { openAPIV3Schema: { description, type: "object", properties } },
        },
      ],
    },
  };
}

const PRESERVE_UNKNOWN = { "x-kubernetes-preserve-unknown-fields": true };

/** Rewrites a JSON Schema in the form that Kubernetes demands, where "any value" has a keyword of its own. */
function structural(schema: JsonSchema): JsonSchema {
  const { properties, additionalProperties, items, ...rest } = schema;
  if (rest.type === undefined) return { description: rest.description, ...PRESERVE_UNKNOWN };
  if (rest.type === "array") return { ...rest, items: structural(items as JsonSchema) };
  if (rest.type !== "object") return rest;
  if (typeof additionalProperties === "object" && additionalProperties.type !== undefined) {
    return { ...rest, additionalProperties: structural(additionalProperties) };
  }
  const fields = Object.entries(properties ?? {}).map(([name, field]) => [name, structural(field as JsonSchema)]);
  return { ...rest, ...PRESERVE_UNKNOWN, properties: fields.length > 0 ? Object.fromEntries(fields) : undefined };
}
