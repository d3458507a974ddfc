// Users' text is drawn as text, with the characters that would reorder or hide some of it written out.
import type { Span } from "../../tables/spans.ts";
import { printable } from "../../tables/words.ts";

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export function figure(value: number): string {
  return NUMBERS.format(value);
}

/** Gives `1 record` or `2,000 records`. */
export function amount(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function Styled({ span }: { span: Span }) {
  return typeof span === "string" ? printable(span) : <span className={span.style}>{printable(span.text)}</span>;
}

/** A cell of a table, where a colour or `bold` marks a state. */
export function Cell({ span = "" }: { span: Span | undefined }) {
  const isState = typeof span !== "string" && ["green", "yellow", "red", "bold"].includes(span.style);
  return isState ? <span className={`pill ${span.style}`}>{printable(span.text)}</span> : <Styled span={span} />;
}

/** One of the bus's own messages, which begin in lower case and put commands in backticks. */
export function Prose({ text }: { text: string }) {
  return printable(text)
    .replace(/^(?:the|no|its|it|a|an|one|this) /, (word) => word.charAt(0).toUpperCase() + word.slice(1))
    .split(/`([^`]+)`/)
    .map((piece, index) => (index % 2 === 1 ? <code key={String(index)}>{piece}</code> : piece));
}
