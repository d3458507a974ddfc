import { SelectorText } from "./selector-text.ts";

/** The hash has 32 bits, so further shares would be empty. */
const MAX_SHARES = 2 ** 32;

/** Each shard is asked in turn about the record that has changed, so the last hash is the one worth keeping. */
let last: { readonly key: string; readonly hash: number } | undefined;

/** One of several disjoint shares of the records. A record's share follows from its key alone. */
export class Shard {
  readonly #index: number;
  readonly #count: number;

  private constructor(index: number, count: number) {
    this.#index = index;
    this.#count = count;
  }

  /** Throws a SelectorError unless the text is like `2/5`. */
  static parse(shard: string): Shard {
    const text = new SelectorText(shard);
    const index = readNumber(text, "a share such as 2/5");
    if (!text.take(/\//y)) throw text.expected("a slash, as in 2/5");
    const { offset } = text;
    const count = readNumber(text, "the number of shares, as in 2/5");
    if (!text.isAtEnd) throw text.expected("the end");
    if (count < 1 || count > MAX_SHARES) throw text.wrong("the number of shares must be from 1 to 2^32", offset);
    if (index >= count) throw text.wrong(`shares count from 0, so the last is ${count - 1}/${count}`, 0);
    return new Shard(index, count);
  }

  matches(key: string): boolean {
    if (last?.key !== key) last = { key, hash: hashOf(key) };
    return last.hash % this.#count === this.#index;
  }
}

/** A browser parses a shard but never applies one, so Node's module is not imported. */
function hashOf(key: string): number {
  return process.getBuiltinModule("node:crypto").hash("sha256", key, "buffer").readUInt32BE();
}

function readNumber(text: SelectorText, what: string): number {
  const digits = text.take(/\d+/y);
  if (digits === "") throw text.expected(what);
  return Number(digits);
}
