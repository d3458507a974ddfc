import type { StaleReason } from "../../../api/status.ts";
import { feedStatus } from "../../remote/staleness.ts";
import { selectsWorkspace } from "../../runtime/feed.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import { DecodedMessage } from "../stream/decoder.ts";
import type { Delivery } from "../stream/delivery.ts";
import { Tail } from "../stream/tail.ts";
import { Fence } from "./fence.ts";
import { Scope, ScopeFilter } from "./scope.ts";
import { askLeaders, type LeaderStatuses } from "./status-feed.ts";
import { anySynced, filterOf, StatusPoller, type StreamSubscription } from "./status-poller.ts";

const RECOVERING: readonly StaleReason[] = ["unanswered", "starting", "repairing"];

/** Feeds a subscription from the stream. */
export function readStream(subscription: StreamSubscription): void {
  new Mirror(subscription).start();
}

/** One consumer, which replays the stream and then follows it. */
interface Replay {
  readonly tail: Tail;
  /** The epoch that a leader gave before the consumer was made, if any leader did. */
  readonly epoch: string | undefined;
  /** A replay is `confirmed` once it has reached the last sequence that a leader gave, and its epoch still stands. */
  phase: "reading" | "caught-up" | "confirmed";
}

/**
 * Follows the stream for one subscription. It never resumes by sequence, which would skip deletions on a restored
 * stream: after any doubt it replays, and its fences pass on the difference.
 */
class Mirror {
  readonly #subscription: StreamSubscription;
  readonly #poller: StatusPoller;
  readonly #filter: string;
  /** A source's messages pass its fence and then its scope filter. */
  readonly #sources = new Map<string | undefined, { fence: Fence; scope: Scope; filter: ScopeFilter }>();
  #replay: Replay | undefined;
  /** Some replay has been confirmed. */
  #hasReplayed = false;
  /** The last poll failed. The subscriber keeps the status that it was given then, until a poll succeeds. */
  #hasFailed = false;

  constructor(subscription: StreamSubscription) {
    this.#subscription = subscription;
    this.#poller = new StatusPoller(subscription, "reading the stream");
    this.#filter = filterOf(subscription.link, subscription.selector);
  }

  start(): void {
    this.#poller.start({
      poll: async () => {
        await this.#advance();
        this.#hasFailed = false;
        return this.#report();
      },
      failed: (isMarkedStale) => {
        this.#replay?.tail.close();
        this.#hasFailed = isMarkedStale;
        this.#report();
      },
      disconnected: () => this.#report(),
    });
  }

  async #advance(): Promise<void> {
    const poller = this.#poller;
    const isWaiting = (source: string | undefined): boolean => this.#fence(source).isWaiting;
    if (this.#isReplayPointless(poller.leaders) && this.#isReplayPointless(await this.#ask(false))) return;
    const wantsTurn = !this.#replay;
    let before = await this.#ask(wantsTurn || [...poller.leaders.keys()].some(isWaiting));
    if (!this.#replay && !(wantsTurn && this.#mayReplay(before))) return;
    const replay = this.#replay ?? (await this.#startReplay(before));
    // Leaders must vouch for the consumer's node too, which is known only now.
    if (wantsTurn && replay.tail.node) before = await this.#ask(true);
    const isBehind = [...before].some(
      ([source, { synced, last }]) =>
        (synced && isWaiting(source)) || (last !== undefined && this.#fence(source).isReplaying),
    );
    if (isBehind || replay.phase === "reading") await this.#catchUp(replay, before);
    else await replay.tail.probe();
    await this.#releaseForgotten(replay);
    await Promise.all(Array.from(this.#sources.values(), ({ filter }) => filter.review()));
    poller.failureLog.clear();
  }

  /** A source that has only lost its lease is not listed either, and a stranger may have replaced its messages. */
  async #releaseForgotten(replay: Replay): Promise<void> {
    for (const [source, { fence }] of this.#sources) {
      if (source === undefined || this.#poller.leaders.has(source) || !fence.hasRecords) continue;
      const isForgotten = await new LeaseBucket(this.#subscription.link).isDeleted(source);
      if (isForgotten && this.#replay === replay && replay.phase === "confirmed") fence.releaseForgotten(replay.epoch);
    }
  }

  /** While no leader can vouch for a later replay, the fences would withhold all of it, and it would have to be repeated. */
  #isReplayPointless(leaders: LeaderStatuses): boolean {
    return !this.#replay && this.#hasReplayed && isRecovering(leaders);
  }

  #mayReplay(leaders: LeaderStatuses): boolean {
    if (this.#isReplayPointless(leaders)) return false;
    const turns = Array.from(leaders.values(), ({ hasTurn }) => hasTurn);
    return turns.includes(true) || !turns.includes(false);
  }

  /** Only a leader can say where the stream ends, so the fence of a source without a leader stays as it is. */
  async #catchUp(replay: Replay, before: LeaderStatuses): Promise<void> {
    await replay.tail.catchUp();
    if (replay.phase === "reading") replay.phase = "caught-up";
    const answered = new Map([...before].filter(([, { last }]) => last !== undefined));
    const ends = Array.from(answered.values(), ({ last = 0 }) => last);
    if (ends.length === 0 || !replay.tail.hasReached(Math.max(...ends))) return;
    for (const source of answered.keys()) this.#fence(source).caughtUp();
    const after = anySynced(answered) ? await this.#ask(false) : undefined;
    if (this.#replay !== replay) return;
    if (after && anySynced(after)) replay.phase = "confirmed";
    this.#hasReplayed ||= replay.phase === "confirmed";
    for (const [source, leader] of answered) this.#fence(source).release(leader, after?.get(source));
  }

  /** With `wantsLast`, leaders also say how far the consumer must get, which costs them a request on a cluster. */
  async #ask(wantsLast: boolean): Promise<LeaderStatuses> {
    const { link, selector } = this.#subscription;
    for (const { fence } of this.#sources.values()) fence.asking();
    const question = { filter: this.#filter, node: this.#replay?.tail.node, wantsTurn: !this.#replay };
    const leaders = await askLeaders(link, selector, wantsLast ? question : undefined);
    this.#poller.leaders = leaders;
    const isNewEpoch = [...leaders.values()].some((leader) => leader.synced && leader.epoch !== this.#replay?.epoch);
    if (isNewEpoch) this.#replay?.tail.close();
    for (const [source, leader] of leaders) this.#fence(source).hear(leader);
    for (const [source, { scope }] of this.#sources) scope.hear(leaders.get(source));
    if (!this.#hasFailed) this.#report();
    return leaders;
  }

  async #startReplay(leaders: LeaderStatuses): Promise<Replay> {
    for (const [source, { fence }] of this.#sources) {
      fence.startReplay();
      const leader = leaders.get(source);
      if (leader) fence.hear(leader);
    }
    const options = {
      filter: this.#filter,
      receive: (delivery: Delivery) => this.#receive(delivery),
      // While JetStream answers no leader either, it is busy or away, and a new consumer would only add to its load.
      keepsWaiting: async () => isRecovering(await this.#ask(false)),
    };
    const tail = await Tail.open(this.#subscription.link, options, this.#subscription.signal);
    tail.signal.addEventListener("abort", () => {
      // A replay that ends before it has caught up fails its poll, and the next poll must wait out the backoff.
      if (this.#replay && this.#replay.phase !== "reading") this.#poller.wakeup.fire();
      this.#replay = undefined;
    });
    const epoch = [...leaders.values()].find((leader) => leader.synced)?.epoch;
    this.#replay = { tail, epoch, phase: "reading" };
    return this.#replay;
  }

  #receive({ message, sequence }: Delivery): void {
    const { link, selector } = this.#subscription;
    const address = link.subjects.parseState(message.subject);
    if (!address || !selectsWorkspace(selector, address.workspace)) return;
    const decoded = DecodedMessage.from(address, message.string());
    const source = decoded && this.#poller.sourceOf(decoded);
    if (!decoded || !this.#poller.leaders.has(source)) {
      for (const { fence } of this.#sources.values()) fence.doubt(sequence);
      this.#poller.wakeup.fire();
    }
    if (decoded && (!decoded.moved || selector.category !== undefined)) {
      this.#fence(source).receive(address, decoded, sequence);
    }
  }

  #fence(source: string | undefined): Fence {
    const known = this.#sources.get(source);
    if (known) return known.fence;
    const { link, selector, sink } = this.#subscription;
    const scope = new Scope(link, selector, source);
    const filter = new ScopeFilter(scope, (entry) => sink.put(entry, source));
    const fence = new Fence((entry) => filter.put(entry));
    this.#sources.set(source, { fence, scope, filter });
    return fence;
  }

  #report(): boolean {
    const { leaders } = this.#poller;
    const statuses = Array.from(leaders, ([source, leader]) => {
      if (!leader.synced) return feedStatus(leader, source);
      return feedStatus(this.#replay && this.#fence(source).isComplete ? "synced" : "replaying", source);
    });
    // An unlisted source whose records remain was not forgotten: its lease was lost with the bucket.
    for (const [source, { fence }] of this.#sources) {
      const isUnlisted = !leaders.has(source) && !leaders.has(undefined);
      if (isUnlisted && fence.hasRecords) statuses.push({ type: "stale", reason: "unanswered", source });
    }
    return this.#poller.report(statuses);
  }
}

/** Whether the bus is away or catching up everywhere. A source that is partly down still has changes to pass on. */
function isRecovering(leaders: LeaderStatuses): boolean {
  return [...leaders.values()].every((leader) => !leader.synced && RECOVERING.includes(leader.reason));
}
