import type { V1ResourceAttributes } from "@kubernetes/client-node";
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
  const { authorizationApi } = await import("../../internal/kube/http/generated-api.ts");
  const api = authorizationApi(client);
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
