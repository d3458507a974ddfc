import { nestsDeeperThan } from "../../api/check.ts";
import { MAX_OBJECT_DEPTH } from "../../api/kubernetes.ts";

/** An object as a record's field. Throws, which makes the object unreadable, if it nests too deeply. */
export function jsonText(value: unknown): string {
  if (nestsDeeperThan(MAX_OBJECT_DEPTH, value)) {
    throw new RangeError(`it nests more than ${MAX_OBJECT_DEPTH} levels deep`);
  }
  const json = JSON.stringify(value);
  // V8 builds the text in pieces, and joins them at the first read. Held apart, they take a fifth more memory.
  json.charCodeAt(0);
  return json;
}
