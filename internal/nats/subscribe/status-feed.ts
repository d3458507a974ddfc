import { headers, type MsgHdrs } from "@nats-io/transport-node";
import { STATUS_HEADERS, type StaleReason, type Status, statusReplySchema } from "../../../api/status.ts";
import { Glob } from "../../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, jitter } from "../../async/backoff.ts";
import { pause } from "../../async/timers.ts";
import type { Wakeup } from "../../async/wakeup.ts";
import type { FeedStatus, Selector } from "../../runtime/feed.ts";
import { TurnedAwayError } from "../connection/errors.ts";
import { isJetStreamError, jetStreamRefusal } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";

export const STATUS_TIMEOUT_MS = 2_000;
/** How often a subscriber asks again: at the slowest pace while synced, and slowing to it while not. */
const POLLING: BackoffPolicy = { initialMs: 50, maxMs: 2_000 };

export type Staleness = Omit<Extract<Status, { type: "stale" }>, "type" | "source">;

/** A leader's answer, with its term and, when synced, the sequence up to which it vouches for the stream. */
export type Verdict = (
  | { readonly synced: true; readonly epoch: string; readonly term: number; readonly sequence: number }
  | (Staleness & { readonly synced: false; readonly term?: number })
) & {
  /** Where a consumer of the filter has to get to, if that was asked and the leader could tell. */
  readonly last?: number;
  /** Whether a replay may begin now, if that was asked and a leader answered. */
  readonly hasTurn?: boolean;
};

/** What a subscriber may ask beside the status. */
interface Question {
  /** Asks for `last`. */
  readonly filter: string;
  readonly node: string | undefined;
  readonly wantsTurn: boolean;
}

/** By source across workspaces; for one workspace, or where no source is known, one verdict under `undefined`. */
export type Verdicts = ReadonlyMap<string | undefined, Verdict>;

/** Asks every leader that the selector reaches, once. Silence is `unanswered`. Rejects if NATS forbids the asking. */
export type StatusFeed = (selector: Selector, question?: Question) => Promise<Verdicts>;

const RECOVERING: readonly StaleReason[] = ["unanswered", "starting", "repairing"];
const OTHER_DOMAIN: Staleness = {
  reason: "repairing",
  detail: "the bus has a stream, but this connection's JetStream has none: behind a leaf node, give --js-domain",
};
const UNANSWERED: Verdict = { synced: false, reason: "unanswered" };

export function statusFeed(link: Link): StatusFeed {
  const { subjects } = link;
  const bucket = new LeaseBucket(link);
  return async ({ workspace, topic }, extra) => {
    const question = extra && headersOf(extra);
    if (!link.connected) throw new Error("the connection to NATS was lost");
    if (!(workspace instanceof Glob))
      return new Map([[undefined, await ask(link, subjects.status(workspace, topic), question)]]);
    const sources = (await bucket.list()).filter(({ claim }) => workspace.reaches(claim));
    if (sources.length === 0) return new Map([[undefined, UNANSWERED]]);
    const asked = sources.map(
      async ({ source }) => [source, await ask(link, subjects.sourceStatus(source, topic), question)] as const,
    );
    return new Map(await Promise.all(asked));
  };
}

/** Repeats a subscriber's round, which says whether every source is synced. The first starts after this has returned. */
export async function keepPolling(round: () => Promise<boolean>, wakeup: Wakeup, signal: AbortSignal): Promise<void> {
  await undefined;
  let unsynced = 0;
  while (!signal.aborted) {
    unsynced = (await round()) ? 0 : unsynced + 1;
    await pause(POLLING.initialMs, signal);
    await wakeup.wait(unsynced === 0 ? jitter(POLLING.maxMs) : backoffMs(POLLING, unsynced), signal);
  }
}

/** Whether the bus is away or catching up everywhere. A source that is partly down still has changes to pass on. */
export function isRecovering(verdicts: Verdicts): boolean {
  return [...verdicts.values()].every((verdict) => !verdict.synced && RECOVERING.includes(verdict.reason));
}

/** The same sources, for a subscriber that can vouch for none of them, whatever their leaders said. */
export function allUnsynced(verdicts: Verdicts, staleness: Staleness): Verdicts {
  const sources = verdicts.size > 0 ? [...verdicts.keys()] : [undefined];
  return new Map(sources.map((source) => [source, { synced: false, ...staleness }]));
}

export function staleStatus({ reason, detail, permanent }: Staleness, source: string | undefined): FeedStatus {
  const named = source === undefined ? undefined : { source };
  return { type: "stale", reason, ...named, ...(detail && { detail }), ...(permanent && { permanent }) };
}

/** What to tell a subscriber whose connection is down. */
export function disconnection({ closedBecause, refusedBecause }: Link): Staleness {
  if (closedBecause) return { reason: "unanswered", detail: closedBecause, permanent: true };
  return { reason: "unanswered", detail: refusedBecause };
}

/**
 * What to tell a subscriber whose round has failed. Undefined where the verdicts already say it: a missing stream is a
 * bus that has yet to start or is repairing it, and a consumer that has come or gone is dealt with in the next round.
 */
export function stalenessAfter(error: unknown, link: Link, verdicts: Verdicts): Staleness | undefined {
  if (!link.connected) return disconnection(link);
  if (permissionViolation(error)) return { reason: "forbidden", detail: natsProblem(error), permanent: true };
  if (isJetStreamError(error, "no-consumer") || isJetStreamError(error, "consumer-exists")) return undefined;
  if (isJetStreamError(error, "no-stream"))
    return [...verdicts.values()].some(({ synced }) => synced) ? OTHER_DOMAIN : undefined;
  const isRefusal = jetStreamRefusal(error) !== undefined || isTurnedAway(error);
  return isRefusal ? { reason: "unanswered", detail: natsProblem(error) } : { reason: "unanswered" };
}

/** The client passes the refusal of its inbox on to each request, as that request's cause. */
function isTurnedAway(error: unknown): boolean {
  return error instanceof TurnedAwayError || (error instanceof Error && isTurnedAway(error.cause));
}

function headersOf({ filter, node, wantsTurn }: Question): MsgHdrs {
  const question = headers();
  question.set(STATUS_HEADERS.filter, filter);
  if (node) question.set(STATUS_HEADERS.node, node);
  if (wantsTurn) question.set(STATUS_HEADERS.turn, "wanted");
  return question;
}

async function ask({ connection }: Link, subject: string, question: MsgHdrs | undefined): Promise<Verdict> {
  try {
    const reply = await connection.request(subject, "", { timeout: STATUS_TIMEOUT_MS, headers: question });
    const status = statusReplySchema.parse(reply.json());
    const term = Number(reply.headers?.get(STATUS_HEADERS.term));
    const last = reply.headers?.has(STATUS_HEADERS.last) ? Number(reply.headers.get(STATUS_HEADERS.last)) : undefined;
    const turn = reply.headers?.get(STATUS_HEADERS.turn);
    const told = { term, last, hasTurn: turn ? turn === "now" : undefined };
    return status.synced
      ? { ...status, ...told, sequence: Number(reply.headers?.get(STATUS_HEADERS.sequence)) }
      : { ...status, ...told };
  } catch (error) {
    if (permissionViolation(error) || isTurnedAway(error)) throw error;
    return UNANSWERED;
  }
}
