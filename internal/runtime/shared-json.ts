import { hash } from "node:crypto";

/** The JSON of an object that many records hold. What follows from the text is worked out once for all of them. */
export class SharedJson {
  readonly #text: string;
  #bytes: number | undefined;
  #digest: string | undefined;
  #value: WeakRef<object> | undefined;

  constructor(text: string) {
    this.#text = text;
  }

  get length(): number {
    return this.#text.length;
  }

  get bytes(): number {
    this.#bytes ??= Buffer.byteLength(this.#text);
    return this.#bytes;
  }

  get digest(): string {
    this.#digest ??= hash("sha256", this.#text, "base64url");
    return this.#digest;
  }

  /** Read-only, since every caller gets the same object. It is held weakly, so it lasts only while it is in use. */
  get value(): unknown {
    const value: unknown = this.#value?.deref() ?? JSON.parse(this.#text);
    if (typeof value === "object" && value !== null && this.#value?.deref() !== value) this.#value = new WeakRef(value);
    return value;
  }

  toString(): string {
    return this.#text;
  }
}

/** One field of a record. Text is compact, cheap to compare, and cannot be altered. */
export type Json = string | SharedJson;

export function shared(json: Json): SharedJson {
  return typeof json === "string" ? new SharedJson(json) : json;
}

export function isSameJson(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (a === undefined || b === undefined || a.length !== b.length) return false;
  return typeof a === "string" || typeof b === "string" ? String(a) === String(b) : a.digest === b.digest;
}
