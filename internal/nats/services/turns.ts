import { settledWithin } from "../../async/index.ts";

/** No workspace can take a whole batch, so a tenant with many subscribers leaves room for the others. */
const BATCH = { turns: 8, turnsOfOneWorkspace: 4 };

/**
 * Paces the start of replays. The server scans the stream for each, and a thousand at once starve it until leases
 * lapse. A batch of turns lasts until the server has answered a probe, so a busy server is given fewer.
 */
export class Turns {
  readonly #probe: () => Promise<unknown>;
  #takers: (string | undefined)[] = [];
  #batchEnded: Promise<void> = Promise.resolve();

  constructor(probe: () => Promise<unknown>) {
    this.#probe = probe;
  }

  /** Says whether a turn came before `deadline`, which is by `performance.now()`. */
  async take(workspace: string | undefined, deadline: number): Promise<boolean> {
    while (!this.#hasRoomFor(workspace)) {
      const leftMs = deadline - performance.now();
      if (leftMs <= 0 || !(await settledWithin(leftMs, this.#batchEnded))) return false;
    }
    if (this.#takers.push(workspace) === 1) this.#batchEnded = this.#runBatch();
    return true;
  }

  #hasRoomFor(workspace: string | undefined): boolean {
    if (this.#takers.length === BATCH.turns) return false;
    return this.#takers.filter((taker) => taker === workspace).length < BATCH.turnsOfOneWorkspace;
  }

  async #runBatch(): Promise<void> {
    await this.#probe().catch(() => {});
    this.#takers = [];
  }
}
