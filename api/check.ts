import * as z from "zod";
import { orUndefined } from "./errors.ts";

/**
 * Makes a check that returns its input untouched, or throws with the first thing wrong.
 * Nothing is copied, so unknown fields and key order survive, and the check is cheap enough for every object.
 */
export function checker<Schema extends z.ZodType>(schema: Schema): (value: unknown) => z.input<Schema> {
  let compiled: Schema | undefined;
  return (value) => {
    // `compile` tries `eval` whatever the configuration says, which a page's content security policy reports.
    compiled ??= z.config().jitless ? schema : z.compile(schema);
    if (z.validate(compiled, value)) return value;
    throw new TypeError(firstProblem(schema.safeParse(value).error));
  };
}

/**
 * A `checker` for what people and other languages write, where null is a way to leave a field out, as it is in
 * Kubernetes. It returns a copy without the nulls that the schema does not admit. Unknown fields keep theirs.
 */
export function nullTolerantChecker<Schema extends z.ZodType>(schema: Schema): (value: unknown) => z.input<Schema> {
  const check = checker(schema);
  return (value) => {
    try {
      return check(value);
    } catch {
      const copy = structuredClone(value);
      for (const { path } of schema.safeParse(value).error?.issues ?? []) deleteIfNull(copy, path);
      return check(copy);
    }
  };
}

function deleteIfNull(value: unknown, [field, ...rest]: readonly PropertyKey[]): void {
  if (typeof value !== "object" || value === null || field === undefined) return;
  const child: unknown = Reflect.get(value, field);
  if (rest.length > 0) deleteIfNull(child, rest);
  else if (child === null && !Array.isArray(value)) Reflect.deleteProperty(value, field);
}

/** Undefined for text that is not JSON of that shape. The parser's message is dropped, since it would quote the text. */
export function readJson<Value>(schema: z.ZodType<Value>, text = ""): Value | undefined {
  return orUndefined(() => schema.parse(JSON.parse(text)));
}

/** Picks the issue to report. An unknown key comes first, since a misspelling also explains why the right key is missing. */
export function mostTelling(error: z.ZodError | undefined): z.core.$ZodIssue | undefined {
  return error?.issues.find(({ code }) => code === "unrecognized_keys") ?? error?.issues[0];
}

/** One line on what is wrong and where. It quotes no value, so it is safe to log. */
export function firstProblem(error: z.ZodError | undefined): string {
  const issue = mostTelling(error);
  if (!issue) return "Invalid input";
  return issue.path.length > 0 ? `${issue.path.join(".")}: ${issue.message}` : issue.message;
}

export function nestsDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (levels === 0) return true;
  for (const field in value) if (nestsDeeperThan(levels - 1, value[field as keyof object])) return true;
  return false;
}
