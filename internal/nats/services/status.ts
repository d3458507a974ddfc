import { headers, type Msg } from "@nats-io/transport-node";
import { readJson } from "../../../api/check.ts";
import type { Refusal } from "../../../api/operations.ts";
import { STATUS_HEADERS, type StatusReply, scopeRequestSchema } from "../../../api/status.ts";
import { encodeToken } from "../../../api/subjects.ts";
import { isTopicName } from "../../../api/topics.ts";
import { pause } from "../../async/timers.ts";
import type { Source } from "../../runtime/source.ts";
import type { Link } from "../connection/link.ts";
import { type Answer, answerRequests, headersOf } from "../connection/requests.ts";
import type { Term, TopicStanding } from "../publish/term.ts";
import { findStream, lastSequence } from "../stream/stream.ts";
import { Turns } from "./turns.ts";

/** A request waits this long for a turn, and for writes under way, so that a brief repair shows no subscriber as stale. */
const PATIENCE_MS = 500;
const RECHECK_MS = 20;
const SHORTEST_ROUND_MS = 20;
const MAX_FILTER_LENGTH = 2_048;

/** Answers status requests for the term's source, for as long as the term lasts and its lease holds. */
export function answerStatus(link: Link, term: Term): void {
  const { subjects } = link;
  const { source } = term.served;
  const turns = new Turns(() => Promise.allSettled([findStream(link), pause(SHORTEST_ROUND_MS, term.signal)]));
  const respond = async (request: Msg, workspace?: string): Promise<Answer | undefined> => {
    const question = headersOf(request);
    const turn = question?.has(STATUS_HEADERS.turn) && turns.take(workspace, performance.now() + PATIENCE_MS);
    const node = question?.get(STATUS_HEADERS.node);
    // First, so that `synced` and `last` cover the gones of whatever was revived there.
    const isNodeRead = !node || (await term.audit?.nodes.isRead(node));
    const answered = await answer(term, topicOf(request.subject), workspace);
    const last = isNodeRead ? await lastOf(link, term, question?.get(STATUS_HEADERS.filter), workspace) : undefined;
    if (last !== undefined) answered.headers?.set(STATUS_HEADERS.last, String(last));
    if (turn) answered.headers?.set(STATUS_HEADERS.turn, (await turn) ? "now" : "later");
    return term.lease.isHeld() ? answered : undefined;
  };
  // A leader that cannot be asked is of no use to any subscriber.
  answerWorkspaces(link, source, term.signal, respond, (refusal) => term.fail(refusal));
  answerRequests(link, subjects.sourceStatus(source.name), term.signal, (request) => {
    const { workspaces } = readJson(scopeRequestSchema, request.string() || undefined) ?? {};
    if (!workspaces) return respond(request);
    const topic = topicOf(request.subject);
    const unserved = workspaces.filter((workspace) => !isTopicName(topic) || !term.serves(topic, workspace));
    return term.lease.isHeld() ? { body: { unserved } } : undefined;
  });
}

/** Tells all who ask why the source has no leader, while JetStream lets nobody lead it. `term` is the last one's. */
export function answerWithoutLeader(
  link: Link,
  source: Source,
  term: number,
  detail: string,
  signal: AbortSignal,
): void {
  const status = (): Answer => reply(term, { synced: false, reason: "repairing", detail });
  const refusal: Refusal = { error: `no replica can lead: ${detail}` };
  answerWorkspaces(link, source, signal, status);
  answerRequests(link, link.subjects.sourceStatus(source.name), signal, status);
  answerRequests(link, link.subjects.sourceReport(source.name), signal, () => ({ body: refusal }));
}

function answerWorkspaces(
  link: Link,
  source: Source,
  signal: AbortSignal,
  respond: (request: Msg, workspace: string) => Answer | Promise<Answer | undefined>,
  refused?: (refusal: Error) => void,
): void {
  const respondIfOwn = (request: Msg): ReturnType<typeof respond> | undefined => {
    const workspace = link.subjects.addressee(request.subject);
    return workspace !== undefined && source.owns(workspace) ? respond(request, workspace) : undefined;
  };
  answerRequests(link, link.subjects.status(), signal, respondIfOwn, refused);
}

function topicOf(subject: string): string {
  return subject.slice(subject.lastIndexOf(".") + 1);
}

/** Undefined if it cannot be told, or if the filter reaches beyond the workspace. */
async function lastOf(link: Link, { audit }: Term, filter = "", workspace?: string): Promise<number | undefined> {
  const scope = `${link.subjects.bus}.state.${workspace === undefined ? "" : `${encodeToken(workspace)}.`}`;
  if (!audit || !filter.startsWith(scope) || filter.length > MAX_FILTER_LENGTH) return undefined;
  return audit.isReplicated ? await lastSequence(link, filter).catch(() => undefined) : 0;
}

/** Says `synced` only once the stream has been checked after the request came. */
async function answer(term: Term, topic: string, workspace?: string): Promise<Answer> {
  if (!isTopicName(topic)) return unsynced(term, { state: "not-served" });
  const { audit } = term;
  const before = term.standing(topic, workspace);
  if (before.state !== "synced" && !term.isStoring(topic, workspace)) return unsynced(term, before);
  if (!audit || !(await audit.holds())) return unsynced(term, { state: "repairing", detail: audit?.problem });

  const deadline = performance.now() + PATIENCE_MS;
  while (term.isStoring(topic, workspace) && performance.now() < deadline && !term.signal.aborted) {
    await pause(RECHECK_MS, term.signal);
  }
  const now = term.signal.aborted ? { state: "repairing" as const } : term.standing(topic, workspace);
  if (now.state !== "synced") return unsynced(term, now);
  return reply(term.lease.record.term, { synced: true, epoch: audit.epoch }, audit.through);
}

/** The detail of any other reason is about the cluster, and could tell a tenant of other workspaces. */
function unsynced({ lease }: Term, { state, detail }: TopicStanding): Answer {
  const reason = state === "synced" ? "repairing" : state;
  return reply(lease.record.term, { synced: false, reason, detail: reason === "repairing" ? detail : undefined });
}

function reply(term: number, body: StatusReply, sequence?: number): Answer {
  const fence = headers();
  fence.set(STATUS_HEADERS.term, String(term));
  if (sequence !== undefined) fence.set(STATUS_HEADERS.sequence, String(sequence));
  return { body, headers: fence };
}
