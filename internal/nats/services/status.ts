import { headers, type Msg } from "@nats-io/transport-node";
import type { Refusal } from "../../../api/operations.ts";
import { STATUS_HEADERS, type StatusReply } from "../../../api/status.ts";
import { encodeToken, lastToken } from "../../../api/subjects.ts";
import { isTopicName } from "../../../api/topics.ts";
import { childController, pause } from "../../async/index.ts";
import type { Source } from "../../runtime/source.ts";
import type { Link } from "../connection/link.ts";
import { type Answer, answerRequests, headersOf } from "../connection/requests.ts";
import type { Audit } from "../integrity/audit.ts";
import type { Term } from "../publish/term.ts";
import { findStream, lastSequence } from "../stream/stream.ts";
import { workspacesAskedAbout } from "./scope.ts";
import { Turns } from "./turns.ts";

/** A request waits this long for a turn, and for writes under way, so that a brief repair shows no subscriber as stale. */
const PATIENCE_MS = 500;
const SHORTEST_BATCH_MS = 20;
const MAX_FILTER_LENGTH = 2_048;

/** What the status service needs of a term. */
interface Leader extends Pick<Term, "number" | "signal" | "holdsLease" | "checkedStatus" | "fail"> {
  readonly audit: Pick<Audit, "stream" | "sequences" | "nodes"> | undefined;
}

/** Answers status requests for the source, for as long as the term lasts and its lease holds. */
export function answerStatus(link: Link, source: Source, term: Leader): void {
  const turns = new Turns(() => Promise.allSettled([findStream(link), pause(SHORTEST_BATCH_MS, term.signal)]));
  const respond = async (request: Msg, workspace?: string): Promise<Answer | undefined> => {
    const question = headersOf(request);
    const turn = question?.has(STATUS_HEADERS.turn) && turns.take(workspace, performance.now() + PATIENCE_MS);
    const node = question?.get(STATUS_HEADERS.node);
    // The node is read first, so that `synced` and `last` cover the gones of whatever was revived there.
    const isNodeRead = !node || (await term.audit?.nodes.isRead(node));
    const answered = await answer(term, lastToken(request.subject), workspace);
    const last = isNodeRead ? await lastOf(link, term, question?.get(STATUS_HEADERS.filter), workspace) : undefined;
    if (last !== undefined) answered.headers?.set(STATUS_HEADERS.last, String(last));
    if (turn) answered.headers?.set(STATUS_HEADERS.turn, (await turn) ? "now" : "later");
    return term.holdsLease() ? answered : undefined;
  };
  // A leader that cannot be asked is of no use to any subscriber.
  answerWorkspaces(link, source, term.signal, respond, (refusal) => term.fail(refusal));
  answerSource(link, source, term.signal, respond);
}

/**
 * Tells all who ask why the source has no leader, while JetStream lets nobody lead it. Returns a function that sets
 * the cause, or with undefined ends the answering.
 */
export function answerWhileBlocked(
  link: Link,
  source: Source,
  stopping: AbortSignal,
): (cause: string | undefined, lastTerm: number) => void {
  let current: { readonly detail: string; readonly ending: AbortController } | undefined;
  return (detail, lastTerm) => {
    if (detail === current?.detail) return;
    current?.ending.abort();
    current = detail === undefined ? undefined : { detail, ending: childController(stopping) };
    if (!current) return;
    const { signal } = current.ending;
    const status = (): Answer => reply(lastTerm, { synced: false, reason: "repairing", detail });
    const refusal: Refusal = { error: `no replica can lead: ${detail}` };
    answerWorkspaces(link, source, signal, status);
    answerSource(link, source, signal, status);
    answerRequests(link, link.subjects.sourceReport(source.name), signal, () => ({ body: refusal }));
  };
}

function answerSource(
  link: Link,
  source: Source,
  signal: AbortSignal,
  respond: (request: Msg) => Answer | Promise<Answer | undefined>,
): void {
  answerRequests(link, link.subjects.sourceStatus(source.name), signal, (request) =>
    workspacesAskedAbout(request) ? undefined : respond(request),
  );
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

/** The sequence of the filter's last message. Undefined if that cannot be learnt, or if the filter reaches beyond the workspace. */
async function lastOf(link: Link, { audit }: Leader, filter = "", workspace?: string): Promise<number | undefined> {
  const scope = `${link.subjects.bus}.state.${workspace === undefined ? "" : `${encodeToken(workspace)}.`}`;
  if (!audit || !filter.startsWith(scope) || filter.length > MAX_FILTER_LENGTH) return undefined;
  return audit.stream.isReplicated ? await lastSequence(link, filter).catch(() => undefined) : 0;
}

async function answer(term: Leader, topic: string, workspace?: string): Promise<Answer> {
  if (!isTopicName(topic)) return reply(term.number, { synced: false, reason: "not-served" });
  const { state, detail, isQuota } = await term.checkedStatus(topic, workspace, PATIENCE_MS);
  if (state === "synced" && term.audit) {
    return reply(term.number, { synced: true, epoch: term.audit.stream.epoch }, term.audit.sequences.through);
  }
  const reason = state === "synced" ? "repairing" : state;
  // The detail of any other reason is about the cluster, and could tell a tenant of other workspaces.
  return reply(term.number, { synced: false, reason, detail: reason === "repairing" || isQuota ? detail : undefined });
}

function reply(term: number, body: StatusReply, sequence?: number): Answer {
  const fence = headers();
  fence.set(STATUS_HEADERS.term, String(term));
  if (sequence !== undefined) fence.set(STATUS_HEADERS.sequence, String(sequence));
  return { body, headers: fence };
}
