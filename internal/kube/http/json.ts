import { ApiError } from "../api-error.ts";
import { cutShort } from "./refusals.ts";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Parses a reply. With `exactIntegers`, each integer that a double would round becomes a decimal string. */
export function parseReply(text: string, exactIntegers = false): unknown {
  try {
    return JSON.parse(exactIntegers && /\d{16}/.test(text) ? text.replace(STRING_OR_NUMBER, quoteIfUnsafe) : text);
  } catch {
    // The parser's message is dropped, since it would quote the object.
    throw /^\s*(\{|$)/.test(text)
      ? cutShort()
      : new ApiError("the reply is not JSON; check that the server's address is that of an API server", {});
  }
}

function quoteIfUnsafe(token: string): string {
  return /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token;
}
