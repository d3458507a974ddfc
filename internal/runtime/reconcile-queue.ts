import PQueue from "p-queue";
import { TerminalError } from "../../api/errors.ts";
import {
  afterPromises,
  type BackoffPolicy,
  type ByteWindow,
  backoffMs,
  MAX_TIMER_MS,
  RECORD_BACKOFF,
  settledWithin,
  TimeSlice,
} from "../async/index.ts";
import { FairLanes } from "./fair-lanes.ts";

/** `close` waits no longer than this, since a handler may hang, or may itself be awaiting `close`. */
const CLOSE_GRACE_MS = 5_000;

interface ReconcileResult {
  /** Run this key again after so long, unless it changes first. Zero or less asks for nothing. */
  readonly requeueAfterMs?: number | undefined;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a handler that returns nothing must fit
export type Outcome = ReconcileResult | undefined | void;

export interface ReconcileQueueOptions {
  readonly concurrency: number;
  /** How many keys a lane may start before the next lane is served; 1 by default. */
  readonly quantum?: number;
  /** No key starts while it is full, and lanes then take turns at each key. */
  readonly window?: ByteWindow;
  readonly backoff?: BackoffPolicy;
  /** A throw is retried with backoff, unless it is a TerminalError. */
  reconcile(key: string, lane: string): Outcome | Promise<Outcome>;
  /** Must not throw. */
  onError?(error: unknown, key: string): void;
  /** The key needs no further run. */
  onDone?(key: string): void;
}

interface Job {
  readonly key: string;
  readonly lane: string;
  state: "ready" | "running" | "delayed" | "dropped";
  /** The number of the oldest `add` of this key that no run has begun to serve; 0 if there is none. */
  ticket: number;
  readyAt: number;
  failures: number;
  timer: NodeJS.Timeout | undefined;
}

interface Barrier {
  readonly lastTicket: number;
  remaining: number;
  readonly passed: () => void;
}

/** Runs each key once at a time, and again if it was added meanwhile. Lanes are served round robin, so none starves. */
export class ReconcileQueue {
  readonly #options: ReconcileQueueOptions;
  readonly #pool: PQueue;
  readonly #jobs = new Map<string, Job>();
  readonly #barriers = new Set<Barrier>();
  /** Handlers that never wait for I/O would otherwise hold up everybody else. */
  readonly #slice = new TimeSlice();
  #ready: FairLanes<Job>;
  #dropped = 0;
  #workers = 0;
  #lastTicket = 0;
  #openTickets = 0;
  /** The queue has been empty since it last ran, so its next key need not yield first, and grow old in memory. */
  #hasRested = true;
  #closed = false;

  constructor(options: ReconcileQueueOptions) {
    this.#options = options;
    this.#ready = new FairLanes(options.quantum);
    this.#pool = new PQueue({ concurrency: options.concurrency });
  }

  /** Keys that are ready, running or waiting for a retry. */
  get size(): number {
    return this.#jobs.size;
  }

  get oldestWaitMs(): number {
    let oldest = performance.now();
    for (const job of this.#ready.heads()) oldest = Math.min(oldest, job.readyAt);
    return performance.now() - oldest;
  }

  /** When the key last became ready, by `performance.now()`. */
  readyAt(key: string): number | undefined {
    return this.#jobs.get(key)?.readyAt;
  }

  /** Asks for a run as soon as may be, cutting short any delay. The handler is never called from within `add`. */
  add(key: string, lane = ""): void {
    if (this.#closed) return;
    let job = this.#jobs.get(key);
    if (!job) {
      job = { key, lane, state: "delayed", ticket: 0, readyAt: 0, failures: 0, timer: undefined };
      this.#jobs.set(key, job);
    }
    if (job.ticket === 0) {
      job.ticket = ++this.#lastTicket;
      this.#openTickets++;
    }
    if (job.state === "delayed") this.#makeReady(job);
  }

  /** Withdraws a key that is not running. */
  drop(key: string): void {
    const job = this.#jobs.get(key);
    if (!job || job.state === "running") return;
    if (job.state === "ready") this.#dropped++;
    job.state = "dropped";
    clearTimeout(job.timer);
    this.#jobs.delete(key);
    if (this.#dropped > this.#jobs.size) this.#discardDropped();
    this.#settle(job.ticket);
  }

  /** Calls back once each key added so far has had one attempt, before any further run starts. Returns a function that cancels it. */
  afterAttempts(passed: () => void): () => void {
    const barrier = { lastTicket: this.#lastTicket, remaining: this.#openTickets, passed };
    if (barrier.remaining === 0) passed();
    else this.#barriers.add(barrier);
    return () => this.#barriers.delete(barrier);
  }

  /** Starts nothing more, and resolves once the runs under way have ended or the grace period has. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const job of this.#jobs.values()) clearTimeout(job.timer);
    this.#jobs.clear();
    this.#barriers.clear();
    this.#ready = new FairLanes();
    await settledWithin(CLOSE_GRACE_MS, this.#pool.onIdle());
  }

  #makeReady(job: Job): void {
    clearTimeout(job.timer);
    job.state = "ready";
    job.readyAt = performance.now();
    this.#ready.push(job);
    if (this.#workers < this.#options.concurrency) {
      this.#workers++;
      void this.#pool.add(() => this.#work());
    }
  }

  /** The pool holds workers, not keys, so that the next key is chosen only when it can run. */
  async #work(): Promise<void> {
    await undefined;
    if (this.#hasRested) this.#slice.restart();
    this.#hasRested = false;
    const { window } = this.#options;
    let wasHeldBack = false;
    while (this.#ready.size > 0) {
      if (window?.isFull || this.#slice.isOver) {
        wasHeldBack ||= window?.isFull ?? false;
        await (window?.isFull ? window.room() : this.#slice.next());
        continue;
      }
      const job = this.#ready.shift(wasHeldBack);
      wasHeldBack = false;
      if (job?.state === "dropped") this.#dropped--;
      if (job?.state !== "ready") continue;
      const { ticket } = job;
      job.ticket = 0;
      job.state = "running";
      let delayMs: number;
      try {
        delayMs = (await this.#options.reconcile(job.key, job.lane))?.requeueAfterMs ?? 0;
        job.failures = 0;
      } catch (error) {
        delayMs = this.#failed(job, error);
      }
      this.#finish(job, delayMs);
      this.#settle(ticket);
    }
    if (--this.#workers === 0) afterPromises(() => (this.#hasRested = this.#workers === 0));
  }

  #failed(job: Job, error: unknown): number {
    if (!this.#closed) this.#options.onError?.(error, job.key);
    if (error instanceof TerminalError) return 0;
    return backoffMs(this.#options.backoff ?? RECORD_BACKOFF, ++job.failures);
  }

  #finish(job: Job, delayMs: number): void {
    if (this.#closed) return;
    if (job.ticket !== 0) {
      this.#makeReady(job);
    } else if (delayMs > 0) {
      job.state = "delayed";
      job.timer = setTimeout(() => this.#makeReady(job), Math.min(delayMs, MAX_TIMER_MS));
    } else {
      this.#jobs.delete(job.key);
      this.#options.onDone?.(job.key);
    }
  }

  #settle(ticket: number): void {
    if (ticket === 0) return;
    this.#openTickets--;
    if (this.#barriers.size === 0) return;
    for (const barrier of [...this.#barriers]) {
      if (ticket <= barrier.lastTicket && --barrier.remaining === 0 && this.#barriers.delete(barrier)) barrier.passed();
    }
  }

  #discardDropped(): void {
    const kept = new FairLanes<Job>(this.#options.quantum);
    for (const job of this.#ready) if (job.state === "ready") kept.push(job);
    this.#ready = kept;
    this.#dropped = 0;
  }
}
