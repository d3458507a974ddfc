import { dequal } from "dequal";
import { nestsDeeperThan } from "../../api/check.ts";
import { type AnyObject, MAX_OBJECT_DEPTH } from "../../api/kubernetes.ts";
import { TRACE_ANNOTATION } from "../../api/traces.ts";

/** Serializes an object for a record. If it nests too deeply this throws, and the object then counts as unreadable. */
export function jsonText(value: unknown): string {
  if (nestsDeeperThan(MAX_OBJECT_DEPTH, value)) {
    throw new RangeError(`it nests more than ${MAX_OBJECT_DEPTH} levels deep`);
  }
  const json = JSON.stringify(value);
  // V8 builds the text in pieces and joins them at the first read. Unjoined pieces take a fifth more memory.
  json.charCodeAt(0);
  return json;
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
