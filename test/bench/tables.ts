import { GO_PEER, LIMIT, NODE_PEER, OURS } from "./contenders.ts";
import { MEASURES, type Measure, median, type Results, verdicts } from "./results.ts";

const CONTENDERS = [OURS, NODE_PEER, GO_PEER, LIMIT];
const GROWTH: readonly Measure[] = ["smallStreamReplay", "largeStreamReplay"];

export function figure(value: number): string {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

export function setting({ machine, versions: { node, nats, go } }: Results): string {
  return `${machine}; Node ${node}, nats-server ${nats}, ${go ? `Go ${go}` : "no Go (its peer was not run)"}.`;
}

export function measuresTable({ samples }: Results): string {
  const rows = Object.entries(MEASURES).flatMap(([measure, label]) => {
    const values = samples[measure as Measure];
    if (!values || GROWTH.includes(measure as Measure)) return [];
    return [[label, ...CONTENDERS.map((contender) => spread(values[contender]))]];
  });
  return table(["Median (lowest–highest)", ...CONTENDERS], rows);
}

/** The samples of these measures are keyed by reader and server. */
export function growthTable({ samples }: Results): string {
  const rows = Object.keys(samples.smallStreamReplay ?? {}).map((reader) => {
    const [small = [], large = []] = GROWTH.map((measure) => samples[measure]?.[reader]);
    return [reader, spread(small), spread(large), figure(median(large) / median(small))];
  });
  return table(["One workspace's replay, ms", "Small stream", "Tenfold stream", "Ratio"], rows);
}

/** A column for each run. */
export function targetsTable(runs: readonly Results[]): string {
  const columns = runs.map(({ samples }) => verdicts(samples));
  const rows = (columns[0] ?? []).map(({ work, target }, row) => [
    work,
    target,
    ...columns.map((column) => {
      const { value, met } = column[row] ?? {};
      return value === undefined ? "not run" : `${figure(value)}${met ? "" : " **missed**"}`;
    }),
  ]);
  return table(
    ["Ratio of medians, or count", "Target", ...runs.map(({ versions }) => `nats-server ${versions.nats}`)],
    rows,
  );
}

function spread(values: readonly number[] | undefined): string {
  if (!values) return "";
  const [lowest, highest] = [Math.min(...values), Math.max(...values)].map(figure);
  return figure(median(values)) + (lowest === highest ? "" : ` (${lowest}–${highest})`);
}

/** Markdown, padded so that it reads well in a terminal too. Empty if there are no rows. */
function table(head: readonly string[], rows: readonly string[][]): string {
  if (rows.length === 0) return "";
  const widths = head.map((title, column) => Math.max(title.length, ...rows.map((row) => row[column]?.length ?? 0)));
  const line = (cells: readonly string[]) => `| ${cells.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(" | ")} |`;
  return [head, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n");
}
