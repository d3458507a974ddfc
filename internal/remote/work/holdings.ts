import { ContractBusError, messageOf, TerminalError } from "../../../api/errors.ts";
import { shortError, type WorkResult } from "../../../api/work.ts";
import { childController, MAX_TIMER_MS } from "../../async/index.ts";
import type { Entry } from "../../runtime/feed.ts";
import type { Outcome } from "../../runtime/reconcile-queue.ts";
import type { Assignment } from "./work-request.ts";

/** A member gives up after this share of its timeout, which leaves its observers the rest to stop in. */
const HOLD = 0.8;
/** Attempts this quick take less time than a request, so a member that keeps making them asks for records ahead. */
export const READ_AHEAD = { quickMs: 2, most: 64 };

/** What a member has from one leader: the records that it holds, the results that it has yet to hand in, and for how long. */
export class Holdings {
  /** When the latest attempt began. */
  startedAt = 0;
  readonly #signal: AbortSignal;
  readonly #holdMs: number;
  readonly #ended: () => void;
  /** By `ackId`: when each arrived. */
  readonly #unstarted = new Map<string, number>();
  readonly #running = new Set<string>();
  readonly #results = new Set<WorkResult>();
  /** It aborts, and is replaced, when the leader may have given the records to others. */
  #hold: AbortController;
  #deadline = 0;
  #readAhead = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `ended` is called after each attempt. */
  constructor(timeoutMs: number, signal: AbortSignal, ended: () => void) {
    this.#signal = signal;
    this.#holdMs = timeoutMs * HOLD;
    this.#ended = ended;
    this.#hold = childController(signal);
    signal.addEventListener("abort", () => {
      clearTimeout(this.#timer);
      this.#unstarted.clear();
    });
  }

  get size(): number {
    return this.#unstarted.size + this.#running.size;
  }

  get unstarted(): number {
    return this.#unstarted.size;
  }

  /** It grows by one with each quick attempt, and halves with any other. */
  get readAhead(): number {
    return this.#readAhead;
  }

  /** A result for which there is no room is named as held, and follows in the next request. */
  report(bytes: number): { finished: WorkResult[]; holding: string[] } {
    const [finished, holding] = [[] as WorkResult[], [...this.#running, ...this.#unstarted.keys()]];
    let left = bytes;
    for (const result of this.#results) {
      if (left > 0) finished.push(result);
      else holding.push(result.ackId);
      left -= result.error === undefined ? 0 : Buffer.byteLength(JSON.stringify(result.error));
    }
    return { finished, holding };
  }

  /**
   * A leader has answered the request that was sent at `sentAt` with these results. It had that request no earlier, so it
   * keeps the records for the member until after the deadline. Returns whether the reply is recent enough to act on.
   */
  confirm(sentAt: number, finished: readonly WorkResult[]): boolean {
    for (const result of finished) this.#results.delete(result);
    this.#checkDeadline();
    this.#deadline = Math.max(this.#deadline, sentAt + this.#holdMs);
    if (!this.#timer) this.#checkDeadline();
    return performance.now() < this.#deadline;
  }

  take({ ackId, key, workspace, gone, read }: Assignment): Entry {
    this.#unstarted.set(ackId, performance.now());
    return { key, workspace, gone, read, attempt: (run) => this.#attempt(ackId, run) };
  }

  /** Lets go of each record that has waited for a free slot since before `time`. Returns whether there was any. */
  giveBack(time: number): boolean {
    const before = this.#unstarted.size;
    for (const [ackId, arrivedAt] of this.#unstarted) if (arrivedAt < time) this.#unstarted.delete(ackId);
    if (this.#unstarted.size < before) this.#readAhead = 0;
    return this.#unstarted.size < before;
  }

  /** Reads the clock, since a process that wakes from a freeze runs other work before its timers. */
  #checkDeadline(): void {
    const leftMs = this.#deadline - performance.now();
    if (leftMs > 0 && !this.#signal.aborted) {
      this.#timer ??= setTimeout(() => {
        this.#timer = undefined;
        this.#checkDeadline();
      }, leftMs);
    } else if (this.size > 0) {
      this.#unstarted.clear();
      this.#hold.abort(new ContractBusError("no leader has answered in time, so the record may go to another member"));
      this.#hold = childController(this.#signal);
    }
  }

  async #attempt(ackId: string, run: (signal: AbortSignal) => Promise<Outcome>): Promise<void> {
    this.#checkDeadline();
    if (!this.#unstarted.delete(ackId)) return;
    const { signal } = this.#hold;
    const start = performance.now();
    this.startedAt = start;
    this.#running.add(ackId);
    const result = await run(signal).then(
      (outcome) => resultOf(ackId, outcome),
      (error) => ({
        ackId,
        error: shortError(messageOf(error)),
        terminal: error instanceof TerminalError || undefined,
      }),
    );
    this.#running.delete(ackId);
    const isQuick = performance.now() - start < READ_AHEAD.quickMs;
    this.#readAhead = isQuick ? Math.min(READ_AHEAD.most, this.#readAhead + 1) : this.#readAhead >> 1;
    // An observer that returns after its signal has aborted may have stopped halfway.
    if (!signal.aborted) this.#results.add(result);
    this.#ended();
  }
}

function resultOf(ackId: string, outcome: Outcome): WorkResult {
  const ms = outcome?.requeueAfterMs ?? 0;
  return ms > 0 ? { ackId, requeueAfterMs: Math.min(ms, MAX_TIMER_MS) } : { ackId };
}
