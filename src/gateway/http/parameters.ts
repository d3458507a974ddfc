// Reads the parts of a request. No message quotes a value, since a caller may have put a token there.
import type { FastifyRequest } from "fastify";
import { z } from "zod";
import { firstProblem } from "../../../api/check.ts";
import { isWorkspaceName } from "../../../api/subjects.ts";
import { requestObject } from "../../../api/unknown-keys.ts";
import { isGlob } from "../../../api/workspaces.ts";
import { Refusal } from "./refusal.ts";

/** The router gives a list for a parameter that is repeated. */
export const parameter = z.string("must be given once");
const nameParameter = parameter.refine(isWorkspaceName, "is empty, or longer than a workspace's name may be");
export const workspaceParameter = nameParameter.refine((name) => !isGlob(name), "must be one name, with no *");
/** All globs of a source share one set of limits, which the right to a single workspace must not reach. */
const globParameter = nameParameter.refine(isGlob, "must be a glob with a *; ask for one workspace by its name");
export const globQuerySchema = requestObject({ workspaces: globParameter.default("**").describe("A glob.") });
export const noQuerySchema = z.strictObject({}, "this route takes no query parameter");
export const flagParameter = parameter.pipe(z.stringbool({ error: "must be true or false" }));

export function checked<Value>(schema: z.ZodType<Value>, given: unknown): Value {
  const result = schema.safeParse({ ...Object(given) });
  if (result.success) return result.data;
  throw new Refusal("invalid", firstProblem(result.error));
}

/** An empty body is the same as `{}`. */
export function payloadOf({ body }: FastifyRequest): Buffer {
  return Buffer.isBuffer(body) && body.length > 0 ? body : Buffer.from("{}");
}
