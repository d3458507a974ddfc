// The NATS requests that the gateway relays, and what each needs of its caller.
import type { z } from "zod";
import { COMMAND_LIMITS, COMMAND_SCHEMAS, commandReplySchema, VERBS, type Verb } from "../../../api/commands.ts";
import { explainRequestSchema, explanationSchema, topicsReplySchema } from "../../../api/operations.ts";
import { scopeReplySchema, scopeRequestSchema, statusReplySchema } from "../../../api/status.ts";
import { pageHeadSchema, sourceWatchRequestSchema, WATCH_LIMITS, watchRequestSchema } from "../../../api/watch.ts";
import { sourceWorkRequestSchema, WORK_LIMITS, workHeadSchema, workRequestSchema } from "../../../api/work.ts";
import type { Route } from "../../../internal/remote/transport.ts";
import type { Access } from "../auth/access.ts";

export type Right = Pick<Access, "verb" | "subresource">;

export interface RelayedRequest {
  /** After `/v1/`. It names a `:workspace` or a `:source`. */
  readonly path: string;
  readonly summary: string;
  /** `topics` needs the right to list any one topic, and its reply is cut down to those. */
  readonly to: Route["to"];
  readonly verb?: Verb;
  readonly rights: readonly Right[];
  readonly bytes: number;
  readonly body?: z.ZodType;
  readonly reply: z.ZodType;
}

const WATCH = {
  to: "watch",
  rights: [{ verb: "watch" }],
  bytes: WATCH_LIMITS.requestBytes,
  reply: pageHeadSchema,
} as const;
const WORK = {
  to: "work",
  rights: [{ verb: "work" }],
  bytes: WORK_LIMITS.requestBytes,
  reply: workHeadSchema,
} as const;
const TOPICS = { to: "topics", rights: [], bytes: WATCH_LIMITS.requestBytes, reply: topicsReplySchema } as const;

const WRITE_RIGHTS: Readonly<Record<Verb, readonly Right[]>> = {
  create: [{ verb: "create" }],
  apply: [{ verb: "create" }, { verb: "update" }],
  delete: [{ verb: "delete" }],
  "set-owner": [{ verb: "update" }],
  "set-status": [{ verb: "update", subresource: "status" }],
};

export const RELAYED: readonly RelayedRequest[] = [
  {
    ...WATCH,
    path: "watch/:workspace/:topic",
    summary: "What has changed since a cursor",
    body: watchRequestSchema,
  },
  {
    ...WORK,
    path: "work/:workspace/:topic",
    summary: "Report what a group's member has finished, and get more work",
    body: workRequestSchema,
  },
  ...VERBS.map(
    (verb): RelayedRequest => ({
      to: "write",
      verb,
      path: `api/:workspace/events/${verb}`,
      summary: COMMAND_SCHEMAS[verb].description ?? verb,
      rights: WRITE_RIGHTS[verb],
      bytes: COMMAND_LIMITS.bytes,
      body: COMMAND_SCHEMAS[verb],
      reply: commandReplySchema,
    }),
  ),
  {
    ...WATCH,
    to: "status",
    path: "status/:workspace/:topic",
    summary: "Whether the leader vouches for a topic",
    reply: statusReplySchema,
  },
  {
    to: "explain",
    path: "explain/:workspace/:topic",
    summary: "Why a name has a record, or has none",
    rights: [{ verb: "get" }],
    bytes: WATCH_LIMITS.requestBytes,
    body: explainRequestSchema,
    reply: explanationSchema,
  },
  {
    ...TOPICS,
    path: "topics/:workspace",
    summary: "The topics that the caller may read",
  },
  {
    ...WATCH,
    path: "sources/:source/watch/:topic",
    summary: "The watch, for the workspaces of a glob",
    body: sourceWatchRequestSchema,
  },
  {
    ...WORK,
    path: "sources/:source/work/:topic",
    summary: "The work of a group on a glob",
    body: sourceWorkRequestSchema,
  },
  {
    ...WATCH,
    to: "status",
    path: "sources/:source/status/:topic",
    summary: "The source's status or, with a body, which of a glob's workspaces it does not serve",
    bytes: COMMAND_LIMITS.bytes,
    body: scopeRequestSchema,
    reply: statusReplySchema.or(scopeReplySchema),
  },
  {
    ...TOPICS,
    path: "sources/:source/topics",
    summary: "The topics that the caller may read in a glob's workspaces",
  },
];

/** A poll names its glob in its body, as it does on NATS. The other requests to a source name it in the query. */
export function takesGlobInQuery(relayed: RelayedRequest): boolean {
  return relayed.path.startsWith("sources/") && !isPoll(relayed);
}

/** Whether the leader may hold the request until it has something to tell. */
export function isPoll({ to }: RelayedRequest): boolean {
  return to === "watch" || to === "work";
}
