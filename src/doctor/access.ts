import type { AuthorizationV1Api, V1ResourceAttributes } from "@kubernetes/client-node";
import pMap from "p-map";
import { z } from "zod";
import { ContractBusError } from "../../api/errors.ts";
import { ApiError } from "../../internal/kube/api-error.ts";
import type { ApiClient } from "../../internal/kube/http/api-client.ts";

const REVIEWS_AT_ONCE = 8;

const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

/** Without a namespace, it means every namespace. */
export type Access = Readonly<V1ResourceAttributes & { verb: string; group: string; resource: string }>;

/** Asks the server about each access, which stores nothing. Returns a summary, or throws one of what is denied. */
export async function checkAccess(client: ApiClient, wanted: readonly Access[], remedy: string): Promise<string> {
  const api = await authorizationApi(client);
  const isAllowed = async (resourceAttributes: Access): Promise<boolean> => {
    const body = {
      apiVersion: "authorization.k8s.io/v1",
      kind: "SelfSubjectAccessReview",
      spec: { resourceAttributes },
    };
    const review = reviewSchema.safeParse(await api.createSelfSubjectAccessReview({ body })).data;
    if (!review) throw new ApiError("the reply to an access review holds no verdict", {});
    return review.status.allowed;
  };
  const answers = await pMap(wanted, isAllowed, { concurrency: REVIEWS_AT_ONCE });
  const denied = wanted.filter((_, index) => !answers[index]);
  if (denied.length > 0) throw new ContractBusError(`may not ${summaryOf(denied)}: ${remedy}`);
  return `may ${summaryOf(wanted)}`;
}

/** The generated API sends through `client`, so it has the bus's credentials, proxy, deadlines and errors. */
async function authorizationApi(client: ApiClient): Promise<AuthorizationV1Api> {
  const k8s = await import("@kubernetes/client-node");
  const httpApi = k8s.wrapHttpLibrary({
    async send(request) {
      const body: unknown = JSON.parse(String(request.getBody()));
      const reply = await client.request(new URL(request.getUrl()).pathname, { method: "POST", body });
      const text = async () => JSON.stringify(reply);
      const binary = async () => Buffer.from(await text());
      return new k8s.ResponseContext(200, { "content-type": "application/json" }, { text, binary });
    },
  });
  // Only the path of each URL is used. The client adds its server's address, with any prefix.
  const baseServer = new k8s.ServerConfiguration(new URL(client.server).origin, {});
  return new k8s.AuthorizationV1Api(k8s.createConfiguration({ baseServer, httpApi }));
}

/** For example: `list, watch pods in team-a; patch pods/status in team-a`. */
function summaryOf(accesses: readonly Access[]): string {
  const verbsByTarget = new Map<string, string[]>();
  for (const { verb, group, resource, subresource, name, namespace } of accesses) {
    const kind = [[resource, group].filter(Boolean).join("."), subresource].filter(Boolean).join("/");
    const target = [kind, name, namespace && `in ${namespace}`].filter(Boolean).join(" ");
    verbsByTarget.set(target, [...(verbsByTarget.get(target) ?? []), verb]);
  }
  return Array.from(verbsByTarget, ([target, verbs]) => `${verbs.join(", ")} ${target}`).join("; ");
}
