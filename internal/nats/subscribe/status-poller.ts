import { sourceOfUri } from "../../../api/messages.ts";
import { Glob } from "../../../api/workspaces.ts";
import { Wakeup } from "../../async/index.ts";
import { keepPolling } from "../../remote/polling.ts";
import type { RemoteSubscription } from "../../remote/subscription.ts";
import type { Staleness } from "../../remote/transport.ts";
import type { FeedStatus, Selector } from "../../runtime/feed.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { causeOf, TurnedAwayError } from "../connection/errors.ts";
import { isJetStreamError, jetStreamRefusal } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import { disconnection } from "./nats-transport.ts";
import type { LeaderStatuses } from "./status-feed.ts";

const OTHER_DOMAIN: Staleness = {
  reason: "repairing",
  detail:
    "the bus has a stream, but this connection's JetStream has none: behind a leaf node, give --js-domain; " +
    "globs work only in the bus's NATS account",
};

/** One subscription that reads the stream, whether plain or in a group. */
export interface StreamSubscription extends Omit<RemoteSubscription, "transport"> {
  readonly link: Link;
}

interface PollHandlers {
  /** Resolves with whether every source is synced. */
  poll(): Promise<boolean>;
  /** `poll` has rejected. `isMarkedStale` says whether that has replaced the leaders' statuses. */
  failed(isMarkedStale: boolean): void;
  /** The connection is down, and every source has been marked stale. */
  disconnected(): void;
}

/** Runs a subscription's polls, and holds the leaders' latest statuses. It marks them stale after a failure. */
export class StatusPoller {
  leaders: LeaderStatuses = new Map();
  readonly failureLog: FailureLog;
  /** Firing it brings the next poll forward. */
  readonly wakeup = new Wakeup();
  readonly #subscription: StreamSubscription;

  constructor(subscription: StreamSubscription, activity: string) {
    this.#subscription = subscription;
    this.failureLog = new FailureLog(subscription.link.log.child({ topic: subscription.selector.topic }), activity);
  }

  start({ poll, failed, disconnected }: PollHandlers): void {
    const { link, signal } = this.#subscription;
    link.onConnectivity((connected) => {
      if (connected) return this.wakeup.fire();
      this.leaders = allStale(this.leaders, disconnection(link));
      disconnected();
    }, signal);
    const fail = (error: unknown): false => {
      if (!signal.aborted) failed(this.#markStale(error));
      return false;
    };
    keepPolling(
      () => poll().catch(fail),
      signal,
      this.wakeup,
      () => link.connected && anySilent(this.leaders),
    );
  }

  /** The key in `leaders` of the source that wrote a message. */
  sourceOf({ sourceUri }: { readonly sourceUri: string }): string | undefined {
    return this.#subscription.selector.workspace instanceof Glob ? sourceOfUri(sourceUri) : undefined;
  }

  /**
   * What to tell the subscriber after an error. Undefined if the leaders' statuses suffice: a missing stream means that
   * the bus is starting or repairing it, and the next poll deals with a consumer that has come or gone.
   */
  stalenessAfter(error: unknown): Staleness | undefined {
    const { link } = this.#subscription;
    if (!link.connected) return disconnection(link);
    if (permissionViolation(error)) return { reason: "forbidden", detail: natsProblem(error), permanent: true };
    if (isJetStreamError(error, "no-consumer") || isJetStreamError(error, "consumer-exists")) return undefined;
    if (isJetStreamError(error, "no-stream")) return anySynced(this.leaders) ? OTHER_DOMAIN : undefined;
    const isRefusal = jetStreamRefusal(error) !== undefined || causeOf(error, TurnedAwayError);
    return isRefusal ? { reason: "unanswered", detail: natsProblem(error) } : { reason: "unanswered" };
  }

  /** Passes the statuses to the subscriber, and returns whether all are synced. */
  report(statuses: readonly FeedStatus[]): boolean {
    if (!this.#subscription.signal.aborted) this.#subscription.sink.status(statuses);
    return statuses.every(({ type }) => type === "synced");
  }

  #markStale(error: unknown): boolean {
    const staleness = this.stalenessAfter(error);
    if (!staleness) return false;
    if (this.#subscription.link.connected) this.failureLog.report(staleness.detail ?? natsProblem(error));
    this.leaders = allStale(this.leaders, staleness);
    return true;
  }
}

/** The subject filter of a subscription's consumer. A subject cannot express a glob, so the subscriber applies that. */
export function filterOf({ subjects }: Link, { workspace, ...selector }: Selector): string {
  return subjects.stateFilter({ ...selector, workspace: workspace instanceof Glob ? undefined : workspace });
}

export function anySynced(leaders: LeaderStatuses): boolean {
  return [...leaders.values()].some(({ synced }) => synced);
}

function anySilent(leaders: LeaderStatuses): boolean {
  return [...leaders.values()].some((leader) => !leader.synced && leader.reason === "unanswered" && !leader.detail);
}

/** Marks the same sources stale, whatever their leaders said. */
export function allStale(leaders: LeaderStatuses, staleness: Staleness): LeaderStatuses {
  const sources = leaders.size > 0 ? [...leaders.keys()] : [undefined];
  return new Map(sources.map((source) => [source, { synced: false, ...staleness }]));
}
