// The requests that a leader answers at once, with one JSON object.
import type { z } from "zod";
import { firstProblem } from "../../api/check.ts";
import { ContractBusError, messageOf, StaleError } from "../../api/errors.ts";
import { refusalSchema, type TopicInfo, topicsReplySchema } from "../../api/operations.ts";
import {
  MAX_SCOPE_QUESTION,
  STALE_ADVICE,
  STATUS_HEADERS,
  scopeReplySchema,
  statusReplySchema,
} from "../../api/status.ts";
import type { Glob } from "../../api/workspaces.ts";
import type { Selector } from "../runtime/feed.ts";
import { mergeTopics } from "../runtime/merge-topics.ts";
import { hasFailedAs, type Reply, RequestFailure, type Route, type Staleness, type Transport } from "./transport.ts";
import { textOf } from "./watch/page.ts";

export const STATUS_TIMEOUT_MS = 2_000;
export const ANSWER_TIMEOUT_MS = 3_000;

/** A leader's answer, with its term and, when synced, the sequence up to which it vouches for the stream. */
export type LeaderStatus = (
  | { readonly synced: true; readonly epoch: string; readonly term: number; readonly sequence: number }
  | (Staleness & { readonly synced: false; readonly term?: number })
) & {
  /** The sequence that a consumer of the filter must reach. Set if the subscriber asked, and the leader could tell. */
  readonly last?: number;
  /** Whether a replay may begin now. Set if the subscriber asked, and a leader answered. */
  readonly hasTurn?: boolean;
  /** Whether the leader hands out the work of groups. Set if a leader answered. */
  readonly hasWork?: boolean;
};

export function readStatus(reply: Reply): LeaderStatus {
  const header = (name: string): string | undefined => reply.headers?.get(name) || undefined;
  const status = statusReplySchema.parse(JSON.parse(textOf(reply.data)));
  const [last, turn] = [header(STATUS_HEADERS.last), header(STATUS_HEADERS.turn)];
  const leader = {
    ...status,
    term: Number(header(STATUS_HEADERS.term) ?? 0),
    last: last === undefined ? undefined : Number(last),
    hasWork: header(STATUS_HEADERS.work) !== undefined,
    hasTurn: turn === undefined ? undefined : turn === "now",
  };
  return leader.synced ? { ...leader, sequence: Number(header(STATUS_HEADERS.sequence) ?? 0) } : leader;
}

/** Undefined if no leader gives its status, for whatever reason. */
export async function askStatus(
  transport: Transport,
  { workspace, topic }: Selector,
  source?: string,
): Promise<LeaderStatus | undefined> {
  if (transport.outage) return undefined;
  return transport
    .request({ to: "status", workspace, source, topic }, "", { timeoutMs: STATUS_TIMEOUT_MS })
    .then(readStatus)
    .catch(() => undefined);
}

/** Asks a source's leader which of the workspaces it does not serve, and which of those still have stored records. */
export async function askScope(
  transport: Transport,
  { workspace, topic }: Selector,
  source: string | undefined,
  all: readonly string[],
): Promise<{ unserved: Set<string>; stored: Set<string> }> {
  const scope = { unserved: new Set<string>(), stored: new Set<string>() };
  const route = { to: "status", workspace, source, topic } as const;
  for (let start = 0; start < all.length; start += MAX_SCOPE_QUESTION) {
    const question = JSON.stringify({ workspaces: all.slice(start, start + MAX_SCOPE_QUESTION) });
    const { data } = await transport.request(route, question, { timeoutMs: STATUS_TIMEOUT_MS });
    const { unserved, stored } = scopeReplySchema.parse(JSON.parse(textOf(data)));
    for (const name of unserved) scope.unserved.add(name);
    for (const name of stored) scope.stored.add(name);
  }
  return scope;
}

/** Throws if the reply is a refusal, or does not fit the schema. */
export function readAnswer<Answer>({ data }: Reply, schema: z.ZodType<Answer>): Answer {
  const answer: unknown = JSON.parse(textOf(data));
  const refusal = refusalSchema.safeParse(answer).data;
  if (refusal) throw new ContractBusError(refusal.error);
  const result = schema.safeParse(answer);
  if (result.success) return result.data;
  throw new ContractBusError(
    `cannot read the bus's answer (${firstProblem(result.error)}): use the version that it runs`,
  );
}

/** Undefined if no leader answers in time. Throws if the request is refused. */
export async function ask<Answer>(
  transport: Transport,
  route: Route,
  schema: z.ZodType<Answer>,
  body: object = {},
): Promise<Answer | undefined> {
  try {
    return readAnswer(await transport.request(route, JSON.stringify(body), { timeoutMs: ANSWER_TIMEOUT_MS }), schema);
  } catch (error) {
    if (error instanceof RequestFailure && error.kind !== "lost" && !error.isExplained) return undefined;
    throw error;
  }
}

/** Asks the leader of each source that the workspace is in. Throws a StaleError unless all of them answer. */
export async function askTopics(transport: Transport, workspace: string | Glob): Promise<TopicInfo[]> {
  try {
    const sources = typeof workspace === "string" ? [undefined] : await transport.listSources(workspace);
    const replies = await Promise.all(
      sources.map((source) => ask(transport, { to: "topics", workspace, source }, topicsReplySchema)),
    );
    const lists = replies.flatMap((reply) => reply ?? []);
    if (lists.length > 0 && lists.length === replies.length) return mergeTopics(lists.flatMap(({ topics }) => topics));
  } catch (error) {
    const reason = hasFailedAs("denied", error) ? "forbidden" : "unanswered";
    throw new StaleError(reason, `cannot list the topics (${reason}): ${messageOf(error)}`);
  }
  throw new StaleError("unanswered", `cannot list the topics (unanswered): ${STALE_ADVICE.unanswered}`);
}
