import { sourceOfUri } from "../../../api/messages.ts";
import { Glob } from "../../../api/workspaces.ts";
import { Wakeup } from "../../async/wakeup.ts";
import { type Feed, type FeedSink, type FeedStatus, type Selector, selectsWorkspace } from "../../runtime/feed.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { DecodedMessage } from "../stream/decoder.ts";
import type { Delivery } from "../stream/delivery.ts";
import { Tail } from "../stream/tail.ts";
import { Fence } from "./fence.ts";
import { Scope, ScopeFilter } from "./scope.ts";
import {
  allUnsynced,
  disconnection,
  isRecovering,
  keepPolling,
  type Staleness,
  type StatusFeed,
  stalenessAfter,
  staleStatus,
  statusFeed,
  type Verdict,
  type Verdicts,
} from "./status-feed.ts";

/** Feeds subscriptions from the stream. */
export function remoteFeed(link: Link): Feed {
  const askLeaders = statusFeed(link);
  return (selector, sink, signal) => void new Mirror(link, askLeaders, selector, sink, signal).run();
}

interface Replay {
  readonly tail: Tail;
  /** The epoch that a leader gave before the consumer was made, if one did. */
  readonly epoch: string | undefined;
  hasCaughtUp: boolean;
  /** It has also reached the end that a leader gave, and a leader has since confirmed its epoch. */
  isWhole: boolean;
}

/**
 * Follows the stream for one subscription. It never resumes by sequence, which would skip deletions on a restored
 * stream: after any doubt it replays, and its fences pass on the difference.
 */
class Mirror {
  readonly #link: Link;
  readonly #askLeaders: StatusFeed;
  readonly #selector: Selector;
  readonly #filter: string;
  readonly #sink: FeedSink;
  readonly #signal: AbortSignal;
  readonly #failureLog: FailureLog;
  readonly #wakeup = new Wakeup();
  readonly #fences = new Map<string | undefined, Fence>();
  readonly #scopes = new Map<string | undefined, { readonly scope: Scope; readonly filter: ScopeFilter }>();
  #verdicts: Verdicts = new Map();
  #replay: Replay | undefined;
  #hasReplayed = false;
  /** The last round failed. What the subscriber was told of that stands until a round succeeds. */
  #hasFailed = false;

  constructor(link: Link, askLeaders: StatusFeed, selector: Selector, sink: FeedSink, signal: AbortSignal) {
    this.#link = link;
    this.#askLeaders = askLeaders;
    this.#selector = selector;
    const { workspace } = selector;
    this.#filter = link.subjects.stateFilter({
      ...selector,
      workspace: workspace instanceof Glob ? undefined : workspace,
    });
    this.#sink = sink;
    this.#signal = signal;
    this.#failureLog = new FailureLog(link.log.child({ topic: selector.topic }), "reading the stream");
    link.onConnectivity(
      (connected) => (connected ? this.#wakeup.fire() : this.#reportAll(disconnection(link))),
      signal,
    );
  }

  run(): Promise<void> {
    return keepPolling(() => this.#round(), this.#wakeup, this.#signal);
  }

  /** Says whether every source is synced. */
  async #round(): Promise<boolean> {
    try {
      await this.#advance();
      this.#hasFailed = false;
      return this.#report();
    } catch (error) {
      return this.#failed(error);
    }
  }

  async #advance(): Promise<void> {
    const isWaiting = (source: string | undefined): boolean => this.#fence(source).isWaiting;
    if (this.#isHeldBack(this.#verdicts) && this.#isHeldBack(await this.#ask(false))) return;
    const wantsTurn = !this.#replay;
    let before = await this.#ask(wantsTurn || [...this.#verdicts.keys()].some(isWaiting));
    if (!this.#replay && !(wantsTurn && this.#mayReplay(before))) return;
    const replay = this.#replay ?? (await this.#startReplay(before));
    // Leaders must vouch for the node too, which is known only now.
    if (wantsTurn && replay.tail.node) before = await this.#ask(true);
    const isBehind = [...before].some(
      ([source, { synced, last }]) =>
        (synced && isWaiting(source)) || (last !== undefined && this.#fence(source).isReplaying),
    );
    if (isBehind || !replay.hasCaughtUp) await this.#catchUp(replay, before);
    else await replay.tail.probe();
    for (const [source, fence] of this.#fences) {
      const isForgotten = this.#replay === replay && replay.isWhole && !this.#verdicts.has(source);
      if (isForgotten) fence.releaseForgotten(replay.epoch);
    }
    await this.#reviewScopes();
    this.#failureLog.clear();
  }

  /** Nothing of a further replay could be passed on yet, and it would have to be made again. */
  #isHeldBack(verdicts: Verdicts): boolean {
    return !this.#replay && this.#hasReplayed && isRecovering(verdicts);
  }

  #mayReplay(verdicts: Verdicts): boolean {
    if (this.#isHeldBack(verdicts)) return false;
    const turns = Array.from(verdicts.values(), ({ hasTurn }) => hasTurn);
    return turns.includes(true) || !turns.includes(false);
  }

  /** Only a leader can say where the stream ends, so a source that has none stays as it is. */
  async #catchUp(replay: Replay, before: Verdicts): Promise<void> {
    await replay.tail.catchUp();
    replay.hasCaughtUp = true;
    const placed = [...before].filter(([, { last }]) => last !== undefined);
    if (placed.length === 0 || !replay.tail.hasReached(Math.max(...placed.map(([, { last = 0 }]) => last)))) return;
    for (const [source] of placed) this.#fence(source).caughtUp();
    const after = placed.some(([, { synced }]) => synced) ? await this.#ask(false) : undefined;
    if (this.#replay !== replay) return;
    replay.isWhole ||= [...(after?.values() ?? [])].some(({ synced }) => synced);
    this.#hasReplayed ||= replay.isWhole;
    for (const [source, verdict] of placed) this.#fence(source).release(verdict, after?.get(source));
  }

  /** With `wantsLast`, leaders also say how far the consumer must get, which costs them a request on a cluster. */
  async #ask(wantsLast: boolean): Promise<Verdicts> {
    for (const fence of this.#fences.values()) fence.asking();
    const question = { filter: this.#filter, node: this.#replay?.tail.node, wantsTurn: !this.#replay };
    this.#verdicts = await this.#askLeaders(this.#selector, wantsLast ? question : undefined);
    const isNewEpoch = [...this.#verdicts.values()].some(
      (verdict) => verdict.synced && verdict.epoch !== this.#replay?.epoch,
    );
    if (isNewEpoch) this.#replay?.tail.close();
    for (const [source, verdict] of this.#verdicts) this.#fence(source).hear(verdict);
    for (const [source, { scope }] of this.#scopes) scope.hear(this.#verdicts.get(source));
    if (!this.#hasFailed) this.#report();
    return this.#verdicts;
  }

  async #startReplay(verdicts: Verdicts): Promise<Replay> {
    for (const [source, fence] of this.#fences) {
      fence.startReplay();
      const verdict = verdicts.get(source);
      if (verdict) fence.hear(verdict);
    }
    const tail = await Tail.open(
      this.#link,
      {
        filter: this.#filter,
        receive: (delivery) => this.#receive(delivery),
        // While JetStream answers no leader either, it is busy or away, and starting again would only add to its load.
        keepsWaiting: async () => isRecovering(await this.#ask(false)),
      },
      this.#signal,
    );
    tail.signal.addEventListener("abort", () => {
      // One that never caught up has failed its round, and the next must wait out the backoff.
      if (this.#replay?.hasCaughtUp) this.#wakeup.fire();
      this.#replay = undefined;
    });
    const epoch = [...verdicts.values()].find((verdict) => verdict.synced)?.epoch;
    this.#replay = { tail, epoch, hasCaughtUp: false, isWhole: false };
    return this.#replay;
  }

  #receive({ message, sequence }: Delivery): void {
    const address = this.#link.subjects.parseState(message.subject);
    if (!address || !selectsWorkspace(this.#selector, address.workspace)) return;
    const decoded = DecodedMessage.from(address, message.string());
    const source = decoded && this.#selector.workspace instanceof Glob ? sourceOfUri(decoded.sourceUri) : undefined;
    if (!decoded || !this.#verdicts.has(source)) {
      for (const fence of this.#fences.values()) fence.doubt(sequence);
      this.#wakeup.fire();
    }
    if (decoded && (!decoded.moved || this.#selector.category !== undefined)) {
      this.#fence(source).receive(address, decoded, sequence);
    }
  }

  #fence(source: string | undefined): Fence {
    let fence = this.#fences.get(source);
    if (!fence) {
      const scope = new Scope(this.#link, this.#selector, source);
      const filter = new ScopeFilter(scope, (entry) => this.#sink.put(entry));
      fence = new Fence((entry) => filter.put(entry));
      this.#scopes.set(source, { scope, filter });
      this.#fences.set(source, fence);
    }
    return fence;
  }

  async #reviewScopes(): Promise<void> {
    await Promise.all(Array.from(this.#scopes.values(), ({ filter }) => filter.review()));
  }

  #failed(error: unknown): false {
    if (this.#signal.aborted) return false;
    this.#replay?.tail.close();
    const staleness = stalenessAfter(error, this.#link, this.#verdicts);
    if (staleness && this.#link.connected) this.#failureLog.report(staleness.detail ?? natsProblem(error));
    this.#hasFailed = staleness !== undefined;
    if (staleness) this.#reportAll(staleness);
    else this.#report();
    return false;
  }

  #reportAll(staleness: Staleness): void {
    this.#verdicts = allUnsynced(this.#verdicts, staleness);
    this.#report();
  }

  #report(): boolean {
    const statuses = Array.from(this.#verdicts, ([source, verdict]) => this.#statusOf(source, verdict));
    // A source whose records stay was not forgotten: its lease was lost with the bucket.
    for (const [source, { hasRecords }] of this.#fences) {
      const isUnlisted = !this.#verdicts.has(source) && !this.#verdicts.has(undefined);
      if (isUnlisted && hasRecords) statuses.push({ type: "stale", reason: "unanswered", source });
    }
    if (!this.#signal.aborted) this.#sink.status(statuses);
    return statuses.every(({ type }) => type === "synced");
  }

  #statusOf(source: string | undefined, verdict: Verdict): FeedStatus {
    if (!verdict.synced) return staleStatus(verdict, source);
    const named = source === undefined ? undefined : { source };
    return { type: this.#replay && this.#fence(source).isComplete ? "synced" : "replaying", ...named };
  }
}
