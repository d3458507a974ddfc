import { messageOf, UsageError } from "../../../api/errors.ts";
import { claimsOverlap, isSameCluster } from "../../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, pause, SERVER_BACKOFF, Wakeup } from "../../async/index.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import { FailureLog, type Metric } from "../../runtime/telemetry.ts";
import { causeOf, TurnedAwayError } from "../connection/errors.ts";
import { DamageError, isJetStreamLimit } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import { DELETION_MS, type StorageSettings } from "../stream/stream.ts";
import { checkCluster, identify } from "./cluster-identity.ts";
import { hasHolderLeft } from "./holder-presence.ts";
import { LEASE_TIMING, Lease, pauseAfterMsOf, type Renewals, termAfter } from "./lease.ts";
import type { LeaseBucket, LeaseEntry, LeaseRecord } from "./lease-bucket.ts";
import { LeaseObserver } from "./lease-observer.ts";
import type { Contender, Replicas } from "./replicas.ts";

const LEADING: Metric = { name: "contractbus_leader", help: "1 while this process leads the source." };
const TERMS: Metric = { name: "contractbus_terms_total", help: "Times that this process began to lead the source." };

/** How often a refused source asks again, in case `forget` has freed its name. */
const REFUSED_RETRY_MS = 5_000;
/** It stays short, so that this process soon stops saying that nobody can lead once another process leads. */
const BLOCKED_BACKOFF: BackoffPolicy = { ...SERVER_BACKOFF, maxMs: 1_000 };

/** The work that is done under a lease. */
export interface LeaderWork {
  /** Resolves when the work has ended, and never rejects. `onBegin` is called if it gets as far as to begin. */
  run(onBegin: () => void): Promise<TermEnd>;
  /** Asks the work to end in good order. */
  finish(): Promise<void>;
}

export interface TermEnd {
  readonly reason: unknown;
  /** `finish` was called. */
  readonly wasFinished: boolean;
  /** The stream can no longer be trusted, so the next term has to repair it. */
  readonly needsRepair: boolean;
}

export interface CampaignSettings<Term> {
  readonly link: Link;
  readonly bucket: LeaseBucket;
  readonly renewals: Renewals | undefined;
  readonly replicas: Replicas;
  readonly storage: StorageSettings;
  readonly leaseTtlMs: number;
  /** Fired when the role or the problem may have changed, though not when a lease pauses. */
  readonly progress: Wakeup;
  newTerm(lease: Lease, isRepair: boolean): Term;
  onBegin(term: Term): void;
  /** Asks for whatever can be served under the lease although no term can begin. Returns whether there is anything. */
  serveWithoutStream(lease: Lease): boolean;
  /** Told why JetStream lets nobody lead, and told undefined once that is over. */
  onBlocked(cause: string | undefined, lastTerm: number): void;
  /** While this is false, the caller reports a refusal itself, so the campaign does not log it. */
  logsRefusals(): boolean;
}

type WaitingRole =
  | { readonly role: "candidate" }
  | { readonly role: "standby"; readonly leader: string }
  | { readonly role: "refused"; readonly error: UsageError };

export type Role<Term> = WaitingRole | { readonly role: "leader"; readonly term: Term };

/** What a campaign remembers while it does not lead. */
interface Candidacy {
  readonly role: WaitingRole;
  /** Our last term ended in a repair, so we take a free lease without leaving it to a less busy replica. */
  readonly isRepair: boolean;
  /** Failures in a row. */
  readonly failures: number;
}

interface Holding {
  readonly lease: Lease;
  /** The watch has begun under this lease, so subscribers may depend on the lease. */
  readonly hasServed: boolean;
}

type State<Term> =
  | (Candidacy & { readonly type: "reading" | "waiting" })
  | (Candidacy & { readonly type: "backing off"; readonly ms: number })
  | (Candidacy & { readonly type: "taking"; readonly entry: LeaseEntry })
  | (Holding & { readonly type: "leading"; readonly term: Term; readonly failures: number })
  | (Holding & Candidacy & { readonly type: "ended"; readonly end: TermEnd; readonly hasBegun: boolean })
  | (Holding & Candidacy & { readonly type: "repairing"; readonly ms: number });

const CANDIDATE: WaitingRole = { role: "candidate" };

/** Seeks one source's lease through any outage, and leads whenever it has the lease. */
export class Campaign<Term extends LeaderWork> implements Contender {
  readonly name: string;
  /** Resolves once the campaign has stopped and given up its lease. */
  readonly ended: Promise<void>;
  readonly #served: ServedSource;
  readonly #settings: CampaignSettings<Term>;
  readonly #signal: AbortSignal;
  readonly #failureLog: FailureLog;
  readonly #countTerm: () => void;
  readonly #wakeup = new Wakeup();
  readonly #observer = new LeaseObserver();
  #state: State<Term> = { type: "reading", role: CANDIDATE, isRepair: false, failures: 0 };
  /** Undefined until the first attempt to ask the cluster has ended. `identity` is undefined until one has worked. */
  #cluster: { readonly identity?: string } | undefined;

  constructor(served: ServedSource, settings: CampaignSettings<Term>, signal: AbortSignal) {
    this.name = served.source.name;
    this.#served = served;
    this.#settings = settings;
    this.#signal = signal;
    this.#failureLog = new FailureLog(served.telemetry.log, "seeking the lease");
    this.#countTerm = served.telemetry.counter(TERMS);
    served.telemetry.gauge(LEADING, () => Number(this.role.role === "leader"));
    settings.replicas.add(this);
    settings.link.onConnectivity(() => {
      this.#observer.reconnected();
      this.nudge();
    }, signal);
    signal.addEventListener("abort", () => this.handOver());
    void this.#learnCluster();
    this.ended = this.#run();
  }

  /** A holder whose lease is paused is a candidate, since another process may be the leader by now. */
  get role(): Role<Term> {
    if (this.#state.type !== "leading") return this.#state.role;
    return this.#state.lease.isPaused() ? CANDIDATE : { role: "leader", term: this.#state.term };
  }

  /** Why the lease cannot be read or taken, while it cannot. */
  get problem(): string | undefined {
    const isPaused = this.#state.type === "leading" && this.#state.lease.isPaused();
    return this.#failureLog.cause ?? (isPaused ? "paused until the lease can be renewed" : undefined);
  }

  get isCandidate(): boolean {
    return this.#cluster?.identity !== undefined && this.role.role !== "refused";
  }

  get isLeading(): boolean {
    return ["taking", "leading", "repairing"].includes(this.#state.type);
  }

  nudge(): void {
    this.#wakeup.fire();
  }

  handOver(): void {
    if (this.#state.type === "leading") void this.#state.term.finish();
  }

  async #run(): Promise<void> {
    while (!this.#signal.aborted || "lease" in this.#state) {
      this.#state = await this.#step(this.#state);
      this.#settings.progress.fireSoon();
    }
  }

  async #step(state: State<Term>): Promise<State<Term>> {
    switch (state.type) {
      case "reading":
        return this.#read(state).catch((error) => this.#failed(state, error));
      case "waiting":
        await this.#wakeup.wait(this.#untilNextReadMs(), this.#signal);
        return { ...state, type: "reading", failures: 0 };
      case "backing off":
        await pause(state.ms, this.#signal);
        return { ...state, type: "reading" };
      case "taking":
        return this.#take(state, state.entry).catch((error) => this.#failed(state, error));
      case "leading":
        return this.#lead(state);
      case "ended":
        return this.#afterTerm(state);
      case "repairing":
        return this.#repair(state);
    }
  }

  #untilNextReadMs(): number {
    const [pollMs, pausedMs] = [this.#settings.leaseTtlMs * LEASE_TIMING.poll, this.#observer.pausedMs()];
    return pausedMs < 0 ? Math.min(pollMs, Math.ceil(-pausedMs)) : pollMs;
  }

  /** How long the lease has been free, or a negative number. A holder that is still connected gets the whole time. */
  async #freeMs(entry: LeaseEntry): Promise<number> {
    const { link, leaseTtlMs } = this.#settings;
    const [freeMs, pausedMs] = [this.#observer.observe(entry), this.#observer.pausedMs()];
    if (freeMs >= 0 || pausedMs < 0) return freeMs;
    return (await hasHolderLeft(link, this.name, leaseTtlMs * LEASE_TIMING.poll)) ? pausedMs : freeMs;
  }

  async #read(state: Candidacy): Promise<State<Term>> {
    const { link, bucket, replicas, storage, leaseTtlMs } = this.#settings;
    if (!link.connected) return { ...state, type: "waiting" };
    if (state.role.role === "refused") {
      // The cluster may have been rebuilt since it was asked.
      const identity = await this.#served.source.identify(this.#signal).catch(() => this.#cluster?.identity);
      this.#cluster = { identity };
    }
    const found = await bucket.read(this.name);
    if (!found && this.#observer.latest) await pause(DELETION_MS, this.#signal);
    if (!found) await bucket.create(storage);
    const entry = found ?? { record: undefined, revision: 0 };
    if (this.#cluster?.identity !== undefined) checkCluster(this.name, this.#cluster.identity, [entry.record?.cluster]);

    const freeMs = await this.#freeMs(entry);
    const leader = this.#observer.latest?.holder ?? undefined;
    if (leader !== undefined && freeMs >= 0) replicas.forget(leader);
    const isOurs = state.isRepair || freeMs >= leaseTtlMs * LEASE_TIMING.defer || !replicas.shouldDefer(this.name);
    if (leader === replicas.id || (freeMs >= 0 && isOurs)) return { ...state, type: "taking", entry };

    this.#recovered();
    const waiting = { ...state, type: "waiting", isRepair: false } as const;
    if (leader === undefined || !this.#cluster) return waiting;
    const isNews = state.role.role !== "standby" || state.role.leader !== leader;
    if (isNews) this.#served.telemetry.log.info({ leader }, "standing by");
    return { ...waiting, role: { role: "standby", leader } };
  }

  async #take({ role, isRepair, failures }: Candidacy, { record: before, revision }: LeaseEntry): Promise<State<Term>> {
    const { bucket, replicas, leaseTtlMs, newTerm } = this.#settings;
    const { name: source, claim } = this.#served.source;
    const term = termAfter(this.#observer.latest);
    // The bucket may have been lost together with the stream, so this comes from the last lease that was seen.
    const { rosterEpoch } = this.#observer.latest ?? {};
    const timing = { ttlMs: leaseTtlMs, pauseAfterMs: pauseAfterMsOf(leaseTtlMs) };
    const record = { ...before, source, claim, holder: replicas.id, term, ...timing, rosterEpoch };
    const isNewClaim = JSON.stringify(before?.claim) !== JSON.stringify(claim);
    if (isNewClaim) await checkClaim(bucket, record);
    const sentAt = performance.now();
    const won = await bucket.write(record, revision);
    if (won === undefined) return { type: "waiting", role, isRepair, failures };
    // A rival claim may have been stored meanwhile.
    if (isNewClaim) await checkClaim(bucket, record, () => bucket.delete(source, won));
    this.#observer.latest = record;
    const lease = new Lease(bucket, record, won, sentAt, this.#settings.renewals);
    lease.onResumed = (ms) => {
      this.#served.telemetry.log.warn({ pausedMs: Math.round(ms) }, "paused until the lease could be renewed");
      this.#settings.progress.fireSoon();
    };
    return { type: "leading", lease, hasServed: false, term: newTerm(lease, isRepair), failures };
  }

  async #lead({ lease, hasServed, term, failures }: Extract<State<Term>, { type: "leading" }>): Promise<State<Term>> {
    this.#settings.replicas.announce();
    if (this.#signal.aborted) this.handOver();
    let hasBegun = false;
    const end = await term.run(() => {
      hasBegun = true;
      this.#recovered();
      this.#countTerm();
      this.#served.telemetry.log.info({ term: lease.record.term }, "leading");
      this.#settings.onBegin(term);
    });
    const holding = { lease, hasServed: hasServed || hasBegun || this.#servesWithoutStream(lease, end) };
    return { type: "ended", ...holding, end, hasBegun, role: CANDIDATE, isRepair: end.needsRepair, failures };
  }

  /** With the stream unread, only the lease can show that this is the cluster whose records subscribers hold. */
  #servesWithoutStream(lease: Lease, { reason, wasFinished }: TermEnd): boolean {
    const [own, stored] = [this.#cluster?.identity, lease.record.cluster];
    if (wasFinished || !isBlock(reason) || !lease.isHeld() || own === undefined || stored === undefined) return false;
    return isSameCluster(own, stored) && this.#settings.serveWithoutStream(lease);
  }

  /**
   * A handover, a lost lease and a repair are ordinary ends of a term. Any other end counts as a failure. Trouble with
   * the stream would be the same for every replica, so the lease is kept through it, and the watch goes on.
   */
  async #afterTerm(state: Extract<State<Term>, { type: "ended" }>): Promise<State<Term>> {
    const { lease, end, hasBegun, hasServed, isRepair } = state;
    const { log } = this.#served.telemetry;
    const wasLost = lease.signal.aborted;
    const isOurFault = isRefusal(end.reason) || causeOf(end.reason, TurnedAwayError) !== undefined;
    const keepsLease = hasServed && !wasLost && !end.wasFinished && !isOurFault;
    if (!keepsLease) await this.#release(lease);
    if (hasServed && wasLost) log.warn({ cause: messageOf(end.reason) }, "no longer leading");
    const isOrdinary = end.wasFinished || (hasBegun && (wasLost || isRepair) && !isJetStreamLimit(end.reason));
    if (!isOrdinary || end.reason instanceof UsageError) {
      const failed = this.#failed(state, end.reason);
      return keepsLease ? { ...failed, type: "repairing", lease, hasServed, isRepair: true } : failed;
    }
    if (hasBegun && !wasLost && !isRepair) log.info({}, "handed over");
    const next = { role: CANDIDATE, isRepair, failures: 0 };
    return keepsLease ? { ...next, type: "repairing", lease, hasServed, ms: 0 } : { ...next, type: "reading" };
  }

  async #repair({
    lease,
    ms,
    role,
    isRepair,
    failures,
  }: Extract<State<Term>, { type: "repairing" }>): Promise<State<Term>> {
    await pause(ms, this.#signal);
    if (!this.#signal.aborted) await lease.advanceTerm();
    if (lease.isHeld() && !this.#signal.aborted) {
      return { type: "leading", lease, hasServed: true, term: this.#settings.newTerm(lease, isRepair), failures };
    }
    await this.#release(lease);
    return { type: "reading", role, isRepair, failures };
  }

  async #release(lease: Lease): Promise<void> {
    this.#observer.latest = lease.record;
    await lease.release();
    this.#settings.replicas.announce();
  }

  #failed({ role, isRepair, failures }: Candidacy, error: unknown): Extract<State<Term>, { type: "backing off" }> {
    if (this.#signal.aborted) return { type: "backing off", ms: 0, role, isRepair, failures };
    const { link, logsRefusals, onBlocked } = this.#settings;
    const isBlocked = isBlock(error);
    const cause = error instanceof UsageError ? error.message : natsProblem(error);
    onBlocked(isBlocked ? cause : undefined, this.#observer.latest?.term ?? 0);
    if (isRefusal(error) ? logsRefusals() : link.connected) this.#failureLog.report(cause);

    if (isRefusal(error)) role = { role: "refused", error: new UsageError(cause) };
    else if (isBlocked) role = CANDIDATE;
    const backoff = isBlocked ? BLOCKED_BACKOFF : SERVER_BACKOFF;
    const ms = role.role === "refused" ? REFUSED_RETRY_MS : backoffMs(backoff, ++failures);
    return { type: "backing off", ms, role, isRepair, failures };
  }

  #recovered(): void {
    this.#failureLog.clear();
    this.#settings.onBlocked(undefined, 0);
  }

  /** A standby asks too, so that one under another cluster's name is refused now, and not on the day it is needed. */
  async #learnCluster(): Promise<void> {
    const learn = (identity = this.#cluster?.identity): void => {
      this.#cluster = { identity };
      this.nudge();
    };
    await identify(this.#served.source, this.#signal, () => learn()).then(learn, () => {});
    this.#settings.replicas.announce();
  }
}

/** Whether JetStream would let no other replica lead either. */
function isBlock(error: unknown): boolean {
  return isJetStreamLimit(error) || error instanceof DamageError;
}

function isRefusal(error: unknown): boolean {
  return error instanceof UsageError || permissionViolation(error) !== undefined;
}

/** Throws a UsageError, after `withdraw`, if another source of the bus could own one of the same workspaces. */
async function checkClaim(bucket: LeaseBucket, own: LeaseRecord, withdraw?: () => Promise<void>): Promise<void> {
  const rival = (await bucket.list()).find(
    ({ source, claim }) => source !== own.source && claimsOverlap(own.claim, claim),
  );
  if (!rival) return;
  await withdraw?.();
  throw new UsageError(
    `the sources ${JSON.stringify(own.source)} and ${JSON.stringify(rival.source)} could claim the same workspace: give ` +
      "this one another alias, or if the other is gone for good, remove it with `contractbus forget`",
  );
}
