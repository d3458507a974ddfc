import type { ConsumerInfo } from "@nats-io/jetstream";
import { type Address, splitRecordKey } from "../../../api/addresses.ts";
import { CommandError } from "../../../api/errors.ts";
import { Glob } from "../../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, childController, every, jitter, Wakeup } from "../../async/index.ts";
import type { FairPool } from "../../runtime/fair-pool.ts";
import type { Selector } from "../../runtime/feed.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import type { Condition, Group } from "../../runtime/work/group.ts";
import type { Usage } from "../../runtime/work/usage.ts";
import { isJetStreamError, jetStreamRefusal } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import { finishedThrough } from "../groups/consumer.ts";
import { DistrustError } from "../integrity/audit.ts";
import type { Term } from "../publish/term.ts";
import type { Delivery } from "../stream/delivery.ts";
import { pullAvailable } from "../stream/pull.ts";
import { Intake } from "./intake.ts";
import type { Place } from "./place.ts";
import { isAddressed } from "./stored-states.ts";

/** Checks come at the longest interval while all is well. That is also how long a record may wait here for a member. */
const CHECKS: BackoffPolicy = { initialMs: 50, maxMs: 2_000 };
/** How long a check waits for writes under way, so that a brief repair shows no member as stale. */
const PATIENCE_MS = 500;
const MAX_BATCH = 256;
/** The reader stays ahead of the members by what they have taken in about this time. */
const PACE_MS = 50;
/** In a cluster, a consumer may learn of a message a little after the leader that wrote it. */
const EXPECTED_WITHIN_MS = 100;

export interface Reading {
  readonly link: Link;
  readonly term: Term;
  readonly group: Group;
  readonly place: Place;
  readonly selector: Selector;
  readonly usage: Usage;
  /** Workspaces take turns at JetStream, and at looking through their records. */
  readonly pools: { readonly jetStream: FairPool; readonly scans: FairPool };
  /** Whether a check that finds nothing amiss may still ask JetStream about the consumer. */
  mayAsk(): boolean;
}

/**
 * Reads a group's consumer for its members, until the term ends or no member is left. No pull stays open: it pulls when
 * the leader has stored something, and at each check. So the bytes on their way are bounded however many groups there are.
 */
export class Reader {
  readonly #wakeup = new Wakeup();
  readonly #reading: Reading;
  readonly #intake: Intake;
  readonly #ending: AbortController;
  readonly #failureLog: FailureLog;
  /** Set while the consumer is known to be sound, and the leader can vouch for its messages. */
  #info: ConsumerInfo | undefined;
  #loadedGeneration = "";
  #checkAt = 0;
  #failures = 0;
  #mayHaveMore = true;
  /** The last pull left more behind. */
  #isBehind = false;
  /** The sequence of the last message that the leader has stored for this group, until it has been delivered. */
  #expected = 0;
  #pace = { at: 0, used: 0, lately: 0 };

  constructor(reading: Reading) {
    const { link, term, selector, group, usage, place } = reading;
    this.#reading = reading;
    this.#intake = new Intake(link, term, selector, group.queue, usage);
    this.#ending = childController(term.signal);
    this.#failureLog = new FailureLog(term.served.telemetry.log, "reading for a group");
    this.signal.addEventListener("abort", () => {
      if (place.consumer) term.receipts.atWork.delete(place.consumer.name);
      group.queue.giveAllBack();
      this.#intake.close();
      const state = !term.signal.aborted
        ? "loading"
        : term.signal.reason instanceof DistrustError
          ? "repairing"
          : "starting";
      group.setCondition({ state });
    });
    const waitMs = (): number => Math.max(0, this.#checkAt - performance.now());
    queueMicrotask(() => every(waitMs, () => this.#step(), { signal: this.signal, wakeup: this.#wakeup }));
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** The leader has stored a new state of a record in one of the group's workspaces. */
  stored(address: Address, key: string): void {
    const { selector, place, term } = this.#reading;
    if (!this.#info || this.signal.aborted) return;
    const isWanted = isAddressed(selector, address);
    // The consumer of a glob is given every workspace's messages.
    this.#mayHaveMore ||= isWanted || selector.workspace instanceof Glob;
    if (!isWanted) return;
    this.#expected = term.ledger.find(address)?.sequence ?? 0;
    const isAlone = selector.workspace instanceof Glob && !place.consumer?.isShared;
    this.#intake.stored(address, key, isAlone && this.#isBehind);
    this.review();
  }

  /** Call it when the group may need something of the reader. */
  review(): void {
    const { group } = this.#reading;
    if (this.#isDone || (this.#info && (group.isRosterOutdated || this.#wanted() > 0))) this.#wakeup.fire();
  }

  get #isDone(): boolean {
    return this.#reading.group.isEmpty && !this.#reading.place.hasRoster;
  }

  async #step(): Promise<void> {
    const { group, place, pools, usage, link } = this.#reading;
    try {
      if (this.#isDone) return this.#stop();
      const isDue = performance.now() >= this.#checkAt;
      if (isDue) await this.#check();
      const info = this.#info;
      if (!info) return;
      if (isDue || group.isRosterOutdated)
        await pools.jetStream.run(usage.lane, () => this.#unlessEnded(() => place.storeRoster(info)));
      if (this.#wanted() > 0) await pools.jetStream.run(usage.lane, () => this.#unlessEnded(() => this.#pull(info)));
      this.#failures = 0;
      this.#failureLog.clear();
      this.review();
    } catch (error) {
      if (this.signal.aborted) return;
      const condition = conditionAfter(error);
      if (link.connected && condition.detail) this.#failureLog.report(condition.detail);
      // A first failure may only mean that the consumer is being replaced, which the next check deals with.
      this.#pause(this.#failures > 0 || condition.detail ? condition : undefined);
    }
  }

  #stop(): void {
    if (this.#info) this.#intake.flush(this.#info.name);
    this.#ending.abort();
  }

  /** Waits while the lease is paused. */
  async #unlessEnded<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.#reading.term.lease.resumed();
    this.signal.throwIfAborted();
    return work();
  }

  #pause(condition: Condition | undefined): void {
    this.#info = undefined;
    this.#checkAt = performance.now() + backoffMs(CHECKS, ++this.#failures);
    if (condition) this.#reading.group.setCondition(condition);
  }

  async #check(): Promise<void> {
    const { term, group, place, selector, mayAsk } = this.#reading;
    const { signal } = this;
    const workspace = selector.workspace instanceof Glob ? undefined : selector.workspace;
    this.#tidy();
    const { state, detail, isQuota } = await term.checkedStatus(selector.topic, workspace, PATIENCE_MS);
    signal.throwIfAborted();
    // The detail of any other reason is about the cluster, and could tell a tenant of other workspaces.
    const condition = { state, detail: state === "repairing" || isQuota ? detail : undefined };
    // A source that is partly down still has records to give to a group on a glob.
    const hasRecords =
      state === "synced" || (workspace === undefined && state !== "starting" && state !== "not-served");
    const epoch = term.audit?.stream.epoch;
    if (!hasRecords || epoch === undefined) return this.#pause(condition);

    const isRoutine = this.#info !== undefined && place.consumer?.last?.epoch === epoch && this.#checkAt > 0;
    if (!isRoutine || mayAsk()) await this.#ask(epoch);
    this.#mayHaveMore = true;
    this.#checkAt = performance.now() + Math.min(jitter(CHECKS.maxMs), group.absenceMs || CHECKS.maxMs);
    group.setCondition(condition);
  }

  async #ask(epoch: string): Promise<void> {
    const { group, place, selector, pools, usage } = this.#reading;
    const { signal } = this;
    const info = await pools.jetStream.run(usage.lane, () => this.#unlessEnded(() => place.check(epoch, signal)));
    if (group.queue.generation !== this.#loadedGeneration) {
      this.#info = undefined;
      const finished = info.delivered.consumer_seq > 0 ? finishedThrough(info) : undefined;
      this.#intake.close();
      if (selector.filter)
        await pools.scans.run(usage.lane, () => this.#unlessEnded(() => this.#intake.states.load(finished, signal)));
      signal.throwIfAborted();
      this.#loadedGeneration = group.queue.generation;
    }
    this.#info = info;
  }

  #tidy(): void {
    const { term, group, place, selector } = this.#reading;
    const { queue } = group;
    const name = place.consumer?.name;
    if (name === undefined) return;
    this.#intake.flush(name);
    if (queue.giveBack(performance.now() - CHECKS.maxMs)) group.drainAgain();
    queue.keepAlive();
    if (!group.isDrained) return void term.receipts.atWork.delete(name);
    if (!this.#isBehind && queue.ready() === 0) term.receipts.atWork.add(name);
    else term.receipts.atWork.delete(name);
    queue.prune((key, sequence) =>
      term.ledger.messages(selector.topic, ...splitRecordKey(key)).some((stored) => stored.sequence === sequence),
    );
  }

  /** How many messages to pull now. */
  #wanted(): number {
    const { group } = this.#reading;
    const needsProof = !group.isDrained && performance.now() > this.#intake.deferredUntil && !this.#intake.hasEarly;
    if (!(this.#mayHaveMore || needsProof) || group.absenceMs > 0) return 0;
    const target = Math.min(MAX_BATCH, group.room(MAX_BATCH) + this.#lately());
    const ready = group.queue.ready();
    return ready <= target / 2 ? target - ready : 0;
  }

  /** How many messages the group has used up lately. */
  #lately(): number {
    const [now, used] = [performance.now(), this.#reading.group.taken + this.#intake.skipped];
    const { at, used: before } = this.#pace;
    if (now - at > PACE_MS) this.#pace = { at: now, used, lately: now - at > 2 * PACE_MS ? 0 : used - before };
    return Math.max(this.#pace.lately, used - this.#pace.used);
  }

  async #pull(info: ConsumerInfo): Promise<void> {
    const { link, group, place } = this.#reading;
    const { signal } = this;
    const [wanted, expected, drainVersion] = [Math.max(1, this.#wanted()), this.#expected, group.drainVersion];
    const isAfterDeferred = performance.now() > this.#intake.deferredUntil;
    let received = 0;
    const receive = (delivery: Delivery): void => {
      if (signal.aborted) {
        delivery.nak();
        return;
      }
      received++;
      if (delivery.sequence >= this.#expected) this.#expected = 0;
      place.consumer?.recordDelivery(delivery.number);
      this.#intake.receive(delivery);
    };
    this.#mayHaveMore = false;
    const isIdle = expected === 0 && group.isDrained && !this.#isBehind;
    const waitMs = expected > 0 ? EXPECTED_WITHIN_MS : 0;
    const isExhausted = await pullAvailable(link, info, { wanted, waitMs, isIdle }, receive, signal);
    // A member on the stream may have taken the message that was expected.
    if (received === 0 && this.#expected === expected) this.#expected = 0;
    this.#isBehind = !isExhausted;
    this.#mayHaveMore ||= !isExhausted || this.#expected > 0;
    if (!isExhausted && received === 0) this.#checkAt = 0;
    const isSettled = isAfterDeferred && performance.now() > this.#intake.deferredUntil && !this.#intake.hasEarly;
    if (isExhausted && isSettled) group.drained(drainVersion);
  }
}

function conditionAfter(error: unknown): Condition {
  if (error instanceof CommandError) return { state: "forbidden", detail: error.message };
  const isRefusal = jetStreamRefusal(error) !== undefined || permissionViolation(error) !== undefined;
  return { state: "repairing", detail: isRefusal && !isPassing(error) ? natsProblem(error) : undefined };
}

/** The next check makes the consumer again, and the audit deals with the stream. */
function isPassing(error: unknown): boolean {
  return (["no-consumer", "consumer-exists", "no-stream"] as const).some((kind) => isJetStreamError(error, kind));
}
