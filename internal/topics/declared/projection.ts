import { groupOf, identityOf, objectIdentitySchema } from "../../../api/kubernetes.ts";
import { statusDueInMs } from "../../../api/pending-status.ts";
import { expectedResource, parseKindName } from "../../kinds/kind-name.ts";
import { CompositeJson } from "../../runtime/composite-json.ts";
import type { Input, JoinedReference, Projection, RecordContent } from "../../runtime/projection.ts";
import { type Json, SharedJson } from "../../runtime/shared-json.ts";
import type { Query } from "../../runtime/source.ts";
import { isSameButForTrace } from "../json-text.ts";
import { type LookUp, referenceJoin } from "../reference-join.ts";
import { parseCondition } from "./condition.ts";
import {
  type DeclaredOptions,
  declaredTopics,
  type JoinDeclaration,
  scopeProblem,
  type TopicDeclaration,
} from "./declaration.ts";
import { hasList, keysOf, parsePath } from "./paths.ts";
import { type HeldTarget, isMeant, type MarkedReference, referenceReader, sharedReferences } from "./references.ts";
import { checkObject, mainJson, redactor, visibleJson } from "./visible.ts";

/** The input of a declared topic's own objects. A join's inputs have a space in their names, so none has this one. */
export const MAIN_INPUT = "object";

export interface HeldObject {
  readonly uid: string;
  readonly json: string;
  readonly isNamespaced: boolean;
  readonly references: readonly MarkedReference[];
}

/** An object for which `where` is false is held as this, so that `explain` can say so. */
const EXCLUDED = "where";
type Main = HeldObject | typeof EXCLUDED;

interface DeclaredJoin {
  readonly name: string;
  readonly declaration: JoinDeclaration;
  /** The kind of each input. */
  readonly kinds: ReadonlyMap<string, string>;
  readonly isList: boolean;
}

/** One record for each object of a kind, with the objects that it refers to. The declaration must have been checked. */
export function declaredProjection(topic: string, declaration: TopicDeclaration): Projection {
  const joins = Object.entries(declaration.join ?? {}).map(([name, join]): DeclaredJoin => {
    const kinds = new Map([join.from].flat().map((kind) => [`${name} ${kind}`, kind]));
    const path = join.name ?? join.ref;
    return { name, declaration: join, kinds, isList: path !== undefined && hasList(parsePath(path)) };
  });
  const names = joins.map(({ name }) => name);
  const targets = joins.flatMap((join) => Array.from(join.kinds, ([input, kind]) => [input, targetInput(join, kind)]));
  return {
    topic,
    inputs: { [MAIN_INPUT]: mainInput(declaration, joins), ...Object.fromEntries(targets) },
    join: referenceJoin<Main, HeldTarget>({
      main: MAIN_INPUT,
      referencesOf: (main) => (main === EXCLUDED ? [] : main.references),
      exclusionOf: (main) => (main === EXCLUDED ? EXCLUDED : undefined),
      explain: (main, lookUp) => (main === EXCLUDED ? [] : joins.flatMap((join) => explained(join, main, lookUp))),
      recordOf(name, main, lookUp): RecordContent | undefined {
        if (main === EXCLUDED) return undefined;
        const members = joins.map((join) => joinedJson(join, main, lookUp));
        const joined = members.length === 0 ? "{}" : CompositeJson.of(members, names);
        return { name, uid: main.uid, fields: { object: main.json, joined } };
      },
    }),
    redact: redactor(declaration),
    scopeProblem(isNamespaced) {
      for (const { name, declaration: join, kinds } of joins) {
        const problem = scopeProblem(isNamespaced(MAIN_INPUT), Array.from(kinds.keys(), isNamespaced), join);
        if (problem !== undefined) return `the join ${name} ${problem}`;
      }
      return undefined;
    },
  };
}

/** For use with no discovery, so a topic of `kinds` has the plural that is expected. */
export function declaredProjections(options: DeclaredOptions): Projection[] {
  return Array.from(declaredTopics(options), ([topic, declaration]) => declaredProjection(topic, declaration));
}

function kindQuery(text: string): Query {
  const kind = parseKindName(text);
  return { resource: expectedResource(kind), kind };
}

function mainInput({ from, labels, where, fields }: TopicDeclaration, joins: readonly DeclaredJoin[]): Input<Main> {
  const condition = where === undefined ? undefined : parseCondition(where);
  const jsonOf = mainJson(fields);
  const readers = joins.map(({ declaration, kinds }) => referenceReader(declaration, [...kinds.keys()]));
  const paths = [...(fields ?? []), ...joins.flatMap(({ declaration: { name, ref } }) => name ?? ref ?? [])];
  return {
    from: { ...kindQuery(from), labelSelector: labels },
    paths: [...pathKeys(paths), ...(condition?.paths ?? [])],
    heldForMs: statusDueInMs,
    read(body, before) {
      const object = checkObject(body);
      if (condition && !condition.holdsFor(object)) return EXCLUDED;
      const { uid, namespace } = object.metadata;
      const references = sharedReferences(readers.flatMap((read) => read(object)));
      const json = jsonOf(object);
      const isSame =
        typeof before === "object" && before.references === references && isSameButForTrace(before.json, json);
      return isSame ? before : { uid, json, isNamespaced: Boolean(namespace), references };
    },
  };
}

function targetInput({ name, declaration: { fields, optional } }: DeclaredJoin, kind: string): Input<HeldTarget> {
  const jsonOf = visibleJson(fields);
  const hold = ({ apiVersion, kind, metadata }: ReturnType<typeof identityOf>, json: string): HeldTarget => ({
    uid: metadata.uid,
    kind,
    group: groupOf(apiVersion),
    isNamespaced: Boolean(metadata.namespace),
    json: new SharedJson(json),
  });
  return {
    from: { ...kindQuery(kind), isInherited: fields !== undefined },
    joinedAs: name,
    optional,
    paths: pathKeys(fields ?? []),
    read(body, before) {
      const object = checkObject(body);
      const json = jsonOf(object);
      return before && isSameButForTrace(String(before.json), json) ? before : hold(object, json);
    },
    // `null` means that no such object exists, so one that was never readable is joined as its identity alone.
    salvage(body, lastGood) {
      const { data } = objectIdentitySchema.safeParse(body);
      return lastGood ?? (data && hold(data, JSON.stringify(identityOf(data))));
    },
  };
}

function pathKeys(paths: readonly string[]): string[][] {
  return paths.map((path) => keysOf(parsePath(path)));
}

function joinedJson({ kinds, isList }: DeclaredJoin, main: HeldObject, lookUp: LookUp<HeldTarget>): Json {
  const found = new Set<Json>();
  for (const reference of main.references) {
    const target = kinds.has(reference.input) ? targetOf(reference, main, lookUp) : undefined;
    if (target && !isList) return target.json;
    if (target) found.add(target.json);
  }
  if (!isList) return "null";
  return found.size === 0 ? "[]" : CompositeJson.of([...found]);
}

function explained(
  { name: join, kinds }: DeclaredJoin,
  main: HeldObject,
  lookUp: LookUp<HeldTarget>,
): JoinedReference[] {
  const exists = new Map<string, boolean>();
  for (const reference of main.references.filter(({ input }) => kinds.has(input))) {
    exists.set(reference.name, exists.get(reference.name) || targetOf(reference, main, lookUp) !== undefined);
  }
  return exists.size === 0
    ? [{ join, exists: false }]
    : Array.from(exists, ([name, exists]) => ({ join, name, exists }));
}

/** A kcp workspace's name can look like a namespace's, so the objects themselves must show that they are in one cluster. */
function targetOf(reference: MarkedReference, main: HeldObject, lookUp: LookUp<HeldTarget>): HeldTarget | undefined {
  const inherited = main.isNamespaced ? lookUp(reference, true) : undefined;
  const target = inherited?.isNamespaced === false ? inherited : lookUp(reference);
  return target && isMeant(reference, target) ? target : undefined;
}
