import type { Resource } from "../../api/kubernetes.ts";

export type GroupVersion = Pick<Resource, "group" | "version">;

/** The names may be a server's, so they are escaped. */
export function groupPath({ group, version }: GroupVersion): string {
  return `${group === "" ? "/api" : `/apis/${encodeURIComponent(group)}`}/${encodeURIComponent(version)}`;
}

/** Without a namespace, the path covers the objects of every namespace. */
export function collectionPath(resource: Resource, namespace?: string): string {
  const within = namespace === undefined ? "" : `/namespaces/${encodeURIComponent(namespace)}`;
  return `${groupPath(resource)}${within}/${resource.plural}`;
}

/** Names a resource as kubectl does: `pods`, or `contractevents.socialweb.computer`. */
export function resourceName({ group, plural }: Resource): string {
  return group === "" ? plural : `${plural}.${group}`;
}

export function isNamespaceName(text: string): boolean {
  return /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/.test(text);
}
