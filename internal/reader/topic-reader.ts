import { categoryToFollow } from "../../api/contracts.ts";
import { StaleError, UsageError } from "../../api/errors.ts";
import { STALE_ADVICE, type Status } from "../../api/status.ts";
import { isRecordName } from "../../api/subjects.ts";
import type { Change, TopicName, TopicType } from "../../api/topics.ts";
import { Glob } from "../../api/workspaces.ts";
import { deferred, settledWithin } from "../async/index.ts";
import type { Selector } from "../runtime/feed.ts";
import { Filter, type FilterOptions } from "../runtime/filter.ts";
import type {
  MemberOptions,
  Observer,
  OpenSubscription,
  Subscription,
  SubscriptionOptions,
} from "../runtime/subscription.ts";
import { type AnyObserver, strictObserver } from "./observer-result.ts";
import { checkListOptions, checkObserveOptions, checkWatchOptions } from "./options.ts";
import { type Present, withoutTrace } from "./present.ts";
import { tracedObserver } from "./traced-observer.ts";
import { type WatchItem, watchItems } from "./watch-items.ts";

const DEFAULT_TIMEOUT_MS = 30_000;
const NOTHING_HEARD = "the time ran out before the state was known; allow more, and check the workspace's name";

/** What a chain of `&&` gives when it stops short. */
type NoMatch = false | undefined | null | "" | 0;

export interface WatchOptions extends FilterOptions {
  /** On `events`, selects the events of this contract. `""` selects the events that name no contract. */
  contract?: string | undefined;
  signal?: AbortSignal | undefined;
}

export interface ListOptions extends WatchOptions {
  /** How long to wait for `synced`; 30 s by default. */
  timeoutMs?: number | undefined;
}

export interface ObserveOptions<Topic extends TopicType = TopicName>
  extends WatchOptions,
    SubscriptionOptions<Topic>,
    MemberOptions {
  /** Shares the records among all observers that give this name and the same filters. One holds a record at a time. */
  group?: string | undefined;
}

/** The read side of one topic. Each call is a subscription of its own, with its own replay. */
export interface TopicReader<Topic extends TopicType = TopicName> {
  /** Runs `observer` for each record that exists, and then for every change. */
  observe(observer: AnyObserver<Topic>, options?: ObserveOptions<Topic>): Subscription;
  /** Like `observe`, as an iterator. A slow reader skips to each record's latest state. Ends with `signal` or the bus. */
  watch(options?: WatchOptions): AsyncIterableIterator<WatchItem<Topic>>;
  /** The records that exist, by workspace and name. Throws a StaleError if that cannot be known in time. */
  list(options?: ListOptions): Promise<Present<Topic>[]>;
  /** Like `list`, for one name. If several records have that name, it gives the first. */
  get(name: string, options?: ListOptions): Promise<Present<Topic> | undefined>;
  /** Resolves with the first change that matches, replayed or live. Waits through outages, until `signal` aborts. */
  waitFor<Match extends Change<Topic>>(
    matches: (change: Change<Topic>) => change is Match,
    options?: WatchOptions,
  ): Promise<Match>;
  /** A function that returns the change if it matches, as in `!change.gone && … && change`, narrows the result too. */
  waitFor<Match extends Change<Topic>>(
    matches: (change: Change<Topic>) => Match | NoMatch,
    options?: WatchOptions,
  ): Promise<Match>;
  waitFor(matches: (change: Change<Topic>) => boolean, options?: WatchOptions): Promise<Change<Topic>>;
}

export type Subscribe = (selector: Selector, observer: Observer, options: ObserveOptions) => OpenSubscription;

export function topicReader<Topic extends TopicType>(
  subscribe: Subscribe,
  workspace: string | Glob,
  topic: string,
): TopicReader<Topic> {
  const select = (options: WatchOptions, check: (options: unknown) => void): Selector => {
    check(options);
    const { contract } = options;
    const selector = { topic, workspace, filter: Filter.parse(topic, options) };
    if (contract === undefined) return selector;
    if (topic !== "events") throw new UsageError(`only events can be filtered by contract, not ${topic}`);
    return { ...selector, category: categoryToFollow(contract) };
  };
  const reader: TopicReader = {
    observe(observer, options = {}) {
      const selector = select(options, checkObserveOptions);
      if (options.group === undefined && (options.member ?? options.memberTimeoutMs) !== undefined) {
        throw new UsageError("member and memberTimeoutMs go with group");
      }
      return subscribe(selector, tracedObserver(strictObserver(observer), topic, options.group), options);
    },
    watch(options = {}) {
      const selector = select(options, checkWatchOptions);
      const { signal } = options;
      return watchItems((observer, onStatus) => subscribe(selector, observer, { concurrency: 1, onStatus, signal }));
    },
    list: async (options = {}) => list(subscribe, select(options, checkListOptions), options),
    async get(name, options = {}) {
      if (typeof name !== "string") throw new UsageError("get takes a record's name, as text");
      const selector = select(options, checkListOptions);
      return isRecordName(topic, name) ? (await list(subscribe, { ...selector, name }, options))[0] : undefined;
    },
    waitFor: async (matches: (change: Change) => boolean, options: WatchOptions = {}) =>
      waitFor(subscribe, select(options, checkWatchOptions), matches, options),
  };
  // The selector admits this topic's records alone.
  return reader as unknown as TopicReader<Topic>;
}

export async function list(subscribe: Subscribe, selector: Selector, options: ListOptions): Promise<Present[]> {
  const records = new Map<string, Present>();
  let listed: Present[] | undefined;
  const observer: Observer = (change) =>
    void (change.gone ? records.delete(change.key) : records.set(change.key, withoutTrace(change)));
  const subscription = await syncedSubscription(subscribe, { ...selector, once: true }, observer, options, () => {
    listed ??= [...records.values()];
  });
  await subscription.close();
  return inKeyOrder(listed ?? []);
}

export function inKeyOrder<Keyed extends { key: string }>(records: Iterable<Keyed>): Keyed[] {
  return [...records].sort((a, b) => (a.key < b.key ? -1 : 1));
}

/**
 * Subscribes, and resolves once synced; if it rejects, the subscription is closed.
 * `onSynced` runs at that very moment, before the observer is given anything newer.
 */
export async function syncedSubscription(
  subscribe: Subscribe,
  selector: Selector,
  observer: Observer,
  { timeoutMs = DEFAULT_TIMEOUT_MS, signal, onStatus }: ListOptions & Pick<SubscriptionOptions, "onStatus">,
  onSynced?: () => void,
): Promise<OpenSubscription> {
  const synced = deferred<void>();
  let hasHeard = false;
  const subscription = subscribe(selector, observer, {
    signal,
    onStatus(told) {
      hasHeard = true;
      const { status } = subscription;
      if (status.type === "synced") synced.resolve(onSynced?.());
      else if (status.reason === "not-served" || status.permanent) synced.reject(staleError(selector, status));
      return onStatus?.(told);
    },
  });
  const outcome = unlessClosed(subscription, synced.promise, signal);
  if (!(await settledWithin(timeoutMs, outcome))) {
    synced.reject(staleError(selector, subscription.status, hasHeard ? undefined : NOTHING_HEARD));
  }
  try {
    await outcome;
    return subscription;
  } catch (error) {
    await subscription.close();
    throw error;
  }
}

function waitFor(
  subscribe: Subscribe,
  selector: Selector,
  matches: (change: Change) => boolean,
  { signal }: WatchOptions,
): Promise<Change> {
  if (typeof matches !== "function") throw new UsageError("waitFor takes a function");
  const found = deferred<Change>();
  const observer: Observer = (change) => {
    const isMatch: unknown = matches(change);
    if (isMatch instanceof Promise) throw new UsageError("waitFor's function must not be async");
    if (isMatch) found.resolve(change);
  };
  const subscription = subscribe(selector, observer, { signal, onError: found.reject });
  return unlessClosed(subscription, found.promise, signal).finally(() => subscription.close());
}

/** Settles as `result` does, or rejects if the subscription is closed first. */
function unlessClosed<Value>(
  subscription: OpenSubscription,
  result: Promise<Value>,
  signal: AbortSignal | undefined,
): Promise<Value> {
  const closed = deferred<never>();
  const fail = (): void => closed.reject(signal?.aborted ? signal.reason : subscription.signal.reason);
  if (subscription.signal.aborted) fail();
  subscription.signal.addEventListener("abort", fail);
  return Promise.race([result, closed.promise]);
}

function staleError({ workspace, topic }: Selector, status: Status, advice?: string): StaleError {
  const { reason = "starting", detail } = status.type === "stale" ? status : {};
  const where = JSON.stringify(workspace instanceof Glob ? workspace.pattern : workspace);
  const source = status.source === undefined ? "" : ` on source ${JSON.stringify(status.source)}`;
  return new StaleError(
    reason,
    `cannot read ${topic} of ${where}${source} (${reason}): ${advice ?? detail ?? STALE_ADVICE[reason]}`,
  );
}
