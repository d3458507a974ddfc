import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import { CHART } from "./chart.ts";

export const ALERTS_FILE = join(CHART, "monitoring/alerts.yaml");

export const ALERTS = parse(await readFile(ALERTS_FILE, "utf8")).groups.flatMap(({ rules }) => rules);

export const DASHBOARD = JSON.parse(await readFile(join(CHART, "monitoring/dashboard.json"), "utf8"));

export const DASHBOARD_QUERIES: string[] = DASHBOARD.panels.flatMap(({ targets = [] }) =>
  targets.map(({ expr }) => expr),
);

/** Those of the words of a query that are no function, keyword, label or duration. */
export function metricsIn(query: string): string[] {
  const bare = query.replace(/\{[^}]*\}|\[[^\]]*\]|\b(by|on|ignoring) \([^)]*\)/g, " ");
  return (bare.match(/\b[a-z]\w*\b(?!\s*\()/g) ?? []).filter(
    (word) => !["and", "or", "unless", "offset"].includes(word),
  );
}

/** The label names of each metric in Prometheus's text format. */
export function labelsByMetric(exposition: string): Map<string, Set<string>> {
  const found = new Map<string, Set<string>>();
  for (const [, name, labels = ""] of exposition.matchAll(/^(\w+)(?:\{(.*)\})? \S+$/gm)) {
    const names = Array.from(labels.matchAll(/(\w+)="/g), ([, label]) => label);
    found.set(name, new Set([...(found.get(name) ?? []), ...names]));
  }
  return found;
}
