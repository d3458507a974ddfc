import { SelectorText } from "./selector-text.ts";

/** Gives a top-level field of a record's `data`, so that only the fields that a filter reads need be parsed. */
export type FieldReader = (field: string) => unknown;

/** Says what is wrong with a path, if anything is. */
export type PathCheck = (path: readonly string[]) => string | undefined;

const KEY = /(?:[^\s\\.,=![\]]|\\[\s\\.,=![\]])+/y;
const VALUE = /(?:[^\\,=]|\\[\\,=])*/y;

interface Term {
  readonly path: readonly string[];
  readonly value: string;
  readonly negated: boolean;
}

/** A Kubernetes field selector, on any path of a record. */
export class FieldSelector {
  readonly #terms: readonly Term[];

  private constructor(terms: readonly Term[]) {
    this.#terms = terms;
  }

  /** Throws a SelectorError if it is malformed. As in Kubernetes, an empty term selects everything. */
  static parse(selector: string, checkPath: PathCheck): FieldSelector {
    const text = new SelectorText(selector);
    const terms: Term[] = [];
    for (text.take(/,*/y); !text.isAtEnd; text.take(/,*/y)) terms.push(readTerm(text, checkPath));
    return new FieldSelector(terms);
  }

  get selectsAll(): boolean {
    return this.#terms.length === 0;
  }

  /** The value that it demands at this path, if it demands one. */
  requiredValue(wanted: readonly string[]): string | undefined {
    const isWanted = ({ path }: Term): boolean => JSON.stringify(path) === JSON.stringify(wanted);
    return this.#terms.find((term) => !term.negated && isWanted(term))?.value;
  }

  matches(read: FieldReader): boolean {
    return this.#terms.every(({ path, value, negated }) => (textOf(valueAt(read, path)) === value) !== negated);
  }
}

/** Follows only what JSON holds: an object's own keys, and a list's indexes. */
export function valueAt(read: FieldReader, path: readonly string[]): unknown {
  let value = read(path[0] ?? "");
  for (let depth = 1; depth < path.length && value !== undefined; depth++) {
    const key = path[depth] ?? "";
    const isHeld = typeof value === "object" && value !== null && {}.propertyIsEnumerable.call(value, key);
    value = isHeld ? Reflect.get(Object(value), key) : undefined;
  }
  return value;
}

/** An object or a list has no text, so it equals no value, not even the empty one. */
function textOf(value: unknown): string | undefined {
  if (value === undefined || value === null) return "";
  return typeof value === "object" ? undefined : String(value);
}

function readTerm(text: SelectorText, checkPath: PathCheck): Term {
  const { offset } = text;
  const path = readPath(text);
  const operator = text.take(/==?|!=/y);
  if (!operator) throw text.expected(text.isAt("[") ? "a dot before an index, as in conditions.0.type" : "=, == or !=");
  const value = unescaped(text.take(VALUE));
  if (!text.isAtEnd && !text.isAt(",")) throw text.wrong(String.raw`a value writes = as \=, and a backslash as \\`);
  const problem = checkPath(path);
  if (problem !== undefined) throw text.wrong(problem, offset);
  return { path, value, negated: operator === "!=" };
}

function readPath(text: SelectorText): string[] {
  const path: string[] = [];
  do {
    const key = text.take(KEY);
    if (key === "") throw text.expected("a field's name");
    path.push(unescaped(key));
  } while (text.take(/\./y));
  return path;
}

function unescaped(text: string): string {
  return text.replace(/\\(.)/gs, "$1");
}
