import { headers, type MsgHdrs, TimeoutError } from "@nats-io/transport-node";
import { STATUS_HEADERS } from "../../../api/status.ts";
import { Glob } from "../../../api/workspaces.ts";
import { RateLimit } from "../../async/index.ts";
import { type LeaderStatus, readStatus, STATUS_TIMEOUT_MS } from "../../remote/questions.ts";
import type { Selector } from "../../runtime/feed.ts";
import { causeOf, TurnedAwayError } from "../connection/errors.ts";
import { type Link, permissionViolation } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";

/** What a subscriber may ask beside the status. */
interface Question {
  /** The consumer's filter, for which the leader gives `last`. */
  readonly filter: string;
  readonly node: string | undefined;
  readonly wantsTurn: boolean;
}

/** By source. A subscription to one workspace, or to a glob that reaches no source, has one status under `undefined`. */
export type LeaderStatuses = ReadonlyMap<string | undefined, LeaderStatus>;

/** A leader that answers too late may be waiting for a busy server, which replays without a turn would keep busy. */
const REPLAYS_WITHOUT_TURN = { burst: 2, perSecond: 1 };
const replaysWithoutTurn = new WeakMap<Link, RateLimit>();

const UNANSWERED: LeaderStatus = { synced: false, reason: "unanswered" };

/** Asks every leader that the selector reaches, once. A silent leader is `unanswered`. Rejects if NATS refuses a request. */
export async function askLeaders(link: Link, selector: Selector, extra?: Question): Promise<LeaderStatuses> {
  const { workspace } = selector;
  const question = extra && headersOf(extra);
  const ask = async (source?: string): Promise<[string | undefined, LeaderStatus]> => [
    source,
    await askLeader(link, selector, source, question),
  ];
  if (!link.connected) throw new Error("the connection to NATS was lost");
  if (!(workspace instanceof Glob)) return new Map([await ask()]);
  const sources = (await new LeaseBucket(link).list()).filter(({ claim }) => workspace.reaches(claim));
  if (sources.length === 0) return new Map([[undefined, UNANSWERED]]);
  return new Map(await Promise.all(sources.map(({ source }) => ask(source))));
}

function headersOf({ filter, node, wantsTurn }: Question): MsgHdrs {
  const question = headers();
  question.set(STATUS_HEADERS.filter, filter);
  if (node) question.set(STATUS_HEADERS.node, node);
  if (wantsTurn) question.set(STATUS_HEADERS.turn, "wanted");
  return question;
}

/** Asks the leader of `source` if the selector has a glob, and otherwise the leader of the selector's workspace. */
async function askLeader(
  link: Link,
  { workspace, topic }: Selector,
  source: string | undefined,
  question?: MsgHdrs,
): Promise<LeaderStatus> {
  const { connection, subjects } = link;
  const subject = workspace instanceof Glob ? subjects.sourceStatus(source, topic) : subjects.status(workspace, topic);
  try {
    return readStatus(await connection.request(subject, "", { timeout: STATUS_TIMEOUT_MS, headers: question }));
  } catch (error) {
    // When NATS refuses the subscription to the inbox, each request fails with that refusal as its cause.
    if (permissionViolation(error) || causeOf(error, TurnedAwayError)) throw error;
    const mustWait = error instanceof TimeoutError && question?.has(STATUS_HEADERS.turn) && !mayReplayUnasked(link);
    return mustWait ? { ...UNANSWERED, hasTurn: false } : UNANSWERED;
  }
}

function mayReplayUnasked(link: Link): boolean {
  const rate = replaysWithoutTurn.get(link) ?? new RateLimit(REPLAYS_WITHOUT_TURN);
  replaysWithoutTurn.set(link, rate);
  return rate.admits("");
}
