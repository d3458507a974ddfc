// The request behind `groups` and `explain`, which asks a leader how its groups are doing.
import { z } from "zod";
import { isAnyName } from "./subjects.ts";
import { topicSchema } from "./topics.ts";
import { requestObject } from "./unknown-keys.ts";

/** A report lists no more members, held records or failing records than this, and fewer if they are long. It counts them all. */
export const MAX_LISTED = 100;

const namedRecordSchema = requestObject({
  workspace: z.string(),
  topic: topicSchema,
  name: z.string().refine(isAnyName, "Not an object's name"),
});
export type NamedRecord = z.infer<typeof namedRecordSchema>;

export const groupsRequestSchema = requestObject({
  after: z.string().max(64).optional().describe("The `next` of the last reply."),
  record: namedRecordSchema
    .optional()
    .describe("Report only the groups on this record's workspace and topic, and list no other as held or failing."),
});
export type GroupsRequest = z.infer<typeof groupsRequestSchema>;

/** What JetStream knows of a group. */
export const groupSummarySchema = z.object({
  id: z.string(),
  group: z.string().describe("The name that its members gave."),
  workspace: z.string().describe("A name or a glob."),
  topic: topicSchema,
  filter: z.string().describe("The subjects that it reads."),
  selectors: z.string().optional().describe("The start of its `labels`, `fields` and `shard`."),
  pending: z.number().describe("Messages that have not been read for it yet."),
  unacknowledged: z.number().describe("Messages that are being handled, or wait for a member or a retry."),
  redelivered: z.number(),
  idleMembers: z.number().describe("Members that wait for work at this moment."),
  deliveredSequence: z.number(),
  ackFloorSequence: z.number(),
  lapsed: z.boolean().describe("It has missed a deletion, and is replayed once it has a member."),
});
export type GroupSummary = z.infer<typeof groupSummarySchema>;

const record = { workspace: z.string(), name: z.string() };

/** What the leader knows of a group. A member that reads the stream itself is not among `members`. */
export const groupActivitySchema = z.object({
  lag: z.number().describe("Records that are not finished, without those that wait for their `requeueAfterMs`."),
  oldest: z
    .object({ ...record, ageMs: z.number() })
    .optional()
    .describe("The one of those that has been unfinished for longest."),
  members: z.array(z.object({ name: z.string(), holds: z.number(), silentMs: z.number() })),
  held: z
    .array(z.object({ ...record, member: z.string(), heldMs: z.number() }))
    .describe("The one that has been held for longest comes first."),
  failing: z
    .array(
      z.object({
        ...record,
        attempts: z.number().describe("Failed attempts in a row."),
        error: z.string().describe("The start of the last error's text."),
        member: z.string().describe("Who made the last attempt."),
        terminal: z.boolean().describe("It ended in a TerminalError, and runs again only when it changes."),
        retryInMs: z.number().optional(),
      }),
    )
    .describe("Those that are retried come first, by their attempts."),
  counts: z.object({
    members: z.number(),
    held: z.number(),
    failing: z.number(),
    terminal: z.number().describe("Those of the failing records that ended in a TerminalError."),
    requeued: z.number().describe("Records that wait for their `requeueAfterMs`."),
  }),
});
export type GroupActivity = z.infer<typeof groupActivitySchema>;

const recordStandingSchema = z.object({
  standing: z
    .enum(["finished", "delivered", "waiting"])
    .describe("`delivered` if the record is held, is to run again, or may be unfinished for all that is known."),
  requeueInMs: z.number().optional().describe("Its last attempt succeeded, and asked for it again."),
  unselected: z.boolean().optional().describe("The group's `labels`, `fields` or `shard` leave it out."),
});
export type RecordStanding = z.infer<typeof recordStandingSchema>;

export const groupReportSchema = groupSummarySchema.extend({
  ...groupActivitySchema.shape,
  record: recordStandingSchema.optional().describe("Of the request's `record`, if this leader has stored it."),
});
export type GroupReport = z.infer<typeof groupReportSchema>;

export const groupsReplySchema = z.object({
  groups: z.array(groupReportSchema),
  next: z.string().optional().describe("Set if more groups follow: send it as `after`."),
});
export type GroupsReply = z.infer<typeof groupsReplySchema>;
