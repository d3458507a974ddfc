import { nestsDeeperThan } from "./check.ts";
import { CommandError, messageOf } from "./errors.ts";

/** An error's message may quote the request, so it is cut to this length. */
export const MAX_MESSAGE_LENGTH = 1_000;

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** Parses and checks the body of a request. Throws a CommandError if it is malformed or past a limit. */
export function decodeBody<Body>(
  payload: Uint8Array,
  { bytes, depth }: { readonly bytes: number; readonly depth: number },
  check: (body: unknown) => Body,
): Body {
  if (payload.length > bytes) {
    throw new CommandError("too-large", `the request has ${payload.length} bytes; the limit is ${bytes}`);
  }
  const body = parseJson(payload);
  if (nestsDeeperThan(depth, body))
    throw new CommandError("invalid", `the request nests more than ${depth} levels deep`);
  try {
    return check(body);
  } catch (error) {
    throw new CommandError("invalid", messageOf(error).slice(0, MAX_MESSAGE_LENGTH));
  }
}

function parseJson(payload: Uint8Array): unknown {
  try {
    return JSON.parse(utf8.decode(payload));
  } catch {
    throw new CommandError("invalid", "the request's body is not JSON in UTF-8");
  }
}
