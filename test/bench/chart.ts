import { LIMIT, OURS } from "./contenders.ts";
import { type Measure, median, type Samples } from "./results.ts";
import { CONTENDERS, figure } from "./tables.ts";

const PANELS: readonly [measure: Measure, title: string, unit: string][] = [
  ["sustained", "Sustained changes", "a second; more is better"],
  ["fanOut", "One contract's events, republished", "a second; more is better"],
  ["start", "Cold start", "seconds; less is better"],
  ["memory", "Peak memory", "MiB; less is better"],
];
const PANEL = { width: 400, height: 160, margin: 20, label: 90, bar: 220, row: 24 };

const STYLE = `
  text { font: 13px system-ui, sans-serif; fill: #1f2328 }
  .title { font-weight: 600; font-size: 14px } .note { fill: #59636e; font-size: 12px }
  rect { fill: #aab2bb } .ours { fill: #0969da } .limit { fill: none; stroke: #818b98; stroke-dasharray: 3 2 }
  .paper { fill: #fff } line { stroke: #1f2328 }`;

/** An SVG of four measures. A bar is the median, from zero, and its line runs from the lowest round to the highest. */
export function chart({ samples, nats }: { samples: Samples; nats: string }): string {
  const [width, height] = [2 * PANEL.width, 2 * PANEL.height + 2 * PANEL.margin];
  const panels = PANELS.map(([measure, title, unit], index) => {
    const [x, y] = [(index % 2) * PANEL.width + PANEL.margin, Math.floor(index / 2) * PANEL.height + PANEL.margin];
    const heading = `<text class="title" y="12">${title}</text><text class="note" y="29">${unit}</text>`;
    return `<g transform="translate(${x} ${y})">\n${heading}\n${bars(samples[measure] ?? {})}\n</g>`;
  });
  const caption = `Medians, with the range of the runs. nats-server ${nats}.`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" role="img">`,
    "<title>contractbus beside two minimal bridges and the broker's limit</title>",
    `<style>${STYLE}\n</style>`,
    `<rect class="paper" width="${width}" height="${height}" rx="6"/>`,
    ...panels,
    `<text class="note" x="${PANEL.margin}" y="${height - 14}">${caption}</text>`,
    "</svg>\n",
  ].join("\n");
}

function bars(values: Record<string, number[]>): string {
  const most = Math.max(...Object.values(values).flat());
  const length = (value: number): number => Math.round((value / most) * PANEL.bar);
  const rows = CONTENDERS.filter((name) => name in values).map((name, row) => {
    const rounds = values[name] ?? [];
    const y = 42 + row * PANEL.row;
    const [from, to] = [Math.min(...rounds), Math.max(...rounds)].map((value) => PANEL.label + length(value));
    const kind = { [OURS]: "ours", [LIMIT]: "limit" }[name] ?? "peer";
    return (
      `<text y="${y + 13}">${name}</text>` +
      `<rect class="${kind}" x="${PANEL.label}" y="${y}" width="${length(median(rounds))}" height="17"/>` +
      `<line x1="${from}" x2="${to}" y1="${y + 8.5}" y2="${y + 8.5}"/>` +
      `<text x="${to}" dx="6" y="${y + 13}">${figure(median(rounds))}</text>`
    );
  });
  return rows.join("\n");
}
