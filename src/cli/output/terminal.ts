// Everything that the commands write passes through here, so that no object's text can drive a terminal.
import { once } from "node:events";
import { styleText } from "node:util";
import { type Span, styled, textOf } from "../../tables/spans.ts";
import { printable } from "../../tables/words.ts";

export { counted, printable } from "../../tables/words.ts";

/** The check in `styleText` is not used, since its result depends on the release of Node and on variables such as CI. */
export function usesColour(stream: { readonly isTTY?: boolean }, env: NodeJS.ProcessEnv = process.env): boolean {
  if (env.NO_COLOR) return false;
  if (env.FORCE_COLOR !== undefined) return !["0", "false"].includes(env.FORCE_COLOR);
  return stream.isTTY === true && env.TERM !== "dumb";
}

/** Joins the spans into one line that is safe to print, without a line break. */
export function render(spans: readonly Span[], colour: boolean): string {
  const parts = spans.map((span) => {
    const text = printable(textOf(span));
    return colour && typeof span !== "string" ? styleText(span.style, text, { validateStream: false }) : text;
  });
  return parts.join("").trimEnd();
}

/** Writes one line of results. A line break in a span is escaped like any other control. */
export function print(...spans: Span[]): void {
  process.stdout.write(`${render(spans, usesColour(process.stdout))}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value));
}

/** Writes one line to standard error. */
export function note(...spans: Span[]): void {
  process.stderr.write(`${render(spans, usesColour(process.stderr))}\n`);
}

export function warn(text: string): void {
  note(styled("yellow", "warning: "), text);
}

/** Waits while the reader of standard output is behind. */
export async function drained(signal: AbortSignal): Promise<void> {
  if (process.stdout.writableNeedDrain) await once(process.stdout, "drain", { signal }).catch(() => {});
}

/** Formats the local time of day. */
export function clock(time: Date = new Date()): string {
  return time.toTimeString().slice(0, 8);
}
