import PQueue from "p-queue";
import { z } from "zod";
import { ContractBusError } from "../../api/errors.ts";
import { ApiError } from "../../internal/kube/api-error.ts";
import type { ApiClient } from "../../internal/kube/http/api-client.ts";

const REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const REVIEWS_AT_ONCE = 8;

const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

export interface Access {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
  readonly name?: string;
  /** Undefined for all of them. */
  readonly namespace?: string;
}

/** Asks the server about each, which stores nothing. Says what is allowed, or throws with what is not. */
export async function checkAccess(client: ApiClient, wanted: readonly Access[], remedy: string): Promise<string> {
  const isAllowed = async (resourceAttributes: Access): Promise<boolean> => {
    const body = {
      apiVersion: "authorization.k8s.io/v1",
      kind: "SelfSubjectAccessReview",
      spec: { resourceAttributes },
    };
    const review = reviewSchema.safeParse(await client.request(REVIEWS, { method: "POST", body })).data;
    if (!review) throw new ApiError("the reply to an access review holds no verdict", {});
    return review.status.allowed;
  };
  const pool = new PQueue({ concurrency: REVIEWS_AT_ONCE });
  const answers = await pool.addAll(wanted.map((access) => () => isAllowed(access))).finally(() => pool.clear());
  const denied = wanted.filter((_, index) => !answers[index]);
  if (denied.length > 0) throw new ContractBusError(`may not ${summaryOf(denied)}: ${remedy}`);
  return `may ${summaryOf(wanted)}`;
}

/** `list, watch pods in team-a; patch pods/status in team-a`, say. */
function summaryOf(accesses: readonly Access[]): string {
  const verbsByTarget = new Map<string, string[]>();
  for (const { verb, group, resource, subresource, name, namespace } of accesses) {
    const kind = [[resource, group].filter(Boolean).join("."), subresource].filter(Boolean).join("/");
    const target = [kind, name, namespace && `in ${namespace}`].filter(Boolean).join(" ");
    verbsByTarget.set(target, [...(verbsByTarget.get(target) ?? []), verb]);
  }
  return Array.from(verbsByTarget, ([target, verbs]) => `${verbs.join(", ")} ${target}`).join("; ");
}
