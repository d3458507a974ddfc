import { ContractBusError } from "../../../api/errors.ts";
import { childController, every, MAX_TIMER_MS, settledWithin, Wakeup } from "../../async/index.ts";
import type { LeaseBucket, LeaseRecord, RecordCount } from "./lease-bucket.ts";

/**
 * Fractions of the lease's time to live. A holder stops before a standby may start, and a standby that polls still
 * takes over within that time. Each process counts on its own monotonic clock, so clocks need not agree.
 */
export const LEASE_TIMING = {
  poll: 0.05,
  renew: 0.1,
  /** A free lease is left to a less busy replica for this long. */
  defer: 0.1,
  announce: 0.2,
  pause: 0.25,
  hold: 0.7,
  expire: 0.8,
} as const;

/** With less, a short lease over a slow link would pause between any two renewals. */
const LEAST_PAUSE_AFTER_MS = 1_000;

const RELEASE_TIMEOUT_MS = 2_000;

/**
 * The clock keeps terms rising even where the bucket was lost. Whatever it says, the term lies above every version that
 * the last holder gave out. Those run into one more term every two million changes, so one for each second since its
 * last renewal is room enough.
 */
export function termAfter(before: LeaseRecord | undefined): number {
  const used = before ? Math.max(before.term, before.reached ?? 0) + Math.ceil(before.ttlMs / 1_000) : 0;
  return Math.max(used + 1, Date.now());
}

/** Undefined for a lease so short that it would lapse first. */
export function pauseAfterMsOf(ttlMs: number): number | undefined {
  const ms = Math.max(LEAST_PAUSE_AFTER_MS, ttlMs * LEASE_TIMING.pause);
  return ms < ttlMs * LEASE_TIMING.hold ? ms : undefined;
}

/** Gives the bucket on a connection that is kept free for renewals, if there is one just now. */
export type Renewals = () => LeaseBucket | undefined;

/**
 * The right to write one source's records and to answer for it. Once lost or lapsed, it never comes back.
 *
 * Well before it lapses for want of a renewal it is paused, since a standby may then replace a holder that has left NATS.
 * The holder neither writes nor answers meanwhile, but keeps its state. A renewal shows that nobody else has led.
 */
export class Lease {
  /** Told how long a pause has lasted, when a renewal ends it. */
  onResumed: ((pausedMs: number) => void) | undefined;
  readonly #bucket: LeaseBucket;
  readonly #renewals: Renewals | undefined;
  readonly #ending = childController();
  readonly #renewNow = new Wakeup();
  readonly #renewed = new Wakeup();
  readonly #renewing: Promise<void>;
  readonly #firstTerm: number;
  #record: LeaseRecord;
  #count: (() => RecordCount) | undefined;
  #revision: number;
  #renewedAt = 0;
  #deadline = 0;
  #endedAt: number | undefined;
  #timer: NodeJS.Timeout | undefined;
  /** Why the latest renewal failed, if it did. */
  #failure: unknown;

  /** `sentAt` is when the write that won the lease was sent, by `performance.now()`. */
  constructor(bucket: LeaseBucket, record: LeaseRecord, revision: number, sentAt: number, renewals?: Renewals) {
    this.#renewals = renewals;
    this.#bucket = bucket;
    this.#record = record;
    this.#firstTerm = record.term;
    this.#revision = revision;
    this.#extend(sentAt);
    this.signal.addEventListener("abort", () => clearTimeout(this.#timer));
    this.#renewing = this.#keepRenewing();
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  get record(): LeaseRecord {
    return this.#record;
  }

  /** When the latest write that the bucket accepted was sent, by `performance.now()`. Nobody else led then. */
  get renewedAt(): number {
    return this.#renewedAt;
  }

  /** Reads the clock, since a process that wakes from a freeze runs other work before its timers. */
  isHeld(): boolean {
    if (performance.now() >= this.#deadline) this.#lapse();
    return !this.signal.aborted;
  }

  /** Once the lease has ended the answer no longer changes, so a holder that ended while paused sends nothing more. */
  isPaused(): boolean {
    return this.#pausedMs() >= 0;
  }

  /** Asked before each write. */
  mayWrite(): boolean {
    return this.isHeld() && !this.isPaused();
  }

  /** Resolves once the lease is not paused, or has ended. */
  resumed(): Promise<void> {
    return this.#renewed.until(() => !this.isPaused(), MAX_TIMER_MS, this.signal);
  }

  /** Like `mayWrite`, for what must be done before a renewal can work. While paused, it asks the bucket who holds the lease. */
  async isStillOurs(): Promise<boolean> {
    return (!this.isPaused() || (await this.#readRevision(this.#bucket))) && this.isHeld();
  }

  renewSoon(): void {
    this.#renewNow.fire();
  }

  nameCluster(cluster: string): void {
    if (cluster === this.#record.cluster) return;
    this.#record = { ...this.#record, cluster };
    this.#renewNow.fire();
  }

  noteRosterEpoch(rosterEpoch: string): void {
    this.#record = { ...this.#record, rosterEpoch };
    this.#renewNow.fire();
  }

  storeEndpoints(endpoints: readonly string[]): void {
    if (JSON.stringify(endpoints) === JSON.stringify(this.#record.endpoints)) return;
    this.#record = { ...this.#record, endpoints };
    this.#renewNow.fire();
  }

  reach(term: number): void {
    this.#record = { ...this.#record, reached: term };
    this.#renewNow.fire();
  }

  /** Begins a new term, which fences the last one's late writes. Resolves once it is stored, or the lease has ended. */
  async advanceTerm(): Promise<void> {
    const { tally } = this.#record;
    this.#record = { ...this.#record, term: termAfter(this.#record), tally: this.#count?.() ?? tally };
    this.#count = undefined;
    const now = performance.now();
    this.#renewNow.fire();
    await this.#renewed.until(() => this.#renewedAt > now, MAX_TIMER_MS, this.signal);
  }

  /** From now on, each renewal and the release store the count of that moment. */
  keepCount(count: () => RecordCount): void {
    this.#count = count;
  }

  /** Lets a standby take over at once. If that cannot be written, the lease runs out by itself. */
  async release(): Promise<void> {
    const wasHeld = this.isHeld();
    this.#end("the lease was released");
    if (!wasHeld) return;
    // The release takes the main connection, so that it follows this leader's last writes and unsubscribes.
    const released = this.#renewing.then(async () => {
      if (this.isPaused() && !(await this.#readRevision(this.#bucket))) return;
      await this.#write(this.#bucket, { ...this.#record, holder: null });
    });
    await settledWithin(RELEASE_TIMEOUT_MS, released);
  }

  #pausedMs(): number {
    const { pauseAfterMs = Number.POSITIVE_INFINITY } = this.#record;
    return (this.#endedAt ?? performance.now()) - this.#renewedAt - pauseAfterMs;
  }

  #write(bucket: LeaseBucket, record: LeaseRecord): Promise<number | undefined> {
    return bucket.write({ ...record, tally: this.#count?.() ?? record.tally }, this.#revision);
  }

  #keepRenewing(): Promise<void> {
    const { ttlMs } = this.#record;
    let failures = 0;
    const renew = async (): Promise<void> => {
      if (!this.isHeld()) return;
      // Either connection may have gone silent, so they take turns until a renewal works.
      const bucket = (failures % 2 === 0 && this.#renewals?.()) || this.#bucket;
      // A request that is lost in a reconnect would time out too late, so the next begins early. A slow one still counts.
      const renewal = this.#renew(bucket).catch(() => false);
      const isRenewed = (await settledWithin(ttlMs * LEASE_TIMING.renew, renewal)) && (await renewal);
      failures = isRenewed ? 0 : failures + 1;
    };
    const untilDueMs = (): number => Math.max(0, this.#renewedAt + ttlMs * LEASE_TIMING.renew - performance.now());
    const intervalMs = (): number => (failures === 0 ? untilDueMs() : ttlMs * LEASE_TIMING.poll);
    return every(intervalMs, renew, { signal: this.signal, wakeup: this.#renewNow, waitFirst: true });
  }

  async #renew(bucket: LeaseBucket): Promise<boolean> {
    // Revisions repeat in a bucket that was made again, so by now a successor's could equal ours.
    if (this.isPaused()) await this.#readRevision(bucket);
    if (!this.isHeld()) return false;
    const sentAt = performance.now();
    const revision = await this.#write(bucket, this.#record).catch((error: unknown) => {
      this.#failure = error;
      return undefined;
    });
    if (revision !== undefined) {
      this.#failure = undefined;
      this.#revision = revision;
      if (this.isHeld()) this.#extend(sentAt);
      return true;
    }
    // A write whose acknowledgement was lost may have landed.
    await this.#readRevision(bucket);
    return false;
  }

  /** Ends the lease unless the bucket still has it, and says whether it has. */
  async #readRevision(bucket: LeaseBucket): Promise<boolean> {
    const stored = await bucket.read(this.#record.source);
    const isOurs = stored?.record?.holder === this.#record.holder && stored.record.term >= this.#firstTerm;
    if (isOurs) this.#revision = stored.revision;
    else this.#end("the lease was taken or lost");
    return isOurs;
  }

  #extend(sentAt: number): void {
    const pausedMs = this.#pausedMs();
    this.#renewedAt = Math.max(this.#renewedAt, sentAt);
    if (pausedMs >= 0 && !this.isPaused()) this.onResumed?.(pausedMs);
    this.#renewed.fire();
    // Renewals that are all too slow to end a pause would otherwise keep the lease for a holder that serves nobody.
    if (this.isPaused() && this.#deadline > 0) return;
    this.#deadline = this.#renewedAt + this.#record.ttlMs * LEASE_TIMING.hold;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lapse(), this.#deadline - performance.now());
  }

  #lapse(): void {
    this.#end("the lease could not be renewed in time");
  }

  #end(cause: string): void {
    this.#endedAt ??= performance.now();
    if (!this.signal.aborted) this.#ending.abort(new ContractBusError(cause, { cause: this.#failure }));
  }
}
