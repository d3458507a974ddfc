import { TerminalError } from "../../../../api/errors.ts";
import { backoffMs, RECORD_BACKOFF } from "../../../async/index.ts";
import type { Entry } from "../../../runtime/feed.ts";
import type { Outcome } from "../../../runtime/reconcile-queue.ts";
import type { Delivery } from "../../stream/delivery.ts";

/** The deliveries of one record that this member holds. A newer delivery waits until the running one is handled. */
interface Slot {
  running?: Delivery;
  waiting?: Delivery;
}

/** The records that one member holds. It turns the observer's results into acknowledgements. */
export class InFlight {
  readonly #slots = new Map<string, Slot>();
  /** Counted here because the server's count of deliveries includes every `requeueAfterMs`. */
  readonly #failures = new Map<string, { readonly count: number; readonly at: number }>();
  readonly #abandoned = new WeakSet<Delivery>();
  readonly #signal: AbortSignal;
  readonly #freed: () => void;

  constructor(signal: AbortSignal, freed: () => void) {
    this.#signal = signal;
    this.#freed = freed;
  }

  get size(): number {
    return this.#slots.size;
  }

  /** The entry to hand to the subscription, or undefined if the member already holds this state or a newer state. */
  take(entry: Entry, delivery: Delivery): Entry | undefined {
    const { key, workspace, gone } = entry;
    const slot = this.#slots.get(key) ?? {};
    const newest = slot.waiting ?? slot.running;
    if (newest && !this.#abandoned.has(newest)) {
      if (delivery.sequence < newest.sequence) delivery.ack();
      if (delivery.sequence <= newest.sequence) return undefined;
      slot.waiting?.ack();
    }
    slot.waiting = delivery;
    this.#slots.set(key, slot);
    return {
      key,
      workspace,
      gone,
      read: () => entry.read(),
      attempt: (run) =>
        this.#attempt(key, slot, delivery, async () => (this.#signal.aborted ? undefined : run(this.#signal))),
    };
  }

  /** Tells the server that each record is still being worked on. */
  keepAll(): void {
    for (const delivery of this.#deliveries()) delivery.inProgress();
    const forgetBefore = performance.now() - 2 * RECORD_BACKOFF.maxMs;
    for (const [key, { at }] of this.#failures) if (at < forgetBefore) this.#failures.delete(key);
  }

  /** Stops acknowledging once the consumer is replaced. On a new stream, an acknowledgement could apply to another message. */
  abandonAll(): void {
    for (const delivery of this.#deliveries()) this.#abandoned.add(delivery);
  }

  giveBackUnstarted(): void {
    for (const { waiting } of this.#slots.values()) if (waiting && !this.#abandoned.has(waiting)) waiting.nak();
  }

  async #attempt(key: string, slot: Slot, delivery: Delivery, run: () => Promise<Outcome>): Promise<void> {
    slot.running = delivery;
    slot.waiting = undefined;
    const retryAfterMs = await this.#outcome(key, run);
    slot.running = undefined;
    if (!slot.waiting) this.#slots.delete(key);
    this.#freed();
    if (this.#abandoned.has(delivery)) return;
    // An observer that returns after its signal has aborted may have stopped halfway.
    if (this.#signal.aborted) delivery.nak();
    else if (retryAfterMs > 0 && !slot.waiting) delivery.nak(retryAfterMs);
    else delivery.ack();
  }

  /** How long until the record should run again; 0 if it should not. */
  async #outcome(key: string, run: () => Promise<Outcome>): Promise<number> {
    const count = (this.#failures.get(key)?.count ?? 0) + 1;
    this.#failures.delete(key);
    try {
      return (await run())?.requeueAfterMs ?? 0;
    } catch (error) {
      if (error instanceof TerminalError) return 0;
      this.#failures.set(key, { count, at: performance.now() });
      return backoffMs(RECORD_BACKOFF, count);
    }
  }

  #deliveries(): Delivery[] {
    const all = [...this.#slots.values()].flatMap(({ running, waiting }) => [running ?? [], waiting ?? []].flat());
    return all.filter((delivery) => !this.#abandoned.has(delivery));
  }
}
