import { hash } from "node:crypto";
import { isSameJson, type Json, type LazyJson, lazy, parsed } from "./shared-json.ts";

/** A JSON object or list whose members are shared with other records. It never holds a copy of their text. */
export class CompositeJson implements LazyJson {
  /** The latest that was made, by its first member that is not plain text. */
  static readonly #latest = new WeakMap<LazyJson, CompositeJson>();
  readonly #members: readonly Json[];
  readonly #keys: readonly string[] | undefined;

  /** With `keys`, which must need no escaping, it is an object. Records with the same members mostly get the same one. */
  static of(members: readonly Json[], keys?: readonly string[]): CompositeJson {
    const first = members.find((member) => typeof member !== "string");
    const known = first && CompositeJson.#latest.get(first);
    if (known?.isMadeOf(members, keys)) return known;
    const made = new CompositeJson(members, keys);
    if (first) CompositeJson.#latest.set(first, made);
    return made;
  }

  private constructor(members: readonly Json[], keys?: readonly string[]) {
    this.#members = members;
    this.#keys = keys;
  }

  get length(): number {
    return this.#members.reduce((sum, { length }) => sum + length, this.#text(() => "").length);
  }

  get bytes(): number {
    return this.#members.reduce((sum, member) => sum + lazy(member).bytes, this.#text(() => "").length);
  }

  get digest(): string {
    return hash(
      "sha256",
      this.#text((member) => lazy(member).digest),
      "base64url",
    );
  }

  get value(): unknown {
    const values = this.#members.map(parsed);
    return this.#keys ? Object.fromEntries(this.#keys.map((key, index) => [key, values[index]])) : values;
  }

  equals(other: Json): boolean {
    if (!(other instanceof CompositeJson)) return String(this) === String(other);
    const theirs = other.#members;
    const isSameShape = this.#members.length === theirs.length && String(this.#keys) === String(other.#keys);
    return isSameShape && this.#members.every((member, index) => isSameJson(member, theirs[index]));
  }

  toString(): string {
    return this.#text(String);
  }

  private isMadeOf(members: readonly Json[], keys: readonly string[] | undefined): boolean {
    const own = this.#members;
    return keys === this.#keys && own.length === members.length && own.every((member, at) => member === members[at]);
  }

  #text(textOf: (member: Json) => string): string {
    let text = "";
    for (const [index, member] of this.#members.entries()) {
      text += `${index > 0 ? "," : ""}${this.#keys ? `"${this.#keys[index]}":` : ""}${textOf(member)}`;
    }
    return this.#keys ? `{${text}}` : `[${text}]`;
  }
}
