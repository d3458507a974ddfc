import { isObjectName } from "../../api/kubernetes.ts";
import { quoted, SelectorText } from "./selector-text.ts";

const SPACE = /\s*/y;
const WORD = /[^\s=!(),<>]+/y;
const OPERATOR = /==?|!=|[<>]|(?:not)?in(?![^\s=!(),<>])/y;
const NAME = /^[A-Za-z\d](?:[\w.-]{0,61}[A-Za-z\d])?$/;
const NAME_RULE = "up to 63 letters, digits, -, _ and ., with a letter or digit at each end";

/** Which keys and values a selector may name. */
export interface LabelSyntax {
  isKey(word: string): boolean;
  isValue(word: string): boolean;
}

/** Those that an object can have. The API server refuses a selector with any other. */
export const LEGAL_LABELS: LabelSyntax = {
  isKey(word) {
    const slash = word.indexOf("/");
    return NAME.test(word.slice(slash + 1)) && (slash < 0 || isObjectName(word.slice(0, slash)));
  },
  isValue: (word) => word === "" || NAME.test(word),
};

/** The selectors of released settings files were checked for their characters alone. */
const LABEL_CHARACTERS: LabelSyntax = {
  isKey: (word) => /^\w[\w./-]*$/.test(word),
  isValue: (word) => /^[\w.-]*$/.test(word),
};

type Labels = Readonly<Record<string, string>>;

/** With neither `values` nor `bound`, any value will do. */
interface Requirement {
  readonly key: string;
  readonly values?: ReadonlySet<string>;
  readonly bound?: { readonly operator: "<" | ">"; readonly number: bigint };
  readonly negated: boolean;
}

/** A Kubernetes label selector, evaluated here so that several can be served by one watch. */
export class LabelSelector {
  readonly #requirements: readonly Requirement[];

  private constructor(requirements: readonly Requirement[]) {
    this.#requirements = requirements;
  }

  /** Throws a SelectorError if it is malformed. An empty text selects everything. */
  static parse(selector: string, syntax = LABEL_CHARACTERS): LabelSelector {
    const text = new SelectorText(selector);
    const requirements: Requirement[] = [];
    for (text.take(SPACE); !text.isAtEnd; ) {
      if (requirements.length > 0 && !token(text, /,/y)) throw text.expected("a comma");
      requirements.push(readRequirement(text, syntax));
    }
    return new LabelSelector(requirements);
  }

  /** A selector that matches at least all that any of these does: what they all require, of the keys that they share. */
  static covering([first, ...others]: readonly LabelSelector[]): LabelSelector {
    const widened = (own: Requirement): Requirement | undefined =>
      others.reduce<Requirement | undefined>((sofar, other) => sofar && widen(sofar, other.#requirements), own);
    return new LabelSelector(first ? first.#requirements.flatMap((own) => widened(own) ?? []) : []);
  }

  get selectsAll(): boolean {
    return this.#requirements.length === 0;
  }

  matches(labels: Labels = {}): boolean {
    return this.#requirements.every((requirement) => {
      const value = Object.hasOwn(labels, requirement.key) ? labels[requirement.key] : undefined;
      return (value !== undefined && admits(requirement, value)) !== requirement.negated;
    });
  }

  /** For the API server; undefined if it selects everything. */
  get text(): string | undefined {
    return this.#requirements.map(formatRequirement).join(",") || undefined;
  }
}

function admits({ values, bound }: Requirement, value: string): boolean {
  if (!bound) return values?.has(value) ?? true;
  const number = int64Of(value);
  return number !== undefined && (bound.operator === "<" ? number < bound.number : number > bound.number);
}

/** A label's value cannot begin with a sign. */
function int64Of(value: string): bigint | undefined {
  const number = /^\d{1,63}$/.test(value) ? BigInt(value) : undefined;
  return number !== undefined && number < 2n ** 63n ? number : undefined;
}

/** Takes the spaces after the token too. */
function token(text: SelectorText, pattern: RegExp): string {
  const taken = text.take(pattern);
  text.take(SPACE);
  return taken;
}

function readRequirement(text: SelectorText, syntax: LabelSyntax): Requirement {
  const isAbsent = token(text, /!(?!=)/y) !== "";
  const key = readKey(text, syntax);
  if (isAbsent) return { key, negated: true };
  const operator = token(text, OPERATOR);
  switch (operator) {
    case "":
      if (text.isAtEnd || text.isAt(",")) return { key, negated: false };
      throw text.expected("=, ==, !=, in, notin, <, > or a comma");
    case "in":
    case "notin":
      return { key, values: readSet(text, syntax), negated: operator === "notin" };
    case "<":
    case ">":
      return { key, bound: { operator, number: readNumber(text) }, negated: false };
    default:
      return { key, values: new Set([readValue(text, syntax)]), negated: operator === "!=" };
  }
}

function readKey(text: SelectorText, syntax: LabelSyntax): string {
  const { offset } = text;
  const key = token(text, WORD);
  if (key === "") throw text.expected("a label's key");
  if (syntax.isKey(key)) return key;
  throw text.wrong(`${quoted(key)} is not a label's key: an optional DNS name and /, then ${NAME_RULE}`, offset);
}

function readValue(text: SelectorText, syntax: LabelSyntax): string {
  const { offset } = text;
  const value = token(text, WORD);
  if (syntax.isValue(value)) return value;
  throw text.wrong(`${quoted(value)} is not a label's value: ${NAME_RULE}`, offset);
}

function readSet(text: SelectorText, syntax: LabelSyntax): Set<string> {
  if (!token(text, /\(/y)) throw text.expected("values in parentheses");
  const values = new Set<string>();
  do values.add(readValue(text, syntax));
  while (token(text, /,/y));
  if (!token(text, /\)/y)) throw text.expected("a comma or )");
  return values;
}

function readNumber(text: SelectorText): bigint {
  const { offset } = text;
  const number = int64Of(token(text, WORD));
  if (number === undefined) throw text.wrong("expected a whole number, from 0 and below 2^63", offset);
  return number;
}

function formatRequirement({ key, values, bound, negated }: Requirement): string {
  if (bound) return `${key}${bound.operator}${bound.number}`;
  if (!values) return negated ? `!${key}` : key;
  const list = [...values].join(",");
  return values.size === 1 ? `${key}${negated ? "!=" : "="}${list}` : `${key} ${negated ? "notin" : "in"} (${list})`;
}

/** A requirement that follows both from `own` and from `others`, if there is a plain one. */
function widen(own: Requirement, others: readonly Requirement[]): Requirement | undefined {
  if (others.some((other) => formatRequirement(other) === formatRequirement(own))) return own;
  const other = others.find(({ key, negated }) => key === own.key && !negated);
  if (!other || own.negated) return undefined;
  const values = own.values && other.values && new Set([...own.values, ...other.values]);
  return { key: own.key, values, negated: false };
}
