import type { ConsumerInfo } from "@nats-io/jetstream";
import { millis } from "@nats-io/transport-node";
import { sourceOfUri } from "../../../api/messages.ts";
import { Glob } from "../../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, SERVER_BACKOFF } from "../../async/backoff.ts";
import { childController } from "../../async/signals.ts";
import { MAX_TIMER_MS, pause } from "../../async/timers.ts";
import { Wakeup } from "../../async/wakeup.ts";
import { type Feed, type FeedSink, type FeedStatus, type Selector, selectsWorkspace } from "../../runtime/feed.ts";
import {
  DEFAULT_CONCURRENCY,
  type Observer,
  type OpenSubscription,
  QueuedSubscription,
  type SubscriptionOptions,
} from "../../runtime/subscription.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { DecodedMessage } from "../stream/decoder.ts";
import type { Delivery } from "../stream/delivery.ts";
import { pullBatch } from "../stream/pull.ts";
import { Scope } from "../subscribe/scope.ts";
import {
  allUnsynced,
  disconnection,
  keepPolling,
  type Staleness,
  type StatusFeed,
  stalenessAfter,
  staleStatus,
  statusFeed,
  type Verdicts,
} from "../subscribe/status-feed.ts";
import { ACK_WAIT_MS, GroupConsumer } from "./consumer.ts";
import { Claims } from "./in-flight.ts";

/** For a deposed leader's message, until the leader rewrites it or vouches for it. */
const DOUBT_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 10_000 };

/** For a record of a workspace that is not served. It is not finished with, since the workspace may be served again. */
const UNSERVED_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 60_000 };

/** A subscription that shares its records with every other of the same group, filter and group key. */
export function joinGroup(
  { link, groupKey }: { readonly link: Link; readonly groupKey?: string },
  group: string,
  selector: Selector,
  observer: Observer,
  options: SubscriptionOptions,
): OpenSubscription {
  const consumer = new GroupConsumer(link, group, selector, groupKey);
  const slots = options.concurrency ?? DEFAULT_CONCURRENCY;
  const feed: Feed = (_, sink, signal) => new Member({ link, consumer, selector, slots, sink, signal }).start();
  return new QueuedSubscription(feed, selector, observer, options, link.log.child({ group }));
}

interface Membership {
  readonly link: Link;
  readonly consumer: GroupConsumer;
  readonly selector: Selector;
  /** It never holds more records than it can work on. */
  readonly slots: number;
  readonly sink: FeedSink;
  readonly signal: AbortSignal;
}

class Member {
  readonly #membership: Membership;
  readonly #askLeaders: StatusFeed;
  readonly #claims: Claims;
  readonly #failureLog: FailureLog;
  readonly #checkNow = new Wakeup();
  readonly #pullNow = new Wakeup();
  readonly #keepNow = new Wakeup();
  /** By source: a lower term than this, after this sequence, is a deposed leader's. */
  readonly #fences = new Map<string | undefined, { readonly term: number; readonly sequence: number }>();
  /** Those whose fence is of this very stream. After a failure it may be of an earlier one, whose sequences repeat. */
  readonly #vouched = new Set<string | undefined>();
  /** By source: nothing was pending while it was synced. A round later, what was then on its way is in hand. */
  readonly #progress = new Map<string | undefined, "drained" | "synced">();
  readonly #scopes = new Map<string | undefined, Scope>();
  #verdicts: Verdicts = new Map();
  /** Deliveries are taken in one by one, so that none overtakes another while a leader is asked about its workspace. */
  #intake: Promise<void> = Promise.resolve();
  /** Set from a pull that NATS refuses until one that it does not. */
  #refusal: Staleness | undefined;
  /** Set while the consumer is known to exist. */
  #pulling: AbortController | undefined;
  /** In a row. */
  #failedPulls = 0;
  #ackWaitMs = ACK_WAIT_MS;
  /** Since the group last had to start over, the sources that have been synced again. */
  #recovered: Set<string | undefined> | undefined;

  constructor(membership: Membership) {
    const { link, selector, signal } = membership;
    this.#membership = membership;
    this.#askLeaders = statusFeed(link);
    this.#claims = new Claims(signal, () => this.#pullNow.fire());
    this.#failureLog = new FailureLog(link.log.child({ topic: selector.topic }), "following a group");
  }

  start(): void {
    const { link, signal } = this.#membership;
    link.onConnectivity((connected) => (connected ? this.#checkNow.fire() : this.#lose(disconnection(link))), signal);
    void keepPolling(() => this.#round().catch((error) => this.#failed(error)), this.#checkNow, signal);
    void this.#keepClaims();
  }

  /** Says whether every source is synced. */
  async #round(): Promise<boolean> {
    const { consumer, selector, signal } = this.#membership;
    this.#verdicts = await this.#askLeaders(selector);
    signal.throwIfAborted();
    const epochs = new Set([...this.#verdicts.values()].flatMap((verdict) => (verdict.synced ? verdict.epoch : [])));
    const epoch = epochs.size === 1 ? [...epochs][0] : undefined;
    const failedBefore = this.#failedPulls;
    const { info, isReplayed } = await consumer.ensure(epoch, () => this.#stopPulling());
    if (isReplayed) this.#startOver();
    for (const [source, verdict] of this.#verdicts) {
      this.#scope(source).hear(verdict);
      if (verdict.synced) this.#fences.set(source, verdict);
      if (verdict.synced) this.#vouched.add(source);
      if (!verdict.synced) this.#progress.delete(source);
      else if (this.#progress.has(source)) this.#progress.set(source, "synced");
      else if (info.num_pending === 0) this.#progress.set(source, "drained");
    }
    if ([...this.#progress.values()].includes("drained")) this.#checkNow.fire();
    this.#setAckWait(millis(info.config.ack_wait ?? 0) || ACK_WAIT_MS);
    if (this.#failedPulls > failedBefore) this.#checkNow.fire();
    else if (!this.#pulling) void this.#keepPulling(info);
    await this.#intake;
    if (!this.#refusal) this.#failureLog.clear();
    return this.#report();
  }

  /** The subscriber hears `repairing` before the first record of the replay, whatever the leaders say. */
  #startOver(): void {
    const { link, selector } = this.#membership;
    link.log.warn({ topic: selector.topic }, "a group lost its place and is replayed; it may have missed deletions");
    const verdicts = this.#verdicts;
    this.#recovered = new Set();
    this.#claims.abandonAll();
    this.#fences.clear();
    this.#lose({ reason: "repairing" });
    this.#verdicts = verdicts;
  }

  /** A failed pull may mean that the consumer is being replaced, so only a check made after it lets the next one go. */
  async #keepPulling(consumer: ConsumerInfo): Promise<void> {
    const { link, slots } = this.#membership;
    this.#pulling = childController(this.#membership.signal);
    const { signal } = this.#pulling;
    while (!signal.aborted) {
      await this.#intake;
      if (signal.aborted) return;
      const free = slots - this.#claims.size;
      try {
        if (free > 0) await pullBatch(link, consumer, free, (delivery) => this.#receive(delivery, signal), signal);
        else await this.#pullNow.wait(MAX_TIMER_MS, signal);
        this.#failedPulls = 0;
        if (!signal.aborted) this.#refusal = undefined;
      } catch (error) {
        link.log.debug({ cause: natsProblem(error) }, "a group's pull failed");
        const staleness = stalenessAfter(error, link, this.#verdicts);
        this.#refusal = staleness?.detail === undefined ? undefined : staleness;
        if (staleness?.detail !== undefined) this.#failureLog.report(staleness.detail);
        this.#vouched.clear();
        await pause(backoffMs(SERVER_BACKOFF, ++this.#failedPulls), signal);
        if (!signal.aborted) this.#stopPulling();
        this.#checkNow.fire();
      }
    }
  }

  #stopPulling(): void {
    this.#pulling?.abort();
    this.#pulling = undefined;
  }

  #receive(delivery: Delivery, pulling: AbortSignal): void {
    const { link, selector, consumer } = this.#membership;
    if (!pulling.aborted) consumer.recordDelivery(delivery.number);
    const address = link.subjects.parseState(delivery.message.subject);
    const isSelected = address && selectsWorkspace(selector, address.workspace);
    const message = isSelected ? DecodedMessage.from(address, delivery.message.string()) : undefined;
    if (!message || (message.moved && selector.category === undefined)) delivery.ack();
    else this.#intake = this.#intake.then(() => this.#take(message, delivery));
  }

  async #take(message: DecodedMessage, delivery: Delivery): Promise<void> {
    const { sink, signal } = this.#membership;
    const isServed = message.gone || (await this.#isServed(message));
    if (signal.aborted) {
      delivery.nak();
    } else if (!isServed) {
      delivery.nak(backoffMs(UNSERVED_BACKOFF, delivery.count));
    } else if (this.#isDeposed(message, delivery.sequence)) {
      delivery.nak(backoffMs(DOUBT_BACKOFF, delivery.count));
    } else {
      const entry = this.#claims.take(message, delivery);
      if (entry) sink.put(entry);
    }
  }

  async #isServed(message: DecodedMessage): Promise<boolean> {
    const scope = this.#scope(this.#sourceOf(message));
    if (!scope.serves(message.workspace)) await scope.ask([message.workspace]).catch(() => {});
    return scope.serves(message.workspace);
  }

  #scope(source: string | undefined): Scope {
    const scope = this.#scopes.get(source) ?? new Scope(this.#membership.link, this.#membership.selector, source);
    this.#scopes.set(source, scope);
    return scope;
  }

  #sourceOf({ sourceUri }: DecodedMessage): string | undefined {
    return this.#membership.selector.workspace instanceof Glob ? sourceOfUri(sourceUri) : undefined;
  }

  /** A gone is the one message that is unsafe to act on in doubt, so it waits until a leader has been heard. */
  #isDeposed(message: DecodedMessage, sequence: number): boolean {
    const { term, gone } = message;
    const source = this.#sourceOf(message);
    const fence = this.#fences.get(source);
    if (!fence) return gone;
    if (term > fence.term && sequence > fence.sequence) this.#fences.set(source, { term, sequence });
    return term < fence.term && (sequence > fence.sequence || (gone && !this.#vouched.has(source)));
  }

  async #keepClaims(): Promise<void> {
    const { signal } = this.#membership;
    while (!signal.aborted) {
      this.#claims.keepAll();
      await this.#keepNow.wait(this.#ackWaitMs / 4, signal);
    }
    this.#claims.giveBackUnstarted();
  }

  /** An operator may have changed it on the consumer. */
  #setAckWait(ms: number): void {
    if (ms !== this.#ackWaitMs) this.#keepNow.fire();
    this.#ackWaitMs = ms;
  }

  #failed(error: unknown): false {
    const { link, signal } = this.#membership;
    if (signal.aborted) return false;
    const staleness = stalenessAfter(error, link, this.#verdicts);
    if (staleness && link.connected) this.#failureLog.report(staleness.detail ?? natsProblem(error));
    this.#lose(staleness);
    return false;
  }

  #lose(staleness: Staleness | undefined): void {
    if (staleness) this.#verdicts = allUnsynced(this.#verdicts, staleness);
    this.#progress.clear();
    this.#vouched.clear();
    this.#stopPulling();
    this.#report();
  }

  /** A group that had to start over says `repairing` of each source, even one that returns later, before `synced`. */
  #report(): boolean {
    const statuses = Array.from(this.#verdicts, ([source, verdict]): FeedStatus => {
      if (!verdict.synced) return staleStatus(verdict, source);
      if (this.#refusal) return staleStatus(this.#refusal, source);
      const named = source === undefined ? undefined : { source };
      if (this.#progress.get(source) === "synced") return { type: "synced", ...named };
      const isRecovering = this.#recovered?.has(source) === false;
      return isRecovering ? { type: "stale", reason: "repairing", ...named } : { type: "replaying", ...named };
    });
    for (const { type, source } of statuses) if (type === "synced") this.#recovered?.add(source);
    if (!this.#membership.signal.aborted) this.#membership.sink.status(statuses);
    return statuses.every(({ type }) => type === "synced");
  }
}
