// Makes the page that follows a cursor. It is pure: all that is known of a subscriber is in its cursor.
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { changeJson, linesJson } from "./changes.ts";
import { type Cursor, encodeCursor, NO_CURSOR, type State } from "./cursor.ts";
import type { View } from "./view.ts";

/** More than a page takes without its changes. */
const HEAD_BYTES = 256;

/** What a leader has for one set of filters at this moment. */
export interface Offer {
  readonly term: number;
  readonly state: Exclude<State, "replaying">;
  /** The cause of a stale state, where the subscriber may know it. */
  readonly detail?: string | undefined;
  /** Undefined if the leader has no records that it may give. The state is then never `synced`. */
  readonly view: View | undefined;
}

export interface Room {
  /** The most that the whole reply may take. */
  readonly payloadBytes: number;
  /** The most that the subscriber wants its changes to take. */
  readonly maxBytes?: number | undefined;
}

export interface Page {
  readonly cursor: Cursor;
  readonly reset: boolean;
  /** As JSON. */
  readonly changes: readonly string[];
  readonly version?: bigint;
  readonly nextBytes?: number | undefined;
  readonly detail?: string | undefined;
}

/** Whether the next page would tell the subscriber anything, or give it a cursor of this view. */
export function hasNews(cursor: Cursor, { term, state, view }: Offer): boolean {
  if (cursor.told !== state) return true;
  return view !== undefined && (cursor.term !== term || cursor.view !== view.id || cursor.since !== view.clock);
}

/**
 * A pass has a fixed end and a fixed order, and gives each record's state of the moment. So a subscriber finishes it
 * however slow it is, and no record is passed over for changing too often.
 */
export function nextPage(given: Cursor, { term, state, detail, view }: Offer, room: Room): Page {
  if (!view) return { cursor: { ...given, told: state }, reset: false, changes: [], detail };
  const resumed = resume(given, term, view);
  const from = resumed ?? NO_CURSOR;
  const { since } = from;
  const isUnderWay = from.until !== since;
  const until = isUnderWay ? from.until : view.clock;
  const isOutdated = isUnderWay && (from.isOutdated || from.told !== "replaying");
  const left = { ...room, payloadBytes: room.payloadBytes - Buffer.byteLength(detailJson(detail)) };
  const { changes, after, isLast, nextBytes } = fill(view, { ...from, until }, left);

  const isExact = isLast && until === view.clock;
  // One more pass follows a replay, so that what changed meanwhile comes before its `synced`.
  const isSynced = isExact || (isLast && since > 0 && !isOutdated);
  const told = state === "synced" && !isSynced ? "replaying" : state;
  const sum = isExact ? view.sum : changes.length === 0 ? from.sum : "";
  const position = isLast ? { since: until, after: 0, isOutdated: false } : { since, after, isOutdated };
  const cursor: Cursor = { told, term, view: view.id, until, sum, ...position };
  return { cursor, reset: !resumed, changes, version: view.version, nextBytes, detail };
}

export function pageJson(page: Page, scope: string, leader: string): string {
  const { cursor, reset, changes, version, nextBytes, detail } = page;
  const { told } = cursor;
  const state = told === "synced" || told === "replaying" ? `"${told}"` : `"stale","reason":"${told}"`;
  const next = nextBytes === undefined ? "" : `,"nextBytes":${nextBytes}`;
  const position = `"cursor":"${encodeCursor(cursor, scope)}","reset":${reset}${version === undefined ? "" : `,"version":"${version}"`}`;
  return linesJson(`${position},"state":${state}${detailJson(detail)}${next},"leader":"${leader}"`, changes);
}

function detailJson(detail: string | undefined): string {
  return detail === undefined ? "" : `,"detail":${JSON.stringify(detail)}`;
}

/** Undefined if the subscriber needs a whole replay. */
function resume(cursor: Cursor, term: number, view: View): Cursor | undefined {
  const isOwn = cursor.term === term && cursor.view === view.id;
  // A replay needs only the deletions since it began.
  if (isOwn && view.remembers(cursor.since || cursor.until)) return cursor;
  if (cursor.sum === view.sum) return { ...cursor, since: view.clock, until: view.clock, after: 0 };
  return undefined;
}

interface Filling extends Pick<Page, "changes" | "nextBytes"> {
  readonly after: number;
  readonly isLast: boolean;
}

function fill(view: View, { since, after, until }: Cursor, { payloadBytes, maxBytes }: Room): Filling {
  const largest = payloadBytes - HEAD_BYTES;
  const changes: string[] = [];
  let left = Math.min(largest, WATCH_LIMITS.pageBytes, maxBytes ?? largest);
  for (const { content, addedAt, changedAt } of view.changes(since, after, until)) {
    // A replay's `reset` already drops whatever does not come again.
    if (since === 0 && "gone" in content) continue;
    const isLive = since > 0 && changedAt > view.loadedAt;
    const [change, bytes] = changeJson(content, "version", String(content.version), largest, isLive);
    if (bytes > left && changes.length > 0) return { changes, after, isLast: false };
    if (bytes > (maxBytes ?? bytes)) return { changes, after, isLast: false, nextBytes: bytes };
    changes.push(change);
    left -= bytes;
    after = addedAt;
  }
  return { changes, after, isLast: true };
}
