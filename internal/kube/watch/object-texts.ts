// Parses lists and watch events one object at a time, and keeps each object's text, so that it need not be serialised again.
import type { Query } from "../../runtime/source.ts";
import { parseReply } from "../http/json.ts";
import { JsonCursor } from "./json-cursor.ts";

interface ParsedReply {
  readonly reply: unknown;
  /** What each of the reply's objects was parsed from, if that is wanted. */
  readonly texts: readonly string[];
}

type Reading = Pick<Query, "exactIntegers" | "needsManagedFields" | "wantsText">;

/**
 * `key` is the reply's member that holds an object, or a list of them. Their `managedFields`, which can be half of
 * an object, are left out unparsed unless they are needed. The bytes are altered.
 */
export function parseObjects(bytes: Buffer, key: "items" | "object", reading: Reading): ParsedReply {
  const parse = (text: string): unknown => parseReply(text, reading.exactIntegers);
  const cursor = new JsonCursor(bytes);
  for (let more = cursor.isAtObject && cursor.enter(); more; more = cursor.next()) {
    if (!cursor.passKey(key)) {
      cursor.passValue();
      continue;
    }
    const before = bytes.toString("utf8", 0, cursor.at);
    const { isAtList } = cursor;
    const texts: string[] = [];
    const objects: unknown[] = [];
    for (let more = !isAtList || cursor.enter(); more; more = isAtList && cursor.next()) {
      const text = takeObject(bytes, cursor, reading);
      objects.push(parse(text));
      if (reading.wantsText) texts.push(text);
    }
    const reply = parse(`${before}null${bytes.toString("utf8", cursor.at)}`) as Record<string, unknown>;
    reply[key] = isAtList ? objects : objects[0];
    return { reply, texts };
  }
  return { reply: parse(bytes.toString()), texts: [] };
}

/** Each text is decoded by itself, so that it keeps no other in memory, and takes two bytes a character only if it must. */
function takeObject(bytes: Buffer, cursor: JsonCursor, { needsManagedFields }: Reading): string {
  const { isAtObject, at: start } = cursor;
  let cut: Range | undefined;
  if (!isAtObject || needsManagedFields) cursor.passValue();
  else {
    for (let more = cursor.enter(); more; more = cursor.next()) {
      if (cursor.passKey("metadata") && cursor.isAtObject) cut = passMetadata(cursor);
      else cursor.passValue();
    }
  }
  const length = cut ? cut.end - cut.start : 0;
  if (cut) bytes.copyWithin(start + length, start, cut.start);
  return bytes.toString("utf8", start + length, cursor.at);
}

interface Range {
  readonly start: number;
  readonly end: number;
}

/** Gives the place of the member `managedFields`, with one comma beside it. */
function passMetadata(cursor: JsonCursor): Range | undefined {
  let cut: Range | undefined;
  let lastEnd: number | undefined;
  for (let more = cursor.enter(); more; ) {
    const start = cursor.at;
    const isManaged = cursor.passKey("managedFields");
    cursor.passValue();
    const end = cursor.at;
    more = cursor.next();
    if (isManaged) cut = more ? { start, end: cursor.at } : { start: lastEnd ?? start, end };
    lastEnd = end;
  }
  return cut;
}
