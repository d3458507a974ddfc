import { z } from "zod";

/**
 * Makes a check that returns its input untouched, or throws with the first thing wrong.
 * Nothing is copied, so unknown fields and key order survive, and the check is cheap enough for every object.
 */
export function checker<Schema extends z.ZodType>(schema: Schema): (value: unknown) => z.input<Schema> {
  let compiled: Schema | undefined;
  return (value) => {
    compiled ??= z.compile(schema);
    if (z.validate(compiled, value)) return value;
    throw new TypeError(firstProblem(schema.safeParse(value).error));
  };
}

/** One line on what is wrong and where. It quotes no value, so it is safe to log. */
export function firstProblem(error: z.ZodError | undefined): string {
  const issue = error?.issues[0];
  if (!issue) return "Invalid input";
  return issue.path.length > 0 ? `${issue.path.join(".")}: ${issue.message}` : issue.message;
}

export function nestsDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  if (levels === 0) return true;
  for (const field in value) if (nestsDeeperThan(levels - 1, value[field as keyof object])) return true;
  return false;
}
