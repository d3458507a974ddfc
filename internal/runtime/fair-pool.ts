import { FairLanes } from "./fair-lanes.ts";

/** Runs no more than so many tasks at a time. Lanes take turns at each place that becomes free. */
export class FairPool {
  readonly #waiting = new FairLanes<{ readonly lane: string; readonly start: () => void }>();
  #free: number;

  constructor(concurrency: number) {
    this.#free = concurrency;
  }

  async run<Result>(lane: string, task: () => Promise<Result>): Promise<Result> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((start) => this.#waiting.push({ lane, start }));
    try {
      return await task();
    } finally {
      const next = this.#waiting.shift();
      if (next) next.start();
      else this.#free++;
    }
  }
}
