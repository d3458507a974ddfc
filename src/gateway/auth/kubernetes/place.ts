import { type Claim, claimCovers, type Glob, isGlob } from "../../../../api/workspaces.ts";
import { locateByName } from "../../../../internal/kube/kcp/workspace-names.ts";
import { isNamespaceName } from "../../../../internal/kube/paths.ts";

/** Whose RBAC decides about a workspace. */
export interface Place {
  /** The cluster or the kcp workspace, as the bus names it. */
  readonly cluster: string;
  /** On kcp, the workspace's path without the alias. It is safe in a URL. */
  readonly path?: string;
  /** Undefined for the whole cluster, which includes every namespace. */
  readonly namespace?: string | undefined;
}

/** Undefined if the claim does not cover the workspace, if its name is malformed, or if a glob could reach further. */
export function placeOf(claim: Claim, workspace: string | Glob): Place | undefined {
  const text = typeof workspace === "string" ? workspace : workspace.pattern;
  if (typeof workspace === "string" || !isGlob(text)) return placeOfName(claim, text);
  // Only the text before the first star binds a glob, and the bus may have sources that this gateway does not know.
  const fixed = text.slice(0, text.indexOf("*"));
  const oneNamespace = placeOfName(claim, `${fixed.slice(0, fixed.lastIndexOf("/") + 1)}any`);
  return oneNamespace?.namespace === undefined ? undefined : { ...oneNamespace, namespace: undefined };
}

function placeOfName(claim: Claim, workspace: string): Place | undefined {
  if (!claimCovers(claim, workspace)) return undefined;
  if (claim.kind === "kubernetes") {
    if (workspace === claim.name) return { cluster: claim.name };
    const namespace = workspace.slice(claim.name.length + 1);
    return isNamespaceName(namespace) ? { cluster: claim.name, namespace } : undefined;
  }
  const prefix = claim.alias === undefined ? "" : `${claim.alias}:`;
  const location = locateByName(workspace.slice(prefix.length));
  return location && { cluster: prefix + location.tenant, path: location.tenant, namespace: location.namespace };
}
