import { ContractBusError } from "../../../api/errors.ts";
import { childController, every, MAX_TIMER_MS, settledWithin, Wakeup } from "../../async/index.ts";
import type { LeaseBucket, LeaseRecord, RecordCount } from "./lease-bucket.ts";

/**
 * Fractions of the lease's time to live. A holder stops before a standby may start, and a standby that polls still
 * takes over within that time. Each process counts on its own monotonic clock, so clocks need not agree.
 */
export const LEASE_TIMING = { poll: 0.1, renew: 0.2, hold: 0.7, expire: 0.8 } as const;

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

/** Gives the bucket on a connection that is kept free for renewals, if there is one just now. */
export type Renewals = () => LeaseBucket | undefined;

/** The right to write one source's records and to answer for it. Once lost or lapsed, it never comes back. */
export class Lease {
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
    const released = this.#renewing.then(() => this.#write(this.#bucket, { ...this.#record, holder: null }));
    await settledWithin(RELEASE_TIMEOUT_MS, released);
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
      const isRenewed = (await settledWithin(ttlMs * LEASE_TIMING.poll, renewal)) && (await renewal);
      failures = isRenewed ? 0 : failures + 1;
    };
    const intervalMs = (): number => ttlMs * (failures === 0 ? LEASE_TIMING.renew : LEASE_TIMING.poll / 2);
    return every(intervalMs, renew, { signal: this.signal, wakeup: this.#renewNow, waitFirst: true });
  }

  async #renew(bucket: LeaseBucket): Promise<boolean> {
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
    const stored = await bucket.read(this.#record.source);
    if (stored?.record?.holder === this.#record.holder && stored.record.term >= this.#firstTerm)
      this.#revision = stored.revision;
    else this.#end("the lease was taken or lost");
    return false;
  }

  #extend(sentAt: number): void {
    this.#renewedAt = Math.max(this.#renewedAt, sentAt);
    this.#renewed.fire();
    this.#deadline = sentAt + this.#record.ttlMs * LEASE_TIMING.hold;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lapse(), this.#deadline - performance.now());
  }

  #lapse(): void {
    this.#end("the lease could not be renewed in time");
  }

  #end(cause: string): void {
    if (!this.signal.aborted) this.#ending.abort(new ContractBusError(cause, { cause: this.#failure }));
  }
}
