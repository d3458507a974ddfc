import { crc32 } from "node:zlib";
import { LEADER_REASONS } from "../../../api/status.ts";

const STATES = ["replaying", "synced", ...LEADER_REASONS] as const;
const FORM = /^\d+(?:\.\d{1,15}){6}\.[\w-]*\.\d+$/;

/** A page's state, or the reason of a stale one. */
export type State = (typeof STATES)[number];

/**
 * All that a leader needs to know of a subscriber. Pages come in passes over a view: each pass gives, in the view's
 * order, what has changed since the pass before it began. A replay is a pass since 0. Times are by the view's clock.
 */
export interface Cursor {
  readonly told: State;
  readonly term: number;
  readonly view: number;
  /** The subscriber has every change up to this time. */
  readonly since: number;
  /** When the pass under way began. Between passes it equals `since`. */
  readonly until: number;
  /** The `addedAt` of the last slot that this pass has given. */
  readonly after: number;
  /** The pass began before the source recovered, so it is not enough for `synced`. */
  readonly isOutdated: boolean;
  /** The view's sum, if the subscriber held exactly the view's records. Otherwise empty. */
  readonly sum: string;
}

/** Stands for a subscriber with no cursor, or with one that cannot be read. */
export const NO_CURSOR: Cursor = {
  told: "replaying",
  term: 0,
  view: 0,
  since: 0,
  until: 0,
  after: 0,
  isOutdated: false,
  sum: "",
};

/** `scope` names the bus, the source and the filters. It seeds the checksum, so that the cursor fits no other request. */
export function encodeCursor(
  { told, term, view, since, until, after, isOutdated, sum }: Cursor,
  scope: string,
): string {
  const text = [STATES.indexOf(told), term, view, since, until, after, Number(isOutdated), sum].join(".");
  return `${text}.${crc32(scope + text)}`;
}

export function decodeCursor(text: string, scope: string): Cursor {
  const end = text.lastIndexOf(".");
  if (!FORM.test(text) || crc32(scope + text.slice(0, end)) !== Number(text.slice(end + 1))) return NO_CURSOR;
  const parts = text.split(".");
  const [state = 0, term = 0, view = 0, since = 0, until = 0, after = 0, isOutdated = 0] = parts.map(Number);
  const told = STATES[state] ?? "replaying";
  return { told, term, view, since, until, after, isOutdated: isOutdated === 1, sum: parts[7] ?? "" };
}
