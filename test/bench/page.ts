import assert from "node:assert/strict";
import { COMPARED, type Results, type Samples } from "./results.ts";
import { markdown, readCells, readSpread, setting, tablesOf } from "./tables.ts";

const SECTION = /<!-- (\w+) -->\n(.*?)<!-- end -->/gs;
const SETTING = /^(.*; Node [\d.]+), nats-server (\d+\.\d+\.\d+)(?:, Go .*)?\.$/m;

/** The page with nothing between its markers. */
export function withoutFigures(page: string): string {
  return page.replace(SECTION, "<!-- $1 -->\n<!-- end -->");
}

/** The page with a run's figures. Those that the run did not measure stay, so it must come from the same machine. */
export function withFigures(page: string, run: Results): string {
  assert(run.size === 1, "the page takes only runs at the full size");
  const [own = "", ownMachine] = SETTING.exec(setting(run)) ?? [];
  const [stated = own, machine = ownMachine, nats = run.versions.nats] = SETTING.exec(page) ?? [];
  assert(machine === ownMachine, `the page's figures are from ${machine}, not ${ownMachine}; --replace drops them`);
  // The contenders are compared on one nats-server. A run on another one fills only its own columns.
  const isMain = nats === run.versions.nats;
  const tables = tablesOf(run);
  for (const [name, { cells }] of Object.entries(tables)) {
    const hasPlace = Object.keys(cells).length === 0 || page.includes(`<!-- ${name} -->\n`);
    assert(hasPlace, `the page needs the lines <!-- ${name} --> and <!-- end --> for this run's figures`);
  }
  return page.replace(SECTION, (_, name: keyof typeof tables, text: string) => {
    const cells = { ...readCells(text) };
    for (const [label, row] of Object.entries(name === "measures" && !isMain ? {} : tables[name].cells)) {
      cells[label] = { ...cells[label], ...row };
    }
    const caption = name === "measures" ? `${isMain && run.versions.go ? own : stated}\n\n` : "";
    return `<!-- ${name} -->\n${caption}${markdown({ ...tables[name], cells })}\n<!-- end -->`;
  });
}

/** What the page's comparison of the contenders says, for its chart. */
export function figuresOf(page: string): { samples: Samples; nats: string } {
  const cells = readCells([...page.matchAll(SECTION)].find(([, name]) => name === "measures")?.[2] ?? "");
  const rows = Object.entries(COMPARED).map(([measure, label]) => {
    const filled = Object.entries(cells[label] ?? {}).filter(([, cell]) => cell !== "");
    return [measure, Object.fromEntries(filled.map(([contender, cell]) => [contender, readSpread(cell)]))];
  });
  return { samples: Object.fromEntries(rows), nats: SETTING.exec(page)?.[2] ?? "" };
}
