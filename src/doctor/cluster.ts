import pMap from "p-map";
import { z } from "zod";
import { ContractBusError, messageOf } from "../../api/errors.ts";
import type { Resource } from "../../api/kubernetes.ts";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { settledWithin } from "../../internal/async/index.ts";
import { ApiError } from "../../internal/kube/api-error.ts";
import { Discovery, type Scope } from "../../internal/kube/discovery.ts";
import { healthAfter, listNotFound, notInstalled, Unready } from "../../internal/kube/failures.ts";
import type { ApiClient } from "../../internal/kube/http/api-client.ts";
import { KindFinder } from "../../internal/kube/kind-finder.ts";
import { collectionPath, resourceName } from "../../internal/kube/paths.ts";
import { HELD_WATCH_MS, HELD_WATCH_WARNING, ListWatch } from "../../internal/kube/watch/list-watch.ts";
import { DEFAULTS } from "../settings/options.ts";
import { type Access, checkAccess } from "./access.ts";
import type { Findings } from "./findings.ts";
import type { Need } from "./needs.ts";

const CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const READS_AT_ONCE = 8;

const crdSchema = z.object({
  spec: z.object({ versions: z.array(z.object({ name: z.string(), served: z.boolean() })) }),
});

/** Checks that a Kubernetes cluster has each kind, in a scope that fits, grants each verb, and lets it be read. */
export async function examineCluster(
  client: ApiClient,
  namespaces: readonly string[] | undefined,
  needs: readonly Need[],
  findings: Findings,
): Promise<void> {
  for (const warning of client.warnings) findings.add("warning", "kubeconfig", warning);
  const discovery = new Discovery(client);
  const finder = new KindFinder(discovery);
  const contractScopes = new Set<Scope>();
  for (const expected of needs) {
    const need = await resolved(expected, finder, findings);
    if (!need) continue;
    const { resource, optional, standalone, isOnlyInherited } = need;
    const name = `${resourceName(resource)} ${resource.version}`;
    const served = await findings.attempt("kind", () => discovery.find(resource));
    if (!served) continue;
    const { scope, otherVersions } = served;
    if (scope === undefined) {
      findings.add(optional ? "warning" : "failed", "kind", await whyUnserved(client, need, otherVersions));
    } else if (scope === "cluster" && namespaces && !isOnlyInherited) {
      const detail = `${name} is cluster-scoped, so no namespace holds any: drop --namespaces to serve it`;
      findings.add(standalone ? "warning" : "failed", "kind", detail);
    } else {
      if (resource.group === CONTRACT_EVENTS.group && !need.kind) contractScopes.add(scope);
      findings.add("ok", "kind", `${name}, ${scope === "cluster" ? "cluster-scoped" : scope}`);
      const where = scope === "cluster" ? undefined : namespaces;
      if ((await mayBeGranted(client, need, where, findings)) && need.verbs.includes("list")) {
        await checkReading(client, resource, where, findings);
      }
    }
  }
  if (contractScopes.size > 1) {
    const detail =
      "events and contracts differ in scope, so no workspace holds both: install both from one file of deploy/crds";
    findings.add("failed", "kind", detail);
  }
}

/** Gives the need with the resource that its kind is in this cluster, or reports that there is none. */
async function resolved(need: Need, finder: KindFinder, findings: Findings): Promise<Need | undefined> {
  try {
    return need.kind ? { ...need, resource: await finder.find(need.kind) } : need;
  } catch (error) {
    findings.add(need.optional && error instanceof Unready ? "warning" : "failed", "kind", messageOf(error));
    return undefined;
  }
}

/** Discovery omits a CRD that serves no version, so this reads the CRD itself if the user may. */
async function whyUnserved(client: ApiClient, need: Need, otherVersions: readonly string[]): Promise<string> {
  const { resource } = need;
  if (otherVersions.length > 0) return notInstalled(resource, otherVersions).message;
  const name = resourceName(resource);
  const crd = crdSchema.safeParse(await client.request(CRDS, { segments: [name] }).catch(() => undefined)).data;
  if (!crd) return `${name} ${resource.version} is not installed: ${installAdvice(need)}`;
  return crd.spec.versions.some(({ name, served }) => served && name === resource.version)
    ? `the CRD ${name} exists, but is not established: \`kubectl describe crd ${name}\` says why`
    : `the CRD ${name} exists, but does not serve ${resource.version}: give that version \`served: true\``;
}

/** The bus itself makes no access review, so a review that the server or a proxy refuses is only a warning. */
async function mayBeGranted(
  client: ApiClient,
  need: Need,
  namespaces: readonly string[] | undefined,
  findings: Findings,
): Promise<boolean> {
  const remedy = namespaces ? "grant that in a Role there" : "grant that in a ClusterRole, or give --namespaces";
  try {
    findings.add("ok", "RBAC", await checkAccess(client, accessesOf(need, namespaces), remedy));
    return true;
  } catch (error) {
    const isUnknown = error instanceof ApiError;
    if (isUnknown) findings.add("warning", "RBAC", `cannot ask what is granted: ${error.message}`);
    else findings.add("failed", "RBAC", messageOf(error));
    return isUnknown;
  }
}

/** A grant does not show that a list works: a conversion webhook, a proxy or a request limit may still refuse it. */
async function checkReading(
  client: ApiClient,
  resource: Resource,
  namespaces: readonly string[] | undefined,
  findings: Findings,
): Promise<void> {
  const read = (namespace: string | undefined): Promise<string> => tryReading(client, resource, namespace);
  const outcomes = await findings.attempt("read", () =>
    pMap(namespaces ?? [undefined], read, { concurrency: READS_AT_ONCE }),
  );
  if (outcomes?.includes("held")) findings.add("warning", "read", HELD_WATCH_WARNING);
  else if (outcomes) findings.add("ok", "read", `listed and watched ${resourceName(resource)}`);
}

/** Lists one page, and opens a watch. */
async function tryReading(
  client: ApiClient,
  resource: Resource,
  namespace: string | undefined,
): Promise<"open" | "held"> {
  const selection = { client, path: collectionPath(resource, namespace), query: { resource } };
  const requests = new ListWatch(selection, DEFAULTS.watchTimeoutMs);
  const done = new AbortController();
  let verb: "list" | "watch" = "list";
  try {
    for await (const { version } of requests.list(done.signal)) {
      verb = "watch";
      const { accepted } = await requests.start(version, done.signal);
      if (!(await settledWithin(HELD_WATCH_MS, accepted))) return "held";
      await accepted;
      break;
    }
    return "open";
  } catch (error) {
    const health = healthAfter(error, verb, resource);
    throw new ContractBusError((health.reason === "not-installed" ? listNotFound(resource) : health).detail);
  } finally {
    done.abort();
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
