import stringWidth from "string-width";
import type { Row } from "../../tables/spans.ts";
import { type Span, textOf } from "../../tables/spans.ts";
import { print, printable } from "./terminal.ts";

/** A longer cell pushes the rest of its own row to the right, and leaves the other rows alone. */
const MAX_WIDTH = 64;

/** Lines up rows that may arrive over time: a column grows to fit, and never shrinks. */
export class Columns {
  readonly #widths: number[] = [];

  fit(row: Row): void {
    for (const [column, cell] of row.entries()) {
      this.#widths[column] = Math.max(this.#widths[column] ?? 0, Math.min(MAX_WIDTH, widthOf(cell)));
    }
  }

  align(row: Row): Span[] {
    this.fit(row);
    return row.flatMap((cell, column) => [
      cell,
      " ".repeat(Math.max(0, (this.#widths[column] ?? 0) - widthOf(cell)) + 2),
    ]);
  }
}

/** Pass the same `columns` again to line up later rows with these. */
export function printTable(rows: readonly Row[], columns = new Columns()): void {
  for (const row of rows) columns.fit(row);
  for (const row of rows) print(...columns.align(row));
}

function widthOf(cell: Span): number {
  return stringWidth(printable(textOf(cell)));
}
