import { SpanKind } from "@opentelemetry/api";
import { type Address, keyOf, recordId, recordKey, splitRecordKey } from "../../../api/addresses.ts";
import { isGoneDigest, MOVED_DIGEST } from "../../../api/messages.ts";
import { RateLimit, SERVER_BACKOFF, type Wakeup } from "../../async/index.ts";
import { type Outcome, ReconcileQueue } from "../../runtime/reconcile-queue.ts";
import { contentOf, isWholeTextDigestOf, type StateRecord } from "../../runtime/records.ts";
import { inSpan, recordAttributes, startSpan } from "../../runtime/spans.ts";
import { FailureLog, type Telemetry } from "../../runtime/telemetry.ts";
import type { TopicListener, TopicState } from "../../runtime/topic-state.ts";
import { natsProblem } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import { FOREIGN_DIGEST, isRecord, type StoredMessage, uidForGone } from "../integrity/ledger.ts";
import { DecodedMessage } from "../stream/decoder.ts";
import { Backlog } from "./backlog.ts";
import { type Content, isTruncatedDigest } from "./encoder.ts";
import { PublisherMetrics } from "./publisher-metrics.ts";
import { type AuditedContext, ConflictError, SubjectWrites } from "./subject-writes.ts";

/** So many writes in flight keep the server busy. More would only delay a quiet workspace behind a busy one. */
export const WINDOW = 512;
/** A workspace's records lie together in memory. Taking a few at a time saves a sixth of a cold start's CPU time. */
const QUANTUM = 16;
/** A comparison queues so many records at a time, and then waits behind them. They fill the rest of its turn. */
const COMPARED_PER_TURN = QUANTUM - 1;
/** In the queue and the backlog, this id stands for the rest of a workspace's comparison. No record has it. */
const COMPARISON = "";
const UNFLUSHED_RETRY_MS = 20;

interface PublishingContext extends AuditedContext {
  readonly lease: Pick<Lease, "isPaused" | "resumed">;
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
  readonly #writes: SubjectWrites;
  readonly #backlog = new Backlog();
  /** Workspaces that were compared in full when they last became ready, and have been followed since. */
  readonly #followed = new Set<string>();
  /** Workspaces whose comparison has run to its end at some time in this term. */
  readonly #compared = new Set<string>();
  /** By workspace: the ids that its comparison has yet to queue. */
  readonly #comparisons = new Map<string, Iterator<string>>();
  readonly #truncationLogRate = new RateLimit({ burst: 10, perSecond: 1 / 60 });
  /** By key: the contexts of the changes in the queue, but for those of a list. */
  readonly #liveTraces = new Map<string, string>();

  constructor(state: TopicState, context: PublishingContext, telemetry: Telemetry, signal: AbortSignal) {
    this.#state = state;
    this.#context = context;
    this.#telemetry = telemetry.with({ topic: state.topic });
    this.#failureLog = new FailureLog(this.#telemetry.log, "publishing");
    this.#writes = new SubjectWrites(context);
    this.#queue = new ReconcileQueue({
      concurrency: WINDOW,
      quantum: QUANTUM,
      window: context.writer.window,
      backoff: SERVER_BACKOFF,
      reconcile: (key, workspace) => context.eviction.withRoom(() => this.#reconcile(key, workspace)),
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
    return this.#state.isListedSince(this.#context.since, workspace);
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

  /**
   * Gives each change so far one attempt, and then starts no more. Resolves once no write is under way, since the next
   * leader would take one that landed late for another writer's, and write it again.
   */
  async drain(): Promise<void> {
    await new Promise<void>((resolve) => this.#queue.afterAttempts(resolve));
    await this.#queue.close();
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
    if (this.#context.lease.isPaused()) await this.#waitOutPause();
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

  /** Every write that waited goes on at the same moment, so each must look at the window again. */
  async #waitOutPause(): Promise<void> {
    const { lease, writer } = this.#context;
    await lease.resumed();
    while (writer.window.isFull) await writer.window.room();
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
  #store(record: StateRecord, messages: readonly StoredMessage[], key: string): Promise<unknown> | undefined {
    const own = messages.find(({ category }) => category === record.category);
    const isLast = own && !messages.some(({ sequence, digest }) => sequence > own.sequence && digest !== MOVED_DIGEST);
    if (isLast && own.record === record) return undefined;
    const content = this.#context.encoder.changed(record);
    const { digest } = content;
    if (isTruncatedDigest(digest) && digest !== own?.digest) this.#truncated(record, own);
    const isStored = isLast && (own.digest === digest || (!own.record && isWholeTextDigestOf(record, own.digest)));
    if (isStored) {
      own.record = record;
      return undefined;
    }
    return this.#write(record, own, content, key, (stored) => {
      if (stored.digest === digest) stored.record = record;
    });
  }

  /** `moved` is the record's state under another category, if it has one. */
  #storeGone(stored: StoredMessage, moved: StateRecord | undefined, key: string): Promise<unknown> {
    const { encoder, ledger } = this.#context;
    const traceparent = moved ? moved.traceparent : this.#liveTraces.get(key);
    return this.#write(
      stored,
      ledger.find(stored),
      encoder.gone(stored, uidForGone(stored), moved?.category, traceparent),
      key,
      () => {
        if (traceparent !== undefined && isGoneDigest(stored.digest)) stored.traceparent = traceparent;
      },
    );
  }

  /** `annotate` completes the ledger's entry. A comparison may write every record, so only a live change gets a span. */
  #write(
    address: Address,
    before: StoredMessage | undefined,
    content: Content,
    key: string,
    annotate: (stored: StoredMessage) => void,
  ): Promise<unknown> {
    const isRepair = before?.digest === FOREIGN_DIGEST;
    const isTraced = content.traceparent !== undefined && this.#liveTraces.has(key);
    const writing = isTraced
      ? this.#writeInSpan(address, before, content)
      : this.#writes.write(address, before, content);
    return writing.then((stored) => {
      annotate(stored);
      this.#metrics.stored(key, isRepair);
      this.#context.onStored(stored);
    });
  }

  #writeInSpan(address: Address, before: StoredMessage | undefined, content: Content): Promise<StoredMessage> {
    const { workspace, topic, name } = address;
    const options = { kind: SpanKind.PRODUCER, attributes: recordAttributes(workspace, topic, name) };
    return inSpan(startSpan(`publish ${topic}`, content.traceparent, options), () =>
      this.#writes.write(address, before, content),
    );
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
