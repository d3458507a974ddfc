import { join } from "node:path";
import { parse, parseAllDocuments } from "yaml";
import { findProgram, ROOT, runProgram, tempDirectory, tempFile } from "../support/index.ts";

export const CHART = join(ROOT, "deploy/chart");

/** The chart of release 0.1.0, from `git archive --prefix=contractbus/ 90c8cc6:deploy/chart`. It never changes. */
export const RELEASED_CHART = join(ROOT, "test/deploy/fixtures/chart-0.1.0.tar.gz");

export const REQUIRED = {
  image: { repository: "contractbus" },
  clusterName: "eu-1",
  nats: { servers: ["nats://127.0.0.1:4222"] },
};

/** Runs Helm on the chart, apart from the plugins and repositories of whoever runs the tests. */
export async function helm(args: readonly string[], values: object, chart = CHART) {
  const home = await tempDirectory();
  const env = { HELM_CONFIG_HOME: home, HELM_CACHE_HOME: home, HELM_DATA_HOME: home, KUBECACHEDIR: home };
  const file = await tempFile("values.json", JSON.stringify(values));
  return runProgram(await findProgram("helm"), [...args, chart, "--values", file], { env });
}

/** `values` go on top of the required ones. Rejects with Helm's message. */
export async function render(values: object = {}) {
  const args = ["template", "--namespace=buses", "--kube-version=1.34.0", "bus"];
  const { code, stdout, stderr } = await helm(args, { ...REQUIRED, ...values });
  if (code !== 0) throw new Error(stderr);
  const objects = parseAllDocuments(stdout).flatMap((document) => parse(String(document)) ?? []);
  const one = (kind: string) => objects.find((object) => object.kind === kind);
  return { objects, one, pod: one("Deployment").spec.template.spec, settings: one("ConfigMap").data["settings.yaml"] };
}

/** Each verb on each resource, once and sorted: `list /pods`, `get /namespaces kube-system`. */
export function grantsOf(rules): string[] {
  const grants = rules.flatMap(({ apiGroups, resources, verbs, resourceNames = [] }) =>
    apiGroups.flatMap((group) =>
      resources.flatMap((resource) => verbs.map((verb) => [verb, `${group}/${resource}`, ...resourceNames].join(" "))),
    ),
  );
  return [...new Set<string>(grants)].sort();
}
