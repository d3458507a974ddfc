import { isUtf8 } from "node:buffer";
import { createTextFileResource } from "cspell-io";
import { type Document, visit } from "yaml";

const REPLACEMENT_CHARACTER = "\ufffd";

export const NOT_UNICODE = "a key or value is not UTF-8 or UTF-16 text";

/**
 * Decodes UTF-8, or UTF-16 of either byte order, with or without a byte order mark. Bytes of any other encoding
 * become U+FFFD, since their code page would be a guess.
 */
export function decodeText(content: Buffer): string {
  // The library would unpack gzip, to any size.
  if (content[0] === 0x1f) return REPLACEMENT_CHARACTER;
  return createTextFileResource({ url: new URL("file:///"), content: new Uint8Array(content) }).getText();
}

/** The offset of the first key or value in which `decodeText` replaced a byte. Comments may be in any encoding. */
export function findUndecoded(document: Document, content: Buffer): number | undefined {
  // In valid UTF-8, a U+FFFD is what the author wrote.
  if (isUtf8(content)) return undefined;
  let offset: number | undefined;
  visit(document, {
    Scalar(_, { source, range }) {
      if (source?.includes(REPLACEMENT_CHARACTER)) offset ??= range?.[0];
    },
  });
  return offset;
}

/** The number of the line that holds this offset, from 1. */
export function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}
