import { isGoneDigest } from "../../../api/messages.ts";
import type { SourceReport } from "../../../api/operations.ts";
import { TOPIC_NAMES, type TopicName } from "../../../api/topics.ts";
import { settledWithin } from "../../async/index.ts";
import type { Audit } from "../integrity/audit.ts";
import type { Term } from "../publish/term.ts";

/** How long a report waits to take in what others have just written. */
const PATIENCE_MS = 500;
const NAMED_WORKSPACES = 10;

/** What a report needs of a term. */
interface Leader extends Pick<Term, "number" | "leader" | "served" | "ledger" | "status" | "serves" | "problems"> {
  readonly audit: Pick<Audit, "holds" | "reviewClaims" | "unclaimed"> | undefined;
}

/** Covers each topic that is on, or that still has records. It costs one pass over the source's subjects. */
export async function reportOf(term: Leader): Promise<SourceReport> {
  const { audit, served } = term;
  if (audit) await settledWithin(PATIENCE_MS, Promise.all([audit.holds(), audit.reviewClaims()]));
  const topics = TOPIC_NAMES.map((topic) => ({ topic, ...term.status(topic), ...countsOf(term, topic) }));
  const unclaimed = [...(audit?.unclaimed.all() ?? [])].filter(({ digest }) => !isGoneDigest(digest));
  const workspaces = firstFew(new Set(unclaimed.map(({ workspace }) => workspace)));
  return {
    leader: term.leader,
    term: term.number,
    topics: topics.filter(({ topic, records }) => served.topics.includes(topic) || records > 0),
    problems: term.problems,
    ...(unclaimed.length > 0 && { unclaimed: { records: unclaimed.length, workspaces } }),
  };
}

function countsOf(term: Leader, topic: TopicName): Omit<SourceReport["topics"][number], "topic" | "state"> {
  const { ledger, served } = term;
  const counts = { workspaces: 0, records: 0, unserved: 0, unreadable: 0 };
  const unserved: string[] = [];
  for (const workspace of ledger.workspaces(topic)) {
    let records = 0;
    for (const id of ledger.ids(topic, workspace)) {
      if (ledger.messages(topic, workspace, id).some(({ digest }) => !isGoneDigest(digest))) records++;
    }
    if (records === 0) continue;
    counts.workspaces++;
    counts.records += records;
    if (term.serves(topic, workspace)) continue;
    counts.unserved += records;
    unserved.push(workspace);
  }
  for (const { unreadable } of served.states?.get(topic)?.workspaces() ?? []) counts.unreadable += unreadable;
  return { ...counts, ...(unserved.length > 0 && { unservedWorkspaces: firstFew(unserved) }) };
}

function firstFew(workspaces: Iterable<string>): string[] {
  return [...workspaces].sort().slice(0, NAMED_WORKSPACES);
}
