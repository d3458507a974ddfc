import { headers, type Msg } from "@nats-io/transport-node";
import { type LeaderReason, STATUS_HEADERS, type StatusReply } from "../../api/status.ts";
import { encodeToken } from "../../api/subjects.ts";
import { isTopicName } from "../../api/topics.ts";
import { pause } from "../runtime/backoff.ts";
import type { Link } from "./link.ts";
import { type Answer, answerRequests, headersOf } from "./requests.ts";
import { findStream, lastSequence } from "./stream.ts";
import type { Term } from "./term.ts";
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
  const topicOf = (subject: string): string => subject.slice(subject.lastIndexOf(".") + 1);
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
  answerRequests(link, subjects.status(), term.signal, (request) => {
    const workspace = subjects.addressee(request.subject);
    return workspace !== undefined && source.owns(workspace) ? respond(request, workspace) : undefined;
  });
  answerRequests(link, subjects.sourceStatus(source.name), term.signal, (request) => respond(request));
}

/** Undefined if it cannot be told, or if the filter reaches beyond the workspace. */
async function lastOf(link: Link, { audit }: Term, filter = "", workspace?: string): Promise<number | undefined> {
  const scope = `${link.subjects.bus}.state.${workspace === undefined ? "" : `${encodeToken(workspace)}.`}`;
  if (!audit || !filter.startsWith(scope) || filter.length > MAX_FILTER_LENGTH) return undefined;
  return audit.isReplicated ? await lastSequence(link, filter).catch(() => undefined) : 0;
}

/** Says `synced` only once the stream has been checked after the request came. */
async function answer(term: Term, topic: string, workspace?: string): Promise<Answer> {
  if (!isTopicName(topic)) return unsynced(term, "not-served");
  const { audit } = term;
  const { state } = term.standing(topic, workspace);
  if (state !== "synced" && !term.isStoring(topic, workspace)) return unsynced(term, state);
  if (!audit || !(await audit.holds())) return unsynced(term, "repairing");

  const deadline = performance.now() + PATIENCE_MS;
  while (term.isStoring(topic, workspace) && performance.now() < deadline && !term.signal.aborted) {
    await pause(RECHECK_MS, term.signal);
  }
  const now = term.signal.aborted ? "repairing" : term.standing(topic, workspace).state;
  return now === "synced" ? reply(term, { synced: true, epoch: audit.epoch }, audit.through) : unsynced(term, now);
}

function unsynced(term: Term, reason: LeaderReason): Answer {
  return reply(term, { synced: false, reason });
}

function reply({ lease }: Term, body: StatusReply, sequence?: number): Answer {
  const fence = headers();
  fence.set(STATUS_HEADERS.term, String(lease.record.term));
  if (sequence !== undefined) fence.set(STATUS_HEADERS.sequence, String(sequence));
  return { body, headers: fence };
}
