import { TerminalError } from "../../../api/errors.ts";
import { backoffMs, RECORD_BACKOFF } from "../../async/backoff.ts";
import type { Entry } from "../../runtime/feed.ts";
import type { Outcome } from "../../runtime/reconcile-queue.ts";
import type { Delivery } from "../stream/delivery.ts";

/** The deliveries of one record that this member holds. The newer one waits for the older to be handled. */
interface Claim {
  running?: Delivery;
  waiting?: Delivery;
}

/** The records that one member has in hand. It turns what its observer does into answers to the server. */
export class Claims {
  readonly #claims = new Map<string, Claim>();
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
    return this.#claims.size;
  }

  /** The entry to hand to the subscription, or undefined if this state or a newer one is in hand already. */
  take(entry: Entry, delivery: Delivery): Entry | undefined {
    const { key, workspace, gone } = entry;
    const claim = this.#claims.get(key) ?? {};
    const newest = claim.waiting ?? claim.running;
    if (newest && !this.#abandoned.has(newest)) {
      if (delivery.sequence < newest.sequence) delivery.ack();
      if (delivery.sequence <= newest.sequence) return undefined;
      claim.waiting?.ack();
    }
    claim.waiting = delivery;
    this.#claims.set(key, claim);
    return {
      key,
      workspace,
      gone,
      read: () => entry.read(),
      attempt: (run) => this.#attempt(key, claim, delivery, run),
    };
  }

  /** Tells the server that each record is still being worked on. */
  keepAll(): void {
    for (const delivery of this.#deliveries()) delivery.inProgress();
    const forgetBefore = performance.now() - 2 * RECORD_BACKOFF.maxMs;
    for (const [key, { at }] of this.#failures) if (at < forgetBefore) this.#failures.delete(key);
  }

  /** The consumer was replaced. On a new stream, an answer could be taken for another message's. */
  abandonAll(): void {
    for (const delivery of this.#deliveries()) this.#abandoned.add(delivery);
  }

  giveBackUnstarted(): void {
    for (const { waiting } of this.#claims.values()) if (waiting && !this.#abandoned.has(waiting)) waiting.nak();
  }

  async #attempt(key: string, claim: Claim, delivery: Delivery, run: () => Promise<Outcome>): Promise<void> {
    claim.running = delivery;
    claim.waiting = undefined;
    const retryAfterMs = await this.#outcome(key, run);
    claim.running = undefined;
    if (!claim.waiting) this.#claims.delete(key);
    this.#freed();
    if (this.#abandoned.has(delivery)) return;
    // An observer that returns after its signal has aborted may have stopped halfway.
    if (this.#signal.aborted) delivery.nak();
    else if (retryAfterMs > 0 && !claim.waiting) delivery.nak(retryAfterMs);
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
    const all = [...this.#claims.values()].flatMap(({ running, waiting }) => [running ?? [], waiting ?? []].flat());
    return all.filter((delivery) => !this.#abandoned.has(delivery));
  }
}
