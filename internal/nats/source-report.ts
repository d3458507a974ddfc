import { isGoneDigest } from "../../api/messages.ts";
import { type SourceReport, sourceReportSchema } from "../../api/operations.ts";
import { TOPIC_NAMES, type TopicName } from "../../api/topics.ts";
import { askLeader } from "./ask-leader.ts";
import type { Link } from "./link.ts";
import type { Term } from "./term.ts";

/** Undefined if the source has no leader. */
export function askReport(link: Link, source: string): Promise<SourceReport | undefined> {
  return askLeader(link, link.subjects.sourceReport(source), sourceReportSchema);
}

/** Covers each topic that is on, or that still has records. It costs one pass over the source's subjects. */
export function reportOf(term: Term): Omit<SourceReport, "problems"> {
  const { holder, term: number } = term.lease.record;
  const isOn = (topic: TopicName): boolean => term.served.projections.some((projection) => projection.topic === topic);
  const topics = TOPIC_NAMES.map((topic) => ({ topic, ...term.standing(topic), ...countsOf(term, topic) }));
  return {
    leader: holder ?? "",
    term: number,
    topics: topics.filter(({ topic, records }) => isOn(topic) || records > 0),
  };
}

function countsOf(term: Term, topic: TopicName): Record<"workspaces" | "records" | "unserved" | "unreadable", number> {
  const { ledger, served } = term;
  const counts = { workspaces: 0, records: 0, unserved: 0, unreadable: 0 };
  for (const workspace of ledger.workspaces(topic)) {
    let records = 0;
    for (const id of ledger.ids(topic, workspace)) {
      if (ledger.copies(topic, workspace, id).some(({ digest }) => !isGoneDigest(digest))) records++;
    }
    if (records > 0) counts.workspaces++;
    counts.records += records;
    if (term.standing(topic, workspace).state === "not-served") counts.unserved += records;
  }
  for (const { rejections } of served.states?.get(topic)?.workspaces() ?? []) counts.unreadable += rejections.length;
  return counts;
}
