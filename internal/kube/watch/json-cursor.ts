import { cutShort } from "../http/refusals.ts";

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const SPACE = 0x20;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;

/**
 * Finds where values begin and end in the bytes of JSON, without making them. It checks only what it needs to find
 * its way, so whoever uses a value must parse it. Throws an ApiError where the bytes end too soon.
 */
export class JsonCursor {
  /** The offset of the next byte to read. */
  at = 0;
  readonly #bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  get isAtObject(): boolean {
    return this.#peek() === OPEN_OBJECT;
  }

  get isAtList(): boolean {
    return this.#peek() === OPEN_LIST;
  }

  /** Goes to the first member or item of the object or list that begins here. If it has none, goes past it and says no. */
  enter(): boolean {
    this.at++;
    if (!isClosing(this.#peek())) return true;
    this.at++;
    return false;
  }

  /** Goes from the end of a value to the next member or item. After the last, goes past the bracket and says no. */
  next(): boolean {
    const byte = this.#peek();
    this.at++;
    if (isClosing(byte)) return false;
    if (byte !== COMMA) throw cutShort();
    this.#peek();
    return true;
  }

  /** Goes from a member's key to its value, and says whether the key is this one, which must be in ASCII. */
  passKey(key: string): boolean {
    const bytes = this.#bytes;
    const start = this.at + 1;
    this.at = endOfString(bytes, this.at);
    let isSame = this.at - 1 - start === key.length;
    for (let index = 0; isSame && index < key.length; index++) isSame = bytes[start + index] === key.charCodeAt(index);
    if (this.#peek() !== COLON) throw cutShort();
    this.at++;
    return isSame;
  }

  passValue(): void {
    const bytes = this.#bytes;
    let at = this.at;
    for (let depth = 0; at < bytes.length; ) {
      const byte = bytes[at];
      if (byte === QUOTE) {
        at = endOfString(bytes, at);
        continue;
      }
      if (byte === OPEN_OBJECT || byte === OPEN_LIST) depth++;
      else if (isClosing(byte) ? depth-- === 0 : byte === COMMA && depth === 0) break;
      at++;
    }
    this.at = at;
  }

  /** Skips white space. */
  #peek(): number | undefined {
    while ((this.#bytes[this.at] ?? QUOTE) <= SPACE) this.at++;
    return this.#bytes[this.at];
  }
}

function isClosing(byte: number | undefined): boolean {
  return byte === CLOSE_OBJECT || byte === CLOSE_LIST;
}

function endOfString(bytes: Uint8Array, quote: number): number {
  for (let at = quote + 1; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) return at + 1;
    if (byte === BACKSLASH) at++;
  }
  throw cutShort();
}
