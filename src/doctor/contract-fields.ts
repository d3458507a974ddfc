import { contractCrds } from "../../api/crds.ts";
import { messageOf } from "../../api/errors.ts";
import { COMPUTE_CONTRACTS } from "../../api/resources.ts";
import type { ApiClient } from "../../internal/kube/http/api-client.ts";
import { type KindSchema, missingKey, readKindSchema } from "../../internal/kube/openapi.ts";
import { addedPaths, type ContractFields, NAMED_FIELDS } from "../../internal/topics/contracts/contract-fields.ts";
import type { Findings } from "./findings.ts";

const CHECK = "fields";

interface ContractSchema extends KindSchema {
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
  const schema = await readKindSchema(client, COMPUTE_CONTRACTS).then(
    (served) => ({ ...served, title: "the CRD's schema" }),
    shippedSchema,
  );
  const problems = [...paths].flatMap((path) => problemWith(path, schema) ?? []);
  for (const problem of problems) findings.add("warning", CHECK, problem);
  if (problems.length === 0) findings.add("ok", CHECK, `each path of --contract-fields fits ${schema.title}`);
}

/** On kcp, the export's own workspace serves no schema unless it binds the export too. */
function shippedSchema(cause: unknown): ContractSchema {
  const root = contractCrds("Cluster")[0]?.spec.versions[0]?.schema.openAPIV3Schema;
  const title = `the CRD's schema as in deploy/crds (the server's cannot be read: ${messageOf(cause)})`;
  return { root, named: {}, title };
}

function problemWith(path: string, schema: ContractSchema): string | undefined {
  const missing = missingKey(schema, path.split("."), namedFieldsUnder);
  if (!missing) return undefined;
  const remedy = missing.meant === undefined ? "check --contract-fields" : `did you mean ${missing.meant}?`;
  return `${schema.title} has no path ${path}${missing.keepsUnknown ? ", though it keeps unknown fields" : ""}: ${remedy}`;
}

function namedFieldsUnder(prefix: string): string[] {
  return NAMED_FIELDS.filter((path) => path.startsWith(prefix)).flatMap((path) =>
    path.slice(prefix.length).split(".", 1),
  );
}
