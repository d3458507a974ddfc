import type { Address } from "../../../api/addresses.ts";
import { type Entry, goneEntry } from "../../runtime/feed.ts";
import type { DecodedMessage } from "../stream/decoder.ts";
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
  /** A `replay over` could contradict what the subscriber was given before it. */
  #phase: "first replay" | "replay over" | "live" = "first replay";
  /** The epoch under which the source was last complete. */
  #epoch: string | undefined;
  #isComplete = false;
  /** The leader's term as it last gave it, unless a message has shown a higher one since it was asked. */
  #term = 0;
  #highestTerm = { sinceAsking: 0, sinceReplay: 0 };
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

  get hasRecords(): boolean {
    return this.#held.size > 0;
  }

  get isReplaying(): boolean {
    return this.#phase !== "live";
  }

  /** Whether a `release` could pass anything on. */
  get isWaiting(): boolean {
    return !this.#isComplete || this.#withheld.size > 0;
  }

  /** A new consumer is about to deliver everything again. */
  startReplay(): void {
    this.#phase = this.#hasPassed ? "replay over" : "first replay";
    this.#replay++;
    this.#isComplete = false;
    this.#withheld.clear();
    this.#vouchedThrough = 0;
    this.#doubtedAt = 0;
    this.#highestTerm.sinceReplay = 0;
  }

  /** The consumer has caught up, so whatever follows was written since the replay began. */
  caughtUp(): void {
    this.#phase = "live";
  }

  /** The next verdict is newer than every message so far, so it can overrule a term that a stranger made up. */
  asking(): void {
    this.#highestTerm.sinceAsking = 0;
  }

  /** After a verdict that is not synced, completeness must be earned again. */
  hear(verdict: Verdict): void {
    this.#isKnownSource = true;
    if (verdict.term !== undefined) this.#term = Math.max(verdict.term, this.#highestTerm.sinceAsking);
    if (verdict.synced) this.#vouchedThrough = verdict.sequence;
    else this.#isComplete = false;
  }

  doubt(sequence: number): void {
    this.#doubtedAt = sequence;
  }

  receive(address: Address, message: DecodedMessage, sequence: number): void {
    const { key, term } = message;
    const isDeposed = term < this.#term && !this.#isLastStored(term, sequence);
    this.#noteTerm(term);
    if (isDeposed) this.doubt(sequence);
    if (isDeposed || this.#phase === "replay over" || !this.#isKnownSource) {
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
    if (!this.#isComplete) this.#passMissing();
    this.#isComplete = true;
    this.#epoch = after.epoch;
  }

  /**
   * For a source that the bus no longer lists, given that the consumer has caught up. Nobody will vouch for it again,
   * but while the epoch stands, what has left the stream was removed on purpose.
   */
  releaseForgotten(epoch: string | undefined): void {
    if (epoch === undefined || epoch !== this.#epoch) return;
    for (const [key, [, message]] of this.#withheld) if (message.gone) this.#withheld.delete(key);
    this.#passMissing();
  }

  /** One who has nothing yet gets what earlier leaders stored in their own terms, even if none vouches for it now. */
  #isLastStored(term: number, sequence: number): boolean {
    if (this.#phase !== "first replay" || term < this.#highestTerm.sinceReplay) return false;
    return this.#vouchedThrough === 0 || sequence <= this.#vouchedThrough;
  }

  #noteTerm(term: number): void {
    const highest = this.#highestTerm;
    if (term > this.#term) this.#term = term;
    if (term > highest.sinceAsking) highest.sinceAsking = term;
    if (term > highest.sinceReplay) highest.sinceReplay = term;
  }

  #passMissing(): void {
    for (const [key, { address, uid, replay }] of this.#held) {
      if (replay === this.#replay || this.#withheld.has(key)) continue;
      this.#held.delete(key);
      this.#pass(goneEntry(key, address, uid));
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
    // A leader repeats a digest within its term only to replace a forgery, which may have borne that digest too.
    const isRepair = held?.replay === this.#replay && held.term === term;
    if (held?.digest !== digest || isRepair) this.#pass(message);
  }
}
