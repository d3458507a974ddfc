import { hash } from "node:crypto";

/** JSON whose text need not be made in order to measure, hash, read or compare it. */
export interface LazyJson {
  readonly length: number;
  readonly bytes: number;
  readonly digest: string;
  readonly value: unknown;
  equals(other: Json): boolean;
  toString(): string;
}

/** The JSON of an object that many records hold. What follows from the text is worked out once for all of them. */
export class SharedJson implements LazyJson {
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

  equals(other: Json): boolean {
    if (this.length !== other.length) return false;
    return other instanceof SharedJson ? this.digest === other.digest : this.#text === String(other);
  }

  toString(): string {
    return this.#text;
  }
}

/** One field of a record. Text is compact, cheap to compare, and cannot be altered. */
export type Json = string | LazyJson;

export function lazy(json: Json): LazyJson {
  return typeof json === "string" ? new SharedJson(json) : json;
}

/** The value is read-only, since other records may share it. */
export function parsed(json: Json): unknown {
  return typeof json === "string" ? JSON.parse(json) : json.value;
}

export function isSameJson(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b || a === undefined || b === undefined) return a === b;
  return typeof a !== "string" ? a.equals(b) : typeof b !== "string" && b.equals(a);
}
