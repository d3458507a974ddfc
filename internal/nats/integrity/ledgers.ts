import { MESSAGE_HEADERS } from "../../../api/messages.ts";
import { eachInSlices } from "../../async/index.ts";
import { DamageError } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import type { Delivery } from "../stream/delivery.ts";
import { Tail } from "../stream/tail.ts";
import { FOREIGN_DIGEST, type Ledger, seenOf } from "./ledger.ts";
import type { Sequences } from "./sequences.ts";
import { Unclaimed } from "./unclaimed.ts";

/** The consumer that reads other writers' messages is closed once it has found none for so long. */
const FOLLOWER_IDLE_MS = 60_000;

/** The ledgers of all the sources that a process leads. It fills them from the headers of the stream's messages. */
export class Ledgers {
  readonly unclaimed = new Unclaimed();
  readonly loaded = new Set<Ledger>();
  /** The next scan loads these. */
  readonly unloaded = new Set<Ledger>();
  readonly #link: Link;
  readonly #sequences: Sequences;
  readonly #signal: AbortSignal;
  #follower: Tail | undefined;
  #lastFollowedAt = 0;
  #scans = 0;

  constructor(link: Link, sequences: Sequences, signal: AbortSignal) {
    this.#link = link;
    this.#sequences = sequences;
    this.#signal = signal;
  }

  get all(): Ledger[] {
    return [...this.loaded, ...this.unloaded];
  }

  get subjectCount(): number {
    return this.all.reduce((count, { size }) => count + size, 0);
  }

  /** Reads the bus's list of sources. Says whether `unclaimed` now needs a scan. */
  async readClaims(): Promise<boolean> {
    return this.unclaimed.setSources(await new LeaseBucket(this.#link).list());
  }

  /** Reads the messages up to `last` that this process did not write, so a sole writer reads nothing. */
  async follow(last: number): Promise<void> {
    const sequences = this.#sequences;
    if (sequences.through < last) await sequences.writesSettled();
    if (sequences.through >= last) {
      if (performance.now() - this.#lastFollowedAt > FOLLOWER_IDLE_MS) this.#follower?.close();
      return;
    }
    if (!this.#follower || this.#follower.signal.aborted) {
      const receive = (delivery: Delivery): void => this.#followed(delivery);
      const options = { filter: this.#link.subjects.allState, headersOnly: true, hasPriority: true, receive };
      this.#follower = await Tail.open(this.#link, { ...options, from: sequences.through + 1 }, this.#signal);
    }
    await this.#follower.catchUpWithLeader(() => sequences.through >= last);
    sequences.skipTo(last);
  }

  /**
   * Reads every message, to load the new ledgers and to check the others. Throws a DamageError if the stream lacks a
   * message that a ledger holds. `onLoad` is called if there were new ledgers.
   */
  async scan(onLoad: () => void): Promise<void> {
    await this.readClaims();
    const scan = ++this.#scans;
    const { highest } = this.#sequences;
    const [loading, checking] = [[...this.unloaded], [...this.loaded]];
    const receive = (delivery: Delivery): void => {
      const address = this.#link.subjects.parseState(delivery.message.subject);
      if (!address) return;
      const seen = seenOf(delivery);
      this.unclaimed.see(address, seen);
      for (const ledger of loading) ledger.load(address, seen);
      for (const ledger of checking) {
        ledger.notice(address, seen);
        const stored = ledger.find(address);
        const digests = [FOREIGN_DIGEST, seen.headers?.get(MESSAGE_HEADERS.digest)];
        if (stored?.sequence === seen.sequence && digests.includes(stored.digest)) stored.scan = scan;
      }
    };
    const filter = this.#link.subjects.allState;
    await Tail.readAll(this.#link, { filter, headersOnly: true, hasPriority: true, receive }, this.#signal);
    for (const ledger of loading) if (this.unloaded.delete(ledger)) this.loaded.add(ledger);
    if (loading.length > 0) onLoad();
    for (const ledger of checking) {
      await eachInSlices(ledger.all(), ({ sequence, scan: foundBy }) => {
        const isMissing = sequence > 0 && sequence <= highest && foundBy !== scan;
        if (isMissing && this.loaded.has(ledger)) throw new DamageError("messages are missing from the stream");
      });
    }
  }

  /** Takes in a message that was read from one node of a NATS cluster. */
  seeOnNode(delivery: Delivery): void {
    if (delivery.sequence > this.#sequences.through) return;
    const address = this.#link.subjects.parseState(delivery.message.subject);
    if (address) for (const ledger of this.loaded) ledger.noticeOnNode(address, delivery);
  }

  #followed(delivery: Delivery): void {
    if (delivery.sequence <= this.#sequences.through) return;
    const address = this.#link.subjects.parseState(delivery.message.subject);
    if (address) {
      const seen = seenOf(delivery);
      for (const ledger of this.all) ledger.notice(address, seen);
      this.unclaimed.see(address, seen);
    }
    this.#lastFollowedAt = performance.now();
    this.#sequences.advanceTo(delivery.sequence);
  }
}
