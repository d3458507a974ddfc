// The join behind `events`, `contracts` and every declared topic: one record for each main object, with the objects that
// it refers to by name. An index of those references makes a change cost only the records that it reaches.
import { idOfName, nameOfId } from "../../api/addresses.ts";
import type { ClusterObjects, Join, JoinedReference, Projection, RecordContent } from "../runtime/projection.ts";
import type { SharedJson } from "../runtime/shared-json.ts";

/** Names an object of another input, which need not exist. */
export interface Reference {
  readonly input: string;
  readonly name: string;
}

/** What an input holds of an object that is referred to. `json` must stay the same object for as long as its text does. */
export interface Target {
  readonly json: SharedJson;
}

/** Gives the object of the main object's own workspace, or with `inCluster` that of the cluster around it. */
export type LookUp<Held> = (reference: Reference, inCluster?: boolean) => Held | undefined;

export interface JoinRules<Main, Held extends Target> {
  /** The input whose objects the records are of. */
  readonly main: string;
  /** It must name every object that `recordOf` looks up. */
  referencesOf?(main: Main): readonly Reference[];
  /** Undefined for an object that `exclusionOf` gives a reason for. */
  recordOf(name: string, main: Main, lookUp: LookUp<Held>): RecordContent | undefined;
  exclusionOf?(main: Main): string | undefined;
  explain?(main: Main, lookUp: LookUp<Held>): JoinedReference[];
}

const NONE: readonly never[] = [];

export function referenceJoin<Main, Held extends Target>(rules: JoinRules<Main, Held>): Projection["join"] {
  return (tables, cluster) => {
    const mains = tables[rules.main] as ReadonlyMap<string, Main>;
    const index = new ReferenceIndex(cluster);
    const referencesOf = (main: unknown): readonly Reference[] =>
      (main === undefined ? undefined : rules.referencesOf?.(main as Main)) ?? NONE;
    const lookUp: LookUp<Held> = ({ input, name }, inCluster) =>
      (inCluster ? cluster?.get(input, name) : tables[input]?.get(name)) as Held | undefined;

    const changed: Record<string, Join<Record<string, unknown>>["changed"][string]> = {};
    for (const input of Object.keys(tables)) {
      changed[input] = (name, before, after) =>
        (before as Held | undefined)?.json === (after as Held | undefined)?.json ? NONE : index.idsOf(input, name);
    }
    changed[rules.main] = (name, before, after) => {
      const id = idOfName(name);
      index.replace(id, referencesOf(before), referencesOf(after));
      return [id];
    };
    return {
      changed,
      record(id) {
        const name = nameOfId(id);
        const main = mains.get(name);
        return main === undefined ? undefined : rules.recordOf(name, main, lookUp);
      },
      references(name) {
        const main = mains.get(name);
        return (main === undefined ? undefined : rules.explain?.(main, lookUp)) ?? NONE;
      },
      *exclusions() {
        for (const [name, main] of rules.exclusionOf ? mains : NONE) {
          const reason = rules.exclusionOf?.(main);
          if (reason !== undefined) yield [name, reason];
        }
      },
    };
  };
}

/** Which records of one workspace refer to each object. */
class ReferenceIndex {
  /** By input, and then by the object's name. Often only one record refers to an object, and a Set takes 150 bytes. */
  readonly #ids = new Map<string, Map<string, string | Set<string>>>();
  readonly #cluster: ClusterObjects | undefined;

  constructor(cluster: ClusterObjects | undefined) {
    this.#cluster = cluster;
  }

  idsOf(input: string, name: string): Iterable<string> {
    const ids = this.#ids.get(input)?.get(name) ?? NONE;
    return typeof ids === "string" ? [ids] : ids;
  }

  replace(id: string, before: readonly Reference[], after: readonly Reference[]): void {
    const isKept = ({ input, name }: Reference, at: number): boolean =>
      input === after[at]?.input && name === after[at].name;
    if (before.length === after.length && before.every(isKept)) return;
    for (const reference of before) this.#delete(reference, id);
    for (const reference of after) this.#add(reference, id);
  }

  #add({ input, name }: Reference, id: string): void {
    const byName = this.#ids.get(input) ?? new Map<string, string | Set<string>>();
    const ids = byName.get(name);
    if (ids === undefined) this.#cluster?.follow(input, name);
    byName.set(name, ids === undefined ? id : (typeof ids === "string" ? new Set([ids]) : ids).add(id));
    this.#ids.set(input, byName);
  }

  #delete({ input, name }: Reference, id: string): void {
    const byName = this.#ids.get(input);
    const ids = byName?.get(name);
    const wasLast = typeof ids === "string" ? ids === id : ids?.delete(id) && ids.size === 0;
    if (!wasLast) return;
    byName?.delete(name);
    this.#cluster?.unfollow(input, name);
  }
}
