// The words for who holds a group's records, and which of them fail.
import type { GroupActivity } from "../../../api/groups.ts";
import { counted, type Span, styled } from "./terminal.ts";

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
] as const;

export function heldText({ member, heldMs }: GroupActivity["held"][number]): string {
  return `held by ${member} for ${elapsed(heldMs)}`;
}

/** The error comes last and in quotes, so that it cannot pass for more of the report. */
export function failureText({ attempts, error, member, terminal, retryInMs }: GroupActivity["failing"][number]): Span {
  const next = retryInMs === undefined ? "" : `, next in ${elapsed(retryInMs)}`;
  const outcome = terminal
    ? `ended in a TerminalError in ${member} after ${counted(attempts, "attempt")}`
    : `${counted(attempts, "failed attempt")}, the last in ${member}${next}`;
  return styled(terminal ? "red" : "yellow", `${outcome}: ${JSON.stringify(error)}`);
}

/** Such as `1.5 s`, `90 s` or `3 min`. */
export function elapsed(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? ["s", 1_000];
  return `${(ms / size).toFixed(ms < 10_000 ? 1 : 0)} ${unit}`;
}
