// The columns of the CLI and kubectl, with labels and age added. An event's contract heads its group instead.
import { type AnyData, formatOf, isBuiltIn } from "../../../api/topics.ts";
import { valueAt } from "../../../internal/runtime/field-selector.ts";
import { headingsOf, rowOf } from "../../tables/rows.ts";
import { type Span, type Style, styled, textOf } from "../../tables/spans.ts";
import { age } from "../../tables/summary.ts";
import { objectsOf } from "./objects.ts";

const OF_CONTRACT = ["CONTRACT", "CONTRACT-PHASE"];
const HAVE_AGE = ["events", "contracts", "cache"];
const NOTHING_TEXT = "-";
const NOTHING = styled("dim", NOTHING_TEXT);
/** What the usual words for an object's standing mean. */
const STANDINGS = Object.entries({
  red: /Fail|Err|BackOff|Degraded|Stalled|Pressure|Unavailable|Lost|^Not/,
  yellow: /^(Pending|Terminating|Unknown|ContainerCreating|PodInitializing)$/,
  green: /^(Running|Ready|Available|Active|Bound|Established|Succeeded|Complete)$/,
}) as [Style, RegExp][];

/** A record's cells by their headings. A truncated record lacks some. */
export type Cells = ReadonlyMap<string, Span>;

export class Layout {
  /** The first is that of the name. */
  readonly headings: readonly string[];
  readonly #topic: string;
  readonly #shared: readonly string[];

  constructor(topic: string, withWorkspace: boolean) {
    this.#topic = topic;
    this.#shared = headingsOf(topic, false).map(textOf);
    const own = this.#shared.filter((heading) => topic !== "events" || !OF_CONTRACT.includes(heading));
    this.headings = [
      ...own.slice(0, 1),
      ...(withWorkspace && topic !== "events" ? ["WORKSPACE"] : []),
      ...own.slice(1),
      ...(isBuiltIn(topic) && HAVE_AGE.includes(topic) ? ["AGE"] : []),
      ...(formatOf(topic).labels ? ["LABELS"] : []),
    ];
  }

  cellsOf(data: AnyData): Cells {
    const cells = new Map(rowOf(this.#topic, data, false).map((cell, index) => [this.#shared[index] ?? "", cell]));
    const main = objectsOf(data)[0]?.resource;
    const labels = labelsOf(this.#topic, data).join(" ");
    cells.set("WORKSPACE", data.workspace);
    cells.set("AGE", (main && age(main)) ?? NOTHING);
    cells.set("LABELS", labels ? styled("dim", labels) : NOTHING);
    for (const heading of isBuiltIn(this.#topic) ? ["PHASE", "CONTRACT-PHASE"] : ["STATUS"]) {
      const cell = cells.get(heading);
      if (typeof cell !== "string") continue;
      cells.set(heading, styled(STANDINGS.find(([, words]) => words.test(cell))?.[0] ?? "bold", cell));
    }
    return cells;
  }
}

/** The cell's text, which is empty where it shows only a dash. */
export function contentOf(cells: Cells, heading: string): string {
  const text = textOf(cells.get(heading) ?? "");
  return text === NOTHING_TEXT ? "" : text;
}

/** Each as `key=value`, which is also its selector. */
export function labelsOf(topic: string, data: AnyData): string[] {
  const path = formatOf(topic).labels;
  const labels: unknown = path && valueAt((field) => Reflect.get(data, field), path);
  return Object.entries(labels ?? {}).map(([key, value]) => `${key}=${value}`);
}

/** `Contract phase` for `CONTRACT-PHASE`. */
export function titleOf(heading: string): string {
  if (heading === "CPUS") return "CPUs";
  return heading.length <= 2 ? heading : heading.charAt(0) + heading.slice(1).toLowerCase().replaceAll("-", " ");
}
