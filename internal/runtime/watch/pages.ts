// Makes the page that follows a cursor. It is pure: all that is known of a subscriber is in its cursor.
import { goneData } from "../../../api/addresses.ts";
import { GONE_DIGEST, MOVED_DIGEST } from "../../../api/messages.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { dataBytes, dataJson, digestOf, isLarge, TRUNCATED_SUFFIX, truncatedData } from "../records.ts";
import { type Cursor, encodeCursor, NO_CURSOR, type State } from "./cursor.ts";
import type { Slot, View } from "./view.ts";

/** More than a page takes without its changes. */
const HEAD_BYTES = 256;
const SEPARATOR = ",\n";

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
  const { changes, after, isLast, nextBytes } = fill(view.changes(since, from.after, until), from, left);

  const isExact = isLast && until === view.clock;
  // One more pass follows a replay, so that what changed meanwhile comes before its `synced`.
  const isSynced = isExact || (isLast && since > 0 && !isOutdated);
  const told = state === "synced" && !isSynced ? "replaying" : state;
  const sum = isExact ? view.sum : changes.length === 0 ? from.sum : "";
  const position = isLast ? { since: until, after: 0, isOutdated: false } : { since, after, isOutdated };
  const cursor: Cursor = { told, term, view: view.id, until, sum, ...position };
  return { cursor, reset: !resumed, changes, nextBytes, detail };
}

/** The head is on the first line and each change on a line of its own, so that a reader can parse them one by one. */
export function pageJson({ cursor, reset, changes, nextBytes, detail }: Page, scope: string, leader: string): string {
  const { told } = cursor;
  const state = told === "synced" || told === "replaying" ? `"${told}"` : `"stale","reason":"${told}"`;
  const next = nextBytes === undefined ? "" : `,"nextBytes":${nextBytes}`;
  const position = `"cursor":"${encodeCursor(cursor, scope)}","reset":${reset}`;
  const head = `{${position},"state":${state}${detailJson(detail)}${next},"leader":"${leader}","changes":[\n`;
  return changes.length === 0 ? `${head}]}` : `${head}${changes.join(SEPARATOR)}\n]}`;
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

function fill(slots: Iterable<Readonly<Slot>>, { since, after }: Cursor, { payloadBytes, maxBytes }: Room): Filling {
  const largest = payloadBytes - HEAD_BYTES;
  const changes: string[] = [];
  let left = Math.min(largest, WATCH_LIMITS.pageBytes, maxBytes ?? largest);
  for (const { content, addedAt } of slots) {
    // A replay's `reset` already drops whatever does not come again.
    if (since === 0 && "gone" in content) continue;
    const [change, bytes] = changeJson(content, largest);
    if (bytes > left && changes.length > 0) return { changes, after, isLast: false };
    if (bytes > (maxBytes ?? bytes)) return { changes, after, isLast: false, nextBytes: bytes };
    changes.push(change);
    left -= bytes;
    after = addedAt;
  }
  return { changes, after, isLast: true };
}

type Sized = [json: string, bytes: number];

/** V8 joins text only when it is read, so a large record that does not fit the page costs nothing. */
function changeJson(content: Slot["content"], largest: number): Sized {
  const { key } = content;
  const version = String(content.version);
  if ("gone" in content) {
    const digest = typeof content.departure === "object" ? MOVED_DIGEST : GONE_DIGEST;
    return sized(JSON.stringify({ ...goneData(content, content.uid, content.departure), key, version, digest }));
  }
  const digest = digestOf(content);
  const stamp = `,"key":${JSON.stringify(key)},"version":"${version}","digest":"${digest}"`;
  const whole: Sized = isLarge(content)
    ? [dataJson(content, stamp), dataBytes(content) + sized(stamp)[1]]
    : sized(dataJson(content, stamp));
  if (whole[1] <= largest) return whole;
  return sized(JSON.stringify({ ...truncatedData(content), key, version, digest: digest + TRUNCATED_SUFFIX }));
}

function sized(json: string): Sized {
  return [json, Buffer.byteLength(json) + SEPARATOR.length];
}
