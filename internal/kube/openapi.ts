// Checks the paths of a setting against a kind's OpenAPI schema.
import { z } from "zod";
import { ContractBusError } from "../../api/errors.ts";
import type { Resource } from "../../api/kubernetes.ts";
import { nearest } from "../../api/nearest.ts";
import { printable } from "./failures.ts";
import type { ApiClient } from "./http/api-client.ts";
import { groupPath } from "./paths.ts";

/** A schema may refer to itself, so a chain of references and lists is followed only so far. */
const MAX_HOPS = 16;

/** One level of a schema. A document has megabytes, so only the levels on a path are checked. */
const nodeSchema = z.object({
  $ref: z.string().optional(),
  allOf: z.array(z.object({ $ref: z.string().optional() })).optional(),
  items: z.unknown().optional(),
  properties: z.record(z.string(), z.unknown()).optional(),
  additionalProperties: z.unknown().optional(),
  type: z.string().optional(),
  "x-kubernetes-preserve-unknown-fields": z.boolean().optional(),
  "x-kubernetes-group-version-kind": z.array(z.object({ group: z.string().optional(), kind: z.string() })).optional(),
});
type SchemaNode = z.infer<typeof nodeSchema>;

const documentSchema = z.object({ components: z.object({ schemas: z.record(z.string(), z.unknown()) }) });

export interface KindSchema {
  readonly root: unknown;
  /** The schemas that a `$ref` can name. */
  readonly named: Readonly<Record<string, unknown>>;
}

/** Where a path leaves the schema. */
export interface MissingKey {
  /** The path with the nearest right key in place of the wrong one, and nothing after it. */
  readonly meant: string | undefined;
  /** The object may have the key all the same. */
  readonly keepsUnknown: boolean;
}

/** Any user may read the OpenAPI document, whereas the bus's RBAC does not cover CRDs. */
export async function readKindSchema(client: ApiClient, resource: Resource): Promise<KindSchema> {
  const document = documentSchema.safeParse(await client.request(`/openapi/v3${groupPath(resource)}`)).data;
  if (!document) throw new ContractBusError("it is not OpenAPI 3");
  const named = document.components.schemas;
  const root = Object.values(named).find((node) =>
    levelOf(node)["x-kubernetes-group-version-kind"]?.some(
      ({ group = resource.group, kind }) => kind === resource.kind && group === resource.group,
    ),
  );
  if (!root) throw new ContractBusError(`its OpenAPI document lacks ${resource.kind}`);
  return { root, named };
}

/** Undefined if the schema has the path. `alsoKnown` gives keys that a level which keeps unknown fields is known to have. */
export function missingKey(
  schema: KindSchema,
  path: readonly string[],
  alsoKnown: (prefix: string) => string[] = () => [],
): MissingKey | undefined {
  let node = schema.root;
  for (const [depth, key] of path.entries()) {
    const prefix = [...path.slice(0, depth), ""].join(".");
    const { properties, additionalProperties, ...rest } = resolved(node, schema);
    const keepsUnknown = rest["x-kubernetes-preserve-unknown-fields"] === true;
    node = properties && Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
    if (typeof node === "object") continue;
    const known = [...Object.keys(properties ?? {}), ...(keepsUnknown ? alsoKnown(prefix) : [])];
    const isFreeForm = node === true || (!properties && (keepsUnknown || prefix === "metadata."));
    if (isFreeForm || known.includes(key)) return undefined;
    const meant = nearest(key, known);
    return { meant: meant === undefined ? undefined : printable(prefix + meant), keepsUnknown };
  }
  return undefined;
}

/** A sentence for each path that the kind lacks. Where the kind keeps unknown fields, only a likely typo counts. */
export async function pathProblems(
  client: ApiClient,
  resource: Resource,
  paths: readonly (readonly string[])[],
): Promise<string[]> {
  const schema = await readKindSchema(client, resource);
  const problems = paths.flatMap((path) => {
    const missing = missingKey(schema, path);
    if (!missing || (missing.keepsUnknown && missing.meant === undefined)) return [];
    const hint = missing.meant === undefined ? "" : `: did you mean ${missing.meant}?`;
    return `${resource.kind} has no path ${path.join(".")}${hint}`;
  });
  return [...new Set(problems)];
}

function levelOf(node: unknown): SchemaNode {
  return nodeSchema.safeParse(node).data ?? { additionalProperties: true };
}

/** Follows references, and goes into lists, as a path does. */
function resolved(node: unknown, { named }: KindSchema): SchemaNode {
  let level = levelOf(node);
  for (let hops = 0; hops < MAX_HOPS; hops++) {
    const name = (level.$ref ?? level.allOf?.[0]?.$ref)?.split("/").at(-1);
    const next = name === undefined ? level.items : named[name];
    if (next === undefined) break;
    level = levelOf(next);
  }
  return level;
}
