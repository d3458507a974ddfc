import type { Resource } from "../../../api/kubernetes.ts";
import type { Health } from "../../runtime/source.ts";
import type { ApiClient } from "../http/api-client.ts";
import type { Metadata } from "../watch/list-watch.ts";

// kcp also serves bindings as v1alpha2, but only since 0.28, and the fields read here are the same in both.
const APIS = { group: "apis.kcp.io", version: "v1alpha1" };
export const API_BINDINGS: Resource = { ...APIS, plural: "apibindings", kind: "APIBinding" };
export const ENDPOINT_SLICES: Resource = { ...APIS, plural: "apiexportendpointslices", kind: "APIExportEndpointSlice" };
export const LOGICAL_CLUSTERS: Resource = {
  group: "core.kcp.io",
  version: "v1alpha1",
  plural: "logicalclusters",
  kind: "LogicalCluster",
};

/** Appended to an endpoint's URL, this reads from every workspace of that shard that binds the export. It cannot write. */
export const ALL_CLUSTERS = "/clusters/*";

const CLUSTER_ID = /^[a-z0-9][a-z0-9:-]{0,127}$/;

/** Given a client of one workspace, returns a client of kcp itself, under which `/clusters/PATH` is any workspace. */
export function outsideWorkspace(client: ApiClient): ApiClient {
  return client.at(client.server.replace(/\/clusters\/[^/]+$/, ""));
}

type Annotated = Pick<Metadata, "annotations">;

/** The id of the logical cluster that holds an object, if it is safe in a URL. kcp sets it on every object. */
export function clusterOf({ annotations }: Annotated): string | undefined {
  const id = annotations?.["kcp.io/cluster"];
  return typeof id === "string" && CLUSTER_ID.test(id) ? id : undefined;
}

/** The workspace's path, which kcp sets on logical clusters, and since 0.30 on bindings. */
export function pathOf({ annotations }: Annotated): string | undefined {
  const path = annotations?.["kcp.io/path"];
  return typeof path === "string" && path !== "" ? path : undefined;
}

/** kcp's refusals name the kind that was asked for, though the grant that is missing is on the export. */
export function withRbacRemedy<Given extends Health>(health: Given): Given {
  if (health.ready || health.reason !== "forbidden") return health;
  return { ...health, detail: `${health.detail}; on kcp, apply deploy/kcp/rbac-read.yaml in the export's workspace` };
}
