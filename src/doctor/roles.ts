// The least RBAC for some settings. It asks no cluster, so that the chart can derive the same.
import type { V1PolicyRule, V1Role } from "@kubernetes/client-node";
import { CACHE_INDICES } from "../../api/cache.ts";
import { UsageError } from "../../api/errors.ts";
import { BUILT_IN_KINDS, builtInKind, kindText, nearestKind } from "../../internal/kinds/kind-name.ts";
import { resourceName } from "../../internal/kube/paths.ts";
import type { BusOptions } from "../settings/options.ts";
import { type Need, needsOf } from "./needs.ts";

/** The UID of this namespace tells one cluster from another. */
const IDENTITY: V1PolicyRule = {
  apiGroups: [""],
  resources: ["namespaces"],
  resourceNames: ["kube-system"],
  verbs: ["get"],
};

/** What a gateway needs for `--auth kubernetes`. No Role can grant these. */
export const REVIEW_RULES: readonly V1PolicyRule[] = [
  { apiGroups: ["authentication.k8s.io"], resources: ["tokenreviews"], verbs: ["create"] },
  { apiGroups: ["authorization.k8s.io"], resources: ["subjectaccessreviews"], verbs: ["create"] },
];

/** A ClusterRole that also holds `moreRules`, and a Role in each of `namespaces`. `warn` is told of each guess. */
export function rolesOf(
  options: BusOptions,
  name: string,
  warn: (guess: string) => void,
  moreRules: readonly V1PolicyRule[] = [],
): V1Role[] {
  const { namespaces = [] } = options;
  const needs = needsOf(options);
  for (const need of needs) checkKind(need, namespaces.length > 0, warn);
  const role = (rules: V1PolicyRule[], namespace?: string): V1Role => ({
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: namespace === undefined ? "ClusterRole" : "Role",
    metadata: { name, namespace },
    rules,
  });
  const clusterWide = needs.filter((need) => namespaces.length === 0 || (isClusterScoped(need) && need.isInherited));
  const namespaced = needs.filter((need) => !isClusterScoped(need)).flatMap(rulesOf);
  return [
    role([...clusterWide.flatMap(rulesOf), IDENTITY, ...moreRules]),
    ...namespaces.map((each) => role(namespaced, each)),
  ];
}

function checkKind(need: Need, hasNamespaces: boolean, warn: (guess: string) => void): void {
  const { kind, resource, isInherited, isOnlyInherited } = need;
  if (kind && hasNamespaces && isClusterScoped(need) && !isOnlyInherited)
    warn(`${kind.text} is cluster-scoped, so no namespace holds any: drop --namespaces to serve it`);
  if (!kind || builtInKind(kind)) return;
  const meant = nearestKind(kind, BUILT_IN_KINDS);
  if (kind.group === undefined) {
    const hint = meant ? `did you mean ${kindText(meant)}? If not, ` : "";
    throw new UsageError(
      `${kind.text} is not one of Kubernetes' own kinds: ${hint}write its group, as in ${resource.plural}.example.com`,
    );
  }
  // The group of a custom kind always has a dot.
  if (meant?.group === kind.group || !kind.group.includes("."))
    warn(`${kind.text} is not one of Kubernetes' own kinds${meant ? `: did you mean ${kindText(meant)}?` : ""}`);
  else if (resource.plural !== kind.name)
    warn(`${kind.text} is taken to be ${resourceName(resource)}; if its plural is another, write that`);
  if (hasNamespaces && isInherited)
    warn(`${kind.text} is taken to be namespaced; if it is not, grant it in the ClusterRole`);
}

function isClusterScoped({ kind, resource }: Need): boolean {
  return kind ? builtInKind(kind)?.isNamespaced === false : resource === CACHE_INDICES;
}

function rulesOf({ resource: { group, plural }, verbs, statusVerbs }: Need): V1PolicyRule[] {
  return [
    { apiGroups: [group], resources: [plural], verbs: [...verbs] },
    { apiGroups: [group], resources: [`${plural}/status`], verbs: [...statusVerbs] },
  ].filter((rule) => rule.verbs.length > 0);
}
