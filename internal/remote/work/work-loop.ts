import { CommandError } from "../../../api/errors.ts";
import { WORK_LIMITS } from "../../../api/work.ts";
import { Glob } from "../../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, childController } from "../../async/index.ts";
import type { FeedStatus } from "../../runtime/feed.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { askStatus, STATUS_TIMEOUT_MS } from "../questions.ts";
import { feedStatus, stalenessAfter } from "../staleness.ts";
import { hasFailedAs, type Staleness } from "../transport.ts";
import { Holdings } from "./holdings.ts";
import type { SlotUse } from "./slots.ts";
import { type Membership, requestWork, type WorkReply } from "./work-request.ts";

/** A request waits no longer than this, and no longer than a share of the member's timeout, since it is the heartbeat too. */
const WAIT = { longestMs: 2_000, ofTimeout: 1 / 5 };
const RETRIES: BackoffPolicy = { initialMs: 50, maxMs: 1_000 };
const DENIED_RETRIES: BackoffPolicy = { initialMs: 2_000, maxMs: 30_000 };
/**
 * A member that has no room waits this long for an attempt to end, so that one request can do for both. It then gives
 * back each record that has not begun.
 */
const LINGER_MS = 50;
/** About what an `ackId` takes of a request beside its record's key. */
const ACK_ID_BYTES = 96;
const OLD_BUS = "the bus is of release 0.1.0, which hands out no work";
const NO_SUBJECT = "the leader answers, but not on the work subject: print this user's grants again, with --groups";

/** It is one count for all loops, since a loop may go on from the cursor of an earlier one. */
let requests = 0;

interface Owner {
  /** How many more records this loop may ask for. */
  room(loop: WorkLoop): number;
  /** Another loop may have more room now. */
  freed(): void;
  /** The loop's status has changed. */
  changed(): void;
  /** The bus or the credential has no work subject. Returns whether the member goes on in another way. */
  cannotAsk(cause: string): boolean;
}

/**
 * Repeats the request for work, for one member and one source. When an attempt ends it asks at once, and the leader then
 * answers the request that it was holding. Replies are used in the order of their requests, and a late one is dropped.
 */
export class WorkLoop implements SlotUse {
  /** Settles once the latest request has had its answer, or has failed. */
  lastRequest: Promise<void> = Promise.resolve();
  readonly #membership: Membership;
  readonly #source: string | undefined;
  readonly #owner: Owner;
  readonly #closing: AbortController;
  readonly #holdings: Holdings;
  readonly #failureLog: FailureLog;
  readonly #waitMs: number;
  #state: "synced" | "replaying" | Staleness = "replaying";
  #cursor: string | undefined;
  #sent = 0;
  #answered = 0;
  #askedForRoom = 0;
  #failures = 0;
  #answeredAt = performance.now();
  /** The group has started over, and has not been synced since. */
  #isReset = false;
  #isOwed = false;
  #longestKey = 0;
  #timer: NodeJS.Timeout | undefined;
  #soon: NodeJS.Immediate | undefined;

  constructor(membership: Membership, source: string | undefined, owner: Owner, cursor?: string) {
    const { transport, selector, timeoutMs } = membership;
    this.#membership = membership;
    this.#source = source;
    this.#owner = owner;
    this.#cursor = cursor;
    this.#closing = childController(membership.signal);
    const { signal } = this.#closing;
    this.#holdings = new Holdings(timeoutMs, signal, () => this.#ended());
    this.#failureLog = new FailureLog(transport.log.child({ topic: selector.topic }), "asking for a group's work");
    this.#waitMs = Math.floor(Math.min(WAIT.longestMs, timeoutMs * WAIT.ofTimeout));
    transport.onConnectivity((outage) => (outage ? this.#setState(outage) : this.#askSoon()), signal);
    signal.addEventListener("abort", () => this.#ask());
    this.#askSoon();
  }

  get status(): FeedStatus {
    return feedStatus(this.#state, this.#source);
  }

  get cursor(): string | undefined {
    return this.#cursor;
  }

  get held(): number {
    return this.#holdings.size;
  }

  get hasUnstarted(): boolean {
    return this.#holdings.unstarted > 0;
  }

  get readAhead(): number {
    return this.#holdings.readAhead;
  }

  get startedAt(): number {
    return this.#holdings.startedAt;
  }

  get isOwed(): boolean {
    return this.#isOwed && this.#failures === 0;
  }

  /** A slot may have become free, so it asks again if it last asked for nothing. */
  review(): void {
    const mayAsk = this.#askedForRoom === 0 && this.#failures === 0 && this.#cursor !== undefined;
    if (mayAsk && this.#owner.room(this) > 0) this.#askSoon();
  }

  close(): void {
    this.#closing.abort();
  }

  #ended(): void {
    // The connection may be closed as soon as the last attempt has ended.
    if (this.#closing.signal.aborted) this.#ask();
    else if (this.#failures === 0) this.#askSoon();
    this.#owner.freed();
  }

  /** One request reports all the attempts that end in this pass of the event loop. */
  #askSoon(): void {
    if (!this.#closing.signal.aborted) this.#soon ??= setImmediate(() => this.#ask());
  }

  #askIn(ms: number): void {
    clearTimeout(this.#timer);
    if (!this.#closing.signal.aborted) this.#timer = setTimeout(() => this.#ask(), ms);
  }

  #ask(): void {
    const { outage } = this.#membership.transport;
    const leaving = this.#closing.signal.aborted;
    clearTimeout(this.#timer);
    clearImmediate(this.#soon);
    this.#soon = undefined;
    if (outage) this.#setState(outage);
    else if (!leaving || this.#cursor !== undefined) this.lastRequest = this.#exchange(leaving);
  }

  async #exchange(leaving: boolean): Promise<void> {
    const { transport, timeoutMs } = this.#membership;
    const [number, sentAt, holdings] = [++requests, performance.now(), this.#holdings];
    this.#sent = number;
    if (holdings.giveBack(sentAt - LINGER_MS)) this.#isOwed = true;
    // A request names each record that the member holds, and must fit into one message.
    const bytes = Math.min(WORK_LIMITS.requestBytes, transport.maxPayload) / 3;
    const most = Math.min(WORK_LIMITS.concurrency, Math.ceil(bytes / (this.#longestKey + ACK_ID_BYTES)));
    const { finished, holding } = holdings.report(bytes);
    this.#askedForRoom = this.#owner.room(this);
    const concurrency = Math.min(most, holding.length + this.#askedForRoom);
    const collects = this.#isOwed && this.#askedForRoom > 0;
    const waitMs = this.#failures > 0 || collects || holding.length > holdings.size ? 0 : this.#waitMs;
    if (this.hasUnstarted) this.#askIn(LINGER_MS);
    const report = {
      cursor: this.#cursor,
      finished,
      holding,
      concurrency,
      waitMs,
      sequence: number,
      leaving: leaving || undefined,
    };
    const isLatest = (): boolean => number === this.#sent && !this.#closing.signal.aborted;
    // On a slow link, a reply that is overdue may still bring work.
    const overdue = setTimeout(() => isLatest() && this.#failed(), waitMs + STATUS_TIMEOUT_MS).unref();
    try {
      const reply = await requestWork(this.#membership, this.#source, report, leaving ? STATUS_TIMEOUT_MS : timeoutMs);
      if (number < this.#answered || this.#closing.signal.aborted) return;
      this.#answered = number;
      this.#receive(reply, holdings.confirm(sentAt, finished));
      if (collects) {
        this.#isOwed = false;
        this.#owner.freed();
      }
      const isFull = reply.assignments.length > 0 && this.#owner.room(this) === 0;
      if (isLatest() && !isFull) this.#askSoon();
      else if (reply.assignments.length > 0) this.#askIn(LINGER_MS);
    } catch (error) {
      if (isLatest()) this.#failed(error);
    } finally {
      clearTimeout(overdue);
    }
  }

  #receive({ cursor, reset, state, reason = "starting", detail, assignments }: WorkReply, isRecent: boolean): void {
    const { transport, selector, sink } = this.#membership;
    this.#cursor = cursor;
    this.#failures = 0;
    this.#answeredAt = performance.now();
    this.#failureLog.clear();
    if (reset) {
      transport.log.warn(
        { topic: selector.topic },
        "a group lost its place and is replayed; it may have missed deletions",
      );
      this.#isReset = true;
      this.#setState({ reason: "repairing" });
    }
    for (const assignment of isRecent ? assignments : []) {
      this.#longestKey = Math.max(this.#longestKey, assignment.key.length);
      sink.put(this.#holdings.take(assignment));
    }
    if (state === "synced") this.#isReset = false;
    if (state === "stale") this.#setState({ reason, detail });
    else if (state === "synced") this.#setState(state);
    // A new leader's first replies are no reason to doubt a member that is synced.
    else if (this.#state !== "synced") this.#setState(this.#isReset ? { reason: "repairing" } : state);
  }

  /** Without an error, the reply is overdue. */
  #failed(error?: unknown): void {
    const { transport } = this.#membership;
    const code = error instanceof CommandError ? error.code : undefined;
    const staleness = stalenessAfter(error, transport);
    const isDenied = hasFailedAs("denied", error);
    this.#askIn(backoffMs(isDenied ? DENIED_RETRIES : RETRIES, ++this.#failures));
    const isBrief = performance.now() < this.#answeredAt + 2 * STATUS_TIMEOUT_MS;
    if (transport.outage) this.#setState(staleness);
    else if (isDenied) this.#cannotAsk(staleness);
    else if (code === "unavailable") this.#setState({ reason: "starting" });
    else if (staleness.detail === undefined) void this.#askWhy();
    else if (code !== "rate-limited" || !isBrief) {
      this.#failureLog.report(staleness.detail);
      this.#setState(staleness);
    }
  }

  /** Silence on the work subject may mean that there is no leader, or that the leader does not know that subject. */
  async #askWhy(): Promise<void> {
    const { transport, selector } = this.#membership;
    const answered = this.#answered;
    const leader = await askStatus(transport, selector, this.#source);
    if (this.#answered !== answered || this.#closing.signal.aborted) return;
    if (leader?.hasWork === false) this.#cannotAsk({ reason: "not-served", detail: OLD_BUS });
    else if (leader && !leader.synced) this.#setState({ reason: leader.reason, detail: leader.detail });
    else {
      // In an account of its own, a tenant reaches only the subjects that are imported.
      const isUnreachable = leader && answered === 0 && this.#failures > 3 && !(selector.workspace instanceof Glob);
      this.#setState({ reason: "unanswered", detail: isUnreachable ? NO_SUBJECT : undefined });
    }
  }

  #cannotAsk(staleness: Staleness): void {
    const { detail = "" } = staleness;
    if (this.#owner.cannotAsk(detail)) return;
    this.#failureLog.report(detail);
    this.#setState(staleness);
  }

  #setState(state: "synced" | "replaying" | Staleness): void {
    if (state === this.#state) return;
    this.#state = state;
    this.#owner.changed();
  }
}
