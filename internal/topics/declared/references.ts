// Reads which objects a join refers to, and decides whether an object of that name is the one that was meant.
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { type AnyObject, groupOf } from "../../../api/kubernetes.ts";
import type { Reference, Target } from "../reference-join.ts";
import type { JoinDeclaration } from "./declaration.ts";
import { DECLARATION_LIMITS } from "./limits.ts";
import { type Path, parsePath, pathText, valuesAt } from "./paths.ts";

const part = z.string().nullish();
/** APIs spell the group in three ways. An empty one is the core group. */
const refSchema = z.object({
  name: part,
  namespace: part,
  uid: part,
  kind: part,
  group: part,
  apiGroup: part,
  apiVersion: part,
});

/** What an object must have, beside its name, to be the one that is referred to. */
interface Marks {
  readonly uid?: string | undefined;
  readonly kind?: string | undefined;
  readonly group?: string | undefined;
}

export interface MarkedReference extends Reference, Marks {}

export interface HeldTarget extends Target, Required<Marks> {
  readonly isNamespaced: boolean;
}

/** By their JSON, of which it holds so many characters. */
const recent = new LRUCache<string, readonly MarkedReference[]>({
  maxSize: 2 ** 20,
  sizeCalculation: (_, json) => json.length,
});

/** Gives an equal list. Objects that refer to the same objects, as the pods of one node do, mostly get the same list. */
export function sharedReferences(references: readonly MarkedReference[]): readonly MarkedReference[] {
  const json = JSON.stringify(references);
  const known = recent.get(json);
  if (known) return known;
  // The copy has no spare room, which a list that has grown does.
  const copy = references.slice();
  recent.set(json, copy);
  return copy;
}

export function isMeant({ uid, kind, group }: Marks, target: HeldTarget): boolean {
  return (
    (uid ?? target.uid) === target.uid &&
    (kind ?? target.kind) === target.kind &&
    (group ?? target.group) === target.group
  );
}

/**
 * Makes a function that gives an object's references, the best first. `inputs` has one input for each kind of the join.
 * It throws if the path leads to the wrong type, or to more than a join may have.
 */
export function referenceReader(
  { name, ref }: JoinDeclaration,
  inputs: readonly string[],
): (object: AnyObject) => MarkedReference[] {
  const path = parsePath(name ?? ref ?? "metadata.ownerReferences[]");
  const read = name !== undefined ? byName : ref !== undefined ? byRef : byOwner;
  return (object) => {
    const values = [...new Set(valuesAt(object, path))];
    const most = DECLARATION_LIMITS.listLength;
    if (values.length > most) throw new RangeError(`${pathText(path)} refers to more than ${most} objects`);
    if (read === byOwner)
      values.sort((a, b) => Number(Object(b).controller === true) - Number(Object(a).controller === true));
    return values.flatMap((value) => read(value, inputs, path, object));
  };
}

type Read = (value: unknown, inputs: readonly string[], path: Path, object: AnyObject) => MarkedReference[];

const byName: Read = (name, inputs, path) => {
  if (typeof name !== "string") throw new TypeError(`${pathText(path)} is not a name; for a reference, use ref`);
  return name === "" ? [] : inputs.map((input) => ({ input, name }));
};

const byRef: Read = (value, inputs, path, { metadata }) => {
  const ref = refSchema.safeParse(value).data;
  if (!ref) throw new TypeError(`${pathText(path)} is not a reference; for a name alone, use name`);
  const { name, namespace, apiVersion } = ref;
  // An object of that name in this namespace would be the wrong one.
  if (!name || (namespace && namespace !== metadata.namespace)) return [];
  const group = ref.group ?? ref.apiGroup ?? (apiVersion ? groupOf(apiVersion) : undefined);
  const marks = { uid: ref.uid || undefined, kind: ref.kind || undefined, group: group === "core" ? "" : group };
  return inputs.slice(0, marks.kind ? undefined : 1).map((input) => ({ input, name, ...marks }));
};

const byOwner: Read = (owner, inputs) => {
  const { name, uid } = owner as NonNullable<AnyObject["metadata"]["ownerReferences"]>[number];
  return inputs.map((input) => ({ input, name, uid }));
};
