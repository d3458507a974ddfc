import { z } from "zod";
import { contractCrds } from "../../api/crds.ts";
import { messageOf } from "../../api/errors.ts";
import { nearest } from "../../api/nearest.ts";
import { COMPUTE_CONTRACTS } from "../../api/resources.ts";
import type { ApiClient } from "../../internal/kube/http/api-client.ts";
import { groupPath } from "../../internal/kube/paths.ts";
import { addedPaths, type ContractFields, NAMED_FIELDS } from "../../internal/topics/contracts/contract-fields.ts";
import type { Findings } from "./findings.ts";

const CHECK = "fields";

const nodeSchema = z.object({
  $ref: z.string().optional(),
  get allOf() {
    return z.array(nodeSchema).optional();
  },
  get items() {
    return nodeSchema.optional();
  },
  get properties() {
    return z.record(z.string(), nodeSchema).optional();
  },
  get additionalProperties() {
    return z.union([z.boolean(), nodeSchema]).optional();
  },
  "x-kubernetes-preserve-unknown-fields": z.boolean().optional(),
  "x-kubernetes-group-version-kind": z.array(z.object({ kind: z.string() })).optional(),
});
type SchemaNode = z.infer<typeof nodeSchema>;

const documentSchema = z.object({ components: z.object({ schemas: z.record(z.string(), nodeSchema) }) });

interface ContractSchema {
  readonly root: SchemaNode;
  /** The schemas that a `$ref` can name. */
  readonly named: Readonly<Record<string, SchemaNode>>;
  /** Says in a finding which schema this is. */
  readonly title: string;
}

/** Warns of each path of `--contract-fields` that the schema of ComputeContract lacks, since it would add nothing. */
export async function examineContractFields(
  client: ApiClient,
  fields: ContractFields | undefined,
  findings: Findings,
): Promise<void> {
  const paths = new Set(addedPaths(fields));
  if (paths.size === 0) return;
  const schema = await servedSchema(client).catch(shippedSchema);
  const problems = [...paths].flatMap((path) => problemWith(path, schema) ?? []);
  for (const problem of problems) findings.add("warning", CHECK, problem);
  if (problems.length === 0) findings.add("ok", CHECK, `each path of --contract-fields fits ${schema.title}`);
}

/** Any user may read the OpenAPI document, whereas the bus's RBAC does not cover CRDs. */
async function servedSchema(client: ApiClient): Promise<ContractSchema> {
  const document = await client.request(`/openapi/v3${groupPath(COMPUTE_CONTRACTS)}`);
  const named = documentSchema.parse(document).components.schemas;
  const root = Object.values(named).find((node) =>
    node["x-kubernetes-group-version-kind"]?.some(({ kind }) => kind === COMPUTE_CONTRACTS.kind),
  );
  if (!root) throw new Error(`its OpenAPI document lacks ${COMPUTE_CONTRACTS.kind}`);
  return { root, named, title: "the CRD's schema" };
}

/** On kcp, the export's own workspace serves no schema unless it binds the export too. */
function shippedSchema(cause: unknown): ContractSchema {
  const root = nodeSchema.parse(contractCrds("Cluster")[0]?.spec.versions[0]?.schema.openAPIV3Schema);
  const reason = cause instanceof z.ZodError ? "it is not OpenAPI 3" : messageOf(cause);
  return { root, named: {}, title: `the CRD's schema as in deploy/crds (the server's cannot be read: ${reason})` };
}

function problemWith(path: string, schema: ContractSchema): string | undefined {
  const fields = path.split(".");
  let node = schema.root;
  for (const [depth, field] of fields.entries()) {
    const prefix = [...fields.slice(0, depth), ""].join(".");
    const { properties, additionalProperties, ...rest } = resolved(node, schema);
    const keepsUnknown = rest["x-kubernetes-preserve-unknown-fields"] === true;
    const child = new Map(Object.entries(properties ?? {})).get(field) ?? additionalProperties;
    if (typeof child === "object") {
      node = child;
      continue;
    }
    const known = [...Object.keys(properties ?? {}), ...(keepsUnknown ? namedFieldsUnder(prefix) : [])];
    const isFreeForm = child === true || (!properties && (keepsUnknown || prefix === "metadata."));
    if (isFreeForm || known.includes(field)) return undefined;
    const meant = nearest(field, known);
    const remedy = meant === undefined ? "check --contract-fields" : `did you mean ${prefix}${meant}?`;
    return `${schema.title} has no path ${path}${keepsUnknown ? ", though it keeps unknown fields" : ""}: ${remedy}`;
  }
  return undefined;
}

/** Follows a reference, and goes into an array, as a path does. */
function resolved(node: SchemaNode, schema: ContractSchema): SchemaNode {
  const name = (node.$ref ?? node.allOf?.[0]?.$ref)?.split("/").at(-1);
  const target = name === undefined ? node : (schema.named[name] ?? node);
  return target.items ? resolved(target.items, schema) : target;
}

function namedFieldsUnder(prefix: string): string[] {
  return NAMED_FIELDS.filter((path) => path.startsWith(prefix)).flatMap((path) =>
    path.slice(prefix.length).split(".", 1),
  );
}
