import pMap from "p-map";
import { isNamedBy, type KindName, kindText, nearestKind, type ServedKind } from "../kinds/kind-name.ts";
import type { ApiGroup, Discovery } from "./discovery.ts";
import { printable, Unready } from "./failures.ts";

/** Reading every group costs a request for each. While the list of groups stays the same, it is done only this often. */
const CATALOG_TTL_MS = 20_000;
const GROUPS_AT_ONCE = 8;

interface Catalog {
  readonly groups: string;
  readonly readAt: number;
  readonly kinds: Promise<ServedKind[]>;
}

/** Finds the kind that a setting names, in one server's discovery. */
export class KindFinder {
  readonly #discovery: Discovery;
  /** By the name as it was written. A name keeps its group, whatever CRD of the same name comes later. */
  readonly #groups = new Map<string, string>();
  #catalog: Catalog | undefined;

  constructor(discovery: Discovery) {
    this.#discovery = discovery;
  }

  /** Gives the version that was asked for if it is served, or else the preferred one. Throws an Unready if there is none. */
  async find(name: KindName): Promise<ServedKind> {
    const group = name.group ?? this.#groups.get(name.text) ?? (await this.#findGroup(name));
    const named = (kinds: readonly ServedKind[]): ServedKind | undefined => kinds.find((kind) => isNamedBy(name, kind));
    const wanted = name.version && named(await this.#discovery.kindsIn(group, name.version));
    if (wanted) return wanted;
    const groups = await this.#discovery.groups();
    for (const version of groups.find((each) => each.name === group)?.versions ?? []) {
      const found = named(await this.#discovery.listedKindsIn(group, version));
      if (found) return found;
    }
    throw absence(name, await this.#allKinds(groups));
  }

  async #findGroup(name: KindName): Promise<string> {
    const kinds = await this.#allKinds(await this.#discovery.groups());
    const [found, other] = new Map(
      kinds.filter((kind) => isNamedBy(name, kind)).map((kind) => [kind.group, kind]),
    ).values();
    if (!found) throw absence(name, kinds);
    if (other) {
      const both = printable(`${kindText(found)} or ${kindText(other)}`);
      throw new Unready("not-installed", `${name.text} could be ${both}; write which`);
    }
    this.#groups.set(name.text, found.group);
    return found.group;
  }

  /** Leaves out a group that fails, as that of a metrics server often does. */
  #allKinds(groups: readonly ApiGroup[]): Promise<ServedKind[]> {
    const key = JSON.stringify(groups);
    if (this.#catalog?.groups !== key || performance.now() > this.#catalog.readAt + CATALOG_TTL_MS) {
      const versions = groups.flatMap(({ name, versions }) => versions.map((version) => [name, version] as const));
      const read = ([group, version]: readonly [string, string]): Promise<ServedKind[]> =>
        this.#discovery.kindsIn(group, version).catch(() => []);
      const kinds = pMap(versions, read, { concurrency: GROUPS_AT_ONCE }).then((lists) => lists.flat());
      this.#catalog = { groups: key, readAt: performance.now(), kinds };
    }
    return this.#catalog.kinds;
  }
}

function absence(name: KindName, kinds: readonly ServedKind[]): Unready {
  // The catalog may still have the very kind whose CRD has just gone.
  const meant = nearestKind(
    name,
    kinds.filter((kind) => !isNamedBy(name, kind)),
  );
  const hint = meant ? `, or did you mean ${printable(kindText(meant))}?` : "";
  return new Unready("not-installed", `no kind ${name.text} can be watched; waiting for its CRD to be applied${hint}`);
}
