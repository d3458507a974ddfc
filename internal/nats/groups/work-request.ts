// Sends one request for work, and reads its reply.
import { checker } from "../../../api/check.ts";
import type { AnyChange } from "../../../api/topics.ts";
import { type WorkHead, type WorkRequest, workHeadSchema, workStampSchema } from "../../../api/work.ts";
import { requestFor } from "../../runtime/watch/question.ts";
import { STATUS_TIMEOUT_MS } from "../subscribe/status-feed.ts";
import type { RemoteSubscription } from "../subscribe/status-poller.ts";
import { readChange, readLines } from "../subscribe/watch/page.ts";
import type { GroupIdentity } from "./consumer.ts";

const checkHead = checker(workHeadSchema);
const checkStamp = checker(workStampSchema);

export interface Membership extends RemoteSubscription {
  readonly identity: GroupIdentity;
  readonly name: string;
  readonly concurrency: number;
  readonly timeoutMs: number;
}

/** One record that a leader has handed out. */
export interface Assignment {
  readonly ackId: string;
  readonly key: string;
  readonly workspace: string;
  readonly gone: boolean;
  /** Each call gives a copy that nobody else holds. */
  read(): AnyChange;
}

export interface WorkReply extends WorkHead {
  readonly assignments: readonly Assignment[];
}

/** Rejects if no leader answers within `patienceMs` after the wait, and with a CommandError if the leader refuses. */
export async function requestWork(
  { link, selector, identity, name, timeoutMs }: Membership,
  source: string | undefined,
  report: Partial<WorkRequest>,
  patienceMs = STATUS_TIMEOUT_MS,
): Promise<WorkReply> {
  const { workspace, topic } = selector;
  const subject =
    typeof workspace === "string" ? link.subjects.work(workspace, topic) : link.subjects.sourceWork(source, topic);
  const { group, groupKey } = identity;
  const body = JSON.stringify({ ...requestFor(selector), group, groupKey, member: name, timeoutMs, ...report });
  const { data } = await link.connection.request(subject, body, { timeout: (report.waitMs ?? 0) + patienceMs });
  const { lines, ...head } = readLines(data, checkHead);
  return { ...head, assignments: lines.map((line) => assignmentOf(topic, line)) };
}

function assignmentOf(topic: string, line: string): Assignment {
  const parse = (): AnyChange & { ackId?: string; digest?: string } => readChange(topic, line, checkStamp);
  let unread: ReturnType<typeof parse> | undefined = parse();
  const { ackId = "", key, workspace, gone } = unread;
  const read = (): AnyChange => {
    const change = unread ?? parse();
    unread = undefined;
    delete change.digest;
    delete change.ackId;
    return change;
  };
  return { ackId, key, workspace, gone, read };
}
