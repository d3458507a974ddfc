import {
  API_SERVER,
  BARE_SERVER,
  GO_PEER,
  INFORMERS,
  LANGUAGES,
  LIMIT,
  NODE_PEER,
  OURS,
  RELEASE,
  SCALES,
  WRITING,
} from "./contenders.ts";
import {
  BUILDS,
  CLIENTS,
  COMPARED,
  CONSOLE,
  GATEWAY,
  GROUPS,
  GROWTH,
  isLowerBound,
  JOIN,
  type Measure,
  median,
  READERS,
  type Results,
  SCALE,
  SOURCES,
  SUBSCRIBERS,
  type Verdict,
  verdicts,
} from "./results.ts";

export const CONTENDERS = [OURS, NODE_PEER, GO_PEER, LIMIT];

export interface Table {
  readonly title: string;
  /** The label of every row that it can have, in order. */
  readonly labels: readonly string[];
  /** By label and column. Only these rows are shown. */
  readonly cells: Readonly<Record<string, Readonly<Record<string, string>>>>;
}

export function figure(value: number): string {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}

export function setting({ machine, versions: { node, nats, go } }: Results): string {
  return `${machine}; Node ${node}, nats-server ${nats}${go ? `, Go ${go}` : ""}.`;
}

/**
 * `measures` has a column for each contender, `clients` one for each language, and `scale` and `sources` one for each
 * load. `readers`, `groups`, `join`, `release` and `gateway` have one for each build on the run's nats-server and for
 * each program beside it, and the others one for that server.
 */
export function tablesOf({ samples, versions }: Results) {
  const server = `nats-server ${versions.nats}`;
  const ofMeasures = (measures: object, row: (measure: Measure) => Record<string, string>): Table => ({
    title: "Median (lowest–highest)",
    labels: Object.values(measures),
    cells: Object.fromEntries(
      Object.entries(measures).flatMap(([measure, label]) =>
        measure in samples ? [[label, row(measure as Measure)]] : [],
      ),
    ),
  });
  const by = (columns: readonly string[]) => (measure: Measure) =>
    Object.fromEntries(columns.map((column) => [column, spread(samples[measure]?.[column])]));
  const byServer = (measure: Measure) => ({
    [server]: (isLowerBound(samples, measure) ? "over " : "") + spread(samples[measure]?.[OURS]),
  });
  const byBuild = (measure: Measure) =>
    Object.fromEntries(
      [OURS, RELEASE].flatMap((build) => {
        const values = samples[measure]?.[build];
        return values ? [[`${build}, ${server}`, spread(values)]] : [];
      }),
    );
  const beside =
    (...others: string[]) =>
    (measure: Measure) => ({
      ...byBuild(measure),
      ...by(others)(measure),
    });
  const all = verdicts(samples);
  const judged = all.filter(({ isRun }) => isRun);
  const targets: Table = {
    title: "Ratio of medians, or count",
    labels: all.map(({ work }) => work),
    cells: Object.fromEntries(judged.map((row) => [row.work, { Target: row.target, [server]: outcome(row) }])),
  };
  return {
    measures: ofMeasures(COMPARED, by(CONTENDERS)),
    subscribers: ofMeasures(SUBSCRIBERS, byServer),
    growth: ofMeasures(GROWTH, byServer),
    readers: ofMeasures(READERS, beside(API_SERVER)),
    scale: ofMeasures(SCALE, by(Object.values(SCALES))),
    sources: ofMeasures(SOURCES, by(Object.values(WRITING))),
    clients: ofMeasures(CLIENTS, by(LANGUAGES)),
    groups: ofMeasures(GROUPS, byBuild),
    join: ofMeasures(JOIN, beside(INFORMERS)),
    release: ofMeasures(BUILDS, byBuild),
    gateway: ofMeasures(GATEWAY, beside(API_SERVER, BARE_SERVER)),
    console: ofMeasures(CONSOLE, byServer),
    targets,
  };
}

/** Markdown, padded so that it reads well in a terminal too. Empty if there are no rows. */
export function markdown({ title, labels, cells }: Table): string {
  const shown = labels.filter((label) => label in cells);
  if (shown.length === 0) return "";
  const columns = [...new Set(Object.values(cells).flatMap(Object.keys))];
  const head = [title, ...columns];
  const rows = shown.map((label) => [label, ...columns.map((column) => cells[label]?.[column] ?? "")]);
  const widths = head.map((text, column) => Math.max(text.length, ...rows.map((row) => row[column]?.length ?? 0)));
  const line = (texts: readonly string[]) => `| ${texts.map((text, at) => text.padEnd(widths[at] ?? 0)).join(" | ")} |`;
  return [head, widths.map((width) => "-".repeat(width)), ...rows].map(line).join("\n");
}

/** The cells of the table that `markdown` wrote into this text. */
export function readCells(text: string): Table["cells"] {
  const lines = text.split("\n").filter((line) => line.startsWith("|"));
  const [[, ...columns] = [], , ...rows] = lines.map((line) => line.split(/ *\| */).slice(1, -1));
  return Object.fromEntries(
    rows.map(([label, ...texts]) => [label, Object.fromEntries(columns.map((column, at) => [column, texts[at]]))]),
  );
}

/** The median, the lowest and the highest value of a cell, or the one value that it has. */
export function readSpread(cell: string): number[] {
  return Array.from(cell.replaceAll(",", "").matchAll(/[\d.]+/g), Number);
}

function spread(values: readonly number[] | undefined): string {
  if (!values) return "";
  const [lowest, highest] = [Math.min(...values), Math.max(...values)].map(figure);
  return figure(median(values)) + (lowest === highest ? "" : ` (${lowest}–${highest})`);
}

function outcome({ value, met, isLowerBound }: Verdict): string {
  if (value === undefined) return "not run";
  const remark = met === undefined ? " **undecided**" : met ? "" : " **missed**";
  return `${isLowerBound ? "over " : ""}${figure(value)}${remark}`;
}
