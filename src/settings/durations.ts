export const SECOND = 1_000;
export const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Each unit's length, and its spellings, the shortest first. */
const UNITS: readonly (readonly [ms: number, short: string, ...others: string[]])[] = [
  [DAY, "d", "day", "days"],
  [HOUR, "h", "hr", "hrs", "hour", "hours"],
  [MINUTE, "m", "min", "mins", "minute", "minutes"],
  [SECOND, "s", "sec", "secs", "second", "seconds"],
  [1, "ms", "msec", "millisecond", "milliseconds"],
];

const TERM = /\s*(\d+(?:\.\d+)?|\.\d+)\s*([a-z]+)/gy;

/** Reads `90s`, `1m30s`, `1.5h` or `2 days` as milliseconds. A bare number is not a duration: its unit would be a guess. */
export function parseDuration(text: string): number | undefined {
  const lower = text.trim().toLowerCase();
  let total = 0;
  let length = 0;
  for (const [term, amount, name] of lower.matchAll(TERM)) {
    const unit = UNITS.find(([, ...names]) => names.includes(name ?? ""));
    if (!unit) return undefined;
    total += Number(amount) * unit[0];
    length += term.length;
  }
  return length > 0 && length === lower.length ? Math.round(total) : undefined;
}

/** Formats a duration exactly, and as people say it: `1s`, `60s`, `30m`, `24h`, `7d`. */
export function formatDuration(ms: number): string {
  const [length, name] = UNITS.find(([unit]) => ms % unit === 0 && (ms > unit || unit <= SECOND)) ?? [1, "ms"];
  return `${ms / length}${name}`;
}
