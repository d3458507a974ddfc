// Work: one repeated request, in which a group's member reports what it has finished and asks the leader for more.

import * as z from "zod";
import { LEADER_REASONS } from "./status.ts";
import { type AnyChange, formatOf } from "./topics.ts";
import { traceparentSchema } from "./traces.ts";
import { requestObject } from "./unknown-keys.ts";
import { DEFAULT_WAIT_MS, MAX_WAIT_MS, selectionShape, workspacesSchema } from "./watch.ts";

/** How long a member may be silent before it loses its records. */
export const MEMBER_TIMEOUT = { leastMs: 1_000, defaultMs: 10_000, mostMs: 600_000 } as const;

/** Each limit holds for one workspace. All the groups on a glob count as one more workspace of each source. */
export const WORK_LIMITS = {
  /** The size of a request's JSON. */
  requestBytes: 512 * 1024,
  /** Requests that are held at once. */
  waiting: 10_000,
  /** The bytes of those requests, and of the replies that are on their way to NATS. */
  waitingBytes: 16 * 2 ** 20,
  /** So many requests may come at once, and then so many a second. */
  burst: 20_000,
  perSecond: 10_000,
  groups: 1_000,
  members: 5_000,
  /** The records that one member holds, and that all members hold together. */
  concurrency: 1_000,
  held: 50_000,
  /** The records whose attempts and last error the leader remembers. */
  remembered: 20_000,
  /** An error's text is cut to this length. */
  errorLength: 200,
} as const;

export const NAME_RULE = "1 to 128 characters, with no control character";
export const NAME = /^[^\p{Cc}]{1,128}$/u;
const name = z.string().regex(NAME, `must be ${NAME_RULE}`);

const resultSchema = requestObject({
  ackId: z.string().describe("Of the change that was worked on."),
  requeueAfterMs: z.number().optional().describe("Give the record again after so long, unless it changes first."),
  error: z.string().optional().describe("The attempt failed, so the record comes again after a backoff."),
  terminal: z.boolean().optional().describe("With `error`: this state of the record is not worth another attempt."),
});
export type WorkResult = z.infer<typeof resultSchema>;

const request = {
  group: name.describe("The group's name."),
  groupKey: z.string().max(1_024).optional().describe("The tenant's secret, which is part of the group's identity."),
  member: name.optional().describe("What `groups` and `explain` call this member."),
  cursor: z.string().optional().describe("From the last reply. Leave it out at first."),
  finished: z.array(resultSchema).max(WORK_LIMITS.concurrency).optional().describe("Attempts that have ended."),
  holding: z
    .array(z.string())
    .max(WORK_LIMITS.concurrency)
    .optional()
    .describe("The `ackId` of each attempt that goes on. A record that is in neither list is given back."),
  concurrency: z
    .int()
    .min(0)
    .max(WORK_LIMITS.concurrency)
    .optional()
    .describe("The most records that the member wants to hold; 1 by default."),
  waitMs: z
    .int()
    .min(0)
    .max(MAX_WAIT_MS)
    .optional()
    .describe(`How long to hold the request while there is no work; ${DEFAULT_WAIT_MS} by default.`),
  timeoutMs: z
    .int()
    .min(MEMBER_TIMEOUT.leastMs)
    .max(MEMBER_TIMEOUT.mostMs)
    .optional()
    .describe(`How long the member may be silent before it loses its records; ${MEMBER_TIMEOUT.defaultMs} by default.`),
  sequence: z.int().min(0).optional().describe("For a member whose requests overlap: a number that rises with each."),
  leaving: z.boolean().optional().describe("The member will take no more work, even from a reply that is on its way."),
  ...selectionShape,
};

export const workRequestSchema = requestObject(request);

/** A request to a source, for operators. */
export const sourceWorkRequestSchema = requestObject({ ...request, workspaces: workspacesSchema });
export type WorkRequest = z.infer<typeof sourceWorkRequestSchema>;

/** A reply without its changes. */
export const workHeadSchema = z.object({
  cursor: z.string().describe("Opaque. Send it with the next request."),
  reset: z.boolean().describe("The group has lost its place and is replayed, so it may have missed deletions."),
  state: z.enum(["replaying", "synced", "stale"]),
  reason: z.enum(LEADER_REASONS).optional().describe("Why the state is stale."),
  detail: z.string().optional().describe("The cause and the remedy, if that is a quota or a refusal by JetStream."),
});
export type WorkHead = z.infer<typeof workHeadSchema>;

export const workStampSchema = z.object({
  key: z.string().describe("Identifies the record within its topic."),
  ackId: z.string().describe("Opaque. It names this attempt in `holding` and `finished`."),
  digest: z.string().describe("Equal digests for one key mean equal data."),
  traceparent: traceparentSchema,
});

/** One change of a reply. */
export type WorkChange = AnyChange & z.infer<typeof workStampSchema>;

export function workChangeSchema(topic: string): z.ZodType<WorkChange, WorkChange> {
  return z.intersection(formatOf(topic).schema, workStampSchema);
}

/** The cut never leaves half of a surrogate pair. It is copied, since a slice of a string keeps the whole in memory. */
export function shortError(text: string): string {
  const most = WORK_LIMITS.errorLength;
  return text.length <= most ? text : structuredClone(`${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, "")}…`);
}
