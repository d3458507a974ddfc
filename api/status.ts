import * as z from "zod";

export const LEADER_REASONS = [
  "starting",
  "source-down",
  "forbidden",
  "not-installed",
  "repairing",
  "not-served",
] as const;

/** Why a leader does not vouch for a workspace's topic. */
export type LeaderReason = (typeof LEADER_REASONS)[number];

/** Why a subscriber's state may be out of date. */
export type StaleReason = LeaderReason | "unanswered";

export const statusReplySchema = z.discriminatedUnion("synced", [
  z.object({ synced: z.literal(true), epoch: z.string() }),
  z.object({
    synced: z.literal(false),
    reason: z.enum(LEADER_REASONS),
    detail: z
      .string()
      .optional()
      .describe("What NATS refuses the bus, or the quota that the workspace is past; and the remedy."),
  }),
]);
export type StatusReply = z.infer<typeof statusReplySchema>;

/** The most workspaces that one request may ask about. Even the longest names then stay far below the usual `max_payload`. */
export const MAX_SCOPE_QUESTION = 200;

/** With this body, a request for a source's status asks instead which of these workspaces it does not serve. */
export const scopeRequestSchema = z.object({ workspaces: z.array(z.string()).max(MAX_SCOPE_QUESTION) });

/** A bus of release 0.1.0 answers with its status instead, which is read as serving every workspace. */
export const scopeReplySchema = z.object({
  unserved: z.array(z.string()).default([]),
  stored: z.array(z.string()).default([]).describe("Those of the unserved whose records have not been forgotten."),
});

export const STATUS_HEADERS = {
  /** In a reply: the leader's term. */
  term: "Contractbus-Term",
  /** In a synced reply: the stream sequence up to which the leader has checked every message. */
  sequence: "Contractbus-Sequence",
  /** In a request: the filter of the subscriber's consumer. Sending it asks the leader for `last`. */
  filter: "Contractbus-Filter",
  /** In a reply: the sequence of that filter's last message, which a replica may not have yet. It is 0 without replicas. */
  last: "Contractbus-Last",
  /** In a request: the node of a NATS cluster that the consumer is on. `last` then waits until that node is checked. */
  node: "Contractbus-Node",
  /** In a request, `wanted`: the subscriber is about to replay. In the reply, `now` or `later`. */
  turn: "Contractbus-Turn",
  /** In every reply but those of release 0.1.0: this bus hands out the work of groups. */
  work: "Contractbus-Work",
} as const;

/** `source` is set on subscriptions across workspaces, where each source has a status of its own. */
export type Status =
  | { readonly type: "synced"; readonly source?: string }
  | {
      readonly type: "stale";
      readonly reason: StaleReason;
      readonly source?: string;
      /** The cause and the remedy, where that is a refusal by NATS or the workspace's quota. The wording may change. */
      readonly detail?: string;
      /** Waiting cannot help: NATS does not permit the reading, or the connection is closed for good. */
      readonly permanent?: true;
    };

/** What each reason means, and what to do about it. */
export const STALE_ADVICE: Readonly<Record<StaleReason, string>> = {
  starting: "the bus is still listing and storing it",
  "source-down": "the bus cannot reach its API server, or is turned away by it; `contractbus status` gives the cause",
  forbidden:
    "the API server refuses the bus, or NATS this user; check the bus's RBAC, and the user's permissions and inbox prefix",
  "not-installed": "its CRD is not installed on the cluster, or does not serve the version that the bus reads",
  repairing: "the bus is repairing the stream",
  "not-served": "the bus does not serve it; check the workspace's name, --topics and --workspaces",
  unanswered:
    "no bus answered; check that `contractbus serve` runs, the workspace's name, and --bus; behind a leaf node, --js-domain too; in a NATS account of its own, the imports",
};
