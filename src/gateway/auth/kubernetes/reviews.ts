import type { V1SubjectAccessReviewSpec } from "@kubernetes/client-node";
import { z } from "zod";
import { CommandError, messageOf } from "../../../../api/errors.ts";
import { RateLimit } from "../../../../internal/async/index.ts";
import { ApiError, statusOf } from "../../../../internal/kube/api-error.ts";
import type { ApiClient } from "../../../../internal/kube/http/api-client.ts";
import { authenticationApi, authorizationApi } from "../../../../internal/kube/http/generated-api.ts";
import { mayPass } from "../../../../internal/kube/http/retries.ts";
import { outsideWorkspace } from "../../../../internal/kube/kcp/kcp-api.ts";
import { FailureLog, type Metric, type Telemetry } from "../../../../internal/runtime/telemetry.ts";
import type { SourceServer } from "../../../server/sources.ts";
import type { Place } from "./place.ts";

const REVIEW_DEADLINE_MS = 5_000;

const REVIEWS: Metric = {
  name: "contractbus_gateway_reviews_total",
  help: "Reviews that the gateway sent to an API server, by kind and result.",
};

const GRANT = "grant the gateway's user create on tokenreviews and subjectaccessreviews";

const userSchema = z.object({
  username: z.string().min(1),
  uid: z.string().optional(),
  groups: z.array(z.string()).optional(),
  extra: z.record(z.string(), z.array(z.string())).optional(),
});
export type User = z.infer<typeof userSchema>;

const tokenReviewSchema = z.object({
  status: z.union([
    z.object({ authenticated: z.literal(true), user: userSchema, audiences: z.array(z.string()).optional() }),
    z.object({ authenticated: z.literal(false).optional() }),
  ]),
});
const accessReviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

export type Attributes = Pick<V1SubjectAccessReviewSpec, "resourceAttributes" | "nonResourceAttributes">;

type Kind = "token" | "access";

/** Sends reviews to one source's API server, with the gateway's own credential. A failure is logged, and rejects. */
export class Reviews {
  readonly #client: ApiClient;
  readonly #telemetry: Telemetry;
  readonly #failures: Readonly<Record<Kind, FailureLog>>;
  /** A caller chooses the kcp workspace, and so could fill the log with refusals. */
  readonly #refusalWarnings = new RateLimit({ burst: 1, perSecond: 1 / 60 });
  #isClosed = false;

  constructor({ client, telemetry }: SourceServer) {
    this.#client = client;
    this.#telemetry = telemetry;
    this.#failures = {
      token: new FailureLog(telemetry.log, "reviewing a caller's token"),
      access: new FailureLog(telemetry.log, "reviewing a caller's access"),
    };
    // An alert on a rate misses the first failure of a series that did not exist before.
    for (const kind of ["token", "access"]) telemetry.counter(REVIEWS, { kind, result: "failed" });
  }

  /** Undefined if the token is unknown, or is not meant for the audience. */
  userOf(place: Place, token: string, audience: string | undefined): Promise<User | undefined> {
    return this.#send("token", place, async (client, signal) => {
      const spec = { token, audiences: audience === undefined ? undefined : [audience] };
      const body = { apiVersion: "authentication.k8s.io/v1", kind: "TokenReview", spec };
      const status = statusIn(tokenReviewSchema, await authenticationApi(client, signal).createTokenReview({ body }));
      if (!status.authenticated) return undefined;
      // An authenticator that knows nothing of audiences accepts the token and names none.
      return audience === undefined || status.audiences?.includes(audience) ? status.user : undefined;
    });
  }

  async allows(place: Place, { username, ...identity }: User, attributes: Attributes): Promise<boolean> {
    const isAllowed = await this.#send("access", place, async (client, signal) => {
      const spec = { user: username, ...identity, ...attributes };
      const body = { apiVersion: "authorization.k8s.io/v1", kind: "SubjectAccessReview", spec };
      const review = await authorizationApi(client, signal).createSubjectAccessReview({ body });
      return statusIn(accessReviewSchema, review).allowed;
    });
    return isAllowed ?? false;
  }

  close(): void {
    this.#isClosed = true;
    this.#client.close();
  }

  async #send<Verdict>(
    kind: Kind,
    { path, cluster }: Place,
    review: (client: ApiClient, signal: AbortSignal) => Promise<Verdict>,
  ): Promise<Verdict | undefined> {
    const client =
      path === undefined ? this.#client : this.#client.at(`${outsideWorkspace(this.#client).server}/clusters/${path}`);
    const count = (result: string) => this.#telemetry.counter(REVIEWS, { kind, result })();
    const deadline = AbortSignal.timeout(REVIEW_DEADLINE_MS);
    try {
      const verdict = await review(client, deadline).catch((error: unknown) => {
        // A server may close a pooled connection just as it is taken. A review stores nothing, so it is safe to repeat.
        if (error instanceof ApiError && error.status === undefined && mayPass(error)) return review(client, deadline);
        throw error;
      });
      this.#failures[kind].clear();
      count(verdict ? "allowed" : "refused");
      return verdict;
    } catch (error) {
      // kcp gives one answer for a workspace that does not exist and for one that the gateway may not enter.
      if (path !== undefined && [403, 404].includes(statusOf(error))) {
        count("refused");
        this.#warnOfRefusal(cluster);
        return undefined;
      }
      count("failed");
      if (!this.#isClosed) this.#failures[kind].report(causeOf(error, deadline));
      throw new CommandError("unavailable", "the access review failed; the gateway's log has the cause");
    }
  }

  #warnOfRefusal(workspace: string): void {
    if (!this.#refusalWarnings.admits("")) return;
    this.#telemetry.log.warn(
      { workspace },
      `kcp refuses a review, so the caller is refused; if the workspace exists, ${GRANT} there, and access`,
    );
  }
}

function statusIn<Status>(schema: z.ZodType<{ status: Status }>, reply: unknown): Status {
  const review = schema.safeParse(reply).data;
  if (review) return review.status;
  throw new ApiError("the reply holds no verdict", { remedy: "check the server's address, and any proxy in between" });
}

/** A refusal's own text is left out, since a proxy's may quote the request, which holds the caller's token. */
function causeOf(error: unknown, deadline: AbortSignal): string {
  if (deadline.aborted) {
    return `no verdict came within ${REVIEW_DEADLINE_MS / 1000} s; check the health of the API server, and the way to it`;
  }
  if (!(error instanceof ApiError) || error.status === undefined || error.status === 401) return messageOf(error);
  const remedy = error.remedy ?? (error.status === 403 ? GRANT : "check the server's address");
  return `the API server answered ${error.status}; ${remedy}`;
}
