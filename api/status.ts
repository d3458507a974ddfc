import { z } from "zod";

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
  z.object({ synced: z.literal(false), reason: z.enum(LEADER_REASONS) }),
]);
export type StatusReply = z.infer<typeof statusReplySchema>;

export const STATUS_HEADERS = {
  /** In a reply: the leader's term. */
  term: "Contractbus-Term",
  /** In a synced reply: the stream sequence up to which the leader has checked every message. */
  sequence: "Contractbus-Sequence",
  /** In a request: the filter of the subscriber's consumer, which asks for `last`. */
  filter: "Contractbus-Filter",
  /** In a reply: the sequence of that filter's last message, which a replica may not have yet. 0 with no replicas. */
  last: "Contractbus-Last",
  /** In a request: the node of a NATS cluster that the consumer is on. `last` then waits until that node is checked. */
  node: "Contractbus-Node",
  /** In a request, `wanted`: the subscriber is about to replay. In the reply, `now` or `later`. */
  turn: "Contractbus-Turn",
} as const;

/** `source` is set on subscriptions across workspaces, where each source has a status of its own. */
export type Status =
  | { readonly type: "synced"; readonly source?: string }
  | { readonly type: "stale"; readonly reason: StaleReason; readonly source?: string };

/** What each reason means, and what to do about it. */
export const STALE_ADVICE: Readonly<Record<StaleReason, string>> = {
  starting: "the bus is still listing and storing it",
  "source-down": "the bus cannot reach its API server",
  forbidden:
    "the API server refuses the bus, or NATS this user; check the bus's RBAC, and the user's permissions and inbox prefix",
  "not-installed": "its CRD is not installed on the cluster",
  repairing: "the bus is repairing the stream",
  "not-served": "the bus does not serve it; check the workspace's name, --topics and --workspaces",
  unanswered: "no bus answered; check that `contractbus serve` runs, the workspace's name, and --bus",
};
