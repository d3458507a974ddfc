import { hostname } from "node:os";
import { MEMBER_TIMEOUT, WORK_LIMITS } from "../../../api/work.ts";
import { settledWithin } from "../../async/index.ts";
import type { Feed, Selector } from "../../runtime/feed.ts";
import {
  DEFAULT_CONCURRENCY,
  type MemberOptions,
  type Observer,
  type OpenSubscription,
  QueuedSubscription,
  type SubscriptionOptions,
} from "../../runtime/subscription.ts";
import type { Link } from "../connection/link.ts";
import { Member } from "./member.ts";

/** `close` waits this long for the leader to confirm that the member has left. */
const LEAVE_MS = 1_000;

let joined = 0;

/** Opens a subscription that shares its records with all subscriptions of the same group, filters and group key. */
export function joinGroup(
  { link, groupKey }: { readonly link: Link; readonly groupKey?: string },
  group: string,
  selector: Selector,
  observer: Observer,
  options: SubscriptionOptions & MemberOptions,
): OpenSubscription {
  const { concurrency = DEFAULT_CONCURRENCY, memberTimeoutMs: timeoutMs = MEMBER_TIMEOUT.defaultMs } = options;
  const { member: name = `${hostname().slice(0, 100)}/${process.pid}/${++joined}` } = options;
  const log = link.log.child({ group });
  if (concurrency > WORK_LIMITS.concurrency)
    log.warn({ concurrency }, `a member holds no more than ${WORK_LIMITS.concurrency} records of one source at a time`);
  const identity = { group, selector, groupKey };
  let member: Member | undefined;
  const feed: Feed = (_, sink, signal) => {
    member = new Member({ link, selector, sink, signal, identity, name, concurrency, timeoutMs });
  };
  const subscription = new QueuedSubscription(feed, selector, observer, options, log);
  const closeQueue = subscription.close.bind(subscription);
  subscription.close = async () => {
    await closeQueue();
    if (member && link.connected) await settledWithin(LEAVE_MS, member.left());
  };
  return subscription;
}
