import { parseReply } from "../http/json.ts";

const OPENING = '"managedFields":[';
/** No API server writes this, so each one that is parsed is a cut. */
const MARK = 0;

interface Marked {
  readonly metadata?: { managedFields?: unknown };
}

/**
 * Parses a list or a watch event without its objects' `managedFields`, which take most of the parser's time. They are cut
 * from the text on a guess, which stands only if every cut turns up in an object's metadata. Otherwise they stay.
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
