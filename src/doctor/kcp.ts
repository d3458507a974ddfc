import { z } from "zod";
import { ContractBusError, messageOf } from "../../api/errors.ts";
import type { Resource } from "../../api/kubernetes.ts";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { deferred, settledWithin } from "../../internal/async/index.ts";
import { Discovery } from "../../internal/kube/discovery.ts";
import { printable } from "../../internal/kube/failures.ts";
import type { ApiClient } from "../../internal/kube/http/api-client.ts";
import { ENDPOINT_SLICES } from "../../internal/kube/kcp/kcp-api.ts";
import { collectionPath, resourceName } from "../../internal/kube/paths.ts";
import type { Query, Source } from "../../internal/runtime/source.ts";
import { checkAccess } from "./access.ts";
import type { Findings } from "./findings.ts";
import type { Need } from "./needs.ts";

const LIST_TIMEOUT_MS = 30_000;

const statusSchema = z.object({ endpoints: z.array(z.unknown()).nullish(), shardSelector: z.string().nullish() });
const slicesSchema = z.object({ items: z.array(z.object({ status: statusSchema.nullish() })) });

/** Checks the export's slice and the grants on it, and then lists each kind through its endpoints as the bus would. */
export async function examineKcp(
  { source, client }: { readonly source: Source; readonly client: ApiClient },
  name: string,
  needs: readonly Need[],
  findings: Findings,
): Promise<void> {
  const isKcp = await findings.check("kcp", async () => {
    if (await new Discovery(client).scopeOf(ENDPOINT_SLICES)) return "the context points at a workspace";
    throw new ContractBusError("this is no kcp workspace: point the context at the export's, or drop --kcp-export");
  });
  if (!isKcp) return;

  const served = needs.filter(({ resource, kind }) => kind || resource.group === CONTRACT_EVENTS.group);
  const contentVerbs = new Set(["get", ...served.flatMap(({ verbs }) => verbs)]);
  const { group } = ENDPOINT_SLICES;
  const wanted = [
    ...["list", "watch"].map((verb) => ({ verb, group, resource: ENDPOINT_SLICES.plural, name })),
    ...[...contentVerbs].map((verb) => ({ verb, group, resource: "apiexports", subresource: "content", name })),
  ];
  const remedy = "apply rbac-read.yaml of deploy/kcp in the export's workspace, and rbac-write.yaml for writes";
  if (!(await findings.check("RBAC", () => checkAccess(client, wanted, remedy)))) return;

  const status = await findings.attempt("slice", () => readSliceStatus(client, name));
  if (status === undefined) return;
  if (status.shardSelector) {
    const shards = `the shards that match ${printable(status.shardSelector)}`;
    findings.add("warning", "slice", `${name} has a Partition, so only workspaces on ${shards} are served`);
  }
  const endpoints = status.endpoints?.length ?? 0;
  if (endpoints === 0) {
    // A slice that kcp finds invalid has no endpoints either. In that case the watch fails, and says why.
    if (!(await findings.attempt("slice", () => tryListing(source, { resource: CONTRACT_EVENTS })))) return;
    findings.add("warning", "slice", `${name} lists no endpoint, so nothing is served: bind the export in a workspace`);
    return;
  }
  findings.add("ok", "slice", `${name} lists ${endpoints} endpoint${endpoints === 1 ? "" : "s"}`);
  for (const { resource, kind, optional } of served) {
    await tryListing(source, { resource, kind }).then(
      (detail) => findings.add("ok", "kind", detail),
      (error) => findings.add(optional ? "warning" : "failed", "kind", messageOf(error)),
    );
  }
}

async function readSliceStatus(client: ApiClient, name: string): Promise<z.infer<typeof statusSchema>> {
  const query = { fieldSelector: `metadata.name=${name}` };
  const [slice] = slicesSchema.parse(await client.request(collectionPath(ENDPOINT_SLICES), { query })).items;
  if (slice) return slice.status ?? {};
  throw new ContractBusError(
    `there is no APIExportEndpointSlice ${name}: check --kcp-export, and that the context points at the export's workspace`,
  );
}

async function tryListing(source: Source, query: Query): Promise<string> {
  let { resource } = query;
  const decided = deferred<void>();
  const healthChanged = (): void => {
    const health = watch.health();
    if (health.ready || health.reason !== "starting") decided.resolve();
  };
  const found = (kind: Resource): void => {
    resource = kind;
  };
  const watch = source.watch(query, { changed: () => {}, healthChanged, found });
  await settledWithin(LIST_TIMEOUT_MS, decided.promise);
  const health = watch.health();
  watch.stop();
  if (!health.ready) throw new ContractBusError(health.detail);
  return `${resourceName(resource)} ${resource.version}, listed on every endpoint`;
}
