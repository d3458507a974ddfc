import { splitRecordKey } from "../../../api/addresses.ts";
import { shortError, WORK_LIMITS, type WorkResult } from "../../../api/work.ts";
import { backoffMs, MAX_TIMER_MS, RECORD_BACKOFF } from "../../async/index.ts";
import { FairLanes } from "../fair-lanes.ts";
import type { Content } from "../watch/changes.ts";
import { type Attempt, isSameAttempt } from "./tokens.ts";
import type { Usage } from "./usage.ts";

/** The leader's own timer brings a retry. JetStream's comes this much later, in case the leader has gone. */
const RETRY_SLACK_MS = 1_000;
/** A result waits this long for the delivery that it answers, which a member that reads the stream may have taken. */
const AWAIT_DELIVERY_MS = 60_000;

/** A state of a record that the stream holds. */
export interface StoredState {
  readonly sequence: number;
  readonly storedAt: number;
  readonly content: Content;
}

/** A message that JetStream counts as unfinished until it is acknowledged. */
export interface Unacknowledged {
  readonly sequence: number;
  /** How often it has been delivered. */
  readonly count: number;
  ack(): void;
  nak(afterMs?: number): void;
  inProgress(): void;
}

export interface Holder {
  readonly name: string;
  readonly holdings: Map<string, Job>;
}

/** The result of a record's last attempt. */
interface Result extends Attempt {
  readonly endedAt: number;
  /** Undefined if that state needs no further attempt. */
  readonly retryAt: number | undefined;
  readonly failure: { attempts: number; error: string; member: string; terminal: boolean } | undefined;
}

/** One record that a group has not finished with, or whose result is still of use. Times are by `performance.now()`. */
export interface Job {
  readonly key: string;
  /** The record's workspace. */
  readonly lane: string;
  /** The sequences below mean nothing in another generation. */
  generation: string;
  /** The newest state that is known. */
  state?: StoredState;
  /** By the wall clock: since when the record has been unfinished. */
  unfinishedSince?: number;
  /** The newest delivery. It stands for all earlier ones. */
  delivery?: Unacknowledged;
  /** The sequence of the newest delivery that there has been. */
  delivered: number;
  hold?: { readonly holder: Holder; readonly attempt: Attempt; readonly since: number };
  result?: Result;
  /** Set while it waits for a member. */
  readyAt?: number;
  timer?: NodeJS.Timeout;
}

/** A group's records on its leader. One member holds a record at a time, and a change meanwhile waits for that member. */
export class WorkQueue {
  readonly #jobs = new Map<string, Job>();
  readonly #readyByLane = new Map<string, number>();
  readonly #usage: Usage;
  readonly #onReady: () => void;
  /** It may also hold jobs that are ready no longer. */
  #ready = new FairLanes<Job>();
  #readyCount = 0;
  #generation = "";

  constructor(usage: Usage, onReady: () => void) {
    this.#usage = usage;
    this.#onReady = onReady;
  }

  get jobs(): ReadonlyMap<string, Readonly<Job>> {
    return this.#jobs;
  }

  /** Empty until the group's place has been read. */
  get generation(): string {
    return this.#generation;
  }

  /** The records that wait for a member, in one workspace or in all. */
  ready(workspace?: string): number {
    return workspace === undefined ? this.#readyCount : (this.#readyByLane.get(workspace) ?? 0);
  }

  /** Forgets all that is known of other generations, except who holds what. */
  begin(generation: string): void {
    this.#generation = generation;
    for (const job of this.#jobs.values()) {
      if (job.generation === generation) continue;
      Object.assign(job, { generation, state: undefined, delivery: undefined, delivered: 0 });
      this.#setResult(job, undefined);
      this.#review(job);
    }
  }

  /** Takes in a record's state. Without its `delivery`, the result is kept until that has come. */
  add(state: StoredState, delivery?: Unacknowledged): void {
    const job = this.#jobOf(state.content.key);
    if (state.sequence >= (job.state?.sequence ?? 0)) job.state = state;
    if (delivery && delivery.sequence < job.delivered) delivery.ack();
    else if (delivery) {
      if (job.delivery && job.delivery.sequence < delivery.sequence) job.delivery.ack();
      job.delivery = delivery;
      job.delivered = delivery.sequence;
      // A redelivery has cancelled the delay that JetStream was given.
      clearTimeout(job.timer);
      job.timer = undefined;
    }
    this.#review(job);
  }

  /** The state that `take` would give. */
  peek(): StoredState | undefined {
    while (this.#ready.size > 0 && this.#ready.peek()?.readyAt === undefined) this.#ready.shift();
    return this.#usage.totals.held < WORK_LIMITS.held ? this.#ready.peek()?.state : undefined;
  }

  /** Gives the holder the record that `peek` has just shown. */
  take(holder: Holder, attempt: Attempt): void {
    this.#ready.shift();
    this.claim(holder, attempt);
  }

  /** Lets the holder keep a record that it says it is working on, unless another has that record by now. */
  claim(holder: Holder, attempt: Attempt): void {
    if (this.#jobs.get(attempt.key)?.hold || this.#usage.totals.held >= WORK_LIMITS.held) return;
    const job = this.#jobOf(attempt.key);
    job.hold = { holder, attempt, since: performance.now() };
    holder.holdings.set(job.key, job);
    this.#usage.add("held", 1);
    this.#review(job);
  }

  /** The record is free for the next member, unless `finish` has said otherwise. */
  release(job: Job): void {
    job.hold?.holder.holdings.delete(job.key);
    job.hold = undefined;
    this.#usage.add("held", -1);
    this.#review(job);
  }

  /** Notes how an attempt ended, and returns whether that was news. It leaves the record with whoever holds it. */
  finish(attempt: Attempt, outcome: WorkResult, member: string): boolean {
    const { key, sequence, generation } = attempt;
    const known = this.#jobs.get(key);
    if (generation !== (this.#generation || generation) || sequence < (known?.result?.sequence ?? 0)) return false;
    if (isSameAttempt(attempt, known?.result)) return false;
    if (!known && this.#usage.totals.remembered >= WORK_LIMITS.remembered) return false;
    const job = known ?? this.#jobOf(key);
    const { error, terminal = false, requeueAfterMs = 0 } = outcome;
    const isForgetful = this.#usage.totals.remembered >= WORK_LIMITS.remembered && !job.result;
    const attempts = isForgetful ? (job.delivery?.count ?? 1) : (job.result?.failure?.attempts ?? 0) + 1;
    const failure = error === undefined ? undefined : { attempts, error: shortError(error), member, terminal };
    const delayMs = failure ? (terminal ? 0 : backoffMs(RECORD_BACKOFF, attempts)) : requeueAfterMs;
    const endedAt = performance.now();
    const retryAt = delayMs > 0 ? endedAt + Math.min(delayMs, MAX_TIMER_MS) : undefined;
    job.generation = generation;
    if (!failure || terminal) job.unfinishedSince = undefined;
    this.#setResult(job, { ...attempt, endedAt, retryAt, failure });
    this.#review(job);
    return true;
  }

  /** Tells JetStream that each record in hand is still being worked on. */
  keepAlive(): void {
    for (const { hold, readyAt, delivery } of this.#jobs.values()) if (hold || readyAt) delivery?.inProgress();
  }

  /** Leaves to JetStream each record that has waited for a member since before `time`. Returns whether there was any. */
  giveBack(time: number): boolean {
    const before = this.#readyCount;
    for (const job of this.#jobs.values()) if (job.delivery && job.readyAt && job.readyAt < time) this.#letGo(job);
    if (this.#readyCount === 0) this.#ready = new FairLanes();
    return this.#readyCount < before;
  }

  /** Leaves every record to JetStream. Who holds what, and the results, are kept. */
  giveAllBack(): void {
    for (const job of this.#jobs.values()) this.#letGo(job);
    this.#ready = new FairLanes();
  }

  /** Drops the results that are of no more use. `isCurrent` says whether the stream still holds that state. */
  prune(isCurrent: (key: string, sequence: number) => boolean): void {
    const time = performance.now() - AWAIT_DELIVERY_MS;
    for (const job of this.#jobs.values()) {
      const { key, hold, readyAt, timer, result } = job;
      if (hold || readyAt || timer || !result || (result.retryAt ?? result.endedAt) > time) continue;
      if (!result.failure || !isCurrent(key, result.sequence)) this.#forget(job);
    }
  }

  /** Forgets every record. Nobody may hold one. */
  clear(): void {
    this.giveAllBack();
    for (const job of this.#jobs.values()) this.#forget(job);
  }

  #jobOf(key: string): Job {
    const job = this.#jobs.get(key) ?? {
      key,
      lane: splitRecordKey(key)[0],
      generation: this.#generation,
      delivered: 0,
    };
    this.#jobs.set(key, job);
    return job;
  }

  /** Takes the step that follows from what is known of the job. */
  #review(job: Job): void {
    const { state, result, hold } = job;
    const isAttempted = result !== undefined && result.sequence >= (state?.sequence ?? 0);
    const waitMs = isAttempted ? (result.retryAt ?? Number.POSITIVE_INFINITY) - performance.now() : 0;
    const isDue = state !== undefined && waitMs <= 0;
    if (isDue) job.unfinishedSince ??= isAttempted ? Date.now() : state.storedAt;
    this.#setReady(job, isDue && !hold);
    if (hold || isDue) return;
    if (waitMs === Number.POSITIVE_INFINITY) {
      job.delivery?.ack();
      job.delivery = job.state = job.unfinishedSince = undefined;
      if (!result?.failure && job.delivered >= (result?.sequence ?? 0)) this.#forget(job);
    } else if (!result) this.#forget(job);
    else if (state && !job.timer) {
      job.delivery?.nak(waitMs + RETRY_SLACK_MS);
      job.timer = setTimeout(() => this.#retry(job), waitMs);
    }
    // JetStream still brings the retry of a record that is forgotten here.
    if (this.#usage.totals.remembered > WORK_LIMITS.remembered) this.#forget(job);
  }

  #retry(job: Job): void {
    job.timer = undefined;
    // A timer may fire a little early.
    if (job.result) job.result = { ...job.result, retryAt: performance.now() };
    job.delivery?.inProgress();
    this.#review(job);
  }

  #letGo(job: Job): void {
    if (!job.timer) job.delivery?.nak();
    clearTimeout(job.timer);
    job.delivery = job.state = job.timer = undefined;
    this.#review(job);
  }

  #setReady(job: Job, isReady: boolean): void {
    if (isReady === (job.readyAt !== undefined)) return;
    const change = isReady ? 1 : -1;
    const inLane = this.ready(job.lane) + change;
    if (inLane > 0) this.#readyByLane.set(job.lane, inLane);
    else this.#readyByLane.delete(job.lane);
    this.#readyCount += change;
    job.readyAt = isReady ? performance.now() : undefined;
    if (!isReady) return;
    clearTimeout(job.timer);
    job.timer = undefined;
    this.#ready.push(job);
    this.#onReady();
  }

  #setResult(job: Job, result: Result | undefined): void {
    this.#usage.add("remembered", Number(result !== undefined) - Number(job.result !== undefined));
    clearTimeout(job.timer);
    job.timer = undefined;
    job.result = result;
  }

  #forget(job: Job): void {
    this.#setResult(job, undefined);
    this.#jobs.delete(job.key);
  }
}
