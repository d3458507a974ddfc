import { contractCrds, type Scope } from "../../api/crds.ts";
import { type ApiServerOptions, type LocalApiServer, startApiServer } from "../../internal/local-servers/api-server.ts";
import { type KubeAccess, KubeAdmin } from "../../internal/local-servers/kube-admin.ts";
import { kubeconfigText } from "../../internal/local-servers/kubeconfig.ts";
import { uniqueName } from "./builders.ts";
import { closedAfter, tempFile } from "./cleanup.ts";
import { eventually } from "./eventually.ts";
import { shared } from "./shared.ts";

/** `name` is the kubeconfig's context, and so the source's name. */
export type Cluster = Pick<LocalApiServer, "name" | "port" | "access" | "kubeconfig" | "admin">;

export interface PolicyRule {
  apiGroups?: readonly string[];
  resources?: readonly string[];
  resourceNames?: readonly string[];
  nonResourceURLs?: readonly string[];
  verbs: readonly string[];
}

/** One of the two API servers of the whole run, by the scope of its contract CRDs. Other tests use it meanwhile. */
export async function sharedCluster(scope: Scope = "Namespaced"): Promise<Cluster> {
  const cluster = await shared<Omit<Cluster, "admin">>(scope);
  return { ...cluster, admin: new KubeAdmin(cluster.access) };
}

/** A new namespace, by default on the shared API server. `admin` writes there, and `workspace` is its name on a bus. */
export async function freshWorkspace(on?: Cluster) {
  const cluster = on ?? (await sharedCluster());
  const namespace = uniqueName("ws");
  const admin = await cluster.admin.createNamespace(namespace);
  return { cluster, kubeconfig: cluster.kubeconfig, namespace, workspace: `${cluster.name}/${namespace}`, admin };
}

/** An API server to stop, restart or leave without CRDs. It takes seconds to start. */
export async function privateCluster(options: ApiServerOptions & { crds?: Scope | "none" } = {}) {
  const { crds = "Namespaced" } = options;
  const server = closedAfter(await startApiServer(options));
  if (crds !== "none") await Promise.all(contractCrds(crds).map((crd) => server.admin.installCrd(crd)));
  return server;
}

/** The path of a new kubeconfig with these contexts. The first is the current one. */
export function kubeconfigFile(contexts: Record<string, KubeAccess>): Promise<string> {
  return tempFile("kubeconfig", kubeconfigText(contexts));
}

/** A new ServiceAccount with just these rules: everywhere, or in `namespace` only. They are in force on return. */
export async function serviceAccount(cluster: Cluster, rules: readonly PolicyRule[], namespace?: string) {
  const { admin } = cluster;
  const name = uniqueName("account");
  const home = namespace ?? "default";
  const apiGroup = "rbac.authorization.k8s.io";
  const kind = namespace ? "Role" : "ClusterRole";
  const role = { apiVersion: `${apiGroup}/v1`, kind, metadata: { name, namespace } };

  await admin.in(home).create({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name } });
  await admin.create({
    ...role,
    kind: `${kind}Binding`,
    roleRef: { apiGroup, kind, name },
    subjects: [{ kind: "ServiceAccount", name, namespace: home }],
  });

  /** The authorizer reads a cache. A rule that exists in this version of the role alone shows when it has caught up. */
  async function setRules(next: readonly PolicyRule[]): Promise<void> {
    const marker = uniqueName("marker");
    await admin.apply({ ...role, rules: [...next, { apiGroups: [marker], resources: [marker], verbs: ["get"] }] });
    const spec = {
      user: `system:serviceaccount:${home}:${name}`,
      resourceAttributes: { group: marker, resource: marker, verb: "get", namespace },
    };
    const reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    type Review = { status: { allowed: boolean } };
    await eventually(async () => (await admin.request<Review>("POST", reviews, { spec })).status.allowed);
  }

  async function newToken(): Promise<string> {
    const path = `/api/v1/namespaces/${home}/serviceaccounts/${name}/token`;
    return (await admin.request<{ status: { token: string } }>("POST", path, { spec: {} })).status.token;
  }

  await setRules(rules);
  const access = { ...cluster.access, token: await newToken() };
  return { name, access, kubeconfig: await kubeconfigFile({ [cluster.name]: access }), setRules, newToken };
}
