import { ContractBusError, UsageError } from "../../../api/errors.ts";
import { MESSAGE_HEADERS } from "../../../api/messages.ts";
import { jitter } from "../../async/backoff.ts";
import { sharedRun } from "../../async/shared-run.ts";
import { childController } from "../../async/signals.ts";
import { pause } from "../../async/timers.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { DamageError } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import { Writer } from "../publish/writer.ts";
import type { Delivery } from "../stream/delivery.ts";
import { checkOneStream } from "../stream/domains.ts";
import { findStream, readEpoch } from "../stream/stream.ts";
import { Tail } from "../stream/tail.ts";
import { FOREIGN_DIGEST, type Ledger, seenOf } from "./ledger.ts";
import { NodeChecks } from "./node-checks.ts";
import { overhear, REMOVAL_LAG_MS } from "./removals.ts";
import { Unclaimed } from "./unclaimed.ts";

const CHECK_EVERY_MS = 1_000;
/** However many subscribers ask for the status, the server is asked no more often than this, bar a few after a lull. */
const CHECK_GAP_MS = 20;
const CHECKS_AT_ONCE = 3;
/** Catches what nothing else did: messages removed unheard, on a stream that other processes write to as well. */
const RECOUNT_EVERY_MS = 600_000;
const DOMAIN_CHECK_EVERY_MS = 10_000;
/** So many checks in a row that count too few messages, though each recount finds them all, show a damaged count. */
const MAX_MISCOUNTS = 3;
const FOLLOWER_IDLE_MS = 60_000;

/** The stream's history can no longer be trusted. */
export class DistrustError extends ContractBusError {}

export interface StreamFacts {
  readonly epoch: string;
  readonly lastSequence: number;
  readonly isReplicated: boolean;
  readonly maxMessageBytes: number;
  readonly maxConsumers: number | undefined;
}

/**
 * One process's running proof that the stream is still the one that it wrote, for all the sources that it leads.
 * Each sequence is either one of its own acknowledged writes or has its headers read, so a sole writer reads nothing back.
 * When the proof fails, `signal` aborts with a DistrustError, whose cause is a DamageError if nothing explains it.
 */
export class Audit {
  readonly epoch: string;
  readonly maxMessageBytes: number;
  readonly isReplicated: boolean;
  readonly writer: Writer;
  readonly nodes: NodeChecks;
  readonly unclaimed = new Unclaimed();
  readonly #maxConsumers: number;
  readonly #link: Link;
  readonly #ending: AbortController;
  readonly #failureLog: FailureLog;
  readonly #ledgers = new Set<Ledger>();
  readonly #unloaded = new Set<Ledger>();
  /** Our own sequences beyond the first that is not accounted for. */
  readonly #ownAhead = new Set<number>();
  readonly #check = sharedRun(() => this.#checkNow());
  readonly #scan = sharedRun(() => this.#scanNow());
  #through: number;
  #follower: Tail | undefined;
  #scans = 0;
  #doubts = 0;
  #checkDueAt = 0;
  #miscounts = 0;
  #consumers = 0;
  /** Something has happened that can remove messages from a sound stream. */
  #isLossExpected = false;
  #lastAt = { foreign: 0, scan: performance.now(), domainCheck: performance.now() };

  constructor(link: Link, facts: StreamFacts, signal: AbortSignal) {
    this.epoch = facts.epoch;
    this.maxMessageBytes = facts.maxMessageBytes;
    this.isReplicated = facts.isReplicated;
    this.#maxConsumers = facts.maxConsumers ?? Number.POSITIVE_INFINITY;
    this.#link = link;
    this.#through = facts.lastSequence;
    this.#ending = childController(signal);
    this.#failureLog = new FailureLog(link.log, "checking the stream");
    this.writer = new Writer(
      link,
      this.signal,
      (sequence, rewound) => this.#stored(sequence, rewound),
      (refusal) => this.#ending.abort(refusal),
    );
    this.writer.highest = facts.lastSequence;
    this.nodes = new NodeChecks(link, (delivery) => this.#seenOnNode(delivery), this.signal);
    link.onConnectivity((connected) => connected && void this.#recount(0), this.signal);
    overhear(link, ["PURGE", "DELETE", "RESTORE", "MSG.DELETE"], this.signal, (mark) => {
      if (mark === this.epoch) return;
      this.expectLoss();
      void this.#recount(REMOVAL_LAG_MS);
    });
    void this.#keepChecking();
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** Every message up to this sequence is in the ledgers. */
  get through(): number {
    return this.#through;
  }

  /** Why the stream cannot be checked, while it cannot. */
  get problem(): string | undefined {
    return this.#failureLog.cause;
  }

  /** Whether the stream has as many consumers as it may, so that no further subscriber can read. */
  get isOutOfConsumers(): boolean {
    return this.#consumers >= this.#maxConsumers;
  }

  /** Brings `unclaimed` up to date with the bus's list of sources. */
  async reviewClaims(): Promise<void> {
    if (this.unclaimed.setSources(await new LeaseBucket(this.#link).list())) await this.#scan();
  }

  /** Fills the ledger from the stream, and keeps it true until `signal` aborts. The audit ends with its last ledger. */
  async join(ledger: Ledger, signal: AbortSignal): Promise<void> {
    const leave = (): void => {
      this.#ledgers.delete(ledger);
      this.#unloaded.delete(ledger);
      if (this.#ledgers.size === 0) this.#ending.abort();
    };
    this.#ledgers.add(ledger);
    this.#unloaded.add(ledger);
    if (signal.aborted) leave();
    signal.addEventListener("abort", leave);
    await this.#scan().catch((error: unknown) => {
      throw error instanceof DamageError ? this.damaged(error.message) : error;
    });
  }

  /** Whether the ledgers were true at some moment after this call. */
  async holds(): Promise<boolean> {
    try {
      await this.#check();
    } catch (error) {
      this.#failed(error);
      return false;
    }
    if (this.#doubts === 0) this.#failureLog.clear();
    return this.#doubts === 0 && !this.signal.aborted;
  }

  #failed(error: unknown): void {
    if (error instanceof DamageError) this.damaged(error.message);
    else if (!this.signal.aborted && this.#link.connected) this.#failureLog.report(natsProblem(error));
  }

  async #keepChecking(): Promise<void> {
    while (!this.signal.aborted) {
      await pause(jitter(CHECK_EVERY_MS), this.signal);
      if (this.#link.connected && (await this.holds()) && this.#unloaded.size === 0) this.nodes.checkAll();
      const now = performance.now();
      if (now - this.#lastAt.scan > RECOUNT_EVERY_MS) this.#scan().catch((error) => this.#failed(error));
      if (now - this.#lastAt.domainCheck > DOMAIN_CHECK_EVERY_MS) void this.#checkDomains();
    }
  }

  async #checkDomains(): Promise<void> {
    this.#lastAt.domainCheck = performance.now();
    await checkOneStream(this.#link).catch((error) => error instanceof UsageError && this.#ending.abort(error));
  }

  async #checkNow(): Promise<void> {
    this.#checkDueAt = Math.max(this.#checkDueAt, performance.now() - CHECKS_AT_ONCE * CHECK_GAP_MS) + CHECK_GAP_MS;
    const early = this.#checkDueAt - performance.now();
    if (early > 0) await pause(early, this.signal);
    this.signal.throwIfAborted();
    const startedAt = performance.now();
    const { highest } = this.writer;
    const subjects = this.#subjectCount();
    const isRecounting = this.#doubts > 0;
    const info = await findStream(this.#link);
    if (!info) throw this.distrust("the stream was deleted");
    this.nodes.hear(info);
    const { last_seq: last, messages, consumer_count: consumers } = info.state;
    this.#consumers = consumers;
    if (last < highest) throw this.distrust("the stream was rewound");
    if ((await readEpoch(this.#link))?.epoch !== this.epoch) throw this.distrust("the stream's epoch changed");
    this.writer.highest = Math.max(this.writer.highest, last);
    if (messages > Math.min(subjects, this.#subjectCount())) this.#miscounts = 0;
    else if (!isRecounting && this.#doubts === 0) {
      if (++this.#miscounts > MAX_MISCOUNTS) throw this.damaged("the stream counts fewer messages than it holds");
      void this.#recount(0);
    }
    if (this.#through < last) await this.writer.settled();
    if (this.#through < last) await this.#followTo(last);
    else if (startedAt - this.#lastAt.foreign > FOLLOWER_IDLE_MS) this.#follower?.close();
  }

  async #followTo(last: number): Promise<void> {
    if (!this.#follower || this.#follower.signal.aborted) {
      const filter = this.#link.subjects.allState;
      const receive = (delivery: Delivery): void => this.#followed(delivery);
      this.#follower = await Tail.open(
        this.#link,
        { filter, headersOnly: true, hasPriority: true, from: this.#through + 1, receive },
        this.signal,
      );
    }
    await this.#follower.catchUpWithLeader(() => this.#through >= last);
    for (const sequence of this.#ownAhead) if (sequence <= last) this.#ownAhead.delete(sequence);
    this.#advanceTo(last);
  }

  #followed(delivery: Delivery): void {
    const { message, sequence } = delivery;
    if (sequence <= this.#through) return;
    const address = this.#link.subjects.parseState(message.subject);
    if (address) {
      const seen = seenOf(delivery);
      for (const ledger of this.#ledgers) ledger.notice(address, seen);
      this.unclaimed.see(address, seen);
    }
    this.#lastAt.foreign = performance.now();
    this.#advanceTo(sequence);
  }

  #seenOnNode(delivery: Delivery): void {
    const address = delivery.sequence <= this.#through && this.#link.subjects.parseState(delivery.message.subject);
    if (!address) return;
    for (const ledger of this.#ledgers) if (!this.#unloaded.has(ledger)) ledger.noticeOnNode(address, delivery);
  }

  #stored(sequence: number, rewound: boolean): void {
    if (rewound) this.distrust("the stream was rewound");
    else if (sequence === this.#through + 1) this.#advanceTo(sequence);
    else if (sequence > this.#through) this.#ownAhead.add(sequence);
  }

  #advanceTo(sequence: number): void {
    this.#ownAhead.delete(sequence);
    this.#through = Math.max(this.#through, sequence);
    while (this.#ownAhead.delete(this.#through + 1)) this.#through++;
  }

  /** Vouches for nothing until a full scan has found every message of the ledgers. */
  async #recount(afterMs: number): Promise<void> {
    this.#doubts++;
    await pause(afterMs, this.signal);
    while (!this.signal.aborted) {
      try {
        await this.#scan();
        break;
      } catch (error) {
        this.#failed(error);
        await pause(jitter(CHECK_EVERY_MS), this.signal);
      }
    }
    this.#doubts--;
  }

  /** Reads every header: to load the ledgers that have just joined, and to recount the others. */
  async #scanNow(): Promise<void> {
    this.#lastAt.scan = performance.now();
    this.unclaimed.setSources(await new LeaseBucket(this.#link).list());
    const scan = ++this.#scans;
    const { highest } = this.writer;
    const joining = [...this.#unloaded];
    const loaded = [...this.#ledgers].filter((ledger) => !this.#unloaded.has(ledger));
    const receive = (delivery: Delivery): void => {
      const address = this.#link.subjects.parseState(delivery.message.subject);
      if (!address) return;
      const seen = seenOf(delivery);
      this.unclaimed.see(address, seen);
      for (const ledger of joining) ledger.load(address, seen);
      for (const ledger of loaded) {
        ledger.notice(address, seen);
        const copy = ledger.find(address);
        const digests = [FOREIGN_DIGEST, seen.headers?.get(MESSAGE_HEADERS.digest)];
        if (copy?.sequence === seen.sequence && digests.includes(copy.digest)) copy.scan = scan;
      }
    };
    const filter = this.#link.subjects.allState;
    await Tail.readAll(this.#link, { filter, headersOnly: true, hasPriority: true, receive }, this.signal);
    for (const ledger of joining) this.#unloaded.delete(ledger);
    if (joining.length > 0) this.nodes.forgetAll();
    for (const ledger of loaded.filter((ledger) => this.#ledgers.has(ledger))) {
      for (const copy of ledger.all()) {
        const isMissing = copy.sequence > 0 && copy.sequence <= highest && copy.scan !== scan;
        if (isMissing) throw this.damaged("messages are missing from the stream");
      }
    }
  }

  #subjectCount(): number {
    let count = 0;
    for (const ledger of this.#ledgers) count += ledger.size;
    return count;
  }

  /** Ends the audit, and with it every term of this process. The next begins under a new epoch. */
  distrust(cause: string, damage?: DamageError): DistrustError {
    const error = new DistrustError(cause, { cause: damage });
    this.#ending.abort(error);
    return error;
  }

  /** After this, missing messages do not count as damage, so that their repair does not escalate. */
  expectLoss(): void {
    this.#isLossExpected = true;
  }

  /** Like `distrust`, for a stream that contradicts itself. */
  damaged(cause: string): DistrustError {
    return this.distrust(cause, this.#isLossExpected ? undefined : new DamageError(cause));
  }
}
