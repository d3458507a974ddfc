import { isGoneDigest } from "../../../api/messages.ts";
import { type SourceReport, sourceReportSchema } from "../../../api/operations.ts";
import { TOPIC_NAMES, type TopicName } from "../../../api/topics.ts";
import { settledWithin } from "../../async/timers.ts";
import { askLeader } from "../admin/ask-leader.ts";
import type { Link } from "../connection/link.ts";
import type { Term } from "../publish/term.ts";

/** How long a report waits to take in what others have just written. */
const PATIENCE_MS = 500;
const NAMED_WORKSPACES = 10;

/** Undefined if the source has no leader. Throws if a replica answers that JetStream lets nobody lead. */
export function askReport(link: Link, source: string): Promise<SourceReport | undefined> {
  return askLeader(link, link.subjects.sourceReport(source), sourceReportSchema);
}

/** Covers each topic that is on, or that still has records. It costs one pass over the source's subjects. */
export async function reportOf(term: Term): Promise<SourceReport> {
  const { audit, lease, served } = term;
  if (audit) await settledWithin(PATIENCE_MS, Promise.all([audit.holds(), audit.reviewClaims()]));
  const isOn = (topic: TopicName): boolean => served.projections.some((projection) => projection.topic === topic);
  const topics = TOPIC_NAMES.map((topic) => ({ topic, ...term.standing(topic), ...countsOf(term, topic) }));
  const unclaimed = audit?.unclaimed.recordCounts() ?? new Map<string, number>();
  const records = [...unclaimed.values()].reduce((sum, count) => sum + count, 0);
  return {
    leader: lease.record.holder ?? "",
    term: lease.record.term,
    topics: topics.filter(({ topic, records }) => isOn(topic) || records > 0),
    problems: term.problems,
    ...(records > 0 && { unclaimed: { records, workspaces: firstFew(unclaimed.keys()) } }),
  };
}

function countsOf(term: Term, topic: TopicName): Omit<SourceReport["topics"][number], "topic" | "state"> {
  const { ledger, served } = term;
  const counts = { workspaces: 0, records: 0, unserved: 0, unreadable: 0 };
  const unserved: string[] = [];
  for (const workspace of ledger.workspaces(topic)) {
    let records = 0;
    for (const id of ledger.ids(topic, workspace)) {
      if (ledger.copies(topic, workspace, id).some(({ digest }) => !isGoneDigest(digest))) records++;
    }
    if (records === 0) continue;
    counts.workspaces++;
    counts.records += records;
    if (term.serves(topic, workspace)) continue;
    counts.unserved += records;
    unserved.push(workspace);
  }
  for (const { rejections } of served.states?.get(topic)?.workspaces() ?? []) counts.unreadable += rejections.length;
  return { ...counts, ...(unserved.length > 0 && { unservedWorkspaces: firstFew(unserved) }) };
}

function firstFew(workspaces: Iterable<string>): string[] {
  return [...workspaces].sort().slice(0, NAMED_WORKSPACES);
}
