// The options `kinds` and `declare`, and their rules.
import type { z } from "zod";
import { UsageError } from "../../../api/errors.ts";
import { apiVersionOf } from "../../../api/kubernetes.ts";
import { isBuiltIn, TOPIC_NAME, TOPIC_NAME_RULE } from "../../../api/topics.ts";
import {
  either,
  listOf,
  mapping,
  named,
  type OptionsOf,
  option,
  parsedBy,
  rulesOf,
  yesOrNo,
} from "../../input/option-rules.ts";
import { builtInKind, expectedResource, parseKindName } from "../../kinds/kind-name.ts";
import { LabelSelector, LEGAL_LABELS } from "../../runtime/label-selector.ts";
import { parseCondition } from "./condition.ts";
import { DECLARATION_LIMITS as LIMITS } from "./limits.ts";
import { parsePath } from "./paths.ts";

export const JOIN_NAME = /^[A-Za-z][\w-]{0,62}$/;

const kind = parsedBy(parseKindName);
const kinds = either(
  (value) => !Array.isArray(value),
  kind,
  listOf(kind).min(1, "must name a kind").max(LIMITS.kinds, `may have ${LIMITS.kinds} kinds`),
) as z.ZodType<string | readonly string[]>;
const path = parsedBy(parsePath);
const fields = listOf(path).max(LIMITS.fields, `may have ${LIMITS.fields} paths`);
const labels = parsedBy((selector) => {
  if (selector.length > LIMITS.expressionLength)
    throw new UsageError(`it may have ${LIMITS.expressionLength} characters`);
  return LabelSelector.parse(selector, LEGAL_LABELS);
}, 'must be a label selector, as text such as "tier=gold"');

export const JOIN_OPTIONS = {
  /** The kind to join, such as `v1/Node`; or several, of which the first is the default. */
  from: option(kinds, "list KIND", "the kind to join; or several, of which the first is the default"),
  /** The path of the joined object's name, such as `spec.nodeName`. With `[]` in it, the join is a list. */
  name: option(path, "word PATH", "the path of the joined object's name; with [] in it, the join is a list"),
  /** The path of a reference that has `name`, and perhaps `kind` and `group`. With `[]` in it, the join is a list. */
  ref: option(path, "word PATH", "the path of a reference that has name, and perhaps kind and group"),
  /** Joins the object's owner of that kind, by its UID. */
  owner: option(yesOrNo, "toggle", "join the object's owner of that kind, by its UID"),
  /** The paths to keep; the whole object by default. Required to join a cluster-scoped kind to a namespaced one. */
  fields: option(fields, "list PATH", "the paths to keep; required to join a cluster-scoped kind to a namespaced one"),
  /** While the kind is not installed, nothing is joined and the topic is not stale. */
  optional: option(yesOrNo, "toggle", "while the kind is not installed, join nothing rather than be stale"),
};

/** Gives one of `name`, `ref` and `owner`. */
export interface JoinDeclaration extends OptionsOf<typeof JOIN_OPTIONS> {
  from: string | readonly string[];
}

const join = mapping(rulesOf(JOIN_OPTIONS)).superRefine(({ from, name, ref, owner }, context) => {
  if (from === undefined) context.addIssue("needs from, the kind to join");
  if ([name, ref, owner].filter(Boolean).length !== 1) context.addIssue("needs exactly one of name, ref and owner");
}) as z.ZodType<JoinDeclaration>;

const joins = named(join, { most: LIMITS.joins, what: "joins" }, (name) =>
  JOIN_NAME.test(name) ? undefined : "a join's name is up to 63 letters, digits, - and _, with a letter first",
);

export const TOPIC_OPTIONS = {
  /** The kind, such as `apps/v1/Deployment`, or a name that kubectl takes. */
  from: option(kind, "word KIND", "the kind, such as apps/v1/Deployment, or a name that kubectl takes"),
  /** A label selector, which the API server applies. */
  labels: option(labels, "selector SELECTOR", "a label selector, which the API server applies"),
  /** A CEL expression on `self`, the whole object. Only the objects for which it is true have a record. */
  where: option(parsedBy(parseCondition), "selector CEL", "a CEL expression on self, which an object must meet"),
  /** The paths to keep, beside the identity and the labels; the whole object by default. */
  fields: option(fields, "list PATH", "the paths to keep, beside the identity and the labels; all by default"),
  /** The objects to join, each under its name in the record's `joined`. */
  join: option(joins, "named", "the objects to join, each under its name in the record's joined", {
    parts: JOIN_OPTIONS,
  }),
};

/** One declared topic. */
export interface TopicDeclaration extends OptionsOf<typeof TOPIC_OPTIONS> {
  from: string;
}

const topic = mapping(rulesOf(TOPIC_OPTIONS)).superRefine(({ from, join = {} }, context) => {
  if (from === undefined) return context.addIssue("needs from, the kind to serve");
  if (context.issues.length > 0) return;
  const isNamespaced = (kindName: string): boolean | undefined => builtInKind(parseKindName(kindName))?.isNamespaced;
  for (const [name, each] of Object.entries(join)) {
    const message = scopeProblem(isNamespaced(from), [each.from].flat().map(isNamespaced), each);
    if (message !== undefined) context.addIssue({ code: "custom", message, path: ["join", name] });
  }
}) as z.ZodType<TopicDeclaration>;

/** Says why a join cannot work, given which kinds are namespaced as far as that is known. */
export function scopeProblem(
  main: boolean | undefined,
  joined: readonly (boolean | undefined)[],
  { fields }: JoinDeclaration,
): string | undefined {
  if (main === false && joined.includes(true)) {
    return "joins a namespaced kind to a cluster-scoped one, which has no namespace to look in";
  }
  if (main !== true || !joined.includes(false) || fields !== undefined) return undefined;
  return "shows a cluster-scoped object to tenants, so it must list its fields";
}

export function topicNameProblem(name: string): string | undefined {
  if (isBuiltIn(name)) return `${name} is a built-in topic; declare the kind under another name`;
  return TOPIC_NAME.test(name) ? undefined : `a topic's name is ${TOPIC_NAME_RULE}`;
}

export const declareRule = named(topic, { most: LIMITS.topics, what: "topics" }, topicNameProblem);

export const kindsRule = listOf(
  parsedBy((written) => {
    const problem = topicNameProblem(expectedResource(parseKindName(written)).plural);
    if (problem !== undefined) throw new UsageError(problem);
  }),
).max(LIMITS.topics, `may have ${LIMITS.topics} kinds`);

export interface DeclaredOptions {
  kinds?: readonly string[] | undefined;
  declare?: Readonly<Record<string, TopicDeclaration>> | undefined;
}

/**
 * Every declared topic, by its name. One of `kinds` is named by its plural: the one in `plurals`, if discovery has given it.
 * Throws a UsageError if two topics would have one name.
 */
export function declaredTopics(
  { kinds = [], declare = {} }: DeclaredOptions,
  plurals: ReadonlyMap<string, string> = new Map(),
): Map<string, TopicDeclaration> {
  const topics = new Map(Object.entries(declare));
  for (const from of kinds) {
    const name = plurals.get(from) ?? expectedResource(parseKindName(from)).plural;
    const other = topics.get(name);
    const isRepeat = other && !Object.hasOwn(declare, name) && apiOf(other.from) === apiOf(from);
    const problem =
      other && !isRepeat ? `two topics would be named ${name}; declare one under another name` : topicNameProblem(name);
    if (problem !== undefined) throw new UsageError(`--kind ${from}: ${problem}`);
    if (!other) topics.set(name, { from });
  }
  if (topics.size > LIMITS.topics) throw new UsageError(`--kind and declare may give ${LIMITS.topics} topics together`);
  return topics;
}

function apiOf(from: string): string {
  return apiVersionOf(expectedResource(parseKindName(from)));
}
