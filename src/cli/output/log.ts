import { pino } from "pino";
import type { Logger } from "../../../internal/runtime/telemetry.ts";
import { type Span, type Style, styled } from "../../tables/spans.ts";
import { clock, note } from "./terminal.ts";

const LEVEL_STYLES: Readonly<Record<string, Style>> = { debug: "dim", info: "green", warn: "yellow", error: "red" };

/** Creates a pino logger on standard error. Lines are escaped in both formats, since JSON logs end up on terminals too. */
export function createLogger(level = "info", format = "auto"): Logger {
  const isText = format === "text" || (format === "auto" && process.stderr.isTTY);
  return pino(
    { level, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write: (line) => note(...(isText ? readable(line) : [line.trimEnd()])) },
  );
}

function readable(line: string): Span[] {
  const { level, time, msg, ...fields } = JSON.parse(line);
  return [
    styled("dim", `${clock(new Date(time))} `),
    styled(LEVEL_STYLES[level] ?? "dim", level.toUpperCase().padEnd(6)),
    `${msg} `,
    ...Object.entries(fields).flatMap(([name, value]) => [styled("dim", ` ${name}=`), fieldText(value)]),
  ];
}

function fieldText(value: unknown): string {
  return typeof value === "string" && /^[^\s"]+$/.test(value) ? value : JSON.stringify(value);
}
