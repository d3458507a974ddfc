// What a record refers to, and where the console shows each of those. No I/O.
import { idOfName } from "../../../../api/addresses.ts";
import { groupOf, isObjectName } from "../../../../api/kubernetes.ts";
import type { TopicInfo } from "../../../../api/operations.ts";
import { type AnyData, isBuiltIn } from "../../../../api/topics.ts";
import { objectsOf } from "../../data/objects.ts";
import { type Place, placeOfRecord } from "../../place.ts";

export interface Relation {
  readonly role: string;
  readonly name: string;
  readonly kind?: string;
  /** Absent if no topic that the caller may read has such objects. */
  readonly to?: Place | undefined;
  readonly isMissing?: boolean;
}

/** Their records stand for pods and other objects, but are named and selected in ways of their own. */
const DERIVED = ["workers", "engines"];

export function relationsOf(topic: string, data: AnyData, topics: readonly TopicInfo[]): Relation[] {
  if (data.gone) return [];
  const { workspace } = data;
  const serves = (wanted: string): boolean => topics.some(({ name }) => name === wanted);
  const relation = (role: string, apiVersion: string, kind: string, name: string): Relation => {
    const home = topics.find((each) => !DERIVED.includes(each.name) && each.kinds.some(isKind(apiVersion, kind)));
    const where = home?.clusterScoped ? workspace.replace(/\/.*/s, "") : workspace;
    const id = home?.name === "cache" ? `${kind}/${name}` : idOfName(name);
    return { role, kind, name, to: home && placeOfRecord(where, home.name, id) };
  };
  const eventsOf = (role: string, contract: string): Relation[] =>
    serves("events")
      ? [{ role, name: `All of ${contract}`, to: { view: "workspace", workspace, topic: "events", contract } }]
      : [];

  const [main, ...joined] = objectsOf(data);
  const relations: Relation[] = [];
  if ("contractName" in data && isObjectName(data.contractName.trim())) {
    const name = data.contractName.trim();
    const to = serves("contracts") ? placeOfRecord(workspace, "contracts", name) : undefined;
    relations.push({ role: "Contract", name, to, isMissing: !data.contract }, ...eventsOf("Events", name));
  }
  if (topic === "contracts") relations.push(...eventsOf("Events", data.name));
  if ("worker" in data) relations.push(relation("Pod", "v1", "Pod", data.worker.pod));
  if ("engine" in data)
    relations.push(relation("Pod", "v1", "Pod", "pod" in data.engine ? data.engine.pod : data.name));
  for (const { join = "", resource } of isBuiltIn(topic) ? [] : joined) {
    relations.push(
      resource
        ? relation(join, resource.apiVersion, resource.kind, resource.metadata.name)
        : { role: join, name: "Nothing is joined" },
    );
  }
  for (const { apiVersion, kind, name } of main?.resource?.metadata.ownerReferences ?? []) {
    relations.push(relation("Owner", apiVersion, kind, name));
  }
  return relations;
}

/** A topic may read another version of the kind. Its kinds are written like `apps/v1/Deployment`. */
function isKind(apiVersion: string, kind: string): (text: string) => boolean {
  return (text) => text.endsWith(`/${kind}`) && groupOf(text.slice(0, -kind.length - 1)) === groupOf(apiVersion);
}
