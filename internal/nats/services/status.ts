import { headers, type Msg } from "@nats-io/transport-node";
import type { Refusal } from "../../../api/operations.ts";
import { STATUS_HEADERS, type StatusReply } from "../../../api/status.ts";
import { encodeToken, lastToken } from "../../../api/subjects.ts";
import { TOPIC_NAME } from "../../../api/topics.ts";
import { childController, pause } from "../../async/index.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Link } from "../connection/link.ts";
import { headersOf } from "../connection/messages.ts";
import { scanMsOf } from "../connection/server-version.ts";
import type { Audit } from "../integrity/audit.ts";
import type { Term } from "../publish/term.ts";
import { type Answer, type Answerer, answerRequests } from "../requests/answer.ts";
import { ownWorkspaceLanes, sourceLane } from "../requests/lanes.ts";
import { ADMIN_REQUESTS, STATUS_REQUESTS } from "../requests/limits.ts";
import { findStream, lastSequence } from "../stream/stream.ts";
import { workspacesAskedAbout } from "./scope.ts";
import { Turns } from "./turns.ts";

/** A request waits this long for a turn, and for writes under way, so that a brief repair shows no subscriber as stale. */
const PATIENCE_MS = 500;
const SHORTEST_BATCH_MS = 20;
const MAX_FILTER_LENGTH = 2_048;

type StatusAnswer = Answer & { readonly body: StatusReply };

/** What the status service needs of a term. */
interface Leader extends Pick<Term, "number" | "signal" | "lease" | "checkedStatus" | "fail"> {
  readonly audit: Pick<Audit, "stream" | "sequences" | "nodes" | "messages"> | undefined;
}

type Responder = (request: Msg, lane: string, workspace?: string) => Answer | Promise<Answer | undefined>;

/** Answers status requests for the source, for as long as the term lasts and its lease holds. */
export function answerStatus(link: Link, served: ServedSource, term: Leader): void {
  const probe = (): Promise<unknown> => Promise.allSettled([findStream(link), pause(SHORTEST_BATCH_MS, term.signal)]);
  const scanMs = (): number => scanMsOf(link, term.audit?.messages ?? 0);
  const [replays, lookups] = [new Turns(probe, scanMs, term.signal), new Turns(probe, scanMs, term.signal)];
  const respond: Responder = async (request, lane, workspace) => {
    const question = headersOf(request);
    const turn = question?.has(STATUS_HEADERS.turn) && replays.take(lane, performance.now() + PATIENCE_MS);
    const node = question?.get(STATUS_HEADERS.node);
    // The node is read first, so that `synced` and `last` cover the gones of whatever was revived there.
    const isNodeRead = !node || (await term.audit?.nodes.isRead(node));
    const answered = await answer(term, lastToken(request.subject), workspace);
    const filter = isNodeRead ? ownFilter(link, question?.get(STATUS_HEADERS.filter), workspace) : undefined;
    const last = filter === undefined ? undefined : await lastOf(filter, lane);
    if (last !== undefined) answered.headers?.set(STATUS_HEADERS.last, String(last));
    if (turn) answered.headers?.set(STATUS_HEADERS.turn, (await turn) ? "now" : "later");
    return term.lease.isHeld() ? answered : undefined;
  };
  /** The sequence of the filter's last message, which the server scans the stream for. Undefined if it cannot be learnt now. */
  async function lastOf(filter: string, lane: string): Promise<number | undefined> {
    if (!term.audit?.stream.isReplicated) return term.audit && 0;
    const hasTurn = await lookups.take(lane, performance.now() + PATIENCE_MS);
    return hasTurn ? lastSequence(link, filter).catch(() => undefined) : undefined;
  }
  // A leader that cannot be asked is of no use to any subscriber.
  serve(link, served, term, respond, (refusal) => term.fail(refusal));
}

/**
 * Tells all who ask why the source has no leader, while JetStream lets nobody lead it. Returns a function that sets
 * the cause, or with undefined ends the answering.
 */
export function answerWhileBlocked(
  link: Link,
  served: ServedSource,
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
    const { name } = served.source;
    const report = { limits: ADMIN_REQUESTS, laneOf: sourceLane(name), answer: () => ({ body: refusal }) };
    serve(link, served, { number: lastTerm, signal }, status);
    answerRequests(link, link.subjects.sourceReport(name), signal, report);
  };
}

function serve(
  link: Link,
  served: ServedSource,
  { number, signal, lease }: Pick<Leader, "number" | "signal"> & Pick<Answerer, "lease">,
  respond: Responder,
  refused?: (refusal: Error) => void,
): void {
  const { subjects } = link;
  const { name } = served.source;
  const refusal = (detail: string): Answer => {
    const answered = reply(number, { synced: false, reason: "repairing", detail });
    answered.headers?.set(STATUS_HEADERS.turn, "later");
    return answered;
  };
  const ofWorkspace: Answerer = {
    limits: STATUS_REQUESTS,
    lease,
    laneOf: ownWorkspaceLanes(link, served),
    answer: (request, lane) => respond(request, lane, subjects.addressee(request.subject)),
    refusal,
  };
  const ofSource: Answerer = {
    limits: STATUS_REQUESTS,
    lease,
    laneOf: sourceLane(name),
    answer: (request, lane) => (workspacesAskedAbout(request) ? undefined : respond(request, lane)),
    // A request with a body may be about the scope, where this answer would mean that every workspace is served.
    refusal: (detail, request) => (request.data.length === 0 ? refusal(detail) : undefined),
  };
  answerRequests(link, subjects.status(), signal, ofWorkspace, refused);
  answerRequests(link, subjects.sourceStatus(name), signal, ofSource);
}

/** Undefined if the filter reaches beyond the workspace. */
function ownFilter({ subjects }: Link, filter = "", workspace?: string): string | undefined {
  const scope = `${subjects.bus}.state.${workspace === undefined ? "" : `${encodeToken(workspace)}.`}`;
  return filter.startsWith(scope) && filter.length <= MAX_FILTER_LENGTH ? filter : undefined;
}

async function answer(term: Leader, topic: string, workspace?: string): Promise<StatusAnswer> {
  if (!TOPIC_NAME.test(topic)) return reply(term.number, { synced: false, reason: "not-served" });
  const { state, detail, isQuota } = await term.checkedStatus(topic, workspace, PATIENCE_MS);
  if (state === "synced" && term.audit) {
    return reply(term.number, { synced: true, epoch: term.audit.stream.epoch }, term.audit.sequences.through);
  }
  const reason = state === "synced" ? "repairing" : state;
  // The detail of any other reason is about the cluster, and could tell a tenant of other workspaces.
  return reply(term.number, { synced: false, reason, detail: reason === "repairing" || isQuota ? detail : undefined });
}

function reply(term: number, body: StatusReply, sequence?: number): StatusAnswer {
  const fence = headers();
  fence.set(STATUS_HEADERS.term, String(term));
  fence.set(STATUS_HEADERS.work, "yes");
  if (sequence !== undefined) fence.set(STATUS_HEADERS.sequence, String(sequence));
  return { body, headers: fence };
}
