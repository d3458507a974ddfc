import { parseReply } from "../http/json.ts";

const OPENING = '"managedFields":[';
/** Stands in for a cut list. No API server writes this value, so each one in the parsed reply marks a cut. */
const MARK = 0;

interface Marked {
  readonly metadata?: { managedFields?: unknown };
}

/**
 * Parses a list or a watch event without its objects' `managedFields`. Each list of them is cut from the text at its
 * first `]`. Unless every cut then turns up in an object's metadata, the text is parsed again whole.
 * On the benchmark's events, this lowers the CPU time from a reply's text to the held value by over a quarter: from
 * 28 to 20 µs for a watch event, and from 22 to 15 µs for an item of a list.
 */
export function parseWithoutManagedFields(text: string, exactIntegers?: boolean): unknown {
  let kept = "";
  let from = 0;
  let cuts = 0;
  for (let start = text.indexOf(OPENING); start >= 0; start = text.indexOf(OPENING, from)) {
    const end = text.indexOf("]", start);
    if (end < 0) break;
    kept += `${text.slice(from, start)}"managedFields":${MARK}`;
    from = end + 1;
    cuts++;
  }
  try {
    const reply = parseReply(kept + text.slice(from), exactIntegers);
    if (clearMarks(reply as Parameters<typeof clearMarks>[0]) === cuts) return reply;
  } catch {
    // A bracket in a field's name ended a cut early, or the reply is malformed.
  }
  return parseReply(text, exactIntegers);
}

function clearMarks({ object, items }: { object?: Marked; items?: Marked[] | null }): number {
  let marks = 0;
  for (const { metadata } of items ?? [object ?? {}]) {
    if (metadata?.managedFields !== MARK) continue;
    metadata.managedFields = undefined;
    marks++;
  }
  return marks;
}
