import { MAX_TIMER_MS, pause } from "../../async/index.ts";

/** No workspace can take a whole batch, so a tenant with many subscribers leaves room for the others. */
export const BATCH = { turns: 8, turnsOfOneLane: 4 };

/** A batch's scans may keep the server busy for this long, unless it is a single scan. */
const SCANS_MS = 100;
/** The server gets this much time for each scan, so that it has some left for writes. */
const SCAN_SLACK = 1.5;

/**
 * Paces what makes the server scan the stream, such as the start of a replay. A thousand scans at once starve it until
 * leases lapse. A batch of turns lasts for the time that its scans should take, and until the server has answered a probe.
 */
export class Turns {
  readonly #probe: () => Promise<unknown>;
  readonly #scanMs: () => number;
  readonly #signal: AbortSignal | undefined;
  /** By lane, the next to be served first. Calling a waiter gives it its turn. */
  readonly #waiters = new Map<string, Set<() => void>>();
  #takers: string[] = [];

  /** `scanMs` estimates how long one scan holds up the server. */
  constructor(probe: () => Promise<unknown>, scanMs = (): number => 0, signal?: AbortSignal) {
    this.#scanMs = scanMs;
    this.#signal = signal;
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

  get #batchSize(): number {
    return Math.max(1, Math.min(BATCH.turns, Math.floor(SCANS_MS / this.#scanMs())));
  }

  #tryTake(lane: string): boolean {
    const own = this.#takers.filter((taker) => taker === lane).length;
    if (this.#takers.length >= this.#batchSize || own === BATCH.turnsOfOneLane) return false;
    if (this.#takers.push(lane) === 1) void this.#runBatch();
    return true;
  }

  async #runBatch(): Promise<void> {
    const scansMs = SCAN_SLACK * this.#batchSize * this.#scanMs();
    if (scansMs > 0) await pause(scansMs, this.#signal);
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
