import { createHash } from "node:crypto";
import { type CustomResourceDefinition, contractCrds } from "../api/crds.ts";

/** What a provider applies on kcp to offer both contract kinds: their APIResourceSchemas, then the APIExport. */
export function contractExport(): object[] {
  const crds = contractCrds("Cluster");
  const resources = crds.map((crd) => ({
    group: crd.spec.group,
    name: crd.spec.names.plural,
    schema: schemaName(crd),
    storage: { crd: {} },
  }));
  return [
    ...crds.map(resourceSchemaOf),
    {
      apiVersion: "apis.kcp.io/v1alpha2",
      kind: "APIExport",
      metadata: { name: "computecontracts" },
      spec: { resources },
    },
  ];
}

function resourceSchemaOf(crd: CustomResourceDefinition): object {
  const versions = crd.spec.versions.map((version) => ({ ...version, schema: version.schema.openAPIV3Schema }));
  return {
    apiVersion: "apis.kcp.io/v1alpha1",
    kind: "APIResourceSchema",
    metadata: { name: schemaName(crd) },
    spec: { ...crd.spec, versions },
  };
}

/** An APIResourceSchema can never be changed, so its name follows its content. */
function schemaName({ metadata, spec }: CustomResourceDefinition): string {
  return `rev-${createHash("sha256").update(JSON.stringify(spec)).digest("hex").slice(0, 8)}.${metadata.name}`;
}
