import type { Address } from "../../../api/addresses.ts";
import { MESSAGE_HEADERS } from "../../../api/messages.ts";
import { decodeToken } from "../../../api/subjects.ts";
import { eachInSlices } from "../../async/index.ts";
import { DamageError } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import type { Delivery } from "../stream/delivery.ts";
import { SubjectTokens } from "../stream/subject-tokens.ts";
import { Tail } from "../stream/tail.ts";
import { FOREIGN_DIGEST, type Ledger, type SeenMessage, seenOf } from "./ledger.ts";
import { OtherWriters } from "./other-writers.ts";
import { type Claimant, type LedSource, Reach } from "./reach.ts";
import type { Sequences } from "./sequences.ts";
import { Unclaimed } from "./unclaimed.ts";

/** The consumer that reads what nobody accounts for is closed once it has not been needed for so long, or so many messages. */
const FOLLOWER_SPARE = { ms: 60_000, messages: 10_000 };

/** The ledgers of all the sources that a process leads. It fills them from the headers of the stream's messages. */
export class Ledgers {
  readonly unclaimed = new Unclaimed();
  readonly loaded = new Set<Ledger>();
  /** The next scan loads these. */
  readonly unloaded = new Set<Ledger>();
  readonly otherWriters: OtherWriters;
  readonly #reaches = new Map<Ledger, Reach>();
  readonly #link: Link;
  readonly #sequences: Sequences;
  readonly #signal: AbortSignal;
  readonly #tokens = new SubjectTokens();
  #follower: Tail | undefined;
  /** The stream's last sequence at the latest check that worked, and at the latest that found all accounted for. */
  #checked = 0;
  #accounted = 0;
  /** The latest check that found something to read. */
  #needed = { at: 0, sequence: 0 };
  #scans = 0;

  constructor(link: Link, epoch: string, sequences: Sequences, signal: AbortSignal) {
    this.#link = link;
    this.#sequences = sequences;
    this.#signal = signal;
    this.otherWriters = new OtherWriters(link, epoch, sequences, this);
  }

  get all(): Ledger[] {
    return [...this.loaded, ...this.unloaded];
  }

  get subjectCount(): number {
    return this.all.reduce((count, { size }) => count + size, 0);
  }

  get sources(): Claimant[] {
    return Array.from(this.#reaches.values(), ({ source: { name, claim } }) => ({ name, claim }));
  }

  add(ledger: Ledger, source: LedSource): void {
    this.unloaded.add(ledger);
    this.#reaches.set(ledger, new Reach(source, ledger));
  }

  /** Writes are not told apart by source, so the source's next leader has to read all that we have written so far. */
  remove(ledger: Ledger): void {
    for (const ledgers of [this.loaded, this.unloaded, this.#reaches]) ledgers.delete(ledger);
    this.#sequences.disown();
  }

  /** Whether no subject concerns both these ledgers and those sources, as far as this process can tell. */
  isApartFrom(others: readonly Claimant[]): boolean {
    const reaches = [...this.#reaches.values()];
    return reaches.every((reach) => !reach.hasStrays() && !others.some((other) => reach.overlaps(other)));
  }

  /** Reads the bus's list of sources. Says whether `unclaimed` now needs a scan. */
  async readClaims(): Promise<boolean> {
    return this.unclaimed.setSources(await new LeaseBucket(this.#link).list());
  }

  /** Reads the messages up to `last`, unless this process wrote them, or another did for sources that are not ours. */
  async follow(last: number): Promise<void> {
    const sequences = this.#sequences;
    const { at, sequence } = this.#needed;
    if (performance.now() - at > FOLLOWER_SPARE.ms || this.#accounted - sequence > FOLLOWER_SPARE.messages)
      this.#follower?.close();
    if (this.#follower?.signal.aborted === false) {
      // The messages are on their way already, so the answers only decide when the follower is closed.
      void this.#accountFor(this.#checked + 1, last);
      if (sequences.through < last) await sequences.writesSettled();
    } else if (sequences.through < last) sequences.advanceTo(await this.#accountFor(sequences.through + 1, last));
    if (sequences.through < last) await this.#read(last);
    this.#checked = last;
  }

  async #accountFor(first: number, last: number): Promise<number> {
    const through = await this.otherWriters.accountFor(first, last);
    if (through >= last) this.#accounted = Math.max(this.#accounted, last);
    else this.#needed = { at: performance.now(), sequence: last };
    return through;
  }

  async #read(last: number): Promise<void> {
    const sequences = this.#sequences;
    if (!this.#follower || this.#follower.signal.aborted) {
      const receive = (delivery: Delivery): void => this.#followed(delivery);
      const options = { filter: this.#link.subjects.allState, headersOnly: true, hasPriority: true, receive };
      this.#follower = await Tail.open(this.#link, { ...options, from: sequences.through + 1 }, this.#signal);
    }
    await this.#follower.catchUpWithLeader(() => sequences.through >= last);
    sequences.advanceTo(last);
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
      const seen = seenOf(delivery);
      const address = this.#addressOf(delivery, seen);
      if (!address) return;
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
    const address = this.#link.subjects.addressOf(this.#tokens.of(delivery.message));
    if (address) for (const ledger of this.loaded) ledger.noticeOnNode(address, delivery);
  }

  #followed(delivery: Delivery): void {
    if (delivery.sequence <= this.#sequences.through) return;
    const seen = seenOf(delivery);
    const address = this.#addressOf(delivery, seen);
    if (address) {
      for (const ledger of this.all) ledger.notice(address, seen);
      this.unclaimed.see(address, seen);
    }
    this.#sequences.advanceTo(delivery.sequence);
  }

  /** Undefined also for a message that concerns only other processes' sources, as most do on a large bus. */
  #addressOf({ message }: Delivery, { headers }: SeenMessage): Address | undefined {
    const tokens = this.#tokens.of(message);
    const workspace = decodeToken(tokens[2] ?? "");
    if (workspace === undefined) return undefined;
    const writer = headers?.get(MESSAGE_HEADERS.source) ?? "";
    let isOurs = false;
    for (const reach of this.#reaches.values()) if (reach.includes(workspace, writer)) isOurs = true;
    return isOurs || !this.unclaimed.isClaimed(workspace) ? this.#link.subjects.addressOf(tokens) : undefined;
  }
}
