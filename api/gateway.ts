// The gateway's own HTTP API. The requests that it relays keep the schemas that they have on NATS.
import * as z from "zod";
import { COMMAND_ERROR_CODES } from "./errors.ts";
import { LEADER_REASONS } from "./status.ts";

/** What the gateway's Kubernetes API serves, and what RBAC names. */
export const GATEWAY_API = { group: "contractbus", version: "v1" } as const;

export const GATEWAY_LIMITS = {
  /** The requests that one caller may have open, unless `--max-streams` says otherwise. */
  streams: 2_000,
  connections: 50_000,
  /** Bodies of more than 16 KiB that one address may be sending at once. */
  largeBodies: 64,
  /** The time to send a whole request. */
  requestMs: 10_000,
  /** A caller that takes none of its data for so long is cut off. */
  stalledMs: 30_000,
  /** A stream that was idle for all of such a time is written to, which keeps proxies from closing it. */
  heartbeatMs: 15_000,
  /** How long a verdict on a token is kept, and how often an open stream is checked again. */
  reviewMs: 10_000,
  /** How long a workspace's topic is kept after its last caller has left. */
  lingerMs: 30_000,
  /** How long a request waits for the state to be known. */
  syncMs: 10_000,
} as const;

export const gatewayErrorSchema = z.object({
  error: z.object({
    code: z.enum(COMMAND_ERROR_CODES),
    message: z.string(),
    reason: z
      .enum([...LEADER_REASONS, "unanswered"])
      .optional()
      .describe(
        "Why the state is unknown. With unanswered, 503 says that no leader got the request, and 504 that one may have.",
      ),
  }),
});

/** The reply of `/v1/workspaces` and of `/v1/sources`. */
export const namesSchema = z.object({ items: z.array(z.string()) });

const signInSchema = z.object({
  auth: z.enum(["none", "tokens", "kubernetes"]).describe("Any but `none` needs a token."),
  needsCluster: z
    .boolean()
    .describe("Whether `/v1/caller` and `/v1/workspaces` need `?cluster=`: the cluster or kcp workspace of the token."),
});
/** How to sign in. It is the same for every caller. */
export type SignIn = z.infer<typeof signInSchema>;

/** The reply of `GET /v1/caller` to a caller that is let in. */
export const callerSchema = signInSchema.extend({
  name: z.string().optional().describe("Who the token is. Absent with `none`."),
  overview: z
    .boolean()
    .optional()
    .describe("Whether the caller is an operator, of some source or of all. Absent while that cannot be known."),
  sources: z
    .array(z.string())
    .optional()
    .describe("Those whose `report` and `groups` the caller may ask for. Absent while the gateway cannot reach NATS."),
});
export type CallerReply = z.infer<typeof callerSchema>;

/** A refusal of `GET /v1/caller`: 401 if the token is missing or wrong, and 400 if it lacks the cluster that it needs. */
export const callerRefusalSchema = gatewayErrorSchema.extend(signInSchema.shape);
