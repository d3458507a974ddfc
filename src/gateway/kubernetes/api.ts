// /clusters/{cluster}/…: a read-only Kubernetes API, with a resource for each topic.
import type { FastifyInstance, FastifyReply } from "fastify";
import { z } from "zod";
import { StaleError } from "../../../api/errors.ts";
import { GATEWAY_API } from "../../../api/gateway.ts";
import { STALE_ADVICE } from "../../../api/status.ts";
import { checkWorkspaceName } from "../../../api/subjects.ts";
import { topicSchema } from "../../../api/topics.ts";
import { Glob, namespaceWorkspace } from "../../../api/workspaces.ts";
import { isNamespaceName } from "../../../internal/kube/paths.ts";
import type { Admitted } from "../auth/admission.ts";
import { Outlet } from "../http/outlet.ts";
import { checked, workspaceParameter } from "../http/parameters.ts";
import { Refusal } from "../http/refusal.ts";
import { Follower } from "../mirror/follower.ts";
import type { Mirror } from "../mirror/mirror.ts";
import { EVERYTHING } from "../mirror/selection.ts";
import type { Parts } from "../parts.ts";
import { FIXED_DOCUMENTS, resourceList } from "./discovery.ts";
import { API_VERSION, objectNameOf, recordNameOf } from "./objects.ts";
import { type ListOptions, listOptionsSchema, objectSelection } from "./query.ts";
import { type Representation, representationOf } from "./representations.ts";
import { beginsWithReplay, expired, sendWatch } from "./watch.ts";

/** A cluster's name may hold slashes, which kubectl does not encode, so it ends where a path of Kubernetes begins. */
const PATH = /^(?<cluster>.+?)\/(?<path>(?:apis?|version|openapi)(?:\/.*?)?)\/?$/s;
const RESOURCE_PATH = new RegExp(
  `^apis/${API_VERSION}(?:/namespaces/(?<namespace>[^/]+)(?=/))?/(?<topic>[^/]+)(?:/(?<name>[^/]+))?$`,
);

const pathSchema = z.object({ cluster: workspaceParameter, path: z.string() });
const resourceSchema = z.object({
  namespace: z.string().refine(isNamespaceName, "must be up to 63 lower-case letters, digits and hyphens").optional(),
  topic: topicSchema,
  name: z.string().optional(),
});
type Resource = z.infer<typeof resourceSchema> & { readonly cluster: string };

export function serveKubernetesApi(app: FastifyInstance, parts: Parts): void {
  app.all<{ Params: { "*": string } }>("/clusters/*", { bodyLimit: 1 << 16 }, async (request, reply) => {
    if (request.method !== "GET") {
      throw new Refusal("invalid", "this API is read-only; /v1/api takes writes", { status: 405 });
    }
    const matched = PATH.exec(request.params["*"])?.groups;
    if (!matched) throw new Refusal("not-found", `the API is under /clusters/CLUSTER/apis/${API_VERSION}`);
    const { cluster, path } = checked(pathSchema, matched);
    const named = RESOURCE_PATH.exec(path)?.groups;
    const resource = named && { ...checked(resourceSchema, named), cluster };
    const workspace = checkWorkspaceName(namespaceWorkspace(cluster, resource?.namespace));
    await parts.admission.admit(reply, workspace, async (admitted) => {
      if (!resource) return reply.send(await discover(cluster, path, parts));
      return sendResource(reply, resource, admitted, parts).catch(async (error: unknown) => {
        const isUnserved = error instanceof StaleError && error.reason === "not-served";
        throw (isUnserved && (await missingResource(resource, parts))) || error;
      });
    });
  });
}

async function discover(cluster: string, path: string, { leaders }: Parts): Promise<object> {
  const document =
    path === `apis/${API_VERSION}` ? resourceList(await leaders.topics(cluster)) : FIXED_DOCUMENTS.get(path);
  if (document) return document;
  // After a 404 for a record, kubectl asks for its namespace, and would report a second 404 in place of the first.
  const code = path.startsWith("api/v1/namespaces/") ? "forbidden" : "not-found";
  throw new Refusal(code, `the gateway serves only the group ${GATEWAY_API.group}, as in events.${GATEWAY_API.group}`);
}

async function sendResource(reply: FastifyReply, resource: Resource, admitted: Admitted, parts: Parts): Promise<void> {
  const { cluster, namespace, topic, name } = resource;
  const { query, headers } = reply.request;
  const { signal } = admitted;
  const options = checked(listOptionsSchema, query);
  const selection = objectSelection(cluster, topic, options, name);
  const representation = representationOf(headers.accept, cluster, topic, options.includeObject);
  const isWhole = namespace === undefined && name === undefined && !(await isClusterScoped(resource, parts));
  const workspace = isWhole ? new Glob(`${cluster}/*`) : namespaceWorkspace(cluster, namespace);
  const verb = options.watch ? "watch" : name === undefined ? "list" : "get";
  await admitted.require({ verb, workspace, topic, name: selection.name });

  const mirror = await mirrorOf(workspace, topic, parts, signal);
  if (options.watch) {
    const view = await mirror.open(selection, signal, { showsVersions: beginsWithReplay(options) });
    return sendWatch(reply, view, representation, options, signal);
  }
  if (name === undefined) {
    const view = await mirror.open(selection, signal, { showsVersions: true });
    const checkpoint = view.checkpoint();
    checkListable(options, checkpoint);
    const follower = new Follower(view, new Outlet(reply, "application/json", signal));
    return follower.list(representation.listHead(checkpoint), representation.listItem);
  }
  await sendObject(reply, mirror, resource, representation, signal);
}

async function sendObject(
  reply: FastifyReply,
  mirror: Mirror,
  { cluster, namespace, topic, name = "" }: Resource,
  representation: Representation,
  signal: AbortSignal,
): Promise<void> {
  const view = await mirror.open(EVERYTHING, signal, { showsVersions: true });
  const address = { workspace: namespaceWorkspace(cluster, namespace), topic, name: recordNameOf(topic, name) };
  const record = view.named(address).find((each) => objectNameOf(each) === name);
  if (!record) throw new Refusal("not-found", `${topic}.${GATEWAY_API.group} ${JSON.stringify(name)} not found`);
  await reply.type("application/json").send(representation.single({ record, version: record.version, addedAt: 0n }));
}

/** A list is whole and current. The gateway keeps no earlier state, and gives no token to continue with. */
function checkListable(options: ListOptions, current: bigint): void {
  const { resourceVersion = current, resourceVersionMatch } = options;
  if (options.sendInitialEvents !== undefined) throw new Refusal("invalid", "sendInitialEvents: it goes with watch");
  const isOther = resourceVersionMatch === "Exact" ? resourceVersion !== current : resourceVersion > current;
  if (isOther || options.continue) throw expired();
}

/** Undefined if the resource exists, and only this workspace is not served. Clients take a 404 to mean that there is nothing. */
async function missingResource(
  { cluster, namespace, topic }: Resource,
  { leaders }: Parts,
): Promise<Refusal | undefined> {
  const info = (await leaders.topics(cluster)).find(({ name }) => name === topic);
  const resource = `${topic}.${GATEWAY_API.group}`;
  if (!info) return new Refusal("not-found", `there is no resource ${resource}: kubectl api-resources lists them`);
  const hasOtherScope = info.clusterScoped && namespace !== undefined;
  return hasOtherScope ? new Refusal("not-found", `${resource} are in no namespace`) : undefined;
}

/** Throws a StaleError while that is unknown, since the wrong guess would give an empty list. */
async function isClusterScoped({ cluster, topic }: Resource, { leaders }: Parts): Promise<boolean> {
  const info = (await leaders.topics(cluster)).find(({ name }) => name === topic);
  const { state: reason = "not-served", clusterScoped = false } = info ?? {};
  // A namespaced topic is not served in the cluster's own workspace.
  if (reason === "synced" || (info && (clusterScoped || reason === "not-served"))) return clusterScoped;
  throw new StaleError(reason, `cannot read ${topic} (${reason}): ${STALE_ADVICE[reason]}`);
}

async function mirrorOf(workspace: string | Glob, topic: string, parts: Parts, signal: AbortSignal): Promise<Mirror> {
  if (!(workspace instanceof Glob)) return parts.mirrors.use({ workspace, topic }, signal);
  const { source, claim } = (await parts.leaders.sourcesOf(workspace))[0] ?? {};
  if (source === undefined) throw new StaleError("unanswered", STALE_ADVICE.unanswered);
  if (claim?.kind === "kubernetes" && workspace.pattern !== `${claim.name}/*`) {
    throw new Refusal(
      "not-found",
      "the server's URL must end in the cluster's name; give the namespace apart, as with -n",
    );
  }
  return parts.mirrors.use({ workspace, topic, source }, signal);
}
