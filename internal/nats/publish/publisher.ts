import { SpanKind } from "@opentelemetry/api";
import { type Address, keyOf, recordId, recordKey, splitRecordKey } from "../../../api/addresses.ts";
import { ContractBusError } from "../../../api/errors.ts";
import { isGoneDigest, MOVED_DIGEST } from "../../../api/messages.ts";
import { RateLimit, SERVER_BACKOFF, type Wakeup } from "../../async/index.ts";
import { type Outcome, ReconcileQueue } from "../../runtime/reconcile-queue.ts";
import { contentOf, isWholeTextDigestOf, type StateRecord } from "../../runtime/records.ts";
import { inSpan, recordAttributes, startSpan } from "../../runtime/spans.ts";
import { FailureLog, type Telemetry } from "../../runtime/telemetry.ts";
import type { TopicListener, TopicState } from "../../runtime/topic-state.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import type { Audit } from "../integrity/audit.ts";
import { FOREIGN_DIGEST, isRecord, type Ledger, type StoredMessage, storedBytes } from "../integrity/ledger.ts";
import { DecodedMessage } from "../stream/decoder.ts";
import { Backlog } from "./backlog.ts";
import { type Content, type Encoder, isTruncatedDigest } from "./encoder.ts";
import type { Eviction } from "./eviction.ts";
import { PublisherMetrics } from "./publisher-metrics.ts";
import type { Writer } from "./writer.ts";

/** So many writes in flight keep the server busy. More would only delay a quiet workspace behind a busy one. */
export const WINDOW = 512;
/** A workspace's records lie together in memory. Taking a few at a time saves a sixth of a cold start's CPU time. */
const QUANTUM = 16;
/** A comparison queues so many records at a time, and then waits behind them. They fill the rest of its turn. */
const COMPARED_PER_TURN = QUANTUM - 1;
/** In the queue and the backlog, this id stands for the rest of a workspace's comparison. No record has it. */
const COMPARISON = "";
const UNFLUSHED_RETRY_MS = 20;
/** A cluster refuses a write while another write to the subject is under way, but not for as long as so many retries take. */
const MAX_UNEXPLAINED_CONFLICTS = 6;

/** Another writer stored a message on the subject first. */
class ConflictError extends ContractBusError {}

/** What it takes to write one source's messages. */
export interface WriteContext {
  readonly link: Link;
  readonly ledger: Ledger;
  readonly encoder: Encoder;
  readonly writer: Writer;
  /** Asked before each write. */
  isLeading(): boolean;
}

interface PublishingContext extends WriteContext {
  readonly audit: Pick<Audit, "stream" | "damaged">;
  readonly eviction: Eviction;
  /** When the ledger was loaded, by `performance.now()`. A list that began earlier may be older than the stream. */
  readonly since: number;
  /** Fired when a workspace's backlog has been stored, and when a write fails. */
  readonly progress: Wakeup;
  /** Called once the stream and the ledger have a new state of a record. */
  onStored(address: Address): void;
}

/** Reconciles the stream with one topic of one source, for one term. It writes only what differs. */
export class Publisher {
  readonly #state: TopicState;
  readonly #context: PublishingContext;
  readonly #telemetry: Telemetry;
  readonly #metrics: PublisherMetrics;
  readonly #failureLog: FailureLog;
  readonly #queue: ReconcileQueue;
  readonly #backlog = new Backlog();
  /** Workspaces that were compared in full when they last became ready, and have been followed since. */
  readonly #followed = new Set<string>();
  /** Workspaces whose comparison has run to its end at some time in this term. */
  readonly #compared = new Set<string>();
  /** By workspace: the ids that its comparison has yet to queue. */
  readonly #comparisons = new Map<string, Iterator<string>>();
  readonly #truncationLogRate = new RateLimit({ burst: 10, perSecond: 1 / 60 });
  /** By subject: how often in a row a write was refused though nobody else had written there. */
  readonly #unexplainedConflicts = new Map<string, number>();
  /** By key: the contexts of the changes in the queue, but for those of a list. */
  readonly #liveTraces = new Map<string, string>();

  constructor(state: TopicState, context: PublishingContext, telemetry: Telemetry, signal: AbortSignal) {
    this.#state = state;
    this.#context = context;
    this.#telemetry = telemetry.with({ topic: state.topic });
    this.#failureLog = new FailureLog(this.#telemetry.log, "publishing");
    this.#queue = new ReconcileQueue({
      concurrency: WINDOW,
      quantum: QUANTUM,
      window: context.writer.window,
      backoff: SERVER_BACKOFF,
      reconcile: (key, workspace) => this.#reconcile(key, workspace),
      onError: (error, key) => this.#failed(error, key),
      onDone: (key) => this.#liveTraces.size > 0 && this.#liveTraces.delete(key),
    });
    this.#metrics = new PublisherMetrics(this.#telemetry, this.#queue, signal);
    const listener: TopicListener = {
      changed: (before, after, traceparent) => this.#changed(after ?? before, traceparent),
      healthChanged: (workspaces) => this.#review(workspaces),
      rejectionEnded: (workspace) => this.#compare(workspace),
    };
    state.listen(listener, signal);
    signal.addEventListener("abort", () => void this.#queue.close());
    this.#review();
  }

  /** Why writes fail, while they do. */
  get problem(): string | undefined {
    return this.#failureLog.cause;
  }

  /** Whether the workspace, or else the whole source, has been listed during this term. */
  #isListed(workspace?: string): boolean {
    const health = this.#state.health(workspace);
    return health.ready && health.listedAt >= this.#context.since;
  }

  /** Whether the stream holds all that it must before anyone is told `synced`. Later changes may still be on their way. */
  isStored(workspace?: string): boolean {
    return this.#isListed(workspace) && this.#backlog.isEmpty(workspace);
  }

  /** Whether each message that an earlier term left in the workspace has been found true, or replaced. */
  hasCompared(workspace: string): boolean {
    return this.#compared.has(workspace) || this.isStored(workspace);
  }

  /** Whether nothing but writes under way keeps the workspace from `isStored`. */
  isStoring(workspace?: string): boolean {
    return this.#isListed(workspace) && !this.#backlog.isEmpty(workspace) && !this.problem;
  }

  /** Whether the stream holds a last good record that the keyed state lacks. It looks only at unreadable objects. */
  isRestoring(workspace: string): boolean {
    const held = this.#state.workspace(workspace);
    if (!held) return false;
    const { ledger } = this.#context;
    const { topic } = this.#state;
    const isLastGood = (stored: StoredMessage): boolean =>
      isRecord(stored) && held.keepsStored(stored.name, stored.uid);
    for (const id of held.unreadableNames().flatMap((name) => ledger.idsNamed(topic, name))) {
      if (!held.records.has(id) && ledger.messages(topic, workspace, id).some(isLastGood)) return true;
    }
    return false;
  }

  /** Writes a record again, after another writer has stored a message on its subject. */
  repair(address: Address): void {
    this.#addToBacklog(address.workspace, recordId(address));
  }

  /** Resolves once each change so far has had one attempt. */
  drained(): Promise<void> {
    return new Promise((resolve) => this.#queue.afterAttempts(resolve));
  }

  #changed(record: StateRecord | undefined, traceparent: string | undefined): void {
    if (!record) return;
    if (!this.#followed.has(record.workspace)) {
      this.#review([record.workspace]);
      if (traceparent === undefined || !this.#followed.has(record.workspace)) return;
    }
    const key = keyOf(record);
    if (traceparent !== undefined) this.#liveTraces.set(key, traceparent);
    else if (this.#liveTraces.size > 0) this.#liveTraces.delete(key);
    this.#queue.add(key, record.workspace);
  }

  /** Without `changed`, any workspace's health may have changed. */
  #review(changed?: readonly string[]): void {
    for (const workspace of changed ?? this.#forgetEmptyWorkspaces()) {
      if (!this.#isListed(workspace)) this.#followed.delete(workspace);
      else if (!this.#followed.has(workspace)) {
        this.#followed.add(workspace);
        this.#compare(workspace);
      }
    }
  }

  /** Returns the others: those that have objects or messages. */
  #forgetEmptyWorkspaces(): Set<string> {
    const held = Array.from(this.#state.workspaces(), ({ name }) => name);
    const workspaces = new Set([...held, ...this.#context.ledger.workspaces(this.#state.topic)]);
    for (const known of [this.#followed, this.#compared])
      for (const workspace of known) if (!workspaces.has(workspace)) known.delete(workspace);
    return workspaces;
  }

  #compare(workspace: string): void {
    this.#comparisons.set(workspace, this.#idsOf(workspace));
    this.#addToBacklog(workspace, COMPARISON);
  }

  /** The ids are copied at the first call, so that a comparison ends however many records are created meanwhile. */
  *#idsOf(workspace: string): Iterator<string> {
    const records = this.#state.workspace(workspace)?.records;
    const stored = [...this.#context.ledger.ids(this.#state.topic, workspace)].filter((id) => !records?.has(id));
    yield* [...(records?.keys() ?? []), ...stored];
  }

  #compareSome(workspace: string): void {
    const ids = this.#comparisons.get(workspace);
    for (let compared = 0; compared < COMPARED_PER_TURN; compared++) {
      const next = ids?.next();
      if (!next || next.done) return void this.#comparisons.delete(workspace);
      this.#addToBacklog(workspace, next.value);
    }
    this.#addToBacklog(workspace, COMPARISON);
  }

  #addToBacklog(workspace: string, id: string): void {
    const key = recordKey(workspace, id);
    this.#backlog.add(workspace, key);
    this.#queue.add(key, workspace);
  }

  async #reconcile(key: string, workspace: string): Promise<Outcome> {
    const id = key.slice(workspace.length + 1);
    const { generation } = this.#backlog;
    if (id === COMPARISON) this.#compareSome(workspace);
    // A workspace that is not listed is left as it is, and compared in full once it is.
    else if (this.#followed.has(workspace) || this.#isListed(workspace)) {
      const held = this.#state.workspace(workspace);
      const record = held?.records.get(id);
      if (!record && held?.isUnflushed(id)) return { requeueAfterMs: UNFLUSHED_RETRY_MS };
      const messages = this.#context.ledger.messages(this.#state.topic, workspace, id);
      if (record) await this.#store(record, messages, key);
      for (const stored of messages) {
        if (isGoneDigest(stored.digest) || (record && stored.category === record.category)) continue;
        const isLastGood = !record && stored.digest !== FOREIGN_DIGEST && held?.keepsStored(stored.name, stored.uid);
        if (isLastGood) await this.#restore(stored);
        else await this.#storeGone(stored, record, key);
      }
    }
    if (this.#backlog.remove(workspace, key, generation)) {
      if (this.#followed.has(workspace)) this.#compared.add(workspace);
      this.#context.progress.fireSoon();
    }
    if (this.#backlog.isEmpty()) this.#failureLog.clear();
  }

  /** Puts an unreadable object's last good record back in the keyed state, where the watch finds it too. */
  async #restore(stored: StoredMessage): Promise<void> {
    const { link } = this.#context;
    const message = await (await link.manager).streams.getMessage(link.subjects.stream, { seq: stored.sequence });
    const decoded = message && DecodedMessage.from(stored, message.string());
    if (decoded?.gone !== false || decoded.uid !== stored.uid) {
      // Whatever is there is not the record, so the next attempt replaces it with a gone.
      stored.digest = FOREIGN_DIGEST;
      throw new ConflictError("the stream no longer holds the last good record");
    }
    const { key: _, ...data } = decoded.read();
    this.#state.keep(stored.workspace, contentOf(data, stored.category));
  }

  /** Subscribers go by the last message on any of a record's subjects, ignoring a move's gone. So this message must be last. */
  async #store(record: StateRecord, messages: readonly StoredMessage[], key: string): Promise<void> {
    const own = messages.find(({ category }) => category === record.category);
    const isLast = own && !messages.some(({ sequence, digest }) => sequence > own.sequence && digest !== MOVED_DIGEST);
    if (isLast && own.record === record) return;
    const content = this.#context.encoder.changed(record);
    if (isTruncatedDigest(content.digest) && content.digest !== own?.digest) this.#truncated(record, own);
    const isStored =
      isLast && (own.digest === content.digest || (!own.record && isWholeTextDigestOf(record, own.digest)));
    const stored = isStored ? own : await this.#write(record, content, key);
    if (isStored || stored.digest === content.digest) stored.record = record;
    if (!isStored) this.#context.onStored(stored);
  }

  /** `moved` is the record's state under another category, if it has one. */
  async #storeGone(stored: StoredMessage, moved: StateRecord | undefined, key: string): Promise<void> {
    const traceparent = moved ? moved.traceparent : this.#liveTraces.get(key);
    await this.#write(stored, this.#context.encoder.gone(stored, stored.uid, moved?.category, traceparent), key);
    if (traceparent !== undefined && isGoneDigest(stored.digest)) stored.traceparent = traceparent;
    this.#context.onStored(stored);
  }

  /** A comparison may write every record, so only a live change gets a span. */
  #write(address: Address, content: Content, key: string): Promise<StoredMessage> {
    const { workspace, topic, name } = address;
    const written = (): Promise<StoredMessage> =>
      this.#context.eviction.withRoom(() => this.#writeOnce(address, content, key));
    if (content.traceparent === undefined || !this.#liveTraces.has(key)) return written();
    const options = { kind: SpanKind.PRODUCER, attributes: recordAttributes(workspace, topic, name) };
    return inSpan(startSpan(`publish ${topic}`, content.traceparent, options), written);
  }

  async #writeOnce(address: Address, content: Content, key: string): Promise<StoredMessage> {
    const { link, ledger, audit, writer, encoder, eviction, isLeading } = this.#context;
    if (!isLeading()) throw new ContractBusError("the lease has run out");
    const before = ledger.find(address);
    const [expected, bytes] = [before?.sequence ?? 0, storedBytes(content.bytes)];
    // A gone may always replace a record, since that is how room comes back.
    if (!content.gone || expected === 0) eviction.checkGrowth(ledger, address.workspace, bytes - (before?.bytes ?? 0));
    const subject = link.subjects.state(address);
    const isRepair = before?.digest === FOREIGN_DIGEST;
    // On nats-server 2.10 each node checks the condition against its own copy. A node with a revived record
    // would refuse the write that the others take, and store nothing right from then on.
    const mayBeRevived = audit.stream.isReplicated && before?.sequence === 0;
    const sequence = await writer.write(subject, mayBeRevived ? "any" : expected, encoder.message(content));
    if (sequence === undefined) {
      await this.#reread(address, subject, expected);
      throw new ConflictError("another wrote to the subject");
    }
    if (this.#unexplainedConflicts.size > 0) this.#unexplainedConflicts.delete(subject);
    this.#metrics.stored(key, isRepair);
    return ledger.put(address, sequence, content.digest, content.uid, Date.now(), bytes);
  }

  async #reread(address: Address, subject: string, expected: number): Promise<void> {
    const { link, ledger, audit } = this.#context;
    const { streams } = await link.manager;
    const stored = await streams.getMessage(link.subjects.stream, { last_by_subj: subject });
    const conflicts = (stored?.seq ?? 0) === expected ? (this.#unexplainedConflicts.get(subject) ?? 0) + 1 : 0;
    this.#unexplainedConflicts.set(subject, conflicts);
    if (conflicts > MAX_UNEXPLAINED_CONFLICTS) audit.damaged("the stream refuses a write for no reason");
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
    this.#backlog.add(splitRecordKey(key)[0], key);
    this.#context.progress.fireSoon();
    this.#metrics.failed(error instanceof ConflictError);
    if (error instanceof ConflictError || !this.#context.link.connected) return;
    this.#failureLog.report(natsProblem(error));
  }

  #truncated({ workspace, name }: StateRecord, before: StoredMessage | undefined): void {
    this.#metrics.truncated();
    if (isTruncatedDigest(before?.digest) || !this.#truncationLogRate.admits(workspace)) return;
    this.#telemetry.log.warn({ workspace, record: name }, "a record is too large for NATS, and goes out truncated");
  }
}
