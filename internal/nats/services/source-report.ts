import { recordId } from "../../../api/addresses.ts";
import { isGoneDigest } from "../../../api/messages.ts";
import type { BriefReport, SourceReport, TopicReport } from "../../../api/operations.ts";
import { BUILT_IN_TOPICS, splitDeclared } from "../../../api/topics.ts";
import { eachInSlices, settledWithin } from "../../async/index.ts";
import type { Audit } from "../integrity/audit.ts";
import type { Ledger } from "../integrity/ledger.ts";
import type { Term } from "../publish/term.ts";

/** How long a report waits to take in what others have just written. */
const PATIENCE_MS = 500;
const NAMED_WORKSPACES = 10;

/** What a report needs of a term. */
interface Leader
  extends Pick<
    Term,
    "number" | "leader" | "beganAt" | "changes" | "served" | "ledger" | "status" | "serves" | "problems"
  > {
  readonly audit: Pick<Audit, "holds" | "reviewClaims" | "unclaimed"> | undefined;
}

/** It costs one pass over the source's subjects. */
export async function reportOf(term: Leader): Promise<SourceReport> {
  const { audit } = term;
  if (audit) await settledWithin(PATIENCE_MS, Promise.all([audit.holds(), audit.reviewClaims()]));
  const stored = await countRecords(term.ledger);
  const strays = audit ? [...(await countRecords(audit.unclaimed)).values()] : [];
  const unclaimed = {
    records: sum(strays.flatMap((counts) => [...counts.values()])),
    workspaces: firstFew(new Set(strays.flatMap((counts) => [...counts.keys()]))),
  };
  return {
    ...reportWith(term, stored, (topic) => countsOf(term, topic, stored.get(topic))),
    ...(unclaimed.records > 0 && { unclaimed }),
  };
}

/** It reads counters that are kept anyway, so its cost does not grow with the records or the workspaces. */
export function briefReportOf(term: Leader): BriefReport {
  const { records } = term.ledger;
  return reportWith(term, records, (topic) => ({ records: records.get(topic) ?? 0 }));
}

/** Covers each topic that is on, or that is a key of `stored` because it still has records. */
function reportWith<Counts>(term: Leader, stored: ReadonlyMap<string, unknown>, count: (topic: string) => Counts) {
  const { served, changes } = term;
  const reports = [...new Set([...BUILT_IN_TOPICS, ...served.topics, ...stored.keys()])]
    .filter((topic) => served.serves(topic) || stored.has(topic))
    .map((topic) => ({ topic, ...term.status(topic), ...count(topic), changes: changes.get(topic) ?? 0 }));
  return {
    leader: term.leader,
    term: term.number,
    countedMs: Math.round(performance.now() - term.beganAt),
    ...splitDeclared(reports),
    problems: term.problems,
  };
}

/** By workspace. One that has no record is left out. */
type RecordCounts = Map<string, number>;

async function countRecords(ledger: Ledger): Promise<Map<string, RecordCounts>> {
  const topics = new Map<string, RecordCounts>();
  await eachInSlices(ledger.all(), (stored) => {
    const { topic, workspace } = stored;
    // A record that is moving has two messages.
    const first = ledger.messages(topic, workspace, recordId(stored)).find(({ digest }) => !isGoneDigest(digest));
    if (stored !== first) return;
    const counts = topics.get(topic) ?? new Map<string, number>();
    topics.set(topic, counts.set(workspace, (counts.get(workspace) ?? 0) + 1));
  });
  return topics;
}

function countsOf(term: Leader, topic: string, stored: RecordCounts = new Map()): Omit<TopicReport, "topic" | "state"> {
  const unserved = [...stored.keys()].filter((workspace) => !term.serves(topic, workspace));
  return {
    workspaces: stored.size,
    records: sum([...stored.values()]),
    unserved: sum(unserved.map((workspace) => stored.get(workspace) ?? 0)),
    unreadable: sum(Array.from(term.served.states?.get(topic)?.workspaces() ?? [], ({ unreadable }) => unreadable)),
    ...(unserved.length > 0 && { unservedWorkspaces: firstFew(unserved) }),
  };
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}

function firstFew(workspaces: Iterable<string>): string[] {
  return [...workspaces].sort().slice(0, NAMED_WORKSPACES);
}
