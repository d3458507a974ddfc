// What a client asks before it reads: the server's version, its groups and their resources.
import { StaleError } from "../../../api/errors.ts";
import { GATEWAY_API } from "../../../api/gateway.ts";
import type { TopicInfo } from "../../../api/operations.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import { API_VERSION, kindOf } from "./objects.ts";

const VERSION = { groupVersion: API_VERSION, version: GATEWAY_API.version };
const GROUP = { name: GATEWAY_API.group, versions: [VERSION], preferredVersion: VERSION };

/** The release of Kubernetes whose list and watch the gateway follows. Some clients refuse a version that lacks a field. */
const SERVER_VERSION = {
  ...Object.fromEntries(
    ["gitCommit", "gitTreeState", "buildDate", "goVersion", "compiler", "platform"].map((field) => [field, ""]),
  ),
  major: "1",
  minor: "35",
  gitVersion: "v1.35.0+contractbus",
};

/** The documents that are the same for every cluster, by path. */
export const FIXED_DOCUMENTS: ReadonlyMap<string, object> = new Map(
  Object.entries({
    version: SERVER_VERSION,
    api: { kind: "APIVersions", versions: [], serverAddressByClientCIDRs: [] },
    "api/v1": { kind: "APIResourceList", groupVersion: "v1", resources: [] },
    apis: { kind: "APIGroupList", apiVersion: "v1", groups: [GROUP] },
    [`apis/${GATEWAY_API.group}`]: { kind: "APIGroup", apiVersion: "v1", ...GROUP },
  }),
);

/** kubectl keeps this for hours, so it is refused while the scope of a topic may still be unknown. */
export function resourceList(topics: readonly TopicInfo[]): object {
  if (topics.some(({ state }) => state === "starting")) {
    throw new StaleError("starting", `cannot list the topics (starting): ${STALE_ADVICE.starting}`);
  }
  const resources = topics.map(({ name, clusterScoped }) => ({
    name,
    singularName: kindOf(name).toLowerCase(),
    namespaced: !clusterScoped,
    kind: kindOf(name),
    verbs: ["get", "list", "watch"],
  }));
  return { kind: "APIResourceList", apiVersion: "v1", groupVersion: API_VERSION, resources };
}
