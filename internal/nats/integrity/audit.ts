import { ContractBusError, UsageError } from "../../../api/errors.ts";
import { childController, every, jitter, pause, RateLimit, retry, sharedRun } from "../../async/index.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { DamageError } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { checkOneStream } from "../stream/domains.ts";
import { findStream, readEpoch } from "../stream/stream.ts";
import type { Ledger } from "./ledger.ts";
import { Ledgers } from "./ledgers.ts";
import { NodeChecks } from "./node-checks.ts";
import type { OtherWriters } from "./other-writers.ts";
import type { LedSource } from "./reach.ts";
import { Sequences } from "./sequences.ts";

const CHECK_EVERY_MS = 1_000;
/** However many subscribers ask for the status, the server is asked no more often than this. */
const CHECK_RATE = { burst: 3, perSecond: 50 };
/** This finds messages that were removed unheard, on a stream where other processes' messages make up the count. */
const RECOUNT_EVERY_MS = 600_000;
const DOMAIN_CHECK_EVERY_MS = 10_000;
/** If so many checks in a row count too few messages, though each recount finds them all, the count is damaged. */
const MAX_MISCOUNTS = 3;

/** The stream's history can no longer be trusted. */
export class DistrustError extends ContractBusError {}

/** The stream as it was when the audit began. */
export interface StreamFacts {
  readonly epoch: string;
  readonly lastSequence: number;
  readonly isReplicated: boolean;
  readonly maxMessageBytes: number;
  readonly maxConsumers: number | undefined;
}

/**
 * Keeps checking that the stream is still the one that this process wrote, for all the sources that it leads.
 * When a check fails, `signal` aborts with a DistrustError, whose cause is a DamageError if nothing explains it.
 */
export class Audit {
  readonly stream: StreamFacts;
  readonly sequences: Sequences;
  readonly nodes: NodeChecks;
  readonly otherWriters: OtherWriters;
  readonly #link: Link;
  readonly #ending: AbortController;
  readonly #failureLog: FailureLog;
  readonly #ledgers: Ledgers;
  readonly #checkRate = new RateLimit(CHECK_RATE);
  readonly #check = sharedRun(() => this.#checkNow());
  readonly #scan = sharedRun(() => this.#scanNow());
  #recounts = 0;
  #miscounts = 0;
  #consumers = 0;
  #messages = 0;
  #scannedAt = performance.now();
  /** Something has happened that can remove messages from a sound stream. */
  #isLossExpected = false;

  constructor(link: Link, stream: StreamFacts, parent: AbortSignal) {
    this.stream = stream;
    this.#link = link;
    this.#ending = childController(parent);
    const { signal } = this.#ending;
    this.#failureLog = new FailureLog(link.log, "checking the stream");
    this.sequences = new Sequences(stream.lastSequence, () => this.distrust("the stream was rewound"));
    this.#ledgers = new Ledgers(link, stream.epoch, this.sequences, signal);
    this.otherWriters = this.#ledgers.otherWriters;
    this.nodes = new NodeChecks(link, (delivery) => this.#ledgers.seeOnNode(delivery), signal);
    link.onConnectivity((connected) => connected && void this.recount(0), signal);
    const checkDomains = (): Promise<unknown> =>
      checkOneStream(link).catch((error) => error instanceof UsageError && this.end(error));
    const options = { signal, waitFirst: true };
    void every(DOMAIN_CHECK_EVERY_MS, checkDomains, options);
    void every(() => jitter(CHECK_EVERY_MS), this.#checkAll, options);
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** Why the stream cannot be checked, while it cannot. */
  get problem(): string | undefined {
    return this.#failureLog.cause;
  }

  /** How many messages the stream had at the last check. */
  get messages(): number {
    return this.#messages;
  }

  /** Whether the stream has as many consumers as it may, so that no further subscriber can read. */
  get isOutOfConsumers(): boolean {
    return this.#consumers >= (this.stream.maxConsumers ?? Number.POSITIVE_INFINITY);
  }

  /** The messages that belong to no source. `reviewClaims` brings it up to date. */
  get unclaimed(): Ledger {
    return this.#ledgers.unclaimed.ledger;
  }

  async reviewClaims(): Promise<void> {
    if (await this.#ledgers.readClaims()) await this.#scan();
  }

  /**
   * Fills the ledger from the stream, and keeps it true until `signal` aborts. No write for the source may begin after
   * that. The audit ends with its last ledger.
   */
  async join(ledger: Ledger, source: LedSource, signal: AbortSignal): Promise<void> {
    const leave = (): void => {
      this.#ledgers.remove(ledger);
      if (this.#ledgers.all.length === 0) this.end();
    };
    this.#ledgers.add(ledger, source);
    if (signal.aborted) leave();
    signal.addEventListener("abort", leave);
    await this.#scan();
  }

  /** Whether the ledgers were true at some moment after this call. */
  async holds(): Promise<boolean> {
    try {
      await this.#check();
    } catch (error) {
      this.#failed(error);
      return false;
    }
    if (this.#recounts === 0) this.#failureLog.clear();
    return this.#recounts === 0 && !this.signal.aborted;
  }

  /** Makes `holds` false until a full scan, which begins after the delay, has found every message of the ledgers. */
  async recount(afterMs: number): Promise<void> {
    this.#recounts++;
    // If the stream was rewound, the sequences that we wrote may now be another's.
    this.sequences.disown();
    await pause(afterMs, this.signal);
    const backoff = { initialMs: CHECK_EVERY_MS, maxMs: CHECK_EVERY_MS };
    const onFailure = (error: unknown): void => this.#failed(error);
    await retry(this.#scan, { signal: this.signal, backoff, onFailure }).catch(() => {});
    this.#recounts--;
  }

  /** After this, missing messages do not count as damage, so that their repair does not escalate. */
  expectLoss(): void {
    this.#isLossExpected = true;
  }

  /** Ends the audit, and with it every term of this process. */
  end(reason?: Error): void {
    this.#ending.abort(reason);
  }

  /** Like `end`, but the next audit begins under a new epoch. */
  distrust(cause: string, damage?: DamageError): DistrustError {
    const error = new DistrustError(cause, { cause: damage });
    this.end(error);
    return error;
  }

  /** Like `distrust`, for a stream that contradicts itself. */
  damaged(cause: string): DistrustError {
    return this.distrust(cause, this.#isLossExpected ? undefined : new DamageError(cause));
  }

  readonly #checkAll = async (): Promise<void> => {
    if (this.#link.connected && (await this.holds()) && this.#ledgers.unloaded.size === 0) this.nodes.checkAll();
    if (performance.now() - this.#scannedAt > RECOUNT_EVERY_MS) this.#scan().catch((error) => this.#failed(error));
  };

  async #checkNow(): Promise<void> {
    const waitMs = this.#checkRate.reserve("");
    if (waitMs > 0) await pause(waitMs, this.signal);
    this.signal.throwIfAborted();
    const { highest } = this.sequences;
    const subjects = this.#ledgers.subjectCount;
    const wasRecounting = this.#recounts > 0;
    const info = await findStream(this.#link);
    if (!info) throw this.distrust("the stream was deleted");
    this.nodes.hear(info);
    const { first_seq: first, last_seq: last, messages, consumer_count: consumers } = info.state;
    this.#consumers = consumers;
    this.#messages = messages;
    if (last < highest) throw this.distrust("the stream was rewound");
    const stored = await readEpoch(this.#link);
    // A purge would have taken the older messages too.
    if (!stored && first <= this.stream.lastSequence) throw this.damaged("the stream has lost its epoch");
    if (stored?.epoch !== this.stream.epoch) throw this.distrust("the stream's epoch changed");
    this.sequences.highest = Math.max(this.sequences.highest, last);

    // The stream has one message more than the ledgers, for its epoch.
    if (messages > Math.min(subjects, this.#ledgers.subjectCount)) this.#miscounts = 0;
    else if (!wasRecounting && this.#recounts === 0) {
      if (++this.#miscounts > MAX_MISCOUNTS) throw this.damaged("the stream counts fewer messages than it holds");
      void this.recount(0);
    }
    await this.#ledgers.follow(last);
  }

  async #scanNow(): Promise<void> {
    this.#scannedAt = performance.now();
    try {
      await this.#ledgers.scan(() => this.nodes.forgetAll());
    } catch (error) {
      throw error instanceof DamageError ? this.damaged(error.message) : error;
    }
  }

  #failed(error: unknown): void {
    this.sequences.disown();
    if (error instanceof DamageError) this.damaged(error.message);
    else if (!this.signal.aborted && this.#link.connected) this.#failureLog.report(natsProblem(error));
  }
}
