import { CommandError } from "../../../api/errors.ts";
import { every } from "../../async/index.ts";
import { hasFailedAs } from "../transport.ts";
import { hasMore, type Page } from "./page.ts";

/** A subscriber learns within this time that its leader has died. */
const HEARTBEAT_MS = 2_000;

/** A request that a leader holds. */
export interface Waiter {
  readonly cursor: string | undefined;
  /** Sends the same request with no wait and no room for changes, and leaves the held one alone. */
  probe(signal: AbortSignal, onOverdue: () => void): Promise<Page>;
  /** Has the request answered at once, by whoever leads. */
  hurry(): void;
  onOverdue(): void;
  fail(error: unknown): void;
}

/**
 * Checks that a leader lives, with one probe for all the requests that it holds for this connection. A leader that dies
 * says nothing, so without this each subscription would have to keep its waits short.
 */
export class Heartbeat {
  /** The one that was probed longest ago comes first. */
  readonly waiters = new Set<Waiter>();
  readonly #leader: string | undefined;
  readonly #ending = new AbortController();

  /** It stops by itself, and calls `onStop`, once a beat finds no waiter. */
  constructor(leader: string | undefined, onStop: () => void) {
    this.#leader = leader;
    this.#ending.signal.addEventListener("abort", onStop);
    void every(HEARTBEAT_MS, () => this.#beat(), { signal: this.#ending.signal, waitFirst: true });
  }

  stop(): void {
    this.#ending.abort();
  }

  async #beat(): Promise<void> {
    const [probed] = this.waiters;
    if (!probed) return this.stop();
    this.waiters.delete(probed);
    this.waiters.add(probed);
    const asked = [...this.waiters];
    const stillWaiting = (among = asked): Waiter[] => among.filter((waiter) => this.waiters.has(waiter));
    let wasOverdue = false;
    try {
      const page = await probed.probe(this.#ending.signal, () => {
        wasOverdue = true;
        for (const waiter of stillWaiting()) waiter.onOverdue();
      });
      const hasNews = page.cursor !== probed.cursor || hasMore(page);
      const doubted = wasOverdue || page.leader !== this.#leader ? asked : hasNews ? [probed] : [];
      for (const waiter of stillWaiting(doubted)) waiter.hurry();
    } catch (error) {
      // A refusal shows that the leader lives, and a denial is about one route.
      if (error instanceof CommandError) for (const waiter of wasOverdue ? stillWaiting() : []) waiter.hurry();
      else for (const waiter of stillWaiting(hasFailedAs("denied", error) ? [probed] : asked)) waiter.fail(error);
    }
  }
}
