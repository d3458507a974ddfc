import { yieldToEventLoop } from "./platform.ts";

/** No loop runs longer than this before timers and sockets get their turn, and with them the lease's renewal. */
export const TIME_SLICE_MS = 5;

/** Tells a loop when to yield to the event loop. Several workers may share one, and then share its time. */
export class TimeSlice {
  readonly #lengthMs: number;
  #endsAt = 0;
  #next: Promise<void> | undefined;

  /** The first slice begins now. */
  constructor(lengthMs = TIME_SLICE_MS) {
    this.#lengthMs = lengthMs;
    this.restart();
  }

  get isOver(): boolean {
    return performance.now() > this.#endsAt;
  }

  restart(): void {
    this.#endsAt = performance.now() + this.#lengthMs;
  }

  /** Resolves when the next slice begins. A worker that shares it must ask `isOver` again, since another may go first. */
  next(): Promise<void> {
    this.#next ??= yieldToEventLoop().then(() => {
      this.#next = undefined;
      this.restart();
    });
    return this.#next;
  }
}

/** The last of the loops that wait for a further slice. */
let lastInLine: Promise<void> = Promise.resolve();

/**
 * Calls `work` for each item, and yields to the event loop after each time slice. However many such loops are under way,
 * one of them goes on in each pass of the event loop. It stops early once `signal` aborts.
 */
export async function eachInSlices<Item>(
  items: Iterable<Item>,
  work: (item: Item) => void,
  signal?: AbortSignal,
): Promise<void> {
  const slice = new TimeSlice();
  for (const item of items) {
    if (slice.isOver) {
      lastInLine = lastInLine.then(() => yieldToEventLoop());
      await lastInLine;
      slice.restart();
    }
    if (signal?.aborted) return;
    work(item);
  }
}
