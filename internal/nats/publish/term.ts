import { UsageError } from "../../../api/errors.ts";
import type { LeaderReason } from "../../../api/status.ts";
import type { Data, TopicName } from "../../../api/topics.ts";
import { isSameCluster } from "../../../api/workspaces.ts";
import { backoffMs, SERVER_BACKOFF } from "../../async/backoff.ts";
import { aborted, childController, onAbort } from "../../async/signals.ts";
import { pause, settledWithin } from "../../async/timers.ts";
import type { ServedSource, TopicStates } from "../../runtime/served-source.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import type { Audit } from "../integrity/audit.ts";
import { Ledger } from "../integrity/ledger.ts";
import { DecodedMessage } from "../stream/decoder.ts";
import { Tail } from "../stream/tail.ts";
import { Encoder } from "./encoder.ts";
import { Publisher } from "./publisher.ts";
import { keepSweeping } from "./sweeper.ts";
import { takeoverOf } from "./takeover.ts";

const DRAIN_TIMEOUT_MS = 5_000;
const OUT_OF_CONSUMERS = "no further subscriber can read: raise max_consumers on the stream or the account";

export interface TermSettings {
  readonly link: Link;
  readonly goneTtlMs: number;
  audit(): Promise<Audit>;
}

export type TopicStanding = { readonly state: "synced" | LeaderReason; readonly detail?: string };

/**
 * One unbroken spell of leading a source: read the stream, only then list the cluster, and write the difference.
 * It ends when the lease or the trust in the stream does. The next starts from nothing, so each repair is a takeover.
 */
export class Term {
  readonly ledger: Ledger;
  readonly lease: Lease;
  readonly served: ServedSource;
  /** Whether it was asked to end. */
  wasFinished = false;
  readonly #settings: TermSettings;
  readonly #ending: AbortController;
  readonly #publishers = new Map<TopicName, Publisher>();
  readonly #sweeping: FailureLog;
  #refusal: string | undefined;
  #unstored: "starting" | "repairing";
  #audit: Audit | undefined;
  #encoder: Encoder | undefined;
  #states: TopicStates | undefined;

  constructor(served: ServedSource, lease: Lease, settings: TermSettings, isRepair: boolean) {
    this.served = served;
    this.lease = lease;
    this.ledger = new Ledger(served.source);
    this.#settings = settings;
    this.#ending = childController(lease.signal);
    this.#unstored = isRepair ? "repairing" : "starting";
    this.#sweeping = new FailureLog(served.telemetry.log, "sweeping gone messages");
    settings.link.onRefusal((refusal) => {
      if (permissionViolation(refusal)) this.#refusal = natsProblem(refusal);
    }, this.signal);
    settings.link.onConnectivity(() => {
      this.#refusal = undefined;
    }, this.signal);
  }

  /** What goes wrong without making a topic stale, by name. */
  get problems(): Record<string, string> {
    const problems = {
      NATS: this.#refusal,
      sweep: this.#sweeping.cause,
      consumers: this.#audit?.isOutOfConsumers ? OUT_OF_CONSUMERS : undefined,
    };
    return Object.fromEntries(
      Object.entries(problems).filter((entry): entry is [string, string] => entry[1] !== undefined),
    );
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** Undefined until the stream has been read. */
  get audit(): Audit | undefined {
    return this.#audit;
  }

  /** Undefined until the cluster has said who it is. */
  get encoder(): Encoder | undefined {
    return this.#encoder;
  }

  /** Leads until the term ends. `watching` is called once the cluster has been asked who it is. */
  async run(watching: () => void): Promise<void> {
    try {
      const audit = await this.#readStream();
      const stored = await this.#readLastGood();
      const since = performance.now();
      const topics = this.served.projections.map(({ topic }) => topic);
      this.served.source.takeOver?.(takeoverOf(this.ledger, this.lease, topics), this.signal);
      this.#states = this.served.hold(this.signal);
      for (const [topic, data] of stored) this.#states.get(topic)?.restore(data);
      this.#publish(this.#states, audit, await this.#identify(watching), since);
      await aborted(this.signal);
    } catch (error) {
      this.#ending.abort(error);
    }
  }

  /** Gives the changes in hand a few seconds to be stored, then ends. */
  async finish(): Promise<void> {
    this.wasFinished = true;
    const drained = Promise.all([...this.#publishers.values()].map((publisher) => publisher.drained()));
    if (this.#settings.link.connected)
      await settledWithin(DRAIN_TIMEOUT_MS, Promise.race([drained, aborted(this.signal)]));
    this.#ending.abort();
  }

  /** Ends the term at once, because it cannot do its work. */
  fail(error: Error): void {
    this.#ending.abort(error);
  }

  /** Whether the leader keeps the workspace's topic up to date, or will once it can. */
  serves(topic: TopicName, workspace: string): boolean {
    return this.served.source.serves(workspace) && this.standing(topic, workspace).state !== "not-served";
  }

  /** As far as this process knows, without asking the stream. With no workspace, of the whole source. */
  standing(topic: TopicName, workspace?: string): TopicStanding {
    if (!this.served.projections.some((projection) => projection.topic === topic)) return { state: "not-served" };
    if (!this.#states && workspace !== undefined && !this.served.source.serves(workspace))
      return { state: "not-served" };
    const health = this.#states?.get(topic)?.health(workspace);
    if (health && !health.ready && health.reason !== "starting") return { state: health.reason, detail: health.detail };
    if (this.#audit?.problem) return { state: "repairing", detail: this.#audit.problem };
    const publisher = this.#publishers.get(topic);
    if (publisher?.isStored(workspace)) return { state: "synced" };
    return publisher?.problem ? { state: "repairing", detail: publisher.problem } : { state: this.#unstored };
  }

  /** Whether all that stands between the topic and `synced` is writes that are under way. */
  isStoring(topic: TopicName, workspace?: string): boolean {
    const publisher = this.#publishers.get(topic);
    return publisher?.isListed(workspace) === true && !publisher.isStored(workspace) && !publisher.problem;
  }

  async #readStream(): Promise<Audit> {
    const audit = await this.#settings.audit();
    audit.signal.throwIfAborted();
    onAbort(audit.signal, () => this.#ending.abort(audit.signal.reason), this.signal);
    await audit.join(this.ledger, this.signal);
    const { tally } = this.lease.record;
    if (tally?.epoch === audit.epoch && !this.ledger.accountsFor(tally)) {
      throw audit.distrust("messages were removed from the stream while the source had no leader");
    }
    this.lease.keepTally(() => ({ epoch: audit.epoch, sequence: audit.through, live: this.ledger.live }));
    this.#audit = audit;
    return audit;
  }

  async #readLastGood(): Promise<Map<TopicName, Data[]>> {
    const { link } = this.#settings;
    const stored = new Map<TopicName, Data[]>();
    for (const { topic } of this.served.projections.filter(({ restores }) => restores)) {
      const records: Data[] = [];
      stored.set(topic, records);
      await Tail.readAll(
        link,
        {
          filter: link.subjects.stateFilter({ topic }),
          hasPriority: true,
          receive: ({ message }) => {
            const address = link.subjects.parseState(message.subject);
            const decoded = address && this.ledger.find(address) && DecodedMessage.from(address, message.string());
            if (decoded && !decoded.gone) records.push(decoded.read());
          },
        },
        this.signal,
      );
    }
    return stored;
  }

  /** While the cluster is away, its watches say why. */
  async #identify(asked: () => void): Promise<string> {
    const { source } = this.served;
    for (let attempt = 1; ; attempt++) {
      const cluster = await source.identify(this.signal).catch(() => undefined);
      this.signal.throwIfAborted();
      if (cluster !== undefined)
        checkCluster(source.name, cluster, [this.lease.record.cluster, ...this.ledger.clusters]);
      if (attempt === 1) asked();
      if (cluster !== undefined) return cluster;
      await pause(backoffMs(SERVER_BACKOFF, attempt), this.signal);
    }
  }

  #publish(states: TopicStates, audit: Audit, cluster: string, since: number): void {
    const { link, goneTtlMs } = this.#settings;
    const { lease, ledger, served } = this;
    lease.nameCluster(cluster);
    const encoder = new Encoder(
      { source: served.source.name, cluster, term: lease.record.term },
      audit.maxMessageBytes,
    );
    this.#encoder = encoder;
    const context = {
      link,
      ledger,
      audit,
      encoder,
      since,
      isLeading: (): boolean => lease.isHeld() && !this.signal.aborted,
    };
    for (const [topic, state] of states) {
      const publisher = new Publisher(state, context, served.telemetry);
      this.#publishers.set(topic, publisher);
      this.signal.addEventListener("abort", () => publisher.stop());
    }
    ledger.onForeign = (address) => {
      const publisher = this.#publishers.get(address.topic);
      if (publisher?.isStored()) this.#unstored = "repairing";
      publisher?.repair(address);
    };
    void keepSweeping({ link, ledger, audit, goneTtlMs, failureLog: this.#sweeping }, served.telemetry, this.signal);
  }
}

/** Throws a UsageError if the source's name is stored for another cluster. */
export function checkCluster(source: string, cluster: string, stored: Iterable<string | undefined>): void {
  if ([...stored].every((other) => other === undefined || isSameCluster(cluster, other))) return;
  throw new UsageError(
    `the source name ${JSON.stringify(source)} belongs to another cluster on this bus: give this one another alias ` +
      "or --cluster-name, or if the other is gone for good, remove it with `contractbus forget`",
  );
}
