import { nestsDeeperThan } from "../../api/check.ts";
import { MAX_OBJECT_DEPTH } from "../../api/kubernetes.ts";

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
