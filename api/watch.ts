// The watch: one repeated request, which asks a source's leader what has changed since a cursor.

import * as z from "zod";
import { COMMAND_ERROR_CODES } from "./errors.ts";
import { LEADER_REASONS } from "./status.ts";
import { type AnyChange, formatOf } from "./topics.ts";
import { traceparentSchema } from "./traces.ts";
import { requestObject } from "./unknown-keys.ts";

export const DEFAULT_WAIT_MS = 5_000;
export const MAX_WAIT_MS = 30_000;

/** Each limit holds for one workspace. All the requests with a glob to one source count as one more workspace. */
export const WATCH_LIMITS = {
  /** The size of a request's JSON. */
  requestBytes: 16 * 1024,
  /** The length of `labels`, and of `fields`. */
  selectorLength: 4_096,
  /** Requests that are held at once. */
  waiting: 20_000,
  /** The bytes of those requests, and of the pages that are on their way to NATS. */
  waitingBytes: 16 * 2 ** 20,
  /** So many requests may come at once, and then so many a second. */
  burst: 20_000,
  perSecond: 10_000,
  /** Different uses of `labels`, `fields` and `shard` that are followed at once, for each topic. */
  selectors: 1_000,
  /** The length of all those together. */
  selectorsLength: 256 * 1024,
  /** The changes of one page, unless a single record is larger. */
  pageBytes: 256 * 1024,
  /** Pages that the leader has sent and NATS has not yet confirmed. Workspaces take turns at this room. */
  bytesInFlight: 4 * 2 ** 20,
  /** How long a request with something to tell waits for its turn before it is refused. */
  turnMs: 1_000,
  /** How long deletions are remembered. */
  historyMs: 300_000,
  /** How many deletions are remembered, beyond one for each record that the filters select. */
  deletions: 10_000,
} as const;

/** The filters, which a group takes too. */
export const selectionShape = {
  contract: z.string().optional().describe("Only the events of this contract."),
  name: z.string().optional().describe("Only the records of this name."),
  labels: z.string().optional().describe("A Kubernetes label selector, on the record's main object."),
  fields: z.string().optional().describe("A Kubernetes field selector, on any path of the record's data."),
  shard: z.string().optional().describe("One of several disjoint shares, such as 2/5 for the third of five."),
};
export const workspacesSchema = z
  .string()
  .min(1)
  .optional()
  .describe("A glob; every workspace of the source by default.");

const request = {
  cursor: z.string().optional().describe("From the last page. Leave it out at first."),
  waitMs: z
    .int()
    .min(0)
    .max(MAX_WAIT_MS)
    .optional()
    .describe(`How long to hold the request while there is nothing to tell; ${DEFAULT_WAIT_MS} by default.`),
  ...selectionShape,
  maxBytes: z.int().min(0).optional().describe("The most bytes of changes that the page may hold."),
};

export const watchRequestSchema = requestObject(request);

/** A request to a source, for operators. */
export const sourceWatchRequestSchema = requestObject({
  ...request,
  workspaces: workspacesSchema,
  onePerWorkspace: z.boolean().optional().describe("One record of each workspace, which shows which hold any."),
});
export type WatchRequest = z.infer<typeof sourceWatchRequestSchema>;

/** A page without its changes. */
export const pageHeadSchema = z.object({
  cursor: z.string().describe("Opaque. Send it with the next request."),
  reset: z.boolean().describe("A whole replay begins. At the next synced, each key that did not come again is gone."),
  state: z.enum(["replaying", "synced", "stale"]),
  reason: z.enum(LEADER_REASONS).optional().describe("Why the state is stale."),
  detail: z.string().optional().describe("The cause and the remedy, if that is a workspace's quota."),
  leader: z.string().optional().describe("Opaque. Once it changes, no request that was held before will be answered."),
  version: z
    .string()
    .regex(/^\d+$/)
    .optional()
    .describe(
      "No selected record has changed or left at a later version. Absent if the leader has no records to give.",
    ),
  nextBytes: z.int().optional().describe("Set if not even one change fitted into maxBytes: the size of that change."),
});
export type PageHead = z.infer<typeof pageHeadSchema>;

export const watchErrorSchema = z.object({
  error: z.object({ code: z.enum(COMMAND_ERROR_CODES), message: z.string() }),
});

export const stampSchema = z.object({
  key: z.string().describe("Identifies the record within its topic."),
  version: z.string().describe("In decimal, below 2^63. Within a source it rises with each change."),
  digest: z.string().describe("Equal digests for one key mean equal data."),
  traceparent: traceparentSchema,
});

/** One change of a page. */
export type PageChange = AnyChange & z.infer<typeof stampSchema>;

export function pageChangeSchema(topic: string): z.ZodType<PageChange, PageChange> {
  return z.intersection(formatOf(topic).schema, stampSchema);
}
