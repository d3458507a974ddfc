import type { Address } from "../../../api/addresses.ts";
import { isGoneDigest, MOVED_DIGEST } from "../../../api/messages.ts";
import { WORK_LIMITS } from "../../../api/work.ts";
import { type BackoffPolicy, backoffMs } from "../../async/index.ts";
import type { Selector } from "../../runtime/feed.ts";
import type { Usage } from "../../runtime/work/usage.ts";
import type { WorkQueue } from "../../runtime/work/work-queue.ts";
import type { Link } from "../connection/link.ts";
import { discardBody } from "../connection/nats-internals.ts";
import type { Term } from "../publish/term.ts";
import type { Delivery } from "../stream/delivery.ts";
import { mergeRanges } from "../stream/ranges.ts";
import { isAddressed, StoredStates } from "./stored-states.ts";

/** A message that the leader does not vouch for is delivered again at this pace, until it is rewritten or vouched for. */
const UNVOUCHED_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 10_000 };
/** The same for a workspace that is not served, since it may be served again. */
const UNSERVED_BACKOFF: BackoffPolicy = { initialMs: 500, maxMs: 60_000 };
/** On a glob, a workspace may have this many records waiting that have passed other workspaces' backlog. */
const MAX_AHEAD = 16;
const MAX_EARLY = 1_024;

export type Stored = Pick<Term, "ledger" | "receipts" | "served" | "serves" | "vouchesForGones">;

/** Turns a group's deliveries, and the leader's own writes, into records in the group's queue. */
export class Intake {
  readonly states: StoredStates;
  /** How many deliveries the group did not need. */
  skipped = 0;
  /** By `performance.now()`: when the last record that was put off comes again. `synced` has to wait for it. */
  deferredUntil = 0;
  readonly #link: Link;
  readonly #term: Stored;
  readonly #selector: Selector;
  readonly #queue: WorkQueue;
  readonly #usage: Usage;
  /** By subject: deliveries that came before the ledger had their message. */
  readonly #early = new Map<string, { readonly address: Address; readonly delivery: Delivery }>();
  #finishedGones: number[] = [];

  constructor(link: Link, term: Stored, selector: Selector, queue: WorkQueue, usage: Usage) {
    this.#link = link;
    this.#term = term;
    this.#selector = selector;
    this.#queue = queue;
    this.#usage = usage;
    this.states = new StoredStates(term, selector, usage);
  }

  get hasEarly(): boolean {
    return this.#early.size > 0;
  }

  receive(delivery: Delivery): void {
    const { subject } = delivery.message;
    const address = this.#link.subjects.parseState(subject);
    if (address && this.#take(address, delivery)) return;
    discardBody(delivery.message);
    if (!address) this.#skip(delivery);
    else if (this.#early.size < MAX_EARLY && this.#term.serves(address.topic, address.workspace))
      this.#early.set(subject, { address, delivery });
    else this.#defer(address, delivery);
  }

  /**
   * A record in the queue gets its newest state at once. With `mayPass`, so does one that is not, if its workspace has
   * little waiting: one consumer serves all the workspaces of a glob, and no workspace may hold up another.
   */
  stored(address: Address, key: string, mayPass: boolean): void {
    const subject = this.hasEarly ? this.#link.subjects.state(address) : "";
    const early = this.#early.get(subject);
    if (early && this.#take(early.address, early.delivery)) this.#early.delete(subject);
    const passes =
      mayPass &&
      this.#queue.ready(address.workspace) < MAX_AHEAD &&
      this.#usage.totals.remembered < WORK_LIMITS.remembered / 2;
    const state = passes || this.#queue.jobs.has(key) ? this.states.latest(address) : undefined;
    if (typeof state === "object") this.#queue.add(state);
  }

  /** Puts off the deliveries that the ledger still lacks, and tells the sweeper which gones the group has finished. */
  flush(consumer: string): void {
    for (const { address, delivery } of this.#early.values())
      if (!this.#take(address, delivery)) this.#defer(address, delivery);
    this.#early.clear();
    const { workspace } = this.#selector;
    const ranges = [...mergeRanges(this.#finishedGones, this.#finishedGones)];
    if (ranges.length > 0)
      this.#term.receipts.add(typeof workspace === "string" ? workspace : undefined, consumer, ranges);
    this.#finishedGones = [];
  }

  /** Gives back what it holds. */
  close(): void {
    for (const { delivery } of this.#early.values()) delivery.nak();
    this.#early.clear();
    this.states.close();
  }

  /** Returns false if the leader does not vouch for the message. */
  #take(address: Address, delivery: Delivery): boolean {
    const { sequence } = delivery;
    const stored = this.#term.ledger.find(address);
    const isKnown = stored !== undefined && stored.sequence >= sequence;
    const isGone = isKnown && isGoneDigest(stored.digest);
    const isOthers =
      !isAddressed(this.#selector, address) || (!stored && !this.#term.served.source.owns(address.workspace));
    const isMove = isKnown && stored.digest === MOVED_DIGEST && this.#selector.category === undefined;
    const state = isOthers || isMove ? "unselected" : isKnown ? this.states.latest(address) : undefined;
    if (!state) return false;
    delivery.onAck = () => {
      if (isGone) this.#finishedGones.push(sequence);
      if (!isOthers) this.states.finished(address, sequence);
    };
    if (state === "unselected") this.#skip(delivery);
    else {
      discardBody(delivery.message);
      this.#queue.add(state, delivery);
    }
    return true;
  }

  #skip(delivery: Delivery): void {
    this.skipped++;
    delivery.ack();
  }

  #defer({ topic, workspace }: Address, delivery: Delivery): void {
    const isServed = this.#term.serves(topic, workspace);
    const delayMs = backoffMs(isServed ? UNVOUCHED_BACKOFF : UNSERVED_BACKOFF, delivery.count);
    if (isServed) this.deferredUntil = Math.max(this.deferredUntil, performance.now() + delayMs);
    this.skipped++;
    delivery.nak(delayMs);
  }
}
