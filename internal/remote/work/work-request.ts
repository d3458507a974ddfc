// Sends one request for work, and reads its reply.

import { checker } from "../../../api/check.ts";
import type { AnyChange } from "../../../api/topics.ts";
import { type WorkHead, type WorkRequest, workHeadSchema, workStampSchema } from "../../../api/work.ts";
import type { Selector } from "../../runtime/feed.ts";
import { STATUS_TIMEOUT_MS } from "../questions.ts";
import { type RemoteSubscription, requestFor } from "../subscription.ts";
import { readChange, readLines } from "../watch/page.ts";

const checkHead = checker(workHeadSchema);
const checkStamp = checker(workStampSchema);

/** What tells one group from another. */
export interface GroupIdentity {
  readonly group: string;
  readonly selector: Selector;
  readonly groupKey: string | undefined;
}

export interface Membership extends RemoteSubscription {
  readonly identity: GroupIdentity;
  readonly name: string;
  readonly concurrency: number;
  readonly timeoutMs: number;
  /** Reads the group's consumer directly, which only NATS can reach. */
  readonly joinOnStream?: ((membership: Membership) => void) | undefined;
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
  { transport, selector, identity, name, timeoutMs }: Membership,
  source: string | undefined,
  report: Partial<WorkRequest>,
  patienceMs = STATUS_TIMEOUT_MS,
): Promise<WorkReply> {
  const { workspace, topic } = selector;
  const route = { to: "work", workspace, source, topic } as const;
  const { group, groupKey } = identity;
  const body = JSON.stringify({ ...requestFor(selector), group, groupKey, member: name, timeoutMs, ...report });
  const { data } = await transport.request(route, body, { timeoutMs: (report.waitMs ?? 0) + patienceMs });
  const { lines, ...head } = readLines(data, checkHead);
  return { ...head, assignments: lines.map(assignmentOf) };
}

function assignmentOf(line: string): Assignment {
  const parse = (): AnyChange & { ackId?: string; digest?: string } => readChange(line, checkStamp);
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
