import type { Msg } from "@nats-io/transport-node";
import { readJson } from "../../../api/check.ts";
import { scopeRequestSchema } from "../../../api/status.ts";
import { lastToken } from "../../../api/subjects.ts";
import { TOPIC_NAME } from "../../../api/topics.ts";
import type { Link } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import type { Term } from "../publish/term.ts";
import { type Answer, answerRequests } from "../requests/answer.ts";
import { sourceLane } from "../requests/lanes.ts";
import { STATUS_REQUESTS } from "../requests/limits.ts";

/** Room for the most names that may be asked about, at their longest. */
const MAX_SCOPE_BYTES = 256 * 1024;

export type ScopeFacts = Pick<Term, "serves" | "audit" | "ledger">;

/** The workspaces that a request on a source's status subject asks about. Undefined if it asks for the status. */
export function workspacesAskedAbout(request: Msg): string[] | undefined {
  if (request.data.length > MAX_SCOPE_BYTES) return undefined;
  return readJson(scopeRequestSchema, request.string() || undefined)?.workspaces;
}

/**
 * Says which workspaces are not served, and which of those still have stored records. Subscribers of the watch need
 * that during a repair too, so it lasts as long as the lease. `latest` gives the term that is under way, or was last.
 */
export function answerScope(link: Link, lease: Lease, latest: () => ScopeFacts | undefined): void {
  const { source } = lease.record;
  const answer = (request: Msg): Answer | undefined => {
    const [workspaces, topic, term] = [workspacesAskedAbout(request), lastToken(request.subject), latest()];
    if (!workspaces || !term || !lease.isHeld()) return undefined;
    if (!TOPIC_NAME.test(topic)) return { body: { unserved: workspaces, stored: [] } };
    const unserved = [...new Set(workspaces)].filter((name) => !term.serves(topic, name));
    // Until the stream has been read, any of them may have records.
    const stored = unserved.filter((name) => !term.audit || term.ledger.hasRecords(topic, name));
    return { body: { unserved, stored } };
  };
  const answerer = { limits: STATUS_REQUESTS, lease, laneOf: sourceLane(source), answer };
  answerRequests(link, link.subjects.sourceStatus(source), lease.signal, answerer);
}
