import { messageOf, UsageError } from "../../../api/errors.ts";
import { claimsOverlap } from "../../../api/workspaces.ts";
import { backoffMs, SERVER_BACKOFF } from "../../async/backoff.ts";
import { childController } from "../../async/signals.ts";
import { pause } from "../../async/timers.ts";
import { Wakeup } from "../../async/wakeup.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import { FailureLog, type Metric } from "../../runtime/telemetry.ts";
import { DamageError, isJetStreamLimit } from "../connection/jetstream-errors.ts";
import { natsProblem, permissionViolation } from "../connection/link.ts";
import { DistrustError } from "../integrity/audit.ts";
import { checkCluster, Term, type TermSettings } from "../publish/term.ts";
import { answerStatus, answerWithoutLeader } from "../services/status.ts";
import type { StorageSettings } from "../stream/stream.ts";
import { LEASE_TIMING, Lease, termAfter } from "./lease.ts";
import type { LeaseBucket, LeaseEntry, LeaseRecord } from "./lease-bucket.ts";
import type { Contender, Replicas } from "./replicas.ts";

const LEADING: Metric = { name: "contractbus_leader", help: "1 while this process leads the source." };
const TERMS: Metric = { name: "contractbus_terms_total", help: "Times that this process began to lead the source." };

/** How often a refused source asks again, in case `forget` has freed its name. */
const REFUSED_RETRY_MS = 5_000;
const EXPLAINING_RETRY_MS = 1_000;

export interface CampaignSettings extends TermSettings {
  readonly bucket: LeaseBucket;
  readonly replicas: Replicas;
  readonly storage: StorageSettings;
  readonly leaseTtlMs: number;
}

export type Role =
  | { readonly role: "candidate" }
  | { readonly role: "standby"; readonly leader: string }
  | { readonly role: "leader"; readonly term: Term }
  | { readonly role: "refused"; readonly error: UsageError };

/** Seeks one source's lease through any outage, and leads whenever it has it. */
export class Campaign implements Contender {
  readonly name: string;
  /** Resolves once the campaign has stopped and given up its lease. */
  readonly ended: Promise<void>;
  readonly #served: ServedSource;
  readonly #settings: CampaignSettings;
  readonly #signal: AbortSignal;
  readonly #onTerm: (term: Term) => void;
  readonly #failureLog: FailureLog;
  readonly #countTerm: () => void;
  readonly #wakeup = new Wakeup();
  #role: Role = { role: "candidate" };
  #logsRefusals = false;
  #taking = false;
  #repairing = false;
  #cluster: string | undefined;
  #hasAskedCluster = false;
  /** The lease as last read, and since when it has looked so. */
  #observed: { version: string; term?: number; since: number } = { version: "", since: 0 };
  /** The lease of the highest term yet seen. Its holder may still be writing when the bucket is lost or rewound. */
  #latest: LeaseRecord | undefined;
  /** Set while this process tells subscribers why JetStream lets nobody lead. */
  #explaining: { readonly cause: string; readonly ending: AbortController } | undefined;

  constructor(served: ServedSource, settings: CampaignSettings, signal: AbortSignal, onTerm: (term: Term) => void) {
    this.name = served.source.name;
    this.#served = served;
    this.#settings = settings;
    this.#signal = signal;
    this.#onTerm = onTerm;
    this.#failureLog = new FailureLog(served.telemetry.log, "seeking the lease");
    this.#countTerm = served.telemetry.counter(TERMS);
    served.telemetry.gauge(LEADING, () => Number(this.#role.role === "leader"));
    settings.replicas.add(this);
    settings.link.onConnectivity(() => this.nudge(), signal);
    signal.addEventListener("abort", () => this.handOver());
    void this.#learnCluster();
    this.ended = this.#run();
  }

  get role(): Role {
    return this.#role;
  }

  /** Why the lease cannot be read or taken, while it cannot. */
  get problem(): string | undefined {
    return this.#failureLog.cause;
  }

  get isCandidate(): boolean {
    return this.#cluster !== undefined && this.#role.role !== "refused";
  }

  get isLeading(): boolean {
    return this.#taking || this.#role.role === "leader";
  }

  /** Until this is called, a refusal is the caller's to report, so that it is not said twice. */
  logRefusals(): void {
    this.#logsRefusals = true;
  }

  nudge(): void {
    this.#wakeup.fire();
  }

  handOver(): void {
    if (this.#role.role === "leader") void this.#role.term.finish();
  }

  async #run(): Promise<void> {
    const { link, leaseTtlMs } = this.#settings;
    let failures = 0;
    while (!this.#signal.aborted) {
      try {
        const lease = link.connected ? await this.#seek() : undefined;
        if (lease) await this.#lead(lease);
        else await this.#wakeup.wait(leaseTtlMs * LEASE_TIMING.poll, this.#signal);
        failures = 0;
      } catch (error) {
        this.#failed(error);
        const isRefused = this.#role.role === "refused";
        // It stays short, so that this process soon stops explaining once another has managed to lead.
        const backoff = { ...SERVER_BACKOFF, maxMs: this.#explaining ? EXPLAINING_RETRY_MS : SERVER_BACKOFF.maxMs };
        await pause(isRefused ? REFUSED_RETRY_MS : backoffMs(backoff, ++failures), this.#signal);
      }
    }
  }

  async #seek(): Promise<Lease | undefined> {
    const { bucket, replicas, storage, leaseTtlMs } = this.#settings;
    // The cluster may have been rebuilt since it was asked.
    if (this.#role.role === "refused") await this.#askCluster();
    let entry = await bucket.read(this.name);
    if (!entry) {
      await bucket.create(storage);
      entry = { record: undefined, revision: 0 };
    }
    if (this.#cluster !== undefined) checkCluster(this.name, this.#cluster, [entry.record?.cluster]);
    const unchangedMs = this.#observe(entry);
    const record = this.#latest;
    const holder = record?.holder ?? undefined;
    if (holder === replicas.id) return this.#take(entry);
    const freeMs = unchangedMs - (record && holder !== undefined ? record.ttlMs * LEASE_TIMING.expire : 0);
    const isOurTurn = this.#repairing || freeMs >= leaseTtlMs * LEASE_TIMING.poll || !replicas.shouldDefer(this.name);
    if (freeMs >= 0 && isOurTurn) return this.#take(entry);
    this.#failureLog.clear();
    this.#explain(undefined);
    this.#repairing = false;
    if (holder !== undefined && this.#hasAskedCluster) this.#standBy(holder);
    return undefined;
  }

  /** How long the lease has gone without a renewal, by our own clock. */
  #observe({ record, revision }: LeaseEntry): number {
    const version = `${revision} ${record?.term}`;
    if (version !== this.#observed.version) {
      const isRenewed = record !== undefined && record.term === this.#observed.term;
      if (record && (isRenewed || record.term >= (this.#latest?.term ?? 0))) this.#latest = record;
      this.#observed = { version, term: record?.term, since: performance.now() };
    }
    return performance.now() - this.#observed.since;
  }

  #standBy(leader: string): void {
    const isNews = this.#role.role !== "standby" || this.#role.leader !== leader;
    if (isNews) this.#served.telemetry.log.info({ leader }, "standing by");
    this.#role = { role: "standby", leader };
  }

  async #take({ record: before, revision }: LeaseEntry): Promise<Lease | undefined> {
    const { bucket, replicas, leaseTtlMs } = this.#settings;
    const term = termAfter(this.#latest);
    const { claim } = this.#served.source;
    const record = { ...before, source: this.name, claim, holder: replicas.id, term, ttlMs: leaseTtlMs };
    const isNewClaim = JSON.stringify(before?.claim) !== JSON.stringify(claim);
    this.#taking = true;
    try {
      if (isNewClaim) await this.#checkClaim(record);
      const sentAt = performance.now();
      const won = await bucket.write(record, revision);
      if (won === undefined) return undefined;
      // Again, since a rival claim may have been stored meanwhile.
      if (isNewClaim) await this.#checkClaim(record, () => bucket.delete(this.name, won));
      this.#latest = record;
      return new Lease(bucket, record, won, sentAt);
    } finally {
      this.#taking = false;
    }
  }

  async #checkClaim({ source, claim }: LeaseRecord, withdraw?: () => Promise<void>): Promise<void> {
    const others = await this.#settings.bucket.list();
    const rival = others.find((other) => other.source !== source && claimsOverlap(claim, other.claim));
    if (!rival) return;
    await withdraw?.();
    throw new UsageError(
      `the sources ${JSON.stringify(source)} and ${JSON.stringify(rival.source)} could claim the same workspace: give ` +
        "this one another alias, or if the other is gone for good, remove it with `contractbus forget`",
    );
  }

  /** Throws unless the term ended in the ordinary course: by a handover, a lost lease or a repair. */
  async #lead(lease: Lease): Promise<void> {
    const { link, replicas } = this.#settings;
    const { log } = this.#served.telemetry;
    const term = new Term(this.#served, lease, this.#settings, this.#repairing);
    this.#role = { role: "leader", term };
    replicas.announce();
    answerStatus(link, term);
    if (this.#signal.aborted) this.handOver();
    let hasBegun = false;
    await term.run(() => {
      hasBegun = true;
      this.#explain(undefined);
      this.#failureLog.clear();
      this.#countTerm();
      log.info({ term: lease.record.term }, "leading");
      this.#onTerm(term);
    });

    const { reason } = term.signal;
    const wasLost = lease.signal.aborted;
    this.#repairing = reason instanceof DistrustError;
    this.#role = { role: "candidate" };
    await lease.release();
    if (!this.#repairing) replicas.announce();
    const isOrdinary = term.wasFinished || (hasBegun && (wasLost || this.#repairing) && !isJetStreamLimit(reason));
    if (wasLost && hasBegun) log.warn({ cause: messageOf(reason) }, "no longer leading");
    if (reason instanceof UsageError || !isOrdinary) throw reason;
    if (hasBegun && !wasLost && !this.#repairing) log.info({}, "handed over");
  }

  #failed(error: unknown): void {
    if (this.#signal.aborted) return;
    const isRefusal = error instanceof UsageError || permissionViolation(error) !== undefined;
    const cause = error instanceof UsageError ? error.message : natsProblem(error);
    const stopsEveryone = isJetStreamLimit(error) || error instanceof DamageError;
    if (isRefusal) this.#role = { role: "refused", error: new UsageError(cause) };
    else if (stopsEveryone) this.#role = { role: "candidate" };
    this.#explain(stopsEveryone ? cause : undefined);
    if (isRefusal ? this.#logsRefusals : this.#settings.link.connected) this.#failureLog.report(cause);
  }

  #explain(cause: string | undefined): void {
    if (cause === this.#explaining?.cause) return;
    this.#explaining?.ending.abort();
    this.#explaining = cause === undefined ? undefined : { cause, ending: childController(this.#signal) };
    if (!this.#explaining) return;
    const { cause: detail, ending } = this.#explaining;
    answerWithoutLeader(this.#settings.link, this.#served.source, this.#latest?.term ?? 0, detail, ending.signal);
  }

  /** So that a standby under another cluster's name is refused now, and not on the day that it is needed. */
  async #learnCluster(): Promise<void> {
    for (let attempt = 1; this.#cluster === undefined && !this.#signal.aborted; attempt++) {
      await this.#askCluster();
      this.nudge();
      if (this.#cluster === undefined) await pause(backoffMs(SERVER_BACKOFF, attempt), this.#signal);
    }
    this.#settings.replicas.announce();
  }

  async #askCluster(): Promise<void> {
    this.#cluster = await this.#served.source.identify(this.#signal).catch(() => this.#cluster);
    this.#hasAskedCluster = true;
  }
}
