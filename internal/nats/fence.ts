import type { Address } from "../../api/addresses.ts";
import { type Entry, goneEntry } from "../runtime/feed.ts";
import type { DecodedMessage } from "./decoder.ts";
import type { Verdict } from "./status-feed.ts";

/** What is remembered of a record that was passed on: enough to tell a repeat, and to make its gone. */
interface Held {
  readonly address: Address;
  readonly uid: string;
  readonly digest: string;
  readonly term: number;
  readonly replay: number;
}

/**
 * Decides which of one source's messages a subscriber may have, so that it never goes backwards. What a deposed leader
 * wrote, and what a stream that may have been rewound holds, is withheld until the leader vouches for it. No I/O.
 */
export class Fence {
  readonly #pass: (entry: Entry) => void;
  readonly #held = new Map<string, Held>();
  readonly #withheld = new Map<string, [Address, DecodedMessage]>();
  #replay = 0;
  #isKnownSource = false;
  #hasPassed = false;
  /** Set while a replay could contradict what the subscriber was given before it. */
  #isReplayingOver = false;
  #isComplete = false;
  #leaderTerm = 0;
  #vouchedThrough = 0;
  /** The last message that may have replaced one that we needed. */
  #doubtedAt = 0;

  constructor(pass: (entry: Entry) => void) {
    this.#pass = pass;
  }

  /** Whether the subscriber has been given the source's state, and every change since. */
  get isComplete(): boolean {
    return this.#isComplete;
  }

  /** Whether a `release` could pass anything on. */
  get isWaiting(): boolean {
    return !this.#isComplete || this.#withheld.size > 0;
  }

  /** A new consumer is about to deliver everything again. */
  startReplay(): void {
    this.#isReplayingOver = this.#hasPassed;
    this.#replay++;
    this.#isComplete = false;
    this.#withheld.clear();
    this.#vouchedThrough = 0;
    this.#doubtedAt = 0;
  }

  /** The consumer has caught up, so whatever follows was written since the replay began. */
  caughtUp(): void {
    this.#isReplayingOver = false;
  }

  /** After a verdict that is not synced, completeness must be earned again. */
  hear(verdict: Verdict): void {
    this.#isKnownSource = true;
    this.#leaderTerm = verdict.term ?? this.#leaderTerm;
    if (verdict.synced) this.#vouchedThrough = verdict.sequence;
    else this.#isComplete = false;
  }

  doubt(sequence: number): void {
    this.#doubtedAt = sequence;
  }

  receive(address: Address, message: DecodedMessage, sequence: number): void {
    const { key, term } = message;
    const isOutranked =
      term !== this.#leaderTerm && !(term > this.#leaderTerm && term >= (this.#held.get(key)?.term ?? 0));
    const isDeposed = isOutranked && sequence > this.#vouchedThrough;
    if (isDeposed) this.doubt(sequence);
    if (isDeposed || this.#isReplayingOver || !this.#isKnownSource) {
      this.#withheld.set(key, [address, message]);
    } else {
      this.#withheld.delete(key);
      this.#admit(address, message);
    }
  }

  /**
   * Passes on the difference from what was held, given that the consumer caught up between these two verdicts.
   * Does nothing unless one leader vouched for the stream throughout.
   */
  release(before: Verdict | undefined, after: Verdict | undefined): void {
    if (!before?.synced || !after?.synced || before.epoch !== after.epoch || before.term !== after.term) return;
    if (this.#doubtedAt > before.sequence) return;
    for (const [address, message] of this.#withheld.values()) this.#admit(address, message);
    this.#withheld.clear();
    if (this.#isComplete) return;
    this.#isComplete = true;
    for (const [key, { address, uid, replay }] of this.#held) {
      if (replay !== this.#replay && this.#held.delete(key)) this.#pass(goneEntry(key, address, uid));
    }
  }

  #admit(address: Address, message: DecodedMessage): void {
    const { key, uid, digest, term } = message;
    const held = this.#held.get(key);
    if (message.gone) {
      if (this.#held.delete(key)) this.#pass(message);
      return;
    }
    this.#hasPassed = true;
    this.#held.set(key, { address, uid, digest, term, replay: this.#replay });
    if (held?.digest !== digest || held.replay === this.#replay) this.#pass(message);
  }
}
