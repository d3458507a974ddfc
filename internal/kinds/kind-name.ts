// How people name a kind, and which of a server's kinds that is. No I/O.
import { UsageError } from "../../api/errors.ts";
import { apiVersionOf, isObjectName, type Resource } from "../../api/kubernetes.ts";
import { nearest } from "../../api/nearest.ts";
import { CLUSTER_KINDS, NAMESPACED_KINDS } from "./built-in.ts";

const VERSION = /^v\d+(?:(?:alpha|beta)\d+)?$/;
const NAME = /^[A-Za-z](?:[-A-Za-z0-9]{0,61}[A-Za-z0-9])?$/;

/** A kind as a setting names it. */
export interface KindName {
  readonly text: string;
  /** A kind, or its plural or short name. */
  readonly name: string;
  /** Undefined if it may be in any group. */
  readonly group: string | undefined;
  /** The version to read, for as long as it is served. */
  readonly version: string | undefined;
}

/** A kind as a server's discovery describes it. */
export interface ServedKind extends Resource {
  readonly isNamespaced: boolean;
  /** Its singular and short names. */
  readonly aliases: readonly string[];
}

export const BUILT_IN_KINDS: readonly ServedKind[] = [NAMESPACED_KINDS, CLUSTER_KINDS].flatMap((table) =>
  Object.entries(table).flatMap(([apiVersion, entries]) =>
    entries.map((entry) => {
      const [kind = "", ...aliases] = entry.split(" ");
      const [version = "", group = ""] = apiVersion.split("/").reverse();
      return { group, version, kind, plural: usualPlural(kind), isNamespaced: table === NAMESPACED_KINDS, aliases };
    }),
  ),
);

/** Takes `apps/v1/Deployment` or `v1/Pod`, and what kubectl takes: `deploy`, `deployments.apps` or `Deployment.v1.apps`. */
export function parseKindName(written: string): KindName {
  const text = written.trim();
  const { name = "", group, version } = text.includes("/") ? splitAtSlashes(text) : splitAtDots(text);
  const isGroup = !group || isObjectName(group);
  const isName = NAME.test(name) && !VERSION.test(name);
  if (!isName || !isGroup || (version !== undefined && !/^[a-z][-a-z0-9]{0,62}$/.test(version))) {
    throw new UsageError(
      `${JSON.stringify(text.slice(0, 80))} is not a kind: write one such as apps/v1/Deployment, v1/Pod or certificates.cert-manager.io`,
    );
  }
  const parsed = { text, name, version, group: group === "core" ? "" : group };
  return { ...parsed, group: parsed.group ?? builtInKind(parsed)?.group };
}

function splitAtSlashes(text: string): Partial<KindName> {
  const [name, second = "", ...rest] = text.split("/").reverse();
  if (rest.length > 0) return { name, version: second, group: rest.join("/") };
  return VERSION.test(second) ? { name, version: second, group: "" } : { name, group: second };
}

function splitAtDots(text: string): Partial<KindName> {
  const [name, ...rest] = text.split(".");
  const version = VERSION.test(rest[0] ?? "") ? rest.shift() : undefined;
  return { name, version, group: rest.length > 0 || version ? rest.join(".") : undefined };
}

/** The version plays no part. Kubernetes' own kinds keep their short names where discovery has none, as on kcp. */
export function isNamedBy({ name, group }: KindName, kind: Resource & Partial<ServedKind>): boolean {
  const builtIn = BUILT_IN_KINDS.find((each) => each.group === kind.group && each.kind === kind.kind);
  const names = [kind.kind, kind.plural, ...(kind.aliases ?? []), ...(builtIn?.aliases ?? [])];
  return (group ?? kind.group) === kind.group && names.some((each) => each.toLowerCase() === name.toLowerCase());
}

export function builtInKind(name: KindName): ServedKind | undefined {
  return BUILT_IN_KINDS.find((kind) => isNamedBy(name, kind));
}

/** What discovery will most likely say. The group and the version are empty where nothing tells them. */
export function expectedResource(kindName: KindName): Resource {
  const { name, group = "", version } = kindName;
  const known = builtInKind(kindName);
  const plural = known?.plural ?? (/^[a-z].*[^s]s$/.test(name) ? name.toLowerCase() : usualPlural(name));
  return { group, version: version ?? known?.version ?? "", kind: known?.kind ?? name, plural };
}

/** The rule of Kubernetes' code generators, which nearly every CRD follows. */
export function usualPlural(kind: string): string {
  const name = kind.toLowerCase();
  if (name === "endpoints") return name;
  return /(?:s|x|ch|sh)$/.test(name) ? `${name}es` : `${name.replace(/(?<![aeiou])y$/, "ie")}s`;
}

/** Such as `apps/v1/Deployment`. */
export function kindText(resource: Resource): string {
  return `${apiVersionOf(resource)}/${resource.kind}`;
}

/** The kind that was most likely meant. Of several with one name, it prefers the one in the group that was written. */
export function nearestKind({ name, group }: KindName, kinds: readonly ServedKind[]): ServedKind | undefined {
  const byName = new Map<string, ServedKind>();
  for (const kind of kinds) {
    for (const each of [kind.kind, kind.plural]) if (!byName.has(each) || kind.group === group) byName.set(each, kind);
  }
  return byName.get(nearest(name, [...byName.keys()]) ?? "");
}
