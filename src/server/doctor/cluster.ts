import { CONTRACT_EVENTS } from "../../../api/resources.ts";
import type { ApiClient } from "../../../internal/kube/api-client.ts";
import { Discovery, type Scope } from "../../../internal/kube/discovery.ts";
import { resourceName } from "../../../internal/kube/paths.ts";
import { type Access, checkAccess } from "./access.ts";
import type { Findings } from "./findings.ts";
import type { Need } from "./needs.ts";

/** Checks that a Kubernetes cluster has each kind, in a scope that fits, and grants each verb. */
export async function examineCluster(
  client: ApiClient,
  namespaces: readonly string[] | undefined,
  needs: readonly Need[],
  findings: Findings,
): Promise<void> {
  const discovery = new Discovery(client);
  const contractScopes = new Set<Scope>();
  for (const need of needs) {
    const { resource, optional, standalone } = need;
    const name = `${resourceName(resource)} ${resource.version}`;
    const scope = await findings.attempt("kind", async () => (await discovery.scopeOf(resource)) ?? "absent");
    if (scope === undefined) continue;
    if (scope === "absent") {
      findings.add(optional ? "warning" : "failed", "kind", `${name} is not installed: ${installAdvice(need)}`);
    } else if (scope === "cluster" && namespaces) {
      const detail = `${name} is cluster-scoped, so no namespace holds any: drop --namespaces to serve it`;
      findings.add(standalone ? "warning" : "failed", "kind", detail);
    } else {
      if (resource.group === CONTRACT_EVENTS.group) contractScopes.add(scope);
      findings.add("ok", "kind", `${name}, ${scope === "cluster" ? "cluster-scoped" : scope}`);
      const remedy = namespaces ? "grant that in a Role there" : "grant that in a ClusterRole, or give --namespaces";
      await findings.check("RBAC", () => checkAccess(client, accessesOf(need, namespaces), remedy));
    }
  }
  if (contractScopes.size > 1) {
    const detail =
      "events and contracts differ in scope, so no workspace holds both: install both from one file of deploy/crds";
    findings.add("failed", "kind", detail);
  }
}

function installAdvice({ resource, optional }: Need): string {
  if (resource.group === CONTRACT_EVENTS.group) return "apply cluster-scoped.yaml or namespaced.yaml of deploy/crds";
  return optional ? "the bus works without it; install its CRD to use it" : "install its CRD, or turn its topic off";
}

function accessesOf({ resource, verbs, statusVerbs }: Need, namespaces: readonly string[] | undefined): Access[] {
  return (namespaces ?? [undefined]).flatMap((namespace) => {
    const target = { group: resource.group, resource: resource.plural, namespace };
    return [
      ...verbs.map((verb) => ({ verb, ...target })),
      ...statusVerbs.map((verb) => ({ verb, ...target, subresource: "status" })),
    ];
  });
}
