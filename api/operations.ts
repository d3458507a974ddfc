// The requests behind `topics`, `status`, `explain` and `forget`. Each is answered by the leader of one source.
import * as z from "zod";
import { LEADER_REASONS } from "./status.ts";
import { isAnyName } from "./subjects.ts";
import { BUILT_IN_TOPICS, topicSchema } from "./topics.ts";
import { requestObject } from "./unknown-keys.ts";

const state = z.enum(["synced", ...LEADER_REASONS]);

/** The reply to any of these requests that cannot be met. */
export const refusalSchema = z.object({ error: z.string() });
export type Refusal = z.infer<typeof refusalSchema>;

const topicInfoSchema = z.object({
  name: topicSchema,
  state: state.describe("In the workspace that was asked about, or in the whole source."),
  kinds: z.array(z.string()).describe("What its objects are, such as apps/v1/Deployment."),
  joins: z.record(z.string(), z.array(z.string())).describe("The kinds of each join, by the join's name."),
  clusterScoped: z.literal(true).optional().describe("Set once its objects are known to be in no namespace."),
});
/** One topic that a bus serves. */
export type TopicInfo = z.infer<typeof topicInfoSchema>;

export const topicsReplySchema = z.object({ topics: z.array(topicInfoSchema) });

const topicReportSchema = z.object({
  topic: topicSchema,
  state,
  detail: z.string().optional(),
  workspaces: z.number().describe("Workspaces that have a stored record."),
  records: z.number().describe("Stored records that exist."),
  unserved: z.number().describe("Those of them that are no longer served, and wait for `forget`."),
  unservedWorkspaces: z.array(z.string()).optional().describe("The first few workspaces that those are in."),
  unreadable: z.number().describe("Objects that the bus cannot read."),
  changes: z.number().optional().describe("New states and gones that were stored in the report's `countedMs`."),
});
export type TopicReport = z.infer<typeof topicReportSchema>;

export const sourceReportSchema = z.object({
  leader: z.string(),
  term: z.number(),
  countedMs: z
    .number()
    .optional()
    .describe(
      "How long `changes` have been counted. A new term or a repair starts both from 0. Release 0.1.0 gives neither.",
    ),
  topics: z.array(topicReportSchema.extend({ topic: z.enum(BUILT_IN_TOPICS) })).describe("The built-in topics."),
  declared: z.array(topicReportSchema).optional().describe("The declared topics, if there are any."),
  problems: z
    .record(z.string(), z.string())
    .describe("Problems that leave the topics as a whole as they are, by what they concern."),
  unclaimed: z
    .object({ records: z.number(), workspaces: z.array(z.string()).describe("The first few that those are in.") })
    .optional()
    .describe("Stored records that belong to none of the bus's sources, if there are any."),
});
export type SourceReport = z.infer<typeof sourceReportSchema>;

export const reportRequestSchema = requestObject({
  brief: z.boolean().optional().describe("Leave out what takes a look at every record. Set it to ask every second."),
});
export type ReportRequest = z.infer<typeof reportRequestSchema>;

const briefTopicSchema = topicReportSchema.pick({
  topic: true,
  state: true,
  detail: true,
  records: true,
  changes: true,
});

/**
 * The reply to `{"brief": true}`. Between two of one `term`, a topic's changes a second are the rise of its `changes`
 * over the rise of `countedMs`, unless either has fallen. `allTopicsOf` joins the two lists.
 */
export const briefReportSchema = sourceReportSchema.omit({ unclaimed: true }).extend({
  topics: z.array(briefTopicSchema.extend({ topic: z.enum(BUILT_IN_TOPICS) })).describe("The built-in topics."),
  declared: z.array(briefTopicSchema).optional().describe("The declared topics, if there are any."),
});
export type BriefReport = z.infer<typeof briefReportSchema>;

export const explainRequestSchema = requestObject({ name: z.string().refine(isAnyName, "Not an object's name") });

/** Tenants get this, so it holds nothing from outside the workspace: not even the source's name. */
export const explanationSchema = z.object({
  state,
  records: z
    .array(z.object({ subject: z.string(), uid: z.string(), isStored: z.boolean() }))
    .describe("What the bus holds under the name, and whether the stream has that very state."),
  messages: z
    .array(
      z.object({
        subject: z.string(),
        sequence: z.number(),
        time: z.string(),
        form: z.enum(["whole", "truncated", "gone", "moved", "foreign"]),
      }),
    )
    .describe("What the stream holds under the name, oldest first."),
  unreadable: z.array(z.object({ input: z.string(), uid: z.string(), problem: z.string() })),
  excluded: z.array(z.string()).describe("Why an object of this name has no record."),
  contract: z.object({ name: z.string(), exists: z.boolean(), problem: z.string().optional() }).optional(),
  joins: z
    .array(z.object({ join: z.string(), name: z.string().optional(), exists: z.boolean() }))
    .optional()
    .describe("For a declared topic: the first few objects that each join refers to. With no name, it refers to none."),
  withheld: z.array(z.string()).optional().describe("The contract's paths that the allow-list leaves out, if any."),
  quota: z
    .object({ problem: z.string(), records: z.number(), bytes: z.number() })
    .optional()
    .describe("Set while the workspace is past its quota, with what its records would take in all topics."),
  unknownWorkspace: z
    .enum(["unbound", "empty"])
    .optional()
    .describe("Set if no kcp workspace of this name binds the export, or if the bus holds nothing of this namespace."),
});
export type Explanation = z.infer<typeof explanationSchema>;

/** A request without `topics` and `workspaces` covers every topic and workspace. */
export const forgetRequestSchema = requestObject({
  topics: z.array(topicSchema).optional(),
  workspaces: z.array(z.string().max(1_024)).max(1_000).optional().describe("Globs."),
  dryRun: z.boolean().optional(),
});
export type ForgetRequest = z.infer<typeof forgetRequestSchema>;

export const forgottenSchema = z.object({ records: z.number(), workspaces: z.number() });
export type Forgotten = z.infer<typeof forgottenSchema>;
