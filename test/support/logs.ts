import { pino } from "pino";

export interface LogLine {
  level: "debug" | "info" | "warn" | "error";
  msg: string;
  [field: string]: unknown;
}

/** A real pino logger that keeps its lines. `matching` searches the whole of each, fields included. */
export function captureLogs() {
  const lines: LogLine[] = [];
  const logger = pino(
    { level: "debug", base: undefined, timestamp: false, formatters: { level: (level) => ({ level }) } },
    { write: (line) => void lines.push(JSON.parse(line)) },
  );
  return {
    logger,
    lines,
    text: () => lines.map((line) => JSON.stringify(line)).join("\n"),
    matching: (pattern: RegExp) => lines.filter((line) => JSON.stringify(line).search(pattern) >= 0),
  };
}
