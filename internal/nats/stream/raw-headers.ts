import type { Msg } from "@nats-io/transport-node";
import { MAX_HEADER_BYTES, textOf } from "../connection/messages.ts";
import { headerBytesOf, rawPartsOf } from "../connection/nats-internals.ts";

/**
 * Looks up a few of a message's headers in its bytes, for a reader of the whole stream. nats.js would check and copy
 * every header. A line that is malformed hides no other, and headers that are too long count as absent.
 */
export class RawHeaders {
  readonly #bytes: Uint8Array;
  /** One character for each byte. */
  readonly #text: string;

  constructor(message: Msg) {
    const length = headerBytesOf(message);
    this.#bytes = rawPartsOf(message).payload;
    this.#text = length > MAX_HEADER_BYTES ? "" : textOf(this.#bytes, "latin1", 0, length);
  }

  /** The first value under exactly this name, or "". It is a copy, since a slice would keep all the headers in memory. */
  get(name: string): string {
    const text = this.#text;
    for (let at = text.indexOf(name, 2); at > 0; at = text.indexOf(name, at + 1)) {
      let start = at + name.length;
      if (text[at - 2] !== "\r" || text[at - 1] !== "\n" || text[start++] !== ":") continue;
      if (text[start] === " ") start++;
      const end = text.indexOf("\r\n", start);
      return textOf(this.#bytes, "utf8", start, end < 0 ? text.length : end).trim();
    }
    return "";
  }
}
