import { MAX_TIMER_MS } from "../../async/index.ts";

/** No workspace can take a whole batch, so a tenant with many subscribers leaves room for the others. */
export const BATCH = { turns: 8, turnsOfOneLane: 4 };

/**
 * Paces what makes the server scan the stream, such as the start of a replay, and a thousand at once starve it until leases
 * lapse. A batch of turns lasts until the server has answered a probe, so a busy server is given fewer.
 */
export class Turns {
  readonly #probe: () => Promise<unknown>;
  /** By lane, the next to be served first. Calling a waiter gives it its turn. */
  readonly #waiters = new Map<string, Set<() => void>>();
  #takers: string[] = [];

  constructor(probe: () => Promise<unknown>) {
    this.#probe = probe;
  }

  /** Says whether a turn came before `deadline`, which is by `performance.now()`. */
  take(lane: string, deadline: number): Promise<boolean> {
    if (this.#tryTake(lane)) return Promise.resolve(true);
    return new Promise((resolve) => {
      const waiters = this.#waiters.get(lane) ?? new Set();
      const end = (hasTurn = true): void => {
        clearTimeout(timer);
        waiters.delete(end);
        if (waiters.size === 0) this.#waiters.delete(lane);
        resolve(hasTurn);
      };
      const timer = setTimeout(end, Math.min(deadline - performance.now(), MAX_TIMER_MS), false);
      this.#waiters.set(lane, waiters.add(end));
    });
  }

  #tryTake(lane: string): boolean {
    const own = this.#takers.filter((taker) => taker === lane).length;
    if (this.#takers.length === BATCH.turns || own === BATCH.turnsOfOneLane) return false;
    if (this.#takers.push(lane) === 1) void this.#runBatch();
    return true;
  }

  async #runBatch(): Promise<void> {
    await this.#probe().catch(() => {});
    this.#takers = [];
    // A lane that is served goes to the end of the map, where this loop meets it again.
    for (const [lane, waiters] of this.#waiters) {
      if (!this.#tryTake(lane)) break;
      this.#waiters.delete(lane);
      this.#waiters.set(lane, waiters);
      waiters.values().next().value?.();
    }
  }
}
