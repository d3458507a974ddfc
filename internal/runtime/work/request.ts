import { nullTolerantChecker } from "../../../api/check.ts";
import { CommandError } from "../../../api/errors.ts";
import { decodeBody } from "../../../api/request-body.ts";
import { DEFAULT_WAIT_MS } from "../../../api/watch.ts";
import {
  MEMBER_TIMEOUT,
  sourceWorkRequestSchema,
  WORK_LIMITS,
  type WorkRequest,
  type WorkResult,
  workRequestSchema,
} from "../../../api/work.ts";
import { type Attempt, decodeAckId, decodeCursor, type MemberCursor } from "./tokens.ts";

const BODY_LIMITS = { bytes: WORK_LIMITS.requestBytes, depth: 8 };
const checkRequest = nullTolerantChecker(workRequestSchema);
const checkSourceRequest = nullTolerantChecker(sourceWorkRequestSchema);

/** What a member says of itself in a request, once that has been checked. */
export interface MemberReport {
  readonly name: string | undefined;
  readonly cursor: MemberCursor | undefined;
  readonly finished: readonly (readonly [Attempt, WorkResult])[];
  readonly holding: readonly Attempt[];
  readonly concurrency: number;
  readonly waitMs: number;
  readonly timeoutMs: number;
  readonly isLeaving: boolean;
  readonly sequence: number;
}

/** Throws a CommandError for a body that is malformed or past a limit. */
export function readWorkRequest(payload: Uint8Array, isToSource: boolean): WorkRequest {
  return decodeBody(payload, BODY_LIMITS, isToSource ? checkSourceRequest : checkRequest);
}

/** Throws a CommandError if the request has a cursor or an `ackId` that no leader gave. */
export function reportOf(request: WorkRequest): MemberReport {
  const { member, cursor, finished = [], holding = [], concurrency = 1, leaving = false, sequence = 0 } = request;
  const { waitMs = DEFAULT_WAIT_MS, timeoutMs = MEMBER_TIMEOUT.defaultMs } = request;
  const attemptOf = (ackId: string): Attempt => decodeAckId(ackId) ?? refuse("an ackId is not one that a reply gave");
  if (!cursor && finished.length + holding.length > 0) refuse("cursor: send the one that came with the work");
  if (finished.some(({ terminal, error }) => terminal && error === undefined)) refuse("terminal: it needs an error");
  const heard = cursor ? (decodeCursor(cursor) ?? refuse("cursor: it is not one that a reply gave")) : undefined;
  if (heard && heard.timeoutMs !== timeoutMs) refuse("timeoutMs: it must stay as it was in the member's first request");
  return {
    name: member,
    cursor: heard,
    finished: finished.map((result) => [attemptOf(result.ackId), result]),
    holding: holding.map(attemptOf),
    concurrency: leaving ? 0 : concurrency,
    // A member is not silent while its request is held.
    waitMs: Math.min(waitMs, timeoutMs / 2),
    timeoutMs,
    isLeaving: leaving,
    sequence,
  };
}

function refuse(message: string): never {
  throw new CommandError("invalid", message);
}
