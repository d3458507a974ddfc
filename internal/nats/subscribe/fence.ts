import type { Address } from "../../../api/addresses.ts";
import type { LeaderStatus } from "../../remote/questions.ts";
import { type Entry, goneEntry } from "../../runtime/feed.ts";
import type { DecodedMessage } from "../stream/decoder.ts";

type State =
  /** No status has named this source yet, so its messages are withheld. */
  | { readonly type: "unlisted"; readonly highestTerm: number }
  /** The subscriber has nothing that the replay could contradict, so messages pass at once. */
  | { readonly type: "first-replay"; readonly highestTerm: number; readonly vouchedThrough: number }
  /** The replay could contradict what the subscriber has, so its messages are withheld. */
  | { readonly type: "later-replay" }
  /** Each further message was written since the replay began, and passes. A leader has yet to vouch for the whole. */
  | { readonly type: "caught-up" }
  /** The subscriber has been given the source's state, and every change since. */
  | { readonly type: "complete" };

type Event =
  | { readonly type: "replay-started"; readonly hasPassed: boolean }
  | { readonly type: "status"; readonly leader: LeaderStatus }
  /** A message has a term above `highestTerm`, which is the highest that this replay had shown. */
  | { readonly type: "higher-term"; readonly term: number }
  | { readonly type: "caught-up" | "released" };

function step(state: State, event: Event): State {
  switch (event.type) {
    case "replay-started":
      if (state.type === "unlisted") return { type: "unlisted", highestTerm: 0 };
      return event.hasPassed ? { type: "later-replay" } : { type: "first-replay", highestTerm: 0, vouchedThrough: 0 };
    case "status": {
      const { leader } = event;
      if (state.type === "unlisted") return step({ ...state, type: "first-replay", vouchedThrough: 0 }, event);
      if (state.type === "first-replay" && leader.synced) return { ...state, vouchedThrough: leader.sequence };
      return state.type === "complete" && !leader.synced ? { type: "caught-up" } : state;
    }
    case "higher-term":
      return isFirstReplay(state) ? { ...state, highestTerm: event.term } : state;
    case "caught-up":
      return state.type === "complete" ? state : { type: "caught-up" };
    case "released":
      return { type: "complete" };
  }
}

function isFirstReplay(state: State): state is Extract<State, { highestTerm: number }> {
  return state.type === "unlisted" || state.type === "first-replay";
}

/** A subscriber that has nothing yet gets what earlier leaders stored in their own terms, even if no leader vouches now. */
function isStoredInOwnTerm(state: State, term: number, sequence: number): boolean {
  if (!isFirstReplay(state) || term < state.highestTerm) return false;
  return state.type === "unlisted" || state.vouchedThrough === 0 || sequence <= state.vouchedThrough;
}

/** What is remembered of a record that was passed on: enough to recognise a repeat, and to make its gone entry. */
interface Held {
  readonly address: Address;
  readonly uid: string;
  readonly digest: string;
  readonly term: number;
  readonly replay: number;
}

/**
 * Decides which of one source's messages a subscriber may have, so that it never goes backwards. It withholds a deposed
 * leader's writes, and the messages of a stream that may have been rewound, until the leader vouches for them. No I/O.
 */
export class Fence {
  readonly #pass: (entry: Entry) => void;
  readonly #held = new Map<string, Held>();
  readonly #withheld = new Map<string, [Address, DecodedMessage]>();
  #state: State = { type: "unlisted", highestTerm: 0 };
  #replay = 0;
  #hasPassed = false;
  /** The epoch under which the source was last complete. */
  #epoch: string | undefined;
  /** The term that the leader last gave, or a higher term that a message has shown since the leader was asked. */
  #term = 0;
  #highestTermSinceAsking = 0;
  /** The sequence of the last untrusted message, which may have replaced a message that the subscriber needed. */
  #doubtedAt = 0;

  constructor(pass: (entry: Entry) => void) {
    this.#pass = pass;
  }

  get isComplete(): boolean {
    return this.#state.type === "complete";
  }

  get hasRecords(): boolean {
    return this.#held.size > 0;
  }

  get isReplaying(): boolean {
    return this.#state.type !== "caught-up" && !this.isComplete;
  }

  /** Whether a `release` could pass anything on. */
  get isWaiting(): boolean {
    return !this.isComplete || this.#withheld.size > 0;
  }

  /** A new consumer is about to deliver everything again. */
  startReplay(): void {
    this.#state = step(this.#state, { type: "replay-started", hasPassed: this.#hasPassed });
    this.#replay++;
    this.#withheld.clear();
    this.#doubtedAt = 0;
  }

  caughtUp(): void {
    this.#state = step(this.#state, { type: "caught-up" });
  }

  /** The leader's next status is newer than every message so far, so it can overrule a forged term in them. */
  asking(): void {
    this.#highestTermSinceAsking = 0;
  }

  hear(leader: LeaderStatus): void {
    if (leader.term !== undefined) this.#term = Math.max(leader.term, this.#highestTermSinceAsking);
    this.#state = step(this.#state, { type: "status", leader });
  }

  doubt(sequence: number): void {
    this.#doubtedAt = sequence;
  }

  /** Runs for every message, so it makes a new state only when the term rises. */
  receive(address: Address, message: DecodedMessage, sequence: number): void {
    const { key, term } = message;
    const state = this.#state;
    message.isLive = !this.isReplaying;
    const isDeposed = term < this.#term && !isStoredInOwnTerm(state, term, sequence);
    if (term > this.#term) this.#term = term;
    if (term > this.#highestTermSinceAsking) this.#highestTermSinceAsking = term;
    if (isFirstReplay(state) && term > state.highestTerm) this.#state = step(state, { type: "higher-term", term });
    if (isDeposed) this.doubt(sequence);
    if (isDeposed || state.type === "later-replay" || state.type === "unlisted") {
      this.#withheld.set(key, [address, message]);
    } else {
      this.#withheld.delete(key);
      this.#admit(address, message);
    }
  }

  /**
   * Passes on the difference from what was held. The consumer must have caught up between these two statuses.
   * Does nothing unless one leader vouched for the stream throughout.
   */
  release(before: LeaderStatus | undefined, after: LeaderStatus | undefined): void {
    if (!before?.synced || !after?.synced || before.epoch !== after.epoch || before.term !== after.term) return;
    if (this.#doubtedAt > before.sequence) return;
    for (const [address, message] of this.#withheld.values()) this.#admit(address, message);
    this.#withheld.clear();
    if (!this.isComplete) this.#passMissing();
    this.#state = step(this.#state, { type: "released" });
    this.#epoch = after.epoch;
  }

  /**
   * Passes on the deletions of a source that has been forgotten. The consumer must have caught up. No leader will
   * vouch for the source again, but while the epoch stands, a record that has left the stream was removed on purpose.
   */
  releaseForgotten(epoch: string | undefined): void {
    if (epoch === undefined || epoch !== this.#epoch) return;
    for (const [key, [, message]] of this.#withheld) if (message.gone) this.#withheld.delete(key);
    this.#passMissing();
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
      this.#held.delete(key);
      // A gone that replaced another writer's message has that message's uid, which may be empty.
      if (held) this.#pass(held.uid === uid ? message : goneEntry(key, held.address, held.uid));
      return;
    }
    this.#hasPassed = true;
    this.#held.set(key, { address, uid, digest, term, replay: this.#replay });
    // A leader repeats a digest within its term only to replace a forgery, which may have borne that digest too.
    const isRepair = held?.replay === this.#replay && held.term === term;
    if (held?.digest !== digest || isRepair) this.#pass(message);
  }
}
