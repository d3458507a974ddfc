import { UsageError } from "../../api/errors.ts";

const KEY = String.raw`([\w][\w./-]*)`;
const VALUE = String.raw`[\w.-]*`;
const EXISTENCE = new RegExp(String.raw`^(!?)\s*${KEY}$`);
const EQUALITY = new RegExp(String.raw`^${KEY}\s*(==?|!=)\s*(${VALUE})$`);
const MEMBERSHIP = new RegExp(String.raw`^${KEY}\s+(in|notin)\s*\(([\w.,\s-]*)\)$`);

type Labels = Readonly<Record<string, string>>;

interface Requirement {
  readonly key: string;
  /** Undefined where any value will do. */
  readonly values?: readonly string[];
  readonly negated: boolean;
}

/** A Kubernetes label selector, evaluated here so that several can be served by one watch. */
export class LabelSelector {
  readonly #requirements: readonly Requirement[];

  private constructor(requirements: readonly Requirement[]) {
    this.#requirements = requirements;
  }

  /** Throws a UsageError if it is malformed. An empty text selects everything. */
  static parse(text: string): LabelSelector {
    const terms = text.trim() === "" ? [] : text.split(/,(?![^(]*\))/);
    return new LabelSelector(terms.map((term) => parseRequirement(term.trim())));
  }

  /** A selector that matches at least all that any of these does: what they all require, of the keys that they share. */
  static covering([first, ...others]: readonly LabelSelector[]): LabelSelector {
    const widened = (own: Requirement): Requirement | undefined =>
      others.reduce<Requirement | undefined>((sofar, other) => sofar && widen(sofar, other.#requirements), own);
    return new LabelSelector(first ? first.#requirements.flatMap((own) => widened(own) ?? []) : []);
  }

  matches(labels: Labels = {}): boolean {
    return this.#requirements.every(({ key, values, negated }) => {
      const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
      return (value !== undefined && (values?.includes(value) ?? true)) !== negated;
    });
  }

  /** For the API server; undefined if it selects everything. */
  get text(): string | undefined {
    return this.#requirements.map(formatRequirement).join(",") || undefined;
  }
}

function parseRequirement(term: string): Requirement {
  const [, not, bareKey] = EXISTENCE.exec(term) ?? [];
  if (bareKey) return { key: bareKey, negated: not === "!" };
  const [, key, operator, list = ""] = EQUALITY.exec(term) ?? MEMBERSHIP.exec(term) ?? [];
  const values = list.split(",").map((value) => value.trim());
  if (key && !values.some((value) => /\s/.test(value))) {
    return { key, values, negated: operator === "!=" || operator === "notin" };
  }
  throw new UsageError(
    `${JSON.stringify(term)} is not one of key=value, key!=value, key in (a,b), key notin (a,b), key or !key`,
  );
}

function formatRequirement({ key, values, negated }: Requirement): string {
  if (!values) return negated ? `!${key}` : key;
  if (values.length === 1) return `${key}${negated ? "!=" : "="}${values[0]}`;
  return `${key} ${negated ? "notin" : "in"} (${values.join(",")})`;
}

/** A requirement that follows both from `own` and from `others`, if there is a plain one. */
function widen(own: Requirement, others: readonly Requirement[]): Requirement | undefined {
  if (others.some((other) => formatRequirement(other) === formatRequirement(own))) return own;
  const other = others.find(({ key, negated }) => key === own.key && !negated);
  if (!other || own.negated) return undefined;
  return { ...own, values: own.values && other.values && [...new Set([...own.values, ...other.values])] };
}
