import type { Check } from "./scenario.ts";
import type { Result } from "./trial.ts";

const HEADINGS = ["Scenario", "Lease", "Quiet is stale", "Quiet's slowest change", "Leader's peak", "Outcome"];

export function hasPassed({ lease, stale, slowest, memory, outcome }: Result): boolean {
  return outcome.length > 0 && [lease, stale, slowest, memory, ...outcome].every(({ passed }) => passed);
}

export function cellsOf(name: string, { lease, stale, slowest, memory, outcome }: Result): string[] {
  return [name, ...[lease, stale, slowest, memory].map(shown), outcome.map(shown).join("; ")];
}

/** Markdown, padded so that it reads in a terminal too. */
export function tableOf(results: ReadonlyMap<string, Result>): string {
  const rows = [HEADINGS, ...Array.from(results, ([name, result]) => cellsOf(name, result))];
  const widths = HEADINGS.slice(0, -1).map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const rule = HEADINGS.map((_, column) => "-".repeat(widths[column] ?? 3));
  const line = (row: string[]) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(" | ")} |`;
  return rows.toSpliced(1, 0, rule).map(line).join("\n");
}

function shown({ passed, text }: Check): string {
  return `${passed ? "" : "FAIL "}${text.replace(/\s+/g, " ").trim()}`;
}
