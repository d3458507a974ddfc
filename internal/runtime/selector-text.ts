import { SelectorError } from "../../api/errors.ts";

const MAX_QUOTED = 64;

/** A selector's text, read once from left to right. Its errors give a position, counted in characters from 1. */
export class SelectorText {
  readonly #text: string;
  #offset = 0;

  constructor(text: string) {
    this.#text = text;
  }

  get offset(): number {
    return this.#offset;
  }

  get isAtEnd(): boolean {
    return this.#offset === this.#text.length;
  }

  isAt(characters: string): boolean {
    return this.#text.startsWith(characters, this.#offset);
  }

  /** Returns the match of a sticky pattern, and moves past it. Returns "" if the text does not go on in that way. */
  take(pattern: RegExp): string {
    pattern.lastIndex = this.#offset;
    const [taken = ""] = pattern.exec(this.#text) ?? [];
    this.#offset += taken.length;
    return taken;
  }

  /** The error for a text that does not go on with `what`. */
  expected(what: string): SelectorError {
    const found = this.isAtEnd ? "the end" : quoted(this.#text.slice(this.#offset));
    return this.wrong(`expected ${what}, but found ${found}`);
  }

  wrong(problem: string, offset = this.#offset): SelectorError {
    return new SelectorError("invalid", `at position ${[...this.#text.slice(0, offset)].length + 1}, ${problem}`);
  }
}

export function quoted(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED ? `${text.slice(0, MAX_QUOTED)}…` : text);
}
