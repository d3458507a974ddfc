import { TerminalError } from "../../api/errors.ts";
import { childController, type Deferred, deferred } from "../../internal/async/index.ts";
import type { Entry, Feed, FeedSink, FeedStatus, Selector } from "../../internal/runtime/feed.ts";
import { type Outcome, ReconcileQueue } from "../../internal/runtime/reconcile-queue.ts";

interface Member {
  readonly sink: FeedSink;
  /** Aborts when the member leaves. */
  readonly signal: AbortSignal;
}

/** Gives each record's latest state to one member, and keeps unfinished records for members that join later. */
export class MemoryGroup {
  /** The members' free slots are the only limit. */
  readonly #queue = new ReconcileQueue({ concurrency: Infinity, reconcile: (key) => this.#handOut(key) });
  readonly #unfinished = new Map<string, Entry>();
  readonly #members = new Set<Member>();
  /** A member is listed here once for each record that it could take on now. */
  #freeSlots: Member[] = [];
  readonly #awaitingSlot: Deferred<Member>[] = [];
  #statuses: readonly FeedStatus[] | undefined;
  #cancelReport: (() => void) | undefined;

  constructor(feed: Feed, selector: Selector, signal: AbortSignal) {
    const sink: FeedSink = {
      put: (entry) => {
        this.#unfinished.set(entry.key, entry);
        this.#queue.add(entry.key, entry.workspace);
      },
      status: (statuses) => {
        this.#statuses = statuses;
        this.#report();
      },
    };
    feed(selector, sink, signal);
    signal.addEventListener("abort", () => void this.#queue.close());
  }

  /** The feed of a member that works on `slots` records at a time. */
  feed(slots: number): Feed {
    return (_, sink, signal) => {
      const member = { sink, signal };
      this.#members.add(member);
      signal.addEventListener("abort", () => {
        this.#members.delete(member);
        this.#freeSlots = this.#freeSlots.filter((other) => other !== member);
      });
      for (let slot = 0; slot < slots; slot++) this.#release(member);
      queueMicrotask(() => this.#report());
    };
  }

  async #handOut(key: string): Promise<Outcome> {
    while (this.#unfinished.has(key)) {
      const member = await this.#acquire();
      const entry = this.#unfinished.get(key);
      const [attempt] = await Promise.allSettled([entry && runOn(member, entry)]);
      // As over NATS: an observer that returns after its signal has aborted may have stopped halfway.
      if (member.signal.aborted) continue;
      this.#release(member);
      if (attempt.status === "rejected" && !(attempt.reason instanceof TerminalError)) throw attempt.reason;
      if (attempt.status === "fulfilled" && (attempt.value?.requeueAfterMs ?? 0) > 0) return attempt.value;
      if (this.#unfinished.get(key) === entry) this.#unfinished.delete(key);
      return undefined;
    }
  }

  #acquire(): Member | Promise<Member> {
    const free = this.#freeSlots.shift();
    if (free) return free;
    const slot = deferred<Member>();
    this.#awaitingSlot.push(slot);
    return slot.promise;
  }

  #release(member: Member): void {
    const next = this.#awaitingSlot.shift();
    if (next) next.resolve(member);
    else this.#freeSlots.push(member);
  }

  /** `synced` waits until the group as a whole has attempted each record that came before that status. */
  #report(): void {
    const statuses = this.#statuses;
    if (!statuses) return;
    const tell = (): void => {
      for (const { sink } of this.#members) sink.status(statuses);
    };
    this.#cancelReport?.();
    if (statuses.every(({ type }) => type === "synced")) this.#cancelReport = this.#queue.afterAttempts(tell);
    else tell();
  }
}

/** Settles as the member's observer does, or when the member leaves. */
function runOn({ sink, signal }: Member, entry: Entry): Promise<Outcome> {
  const attempt = childController(signal);
  return new Promise<Outcome>((resolve, reject) => {
    if (signal.aborted) return resolve();
    attempt.signal.addEventListener("abort", () => resolve());
    sink.put({ ...entry, attempt: (run) => run().then(resolve, reject) });
  }).finally(() => attempt.abort());
}
