import { headers } from "@nats-io/transport-node";
import { type LeaderReason, STATUS_HEADERS, type StatusReply } from "../../api/status.ts";
import { isTopicName } from "../../api/topics.ts";
import { pause } from "../runtime/backoff.ts";
import type { Link } from "./link.ts";
import { type Answer, answerRequests } from "./requests.ts";
import type { Term } from "./term.ts";

/** A request waits this long for writes under way, so that a brief repair shows no subscriber as stale. */
const PATIENCE_MS = 500;
const RECHECK_MS = 20;

/** Answers status requests for the term's source, for as long as the term lasts. */
export function answerStatus(link: Link, term: Term): void {
  const { subjects } = link;
  const { source } = term.served;
  const topicOf = (subject: string): string => subject.slice(subject.lastIndexOf(".") + 1);
  answerRequests(link, subjects.status(), term.signal, ({ subject }) => {
    const workspace = subjects.addressee(subject);
    return workspace !== undefined && source.owns(workspace) ? answer(term, topicOf(subject), workspace) : undefined;
  });
  answerRequests(link, subjects.sourceStatus(source.name), term.signal, ({ subject }) =>
    answer(term, topicOf(subject)),
  );
}

/** Says `synced` only once the stream has been checked after the request came, and nothing once the lease has run out. */
async function answer(term: Term, topic: string, workspace?: string): Promise<Answer | undefined> {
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

function unsynced(term: Term, reason: LeaderReason): Answer | undefined {
  return reply(term, { synced: false, reason });
}

function reply({ lease }: Term, body: StatusReply, sequence?: number): Answer | undefined {
  if (!lease.isHeld()) return undefined;
  const fence = headers();
  fence.set(STATUS_HEADERS.term, String(lease.record.term));
  if (sequence !== undefined) fence.set(STATUS_HEADERS.sequence, String(sequence));
  return { body, headers: fence };
}
