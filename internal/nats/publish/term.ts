import type { Address } from "../../../api/addresses.ts";
import type { LeaderReason } from "../../../api/status.ts";
import { aborted, childController, onAbort, settledWithin, type Wakeup } from "../../async/index.ts";
import type { ServedSource, TopicStates } from "../../runtime/served-source.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import type { LeaderWork, TermEnd } from "../election/campaign.ts";
import { checkCluster, identify } from "../election/cluster-identity.ts";
import type { Lease } from "../election/lease.ts";
import { type Audit, DistrustError } from "../integrity/audit.ts";
import { Ledger } from "../integrity/ledger.ts";
import { Encoder } from "./encoder.ts";
import type { Eviction } from "./eviction.ts";
import { Publisher } from "./publisher.ts";
import { ReceiptStore } from "./receipt-store.ts";
import type { WriteContext } from "./subject-writes.ts";
import { keepSweeping } from "./sweeper.ts";
import { readLastGood, takeoverOf } from "./takeover.ts";
import type { Writer } from "./writer.ts";

const DRAIN_TIMEOUT_MS = 5_000;
const OUT_OF_CONSUMERS = "no further subscriber can read: raise max_consumers on the stream or the account";

export interface TermSettings {
  readonly link: Link;
  readonly goneTtlMs: number;
  readonly eviction: Eviction;
  /** Fired when the status of a topic may have changed. */
  readonly progress: Wakeup;
  /** All the terms of a process share one audit and one writer. */
  openStream(): Promise<{ readonly audit: Audit; readonly writer: Writer }>;
  /**
   * Called once the cluster is known to be the right one. A list that began before `since`, by `performance.now()`,
   * cannot be trusted.
   */
  onListing(since: number): void;
  /** Called once the stream and the ledger have a new state of a record. */
  onStored(address: Address): void;
}

export interface TopicStatus {
  readonly state: "synced" | LeaderReason;
  readonly detail?: string;
  /** The cause is the workspace's own quota, so its tenant may be given the detail. */
  readonly isQuota?: true;
}

/**
 * One unbroken time of leading a source: read the stream, only then list the cluster, and write the difference.
 * It ends when the lease or the audit does. The next term starts from nothing, so each repair is a takeover.
 * After a repair it runs under the same lease.
 */
export class Term implements LeaderWork {
  readonly served: ServedSource;
  readonly lease: Lease;
  readonly ledger: Ledger;
  readonly receipts = new ReceiptStore();
  readonly number: number;
  /** The id of this replica. */
  readonly leader: string;
  /** By `performance.now()`. */
  readonly beganAt = performance.now();
  /** By topic, the new states and gones that this term has stored. */
  readonly changes = new Map<string, number>();
  /** Undefined until the stream has been read. */
  audit: Audit | undefined;
  /** Undefined until the cluster has said who it is, which each message names. */
  writing: WriteContext | undefined;
  readonly #settings: TermSettings;
  readonly #ending: AbortController;
  readonly #publishers = new Map<string, Publisher>();
  readonly #sweepFailures: FailureLog;
  #states: TopicStates | undefined;
  /** What to call a topic whose records are not all stored yet. */
  #unstored: "starting" | "repairing";
  #denial: string | undefined;
  #wasFinished = false;

  constructor(served: ServedSource, lease: Lease, settings: TermSettings, isRepair: boolean) {
    this.served = served;
    this.ledger = new Ledger(served.source);
    this.number = lease.record.term;
    this.leader = lease.record.holder ?? "";
    this.lease = lease;
    this.#settings = settings;
    this.#ending = childController(lease.signal);
    this.#unstored = isRepair ? "repairing" : "starting";
    this.#sweepFailures = new FailureLog(served.telemetry.log, "sweeping gone messages");
    settings.link.onRefusal((error) => {
      if (permissionViolation(error)) this.#denial = natsProblem(error);
    }, this.signal);
    settings.link.onConnectivity(() => (this.#denial = undefined), this.signal);
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** What goes wrong without making a topic stale, by name. */
  get problems(): Record<string, string> {
    const sweep = this.#sweepFailures.cause;
    return {
      ...(this.#denial !== undefined && { NATS: this.#denial }),
      ...(sweep !== undefined && { sweep }),
      ...(this.audit?.isOutOfConsumers && { consumers: OUT_OF_CONSUMERS }),
    };
  }

  /** `onBegin` is called once the cluster has been asked who it is, whether or not it answered. */
  async run(onBegin: () => void): Promise<TermEnd> {
    await this.#start(onBegin).catch((error: unknown) => this.fail(error));
    await aborted(this.signal);
    const { reason } = this.signal;
    return { reason, wasFinished: this.#wasFinished, needsRepair: reason instanceof DistrustError };
  }

  /** Gives the changes in hand a few seconds to be stored, then ends. */
  async finish(): Promise<void> {
    this.#wasFinished = true;
    const drained = Promise.all([...this.#publishers.values()].map((publisher) => publisher.drain()));
    if (this.#settings.link.connected)
      await settledWithin(DRAIN_TIMEOUT_MS, Promise.race([drained, aborted(this.signal)]));
    this.#ending.abort();
  }

  /** Ends the term at once, because it cannot do its work. */
  fail(error: unknown): void {
    this.#ending.abort(error);
  }

  /** Whether the leader keeps the workspace's topic up to date, or will once it can. */
  serves(topic: string, workspace: string): boolean {
    return this.served.source.serves(workspace) && this.status(topic, workspace).state !== "not-served";
  }

  /** In a stream that was restored from a copy, a gone may be older than a state that a group has had. */
  vouchesForGones(topic: string, workspace: string): boolean {
    return this.#publishers.get(topic)?.hasCompared(workspace) || !this.serves(topic, workspace);
  }

  isRestoring(topic: string, workspace: string): boolean {
    return this.#publishers.get(topic)?.isRestoring(workspace) ?? false;
  }

  /** The status as far as this process knows, without asking the stream. With no workspace, of the whole source. */
  status(topic: string, workspace?: string): TopicStatus {
    const isOutOfScope = !this.#states && workspace !== undefined && !this.served.source.serves(workspace);
    if (!this.served.serves(topic) || isOutOfScope) return { state: "not-served" };
    const health = this.#states?.get(topic)?.health(workspace);
    if (health && !health.ready && health.reason !== "starting") {
      return { state: health.reason, detail: health.detail, ...(health.isQuota && { isQuota: true }) };
    }
    if (this.audit?.problem) return { state: "repairing", detail: this.audit.problem };
    const publisher = this.#publishers.get(topic);
    if (publisher?.isStored(workspace)) return { state: "synced" };
    return publisher?.problem ? { state: "repairing", detail: publisher.problem } : { state: this.#unstored };
  }

  /**
   * Like `status`, but it says `synced` only after a check of the stream that began after this call. If nothing but
   * writes under way keeps the topic from `synced`, it waits up to `patienceMs` for them.
   */
  async checkedStatus(topic: string, workspace: string | undefined, patienceMs: number): Promise<TopicStatus> {
    const { audit } = this;
    const isStoring = (): boolean => this.#publishers.get(topic)?.isStoring(workspace) ?? false;
    const before = this.status(topic, workspace);
    if (before.state !== "synced" && !isStoring()) return before;
    if (!(await audit?.holds())) return { state: "repairing", detail: audit?.problem };
    await this.#settings.progress.until(() => !isStoring(), patienceMs, this.signal);
    return this.signal.aborted ? { state: "repairing" } : this.status(topic, workspace);
  }

  async #start(onBegin: () => void): Promise<void> {
    const { served, lease, ledger, receipts, signal } = this;
    const { link, goneTtlMs, progress, eviction, openStream } = this.#settings;
    const { audit, writer } = await eviction.withRoom(openStream);
    await this.#loadLedger(audit);
    const lastGood = await readLastGood(link, ledger, served.projections, signal);

    const since = performance.now();
    served.source.takeOver?.(takeoverOf(ledger, lease, served), signal);
    this.#states = served.hold(signal, progress);
    for (const [topic, data] of lastGood) this.#states.get(topic)?.restore(data);

    const stamp = { source: served.source.name, cluster: await this.#identify(onBegin), term: this.number };
    lease.nameCluster(stamp.cluster);
    const encoder = new Encoder(stamp, audit.stream.maxMessageBytes);
    const isLeading = (): boolean => lease.mayWrite() && !signal.aborted;
    this.writing = { link, ledger, writer, encoder, isLeading };
    const onStored = (address: Address): void => {
      this.changes.set(address.topic, (this.changes.get(address.topic) ?? 0) + 1);
      this.#settings.onStored(address);
    };
    const context = { ...this.writing, lease, audit, eviction, since, progress, onStored };
    served.eachTopic(signal, (state, until) => {
      this.#publishers.set(state.topic, new Publisher(state, context, served.telemetry, until));
      onAbort(state.signal, () => this.#publishers.delete(state.topic), signal);
    });
    ledger.onForeign = (address) => {
      const publisher = this.#publishers.get(address.topic);
      if (publisher?.isStored()) this.#unstored = "repairing";
      publisher?.repair(address);
    };
    void keepSweeping(
      {
        link,
        ledger,
        receipts,
        source: served.source.name,
        audit,
        goneTtlMs,
        isLeading,
        failureLog: this.#sweepFailures,
      },
      served.telemetry,
      signal,
    );
    this.#settings.onListing(since);
    progress.fireSoon();
  }

  async #loadLedger(audit: Audit): Promise<void> {
    audit.signal.throwIfAborted();
    onAbort(audit.signal, () => this.fail(audit.signal.reason), this.signal);
    await audit.join(this.ledger, this.served.source, this.signal);
    const { epoch } = audit.stream;
    const { tally: counted } = this.lease.record;
    if (counted?.epoch === epoch && !this.ledger.accountsFor(counted)) {
      throw audit.distrust("messages were removed from the stream while the source had no leader");
    }
    this.lease.keepCount(() => ({ epoch, ...this.ledger.countAt(audit.sequences.through) }));
    this.audit = audit;
    this.#settings.eviction.include({ ledger: this.ledger, audit, lease: this.lease }, this.signal);
  }

  /** The term begins even if the cluster is away, so that its watches can say why. */
  async #identify(onBegin: () => void): Promise<string> {
    const { source } = this.served;
    let failures = 0;
    const cluster = await identify(source, this.signal, () => ++failures === 1 && onBegin());
    this.signal.throwIfAborted();
    checkCluster(source.name, cluster, [this.lease.record.cluster, ...this.ledger.clusters]);
    if (failures === 0) onBegin();
    return cluster;
  }
}
