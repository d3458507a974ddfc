import { hostname } from "node:os";
import { MEMBER_TIMEOUT, WORK_LIMITS } from "../../../api/work.ts";
import { settledWithin } from "../../async/index.ts";
import type { FeedSink, Selector } from "../../runtime/feed.ts";
import {
  DEFAULT_CONCURRENCY,
  type MemberOptions,
  type Observer,
  type OpenSubscription,
  QueuedSubscription,
  type SubscriptionOptions,
} from "../../runtime/subscription.ts";
import type { Logger } from "../../runtime/telemetry.ts";
import { Member } from "./member.ts";
import type { Membership } from "./work-request.ts";

/** `close` waits this long for the leader to confirm that the member has left. */
const LEAVE_MS = 1_000;

let joined = 0;

export interface Grouping extends Pick<Membership, "transport" | "joinOnStream"> {
  readonly groupKey: string | undefined;
}

export type Joining = [
  group: string,
  selector: Selector,
  observer: Observer,
  options: SubscriptionOptions & MemberOptions,
];

/** Opens a subscription that shares its records with all subscriptions of the same group, filters and group key. */
export function joinGroup(
  { transport, groupKey, joinOnStream }: Grouping,
  ...[group, selector, observer, options]: Joining
): OpenSubscription {
  const { concurrency = DEFAULT_CONCURRENCY, memberTimeoutMs: timeoutMs = MEMBER_TIMEOUT.defaultMs } = options;
  const { member: name = `${hostname().slice(0, 100)}/${process.pid}/${++joined}` } = options;
  const log = transport.log.child({ group });
  if (concurrency > WORK_LIMITS.concurrency)
    log.warn({ concurrency }, `a member holds no more than ${WORK_LIMITS.concurrency} records of one source at a time`);
  const identity = { group, selector, groupKey };
  const open = (sink: FeedSink, signal: AbortSignal): Member =>
    new Member({ transport, selector, sink, signal, identity, name, concurrency, timeoutMs, joinOnStream });
  return new MemberSubscription(open, selector, observer, options, log);
}

/** Its `close` also waits for the leader to confirm, so that a bus that stops next does not leave the member on its roster. */
class MemberSubscription extends QueuedSubscription {
  readonly #members: Member[];

  constructor(
    open: (sink: FeedSink, signal: AbortSignal) => Member,
    selector: Selector,
    observer: Observer,
    options: SubscriptionOptions,
    log: Logger,
  ) {
    const members: Member[] = [];
    super((_, sink, signal) => members.push(open(sink, signal)), selector, observer, options, log);
    this.#members = members;
  }

  override async close(): Promise<void> {
    await super.close();
    await settledWithin(LEAVE_MS, Promise.all(this.#members.map((member) => member.left())));
  }
}
