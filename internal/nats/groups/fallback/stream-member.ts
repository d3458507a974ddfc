import { setImmediate } from "node:timers/promises";
import type { ConsumerInfo } from "@nats-io/jetstream";
import { millis } from "@nats-io/transport-node";
import {
  type BackoffPolicy,
  backoffMs,
  childController,
  every,
  MAX_TIMER_MS,
  pause,
  SERVER_BACKOFF,
  Wakeup,
} from "../../../async/index.ts";
import { feedStatus } from "../../../remote/staleness.ts";
import type { Staleness } from "../../../remote/transport.ts";
import type { GroupIdentity } from "../../../remote/work/work-request.ts";
import { selectsWorkspace } from "../../../runtime/feed.ts";
import { API_TIMEOUT_MS, type Link, natsProblem, permissionViolation } from "../../connection/link.ts";
import { DecodedMessage } from "../../stream/decoder.ts";
import type { Delivery } from "../../stream/delivery.ts";
import { pullBatch } from "../../stream/pull.ts";
import { Scope } from "../../subscribe/scope.ts";
import { askLeaders } from "../../subscribe/status-feed.ts";
import { allStale, StatusPoller, type StreamSubscription } from "../../subscribe/status-poller.ts";
import { ACK_WAIT_MS, GroupConsumer } from "../consumer.ts";
import { InFlight } from "./in-flight.ts";
import { isSuspect, type SourceEvent, type SourceState, step, UNKNOWN } from "./source-state.ts";

/** A deposed leader's message is redelivered at this pace, until the leader rewrites it or vouches for it. */
const SUSPECT_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 10_000 };

/** A record of a workspace that is not served is redelivered at this pace, since the workspace may be served again. */
const UNSERVED_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 60_000 };

/**
 * Reads a group's consumer directly, for a member that cannot ask a leader for work. Members then know nothing of one
 * another, so two of them may hold two states of one record.
 */
export function joinOnStream(subscription: StreamSubscription, identity: GroupIdentity, slots: number): void {
  new Member({ ...subscription, consumer: new GroupConsumer(subscription.link, identity), slots }).start();
}

interface Membership extends StreamSubscription {
  readonly consumer: GroupConsumer;
  /** How many records the member can work on at once. It never holds more. */
  readonly slots: number;
}

class Member {
  readonly #membership: Membership;
  readonly #poller: StatusPoller;
  readonly #inFlight: InFlight;
  readonly #slotFreed = new Wakeup();
  readonly #ackWaitChanged = new Wakeup();
  readonly #states = new Map<string | undefined, SourceState>();
  readonly #scopes = new Map<string | undefined, Scope>();
  /** Deliveries are taken in one by one, so that they keep their order while a leader is asked about a workspace. */
  #intake: Promise<void> = Promise.resolve();
  /** Why NATS refused the last pull, if it did. */
  #refusal: Staleness | undefined;
  /** Set while the consumer is known to exist. Aborting it stops the pulls. */
  #pulling: AbortController | undefined;
  #failedPullsInARow = 0;
  #ackWaitMs = ACK_WAIT_MS;
  /** The sources that have been synced since the group last started over. Undefined if it never has. */
  #recovered: Set<string | undefined> | undefined;

  constructor(membership: Membership) {
    this.#membership = membership;
    this.#poller = new StatusPoller(membership, "following a group");
    this.#inFlight = new InFlight(membership.signal, () => this.#slotFreed.fire());
  }

  start(): void {
    const interrupted = (): void => {
      for (const source of this.#states.keys()) this.#step(source, { type: "interrupted" });
      this.#stopPulling();
      this.#report();
    };
    this.#poller.start({ poll: () => this.#poll(), failed: interrupted, disconnected: interrupted });
    const inFlight = this.#inFlight;
    const options = { signal: this.#membership.signal, wakeup: this.#ackWaitChanged };
    const intervalMs = (): number => this.#ackWaitMs / 4;
    void every(intervalMs, () => inFlight.keepAll(), options).then(() => inFlight.giveBackUnstarted());
  }

  #step(source: string | undefined, event: SourceEvent): SourceState {
    const state = step(this.#states.get(source) ?? UNKNOWN, event);
    if (state !== UNKNOWN) this.#states.set(source, state);
    return state;
  }

  async #poll(): Promise<boolean> {
    const { link, consumer, selector, signal } = this.#membership;
    const poller = this.#poller;
    poller.leaders = await askLeaders(link, selector);
    signal.throwIfAborted();
    const epochs = new Set([...poller.leaders.values()].flatMap((leader) => (leader.synced ? leader.epoch : [])));
    const epoch = epochs.size === 1 ? [...epochs][0] : undefined;
    const failedBefore = this.#failedPullsInARow;
    if (!consumer.last) await checkMayAcknowledge(link, consumer);
    const { info, isReplayed } = await consumer.ensure(epoch, () => {
      signal.throwIfAborted();
      this.#stopPulling();
    });
    if (isReplayed) this.#startOver();
    for (const [source, leader] of poller.leaders) {
      this.#scope(source).hear(leader);
      this.#step(source, { type: "polled", leader, pending: info.num_pending });
    }
    if ([...this.#states.values()].some(({ type }) => type === "drained")) poller.wakeup.fire();
    // An operator may have changed it on the consumer.
    const ackWaitMs = millis(info.config.ack_wait ?? 0) || ACK_WAIT_MS;
    if (ackWaitMs !== this.#ackWaitMs) this.#ackWaitChanged.fire();
    this.#ackWaitMs = ackWaitMs;
    if (this.#failedPullsInARow > failedBefore) poller.wakeup.fire();
    else if (!this.#pulling) void this.#keepPulling(info);
    await this.#intake;
    if (!this.#refusal) poller.failureLog.clear();
    return this.#report();
  }

  /** The subscriber hears `repairing` before the first record of the replay, whatever the leaders say. */
  #startOver(): void {
    const { link, selector } = this.#membership;
    link.log.warn({ topic: selector.topic }, "a group lost its place and is replayed; it may have missed deletions");
    this.#recovered = new Set();
    this.#inFlight.abandonAll();
    this.#states.clear();
    this.#stopPulling();
    this.#report(allStale(this.#poller.leaders, { reason: "repairing" }));
  }

  /** A failed pull may mean that the consumer is being replaced, so pulling then stops until a later poll has checked. */
  async #keepPulling(consumer: ConsumerInfo): Promise<void> {
    const { link, slots } = this.#membership;
    this.#pulling = childController(this.#membership.signal);
    const { signal } = this.#pulling;
    const madeAt = Date.parse(consumer.created);
    try {
      while (!signal.aborted) {
        await this.#intake;
        if (signal.aborted) return;
        const free = slots - this.#inFlight.size;
        if (free > 0)
          await pullBatch(link, consumer, free, (delivery) => this.#receive(delivery, madeAt, signal), signal);
        else await this.#slotFreed.wait(MAX_TIMER_MS, signal);
        this.#failedPullsInARow = 0;
        if (!signal.aborted) this.#refusal = undefined;
      }
    } catch (error) {
      link.log.debug({ cause: natsProblem(error) }, "a group's pull failed");
      const staleness = this.#poller.stalenessAfter(error);
      this.#refusal = staleness?.detail === undefined ? undefined : staleness;
      if (staleness?.detail !== undefined) this.#poller.failureLog.report(staleness.detail);
      for (const source of this.#states.keys()) this.#step(source, { type: "pull-failed" });
      await pause(backoffMs(SERVER_BACKOFF, ++this.#failedPullsInARow), signal);
      if (!signal.aborted) this.#stopPulling();
      this.#poller.wakeup.fire();
    }
  }

  #stopPulling(): void {
    this.#pulling?.abort();
    this.#pulling = undefined;
  }

  /** What was stored before the consumer was made is a replay. */
  #receive(delivery: Delivery, madeAt: number, pulling: AbortSignal): void {
    const { link, selector, consumer } = this.#membership;
    if (!pulling.aborted) consumer.recordDelivery(delivery.number);
    const address = link.subjects.parseState(delivery.message.subject);
    const isSelected = address && selectsWorkspace(selector, address.workspace);
    const message = isSelected ? DecodedMessage.from(address, delivery.message.string()) : undefined;
    if (message) message.isLive = delivery.storedAt >= madeAt;
    if (!message || (message.moved && selector.category === undefined)) delivery.ack();
    else this.#intake = this.#intake.then(() => this.#take(message, delivery));
  }

  async #take(message: DecodedMessage, delivery: Delivery): Promise<void> {
    const { sink, signal } = this.#membership;
    const { sequence, count } = delivery;
    const source = this.#poller.sourceOf(message);
    const isServed = message.gone || (await this.#scope(source).check(message.workspace));
    if (signal.aborted) return delivery.nak();
    if (!isServed) return delivery.nak(backoffMs(UNSERVED_BACKOFF, count));
    const state = this.#step(source, { type: "message", term: message.term, sequence });
    if (isSuspect(state, message, sequence)) return delivery.nak(backoffMs(SUSPECT_BACKOFF, count));
    const entry = this.#inFlight.take(message, delivery);
    if (entry) sink.put(entry);
  }

  #scope(source: string | undefined): Scope {
    const scope = this.#scopes.get(source) ?? new Scope(this.#membership.link, this.#membership.selector, source);
    this.#scopes.set(source, scope);
    return scope;
  }

  /** After the group starts over, each source is `repairing` until it is `synced`, even a source that returns later. */
  #report(leaders = this.#poller.leaders): boolean {
    const statuses = Array.from(leaders, ([source, leader]) => {
      if (!leader.synced) return feedStatus(leader, source);
      if (this.#refusal) return feedStatus(this.#refusal, source);
      if (this.#states.get(source)?.type === "synced") return feedStatus("synced", source);
      return feedStatus(this.#recovered?.has(source) === false ? { reason: "repairing" } : "replaying", source);
    });
    for (const { type, source } of statuses) if (type === "synced") this.#recovered?.add(source);
    return this.#poller.report(statuses);
  }
}

/** Acknowledgements get no answer, so a user who may not send them would handle every record for ever. */
async function checkMayAcknowledge({ connection, subjects }: Link, { name }: GroupConsumer): Promise<void> {
  let refusal: unknown;
  const asked = connection
    .request(`$JS.ACK.${subjects.stream}.${name}`, "", { timeout: API_TIMEOUT_MS })
    .catch((error) => {
      refusal = permissionViolation(error);
    });
  // The server sends a permission error before it answers the flush.
  await Promise.race([asked, connection.flush().then(() => setImmediate())]);
  if (refusal) throw refusal;
}
