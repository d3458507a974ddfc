import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { Msg } from "@nats-io/transport-node";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { every, RateLimit } from "../../async/index.ts";
import type { Link } from "../connection/link.ts";
import { listen } from "../connection/messages.ts";
import { LEASE_TIMING } from "./lease.ts";

const announcementSchema = z.object({
  id: z.string().max(300),
  /** The sources whose clusters it has reached. The list is empty when the replica is stopping. */
  candidates: z.array(z.string()),
  leading: z.number(),
  /** How long the announcement stays valid. */
  validMs: z.number(),
});
type Announcement = z.infer<typeof announcementSchema>;

interface Peer extends Announcement {
  readonly heardAt: number;
  /** When each source was last handed to it, so that a peer that cannot take one is not offered it again and again. */
  readonly offered: Map<string, number>;
}

/** One source's campaign, as the spreading of leases sees it. */
export interface Contender {
  readonly name: string;
  readonly isCandidate: boolean;
  /** True also while the campaign is taking the lease. */
  readonly isLeading: boolean;
  /** A lease may have come free. */
  nudge(): void;
  handOver(): void;
}

const OFFER_AGAIN_AFTER_TTLS = 6;
/** Announcements past these limits are dropped. Past the number of peers, the one heard longest ago is forgotten. */
export const ANNOUNCEMENTS = { burst: 200, perSecond: 200, bytes: 256 * 1024, peers: 100 } as const;

/** Spreads leases evenly between the processes that can serve them. It is only a hint: the leases alone decide who leads. */
export class Replicas {
  readonly id = `${hostname()}-${randomBytes(4).toString("hex")}`;
  readonly #link: Link;
  readonly #ttlMs: number;
  readonly #signal: AbortSignal;
  readonly #contenders: Contender[] = [];
  readonly #peers = new Map<string, Peer>();
  readonly #rate = new RateLimit(ANNOUNCEMENTS);

  constructor(link: Link, leaseTtlMs: number, signal: AbortSignal) {
    this.#link = link;
    this.#ttlMs = leaseTtlMs;
    this.#signal = signal;
    listen(link, link.subjects.replicas, signal, (message) => this.#heard(message));
    const spread = (): void => {
      this.announce();
      this.#shedOne();
    };
    void every(leaseTtlMs * LEASE_TIMING.announce, spread, { signal });
  }

  add(contender: Contender): void {
    this.#contenders.push(contender);
  }

  /** Whether a free lease is better left to a replica that leads fewer sources. */
  shouldDefer(source: string): boolean {
    return this.#peersFor(source).some(({ leading }) => leading < this.#load);
  }

  /** The replica has stopped renewing a lease. No lease is left or handed to it until it is heard again. */
  forget(id: string): void {
    this.#peers.delete(id);
  }

  announce(): void {
    if (!this.#link.connected) return;
    const candidates = this.#contenders.filter(({ isCandidate }) => isCandidate && !this.#signal.aborted);
    const announcement: Announcement = {
      id: this.id,
      candidates: candidates.map(({ name }) => name),
      leading: this.#load,
      validMs: this.#ttlMs * LEASE_TIMING.hold,
    };
    this.#link.connection.publish(this.#link.subjects.replicas, JSON.stringify(announcement));
  }

  get #load(): number {
    return this.#contenders.filter(({ isLeading }) => isLeading).length;
  }

  #peersFor(source: string): Peer[] {
    const now = performance.now();
    for (const [id, { heardAt, validMs }] of this.#peers) if (now - heardAt > validMs) this.#peers.delete(id);
    return [...this.#peers.values()].filter(({ candidates }) => candidates.includes(source));
  }

  #heard(message: Msg): void {
    if (message.data.length > ANNOUNCEMENTS.bytes || !this.#rate.admits("")) return;
    const peer = readJson(announcementSchema, message.string());
    if (!peer || peer.id === this.id) return;
    const before = this.#peers.get(peer.id);
    const named = new Set(peer.candidates);
    const candidates = this.#contenders.map(({ name }) => name).filter((name) => named.has(name));
    const [oldest = ""] = this.#peers.keys();
    this.#peers.delete(before || this.#peers.size < ANNOUNCEMENTS.peers ? peer.id : oldest);
    this.#peers.set(peer.id, {
      ...peer,
      candidates,
      heardAt: performance.now(),
      offered: before?.offered ?? new Map(),
    });
    if (!before) this.announce();
    if (peer.leading !== before?.leading) for (const contender of this.#contenders) contender.nudge();
  }

  /** Moves a lease only where that narrows the gap, so the spreading comes to rest. */
  #shedOne(): void {
    const now = performance.now();
    for (const contender of this.#contenders) {
      const taker = this.#peersFor(contender.name).find(({ leading, offered }) => {
        const offeredAt = offered.get(contender.name) ?? Number.NEGATIVE_INFINITY;
        return leading <= this.#load - 2 && now - offeredAt > this.#ttlMs * OFFER_AGAIN_AFTER_TTLS;
      });
      if (!taker || !contender.isLeading) continue;
      taker.offered.set(contender.name, now);
      contender.handOver();
      return;
    }
  }
}
