// Puts the figures of `npm run bench -- --json` into docs/performance.md, and draws its chart.
// Usage: npx tsx test/bench/update-docs.ts RESULTS.json [MORE.json...]; each further run adds a column of verdicts.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { chart } from "./chart.ts";
import { pathOf } from "./child.ts";
import type { Results } from "./results.ts";
import { growthTable, measuresTable, setting, targetsTable } from "./tables.ts";

const runs: Results[] = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, "utf8")));
const [first] = runs;
assert(first && runs.every(({ size }) => size === 1), "give one or more files of results at the full size");

const sections: Record<string, string> = {
  measures: `${setting(first)}\n\n${measuresTable(first)}`,
  targets: targetsTable(runs),
  growth: growthTable(first),
};
const page = pathOf("../../docs/performance.md");
const text = readFileSync(page, "utf8").replace(
  /<!-- (\w+) -->.*?<!-- end -->/gs,
  (_, name) => `<!-- ${name} -->\n${sections[name]}\n<!-- end -->`,
);
writeFileSync(page, text);
writeFileSync(pathOf("../../docs/performance.svg"), chart(first));
