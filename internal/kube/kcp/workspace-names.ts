import type { Scope } from "../discovery.ts";
import { isNamespaceName } from "../paths.ts";

/** Where a workspace's objects are: the name of its tenant, and the namespace within that tenant, if any. */
export interface Location {
  readonly tenant: string;
  readonly namespace?: string;
}

/** The path of a home workspace holds a user's name as it is, slashes included. No other path has a slash. */
const HOME_PATH = /^(?:[^/]*:)?user:/;

/**
 * Reads a workspace's name, less any alias, without knowing the scope of its kinds. Undefined unless the tenant is a path
 * that kcp accepts in a URL, and the name can be read in just one way.
 */
export function locateByName(name: string): Location | undefined {
  const location = locate(name, name.includes("/") ? "namespaced" : "cluster");
  const isAmbiguous = name.startsWith("user:") && name.includes("/");
  // Each part of a path has the form of a namespace's name.
  return !isAmbiguous && location?.tenant.split(":").every(isNamespaceName) ? location : undefined;
}

/** Undefined if a kind of this scope cannot exist in a workspace of this name. */
export function locate(workspace: string, scope: Scope): Location | undefined {
  if (scope === "cluster")
    return !workspace.includes("/") || HOME_PATH.test(workspace) ? { tenant: workspace } : undefined;
  const slash = workspace.lastIndexOf("/");
  const namespace = workspace.slice(slash + 1);
  return slash > 0 && isNamespaceName(namespace) ? { tenant: workspace.slice(0, slash), namespace } : undefined;
}

/** The names that the workspace's tenant could have, whatever the kind's scope. */
export function tenantNames(workspace: string): string[] {
  return [locate(workspace, "cluster"), locate(workspace, "namespaced")].flatMap((location) => location?.tenant ?? []);
}
