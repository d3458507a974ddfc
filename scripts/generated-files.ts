import { stringify } from "yaml";
import { contractCrds } from "../api/crds.ts";
import { asyncApiDocument, jsonSchemas } from "./asyncapi.ts";
import { chartSchema, kindsByName } from "./chart-schema.ts";
import { dashboard } from "./dashboard.ts";
import { importRules } from "./import-rules.ts";
import { contractExport } from "./kcp-export.ts";
import { settingsPage } from "./settings-page.ts";
import { settingsSchema } from "./settings-schema.ts";

/** Every generated file, by its path in the repository. `npm run generate` writes them, and a test fails on drift. */
export const GENERATED_FILES: Readonly<Record<string, () => string | Promise<string>>> = {
  "deploy/crds/cluster-scoped.yaml": () => yamlFile(contractCrds("Cluster")),
  "deploy/crds/namespaced.yaml": () => yamlFile(contractCrds("Namespaced")),
  ".ci/import-rules.json": () => `${JSON.stringify(importRules())}\n`,
  "docs/settings.md": settingsPage,
  "deploy/kcp/apiexport.yaml": () => yamlFile(contractExport()),
  "deploy/chart/values.schema.json": () => jsonFile(chartSchema()),
  "deploy/chart/built-in-kinds.json": () => `${JSON.stringify(kindsByName())}\n`,
  "docs/settings.schema.json": () => jsonFile(settingsSchema()),
  "deploy/chart/monitoring/dashboard.json": () => jsonFile(dashboard()),
  "docs/asyncapi.yaml": () => yamlFile([asyncApiDocument()]),
  ...Object.fromEntries(jsonSchemas().map(([path, schema]) => [`docs/${path}`, () => jsonFile(schema)])),
};

function yamlFile(documents: readonly unknown[]): string {
  const texts = documents.map((document) => stringify(document, { aliasDuplicateObjects: false, lineWidth: 120 }));
  return `# Written by \`npm run generate\` from the schemas in api/. Do not edit.\n${texts.join("---\n")}`;
}

function jsonFile(document: object): string {
  return `${JSON.stringify(document, undefined, 2)}\n`;
}
