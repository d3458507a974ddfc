import { dequal } from "dequal";
import { nestsDeeperThan } from "../../api/check.ts";
import { type AnyObject, MAX_OBJECT_DEPTH } from "../../api/kubernetes.ts";
import { TRACE_ANNOTATION } from "../../api/traces.ts";

const LAST_DIGIT = "9".charCodeAt(0);

/**
 * Serializes an object for a record. If it nests too deeply this throws, and the object then counts as unreadable.
 * The text that it was parsed from is used instead if serializing would give the same, so a digest never depends on which.
 */
export function jsonText(value: unknown, parsedFrom?: string): string {
  if (parsedFrom !== undefined && parsedFrom.length === plainLength(value, MAX_OBJECT_DEPTH)) return parsedFrom;
  if (nestsDeeperThan(MAX_OBJECT_DEPTH, value)) {
    throw new RangeError(`it nests more than ${MAX_OBJECT_DEPTH} levels deep`);
  }
  const json = JSON.stringify(value);
  // V8 builds the text in pieces and joins them at the first read. Unjoined pieces take a fifth more memory.
  json.charCodeAt(0);
  return json;
}

/**
 * The length of a value's JSON if nothing in it is escaped. Any escape, white space or repeated key makes a text longer.
 * It is NaN where JSON as short could be written in another way: with a number other than a small integer, or with a key
 * that JavaScript may take for an index, and move to the front.
 */
function plainLength(value: unknown, levels: number): number {
  if (typeof value === "string") return value.length + 2;
  if (typeof value === "number") return plainNumberLength(value);
  if (typeof value !== "object" || value === null) return String(value).length;
  if (levels === 0) return Number.NaN;
  let length = 1;
  if (Array.isArray(value)) for (const item of value) length += plainLength(item, levels - 1) + 1;
  else {
    for (const key in value) {
      if (key.charCodeAt(0) <= LAST_DIGIT) return Number.NaN;
      length += key.length + 4 + plainLength(value[key as keyof object], levels - 1);
    }
  }
  return Math.max(2, length);
}

/** An integer that ends in 00 is as short with an exponent. */
function plainNumberLength(value: number): number {
  return Number.isSafeInteger(value) && (value === 0 || value % 100 !== 0) ? String(value).length : Number.NaN;
}

/** Whether two texts of an object are the same but for its trace context, which alone is no change. */
export function isSameButForTrace(before: string, after: string): boolean {
  if (before === after) return true;
  if (!before.includes(TRACE_ANNOTATION) && !after.includes(TRACE_ANNOTATION)) return false;
  return dequal(withoutTrace(before), withoutTrace(after));
}

function withoutTrace(json: string): object {
  const object: AnyObject = JSON.parse(json);
  const { [TRACE_ANNOTATION]: _, ...annotations } = object.metadata.annotations ?? {};
  return { ...object, metadata: { ...object.metadata, annotations } };
}
