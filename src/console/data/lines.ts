// The order of a table, and the lines that it has under a search. No I/O.
import { firstAfter } from "../../../internal/runtime/watch/first-after.ts";
import type { Span } from "../../tables/spans.ts";

/** One state of a record, kept as text: 100,000 parsed records would stall the page at each garbage collection. */
export interface State {
  readonly json: string;
  /** The state before it, if this tab saw that. */
  readonly previousJson?: string | undefined;
  /** When this tab saw it come. It is absent for the first replay. */
  readonly changedAt?: number | undefined;
  /** Set once the record has left. `json` is then the last that was seen of it. */
  readonly left?: "deleted" | "unmatched" | undefined;
}

export interface RecordLine {
  readonly type: "record";
  /** Sorts the line, and identifies it among all lines. */
  readonly order: string;
  readonly workspace: string;
  readonly id: string;
  readonly group: GroupLine | undefined;
  state: State;
  /** What a search looks at, in lower case. */
  text: string;
  isMatch: boolean;
  isRemoved: boolean;
}

/** Heads the events of one contract. */
export interface GroupLine {
  readonly type: "group";
  /** The start of the `order` of each of its records. */
  readonly order: string;
  readonly workspace: string;
  /** Empty for the events that name none. */
  readonly contract: string;
  phase: Span | undefined;
  /** Its records that are held, and those of them that are listed and have not left. */
  size: number;
  listed: number;
}

export type Line = RecordLine | GroupLine;

/** Sorts before every character of a name. */
const SEPARATOR = "\u0000";

export function orderOf(...parts: string[]): string {
  return parts.join(SEPARATOR);
}

/** The index of the line with this order, or else of the next one. */
export function indexOf(lines: readonly Line[], order: string): number {
  return firstAfter(lines, (line) => line.order < order);
}

/** Takes few comparisons for few additions, and leaves out the removed lines. */
export function merged(sorted: readonly RecordLine[], added: RecordLine[]): RecordLine[] {
  const all: RecordLine[] = [];
  let copied = 0;
  const copyUpTo = (end: number): void => {
    for (; copied < end; copied++) {
      const line = sorted[copied];
      if (line && !line.isRemoved) all.push(line);
    }
  };
  for (const line of added.sort((a, b) => (a.order < b.order ? -1 : 1))) {
    copyUpTo(indexOf(sorted, line.order));
    if (!line.isRemoved) all.push(line);
  }
  copyUpTo(sorted.length);
  return all;
}

/** The records that match, each group under its head, and how many of them have not left. */
export function listed(sorted: readonly RecordLine[]): { lines: Line[]; matches: number } {
  const lines: Line[] = [];
  let matches = 0;
  let group: GroupLine | undefined;
  for (const line of sorted) {
    if (!line.isMatch) continue;
    if (line.group && line.group !== group) {
      group = line.group;
      group.listed = 0;
      lines.push(group);
    }
    lines.push(line);
    if (line.state.left) continue;
    matches++;
    if (group) group.listed++;
  }
  return { lines, matches };
}

/** A text matches if it has every word of the search, whatever the case. */
export function matcherOf(search: string): (text: string) => boolean {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.includes(word));
}
