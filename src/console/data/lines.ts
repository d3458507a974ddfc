// The lines of a table, and their order. No I/O.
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
  /** Its records that are held; those of them that match the search; and those of these that have not left. */
  size: number;
  matches: number;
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

/** Gathers edits, and makes them all in one copy, which looks at no line but those that a binary search meets. */
export class SortedLines<Kind extends Line> {
  #lines: readonly Kind[];
  /** By order. Undefined removes the line. */
  readonly #edits = new Map<string, Kind | undefined>();

  constructor(sorted: readonly Kind[] = []) {
    this.#lines = sorted;
  }

  set(line: Kind, isPresent: boolean): void {
    this.#edits.set(line.order, isPresent ? line : undefined);
  }

  /** Gives the lines: the same array for as long as nothing is set. */
  settle(): readonly Kind[] {
    if (this.#edits.size === 0) return this.#lines;
    const [old, edited]: [readonly Kind[], Kind[]] = [this.#lines, []];
    let next = 0;
    const copyUpTo = (end: number): void => {
      while (next < end) edited.push(old[next++] as Kind);
    };
    for (const order of [...this.#edits.keys()].sort()) {
      copyUpTo(indexOf(old, order));
      if (old[next]?.order === order) next++;
      const line = this.#edits.get(order);
      if (line) edited.push(line);
    }
    copyUpTo(old.length);
    this.#edits.clear();
    this.#lines = edited;
    return edited;
  }
}

/** A text matches if it has every word of the search, whatever the case. */
export function matcherOf(search: string): (text: string) => boolean {
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => words.every((word) => text.includes(word));
}
