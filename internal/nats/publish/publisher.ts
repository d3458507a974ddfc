import { type Address, recordId, recordKey, splitRecordKey } from "../../../api/addresses.ts";
import { ContractBusError } from "../../../api/errors.ts";
import { isGoneDigest, MOVED_DIGEST } from "../../../api/messages.ts";
import { SERVER_BACKOFF } from "../../async/backoff.ts";
import { type Outcome, ReconcileQueue } from "../../runtime/reconcile-queue.ts";
import type { StateRecord } from "../../runtime/records.ts";
import type { Telemetry } from "../../runtime/telemetry.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import type { TopicState } from "../../runtime/topic-state.ts";
import { isJetStreamLimit } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import type { Audit } from "../integrity/audit.ts";
import { type Copy, FOREIGN_DIGEST, type Ledger } from "../integrity/ledger.ts";
import { Arrears } from "./backlog.ts";
import { type Content, type Encoder, isTruncatedDigest } from "./encoder.ts";
import { PublisherMetrics } from "./publisher-metrics.ts";

/** Writes in flight. Enough to keep the server busy; more only delays a quiet workspace behind a busy one. */
const WINDOW = 512;
/** A workspace's records lie together in memory. Taking a few at a turn saves a sixth of a cold start's CPU time. */
const TURN_LENGTH = 16;
/** A cluster refuses a write while another to the subject is under way, but not for the seconds that these take. */
const MAX_BASELESS_CONFLICTS = 6;

/** Another wrote to the subject first. */
class ConflictError extends ContractBusError {}

export interface PublishingContext {
  readonly link: Link;
  readonly ledger: Ledger;
  readonly audit: Audit;
  readonly encoder: Encoder;
  /** When the ledger was loaded, by `performance.now()`. A list that began earlier may be older than the stream. */
  readonly since: number;
  /** Asked before each write. */
  isLeading(): boolean;
}

/** Reconciles the stream with one topic of one source, for one term. It writes only what differs. */
export class Publisher {
  readonly #state: TopicState;
  readonly #context: PublishingContext;
  readonly #telemetry: Telemetry;
  readonly #metrics: PublisherMetrics;
  readonly #failureLog: FailureLog;
  readonly #queue: ReconcileQueue;
  readonly #arrears = new Arrears();
  /** Workspaces that were compared in full when they last became ready, and have been followed since. */
  readonly #followed = new Set<string>();
  /** By subject: how often in a row a write was refused though nobody else had written there. */
  readonly #baselessConflicts = new Map<string, number>();
  readonly #stopListening: () => void;

  constructor(state: TopicState, context: PublishingContext, telemetry: Telemetry) {
    this.#state = state;
    this.#context = context;
    this.#telemetry = telemetry.with({ topic: state.topic });
    this.#failureLog = new FailureLog(this.#telemetry.log, "publishing");
    this.#queue = new ReconcileQueue({
      concurrency: WINDOW,
      turnLength: TURN_LENGTH,
      backoff: SERVER_BACKOFF,
      reconcile: (key, workspace) => this.#reconcile(key, workspace),
      onError: (error, key) => this.#failed(error, key),
    });
    this.#metrics = new PublisherMetrics(this.#telemetry, this.#queue);
    this.#stopListening = state.listen({
      changed: (before, after) => this.#changed(after ?? before),
      healthChanged: () => this.#review(),
      rejectionEnded: (workspace) => this.#compare(workspace),
    });
    this.#review();
  }

  /** Why writes fail, while they do. */
  get problem(): string | undefined {
    return this.#failureLog.cause;
  }

  /** Whether the workspace, or else the whole source, has been listed during this term. */
  isListed(workspace?: string): boolean {
    const health = this.#state.health(workspace);
    return health.ready && health.listedAt >= this.#context.since;
  }

  /** Whether the stream holds all that it must before anyone is told `synced`. Later changes may still be on their way. */
  isStored(workspace?: string): boolean {
    return this.isListed(workspace) && this.#arrears.isClear(workspace);
  }

  /** Has a subject that another wrote to written again. */
  repair(address: Address): void {
    this.#owe(address.workspace, recordId(address));
  }

  /** Resolves once each change so far has had one attempt. */
  drained(): Promise<void> {
    return new Promise((resolve) => this.#queue.afterAttempts(resolve));
  }

  stop(): void {
    this.#stopListening();
    this.#metrics.withdraw();
    void this.#queue.close();
  }

  #changed(record: StateRecord | undefined): void {
    if (!record) return;
    if (this.#followed.has(record.workspace)) this.#queue.add(record.key, record.workspace);
    else if (this.isListed(record.workspace)) {
      this.#followed.add(record.workspace);
      // After the flush that is under way, so that all of the workspace's records are seen.
      queueMicrotask(() => this.#compare(record.workspace));
    }
  }

  #review(): void {
    const held = Array.from(this.#state.workspaces(), ({ name }) => name);
    const workspaces = new Set([...held, ...this.#context.ledger.workspaces(this.#state.topic)]);
    for (const workspace of this.#followed) {
      if (!workspaces.has(workspace) || !this.isListed(workspace)) this.#followed.delete(workspace);
    }
    for (const workspace of workspaces) {
      if (this.#followed.has(workspace) || !this.isListed(workspace)) continue;
      this.#followed.add(workspace);
      this.#compare(workspace);
    }
  }

  #compare(workspace: string): void {
    const records = this.#state.workspace(workspace)?.records;
    for (const [id, { key }] of records ?? []) this.#owe(workspace, id, key);
    for (const id of this.#context.ledger.ids(this.#state.topic, workspace))
      if (!records?.has(id)) this.#owe(workspace, id);
  }

  #owe(workspace: string, id: string, key = recordKey(workspace, id)): void {
    this.#arrears.add(workspace, key);
    this.#queue.add(key, workspace);
  }

  async #reconcile(key: string, workspace: string): Promise<Outcome> {
    const id = key.slice(workspace.length + 1);
    const debt = this.#arrears.debt(workspace, key);
    // A workspace that is not listed is left as it is, and compared in full once it is.
    if (this.#followed.has(workspace) || this.isListed(workspace)) {
      const held = this.#state.workspace(workspace);
      const record = held?.records.get(id);
      const copies = this.#context.ledger.copies(this.#state.topic, workspace, id);
      if (record) await this.#store(record, copies);
      for (const copy of copies) {
        if (isGoneDigest(copy.digest) || (record && copy.category === record.category)) continue;
        const isLastGood = !record && copy.digest !== FOREIGN_DIGEST && held?.keepsStored(copy.name, copy.uid);
        if (!isLastGood) await this.#write(copy, this.#context.encoder.gone(copy, copy.uid, record?.category), key);
      }
    }
    this.#arrears.settle(workspace, key, debt);
    if (this.#arrears.isClear()) this.#failureLog.clear();
  }

  /** Subscribers go by the last message of any of a record's subjects, bar the gones of a move. That must be this one. */
  async #store(record: StateRecord, copies: readonly Copy[]): Promise<void> {
    const own = copies.find(({ category }) => category === record.category);
    const isLast = own && !copies.some(({ sequence, digest }) => sequence > own.sequence && digest !== MOVED_DIGEST);
    if (isLast && own.record === record) return;
    const content = this.#context.encoder.changed(record);
    if (isTruncatedDigest(content.digest) && content.digest !== own?.digest) this.#truncated(record, own);
    const copy = isLast && own.digest === content.digest ? own : await this.#write(record, content, record.key);
    if (copy.digest === content.digest) copy.record = record;
  }

  async #write(address: Address, content: Content, key: string): Promise<Copy> {
    const { link, ledger, audit, encoder, isLeading } = this.#context;
    if (!isLeading()) throw new ContractBusError("the lease has run out");
    const subject = link.subjects.state(address);
    const before = ledger.find(address);
    const isRepair = before?.digest === FOREIGN_DIGEST;
    const expected = before?.sequence ?? 0;
    // On nats-server 2.10 each node checks the condition against its own copy. One with a revived record would
    // refuse the write that the others take, and store nothing right from then on.
    const mayBeRevived = audit.isReplicated && before?.sequence === 0;
    const sequence = await audit.writer.write(subject, mayBeRevived ? "any" : expected, encoder.message(content));
    if (sequence === undefined) {
      await this.#reread(address, subject, expected);
      throw new ConflictError("another wrote to the subject");
    }
    this.#baselessConflicts.delete(subject);
    this.#metrics.stored(key, isRepair);
    return ledger.put(address, sequence, content.digest, content.uid, Date.now());
  }

  async #reread(address: Address, subject: string, expected: number): Promise<void> {
    const { link, ledger, audit } = this.#context;
    const { streams } = await link.manager;
    const stored = await streams.getMessage(link.subjects.stream, { last_by_subj: subject });
    const conflicts = (stored?.seq ?? 0) === expected ? (this.#baselessConflicts.get(subject) ?? 0) + 1 : 0;
    this.#baselessConflicts.set(subject, conflicts);
    if (conflicts > MAX_BASELESS_CONFLICTS) audit.damaged("the stream refuses a write for no reason");
    if ((stored?.seq ?? 0) < expected) {
      const hidden = await streams.getMessage(link.subjects.stream, { seq: expected });
      if (hidden?.subject === subject) audit.damaged("the stream holds a message that it cannot find by its subject");
    }
    const known = ledger.find(address);
    if (known && known.sequence > (stored?.seq ?? 0)) {
      if (known.digest !== FOREIGN_DIGEST) audit.damaged("messages are missing from the stream");
      ledger.remove(known);
    }
    ledger.put(address, stored?.seq ?? 0, FOREIGN_DIGEST, known?.uid ?? "", Date.now());
  }

  #failed(error: unknown, key: string): void {
    this.#arrears.add(splitRecordKey(key)[0], key);
    this.#metrics.failed(error instanceof ConflictError);
    // In a full account, nats-server 2.9 replaces the old message first, and then takes the new one back.
    if (isJetStreamLimit(error)) this.#context.audit.expectLoss();
    if (error instanceof ConflictError || !this.#context.link.connected) return;
    this.#failureLog.report(natsProblem(error));
  }

  #truncated({ workspace, name }: StateRecord, before: Copy | undefined): void {
    this.#metrics.truncated();
    if (isTruncatedDigest(before?.digest)) return;
    this.#telemetry.log.warn({ workspace, record: name }, "a record is too large for NATS, and goes out truncated");
  }
}
