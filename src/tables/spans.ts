export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

/** A piece of a line, with a style or without. Its text may be untrusted. */
export type Span = string | { readonly text: string; readonly style: Style };

export type Row = readonly Span[];

export function styled(style: Style, text: string): Span {
  return { text, style };
}

export function textOf(span: Span): string {
  return typeof span === "string" ? span : span.text;
}

export function headingRow(headings: readonly string[]): Row {
  return headings.map((heading) => styled("bold", heading));
}
