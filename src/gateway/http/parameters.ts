// Checks the parts of a URL. No message quotes a value, since a caller may have put a token there.
import { z } from "zod";
import { firstProblem } from "../../../api/check.ts";
import { isWorkspaceName } from "../../../api/subjects.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { Refusal } from "./refusal.ts";

/** The router gives a list for a parameter that is repeated. */
export const parameter = z.string("must be given once");
export const globParameter = parameter.refine(isWorkspaceName, "is empty, or longer than a workspace's name may be");
export const workspaceParameter = globParameter.refine((name) => !isGlob(name), "must be one name, with no *");
export const flagParameter = parameter.pipe(z.stringbool({ error: "must be true or false" }));

export function checked<Value>(schema: z.ZodType<Value>, given: unknown): Value {
  const result = schema.safeParse({ ...Object(given) });
  if (result.success) return result.data;
  throw new Refusal("invalid", firstProblem(result.error));
}
