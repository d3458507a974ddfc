import * as z from "zod";
import { didYouMean } from "../../api/nearest.ts";
import { formatOf } from "../../api/topics.ts";
import type { PathCheck } from "./field-selector.ts";
import { quoted } from "./selector-text.ts";

/** A filter sees whole records that exist, and those have none of these. */
const NEVER_SEEN = ["truncated", "movedTo", "unmatched"];

/** Refuses a path that begins with a field that the topic's records never have. Objects may hold any field below that. */
export function pathCheckOf(topic: string): PathCheck {
  const fields = fieldsOf(formatOf(topic).schema).filter(([name]) => !NEVER_SEEN.includes(name));
  const names = [...new Set(fields.map(([name]) => name))];
  return ([first = ""]) => {
    if (names.includes(first)) return undefined;
    const holders = fields.filter(([, schema]) => fieldsOf(schema).some(([name]) => name === first));
    const meant = [...new Set(holders.map(([name]) => `${name}.${first}`))];
    const hint =
      meant.length > 0
        ? `did you mean ${meant.join(" or ")}?`
        : didYouMean(first, names, `a path begins with one of ${names.join(", ")}`);
    return `a record of ${topic} has no field ${quoted(first)} to select by: ${hint}`;
  };
}

function fieldsOf(schema: z.core.$ZodType): [name: string, schema: z.core.$ZodType][] {
  if (schema instanceof z.ZodUnion) return schema.options.flatMap(fieldsOf);
  if (schema instanceof z.ZodNullable) return fieldsOf(schema.unwrap());
  return schema instanceof z.ZodObject ? Object.entries(schema.shape) : [];
}
