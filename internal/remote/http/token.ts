import * as z from "zod";
import { messageOf } from "../../../api/errors.ts";
import { either } from "../../input/option-rules.ts";
import { RequestFailure } from "../transport.ts";

/** A function is called before each request, so it should keep its token until that expires. */
export type Token = string | (() => string | Promise<string>);

/** A token that was read from a file often ends in a line break, which is no part of it. An empty one counts as none. */
const TOKEN = /^\s*[!-~]*\s*$/;
const RULE = "text in ASCII, with no space or control character";

export const tokenRule = either(
  (value) => typeof value === "function",
  z.unknown(),
  z.string("must be text, or a function that returns it").regex(TOKEN, `must be ${RULE}`),
);

/** The header that holds the token, if there is one. Rejects with a RequestFailure. */
export async function authorization(token: Token = ""): Promise<Record<string, string>> {
  let text: unknown;
  try {
    text = typeof token === "function" ? await token() : token;
  } catch (cause) {
    throw new RequestFailure("unsent", `the token's function threw: ${messageOf(cause)}`, { cause });
  }
  if (typeof text !== "string" || !TOKEN.test(text)) {
    throw new RequestFailure("denied", `the token's function must return ${RULE}`);
  }
  return text.trim() === "" ? {} : { authorization: `Bearer ${text.trim()}` };
}
