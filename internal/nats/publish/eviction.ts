import { ContractBusError } from "../../../api/errors.ts";
import { addUntil, type BackoffPolicy, backoffMs, pause, settledWithin } from "../../async/index.ts";
import type { Metric, Telemetry } from "../../runtime/telemetry.ts";
import { isStoreFull } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import type { Audit } from "../integrity/audit.ts";
import type { Ledger } from "../integrity/ledger.ts";
import { removeMessage } from "../integrity/removals.ts";
import { findStream } from "../stream/stream.ts";

const EVICTED: Metric = {
  name: "contractbus_evicted_messages_total",
  help: "Messages removed from the stream to make room in a full store.",
};

/** One eviction frees about this much. A smaller stream is not what fills the store, and is left alone. */
const STEP_BYTES = 256 * 1024;
/** With no ledger to go by, an eviction frees only what a lease and an epoch need. */
const BLIND_STEP_BYTES = 16 * 1024;
/** How long a workspace that has lost messages may not grow in the stream. It doubles while the store stays full. */
const CAP_BACKOFF: BackoffPolicy = { initialMs: 1_000, maxMs: 60_000 };
/** After so long with no refusal, the store counts as having had room again. */
const EPISODE_MS = 300_000;
/** The process that leads most of the stream's messages has this long to make room first. */
const DEFERENCE_MS = 500;
const LEASE_FIRST_MS = 500;

interface Leading {
  readonly ledger: Ledger;
  readonly audit: Pick<Audit, "stream" | "expectLoss">;
  /** Its count of records tells the next leader that messages are missing. */
  readonly lease: Pick<Lease, "renewSoon" | "isStillOurs">;
}

interface Cap {
  readonly bytes: number;
  readonly endsAt: number;
  readonly count: number;
  readonly refusal: Error;
}

/**
 * Makes room in a full store, which refuses even the lease's renewal. It removes messages of the largest workspace, and
 * caps that workspace for a while. The publisher stores them again once it may, and the watch never needed them.
 */
export class Eviction {
  readonly #link: Link;
  readonly #telemetry: Telemetry;
  readonly #countEvicted: (messages: number) => void;
  readonly #leading = new Set<Leading>();
  readonly #caps = new Map<string, Cap>();
  readonly #leaseWrites = new Set<Promise<unknown>>();
  #running: Promise<boolean> | undefined;
  #last = { endedAt: Number.NEGATIVE_INFINITY, madeRoom: false };
  #deferredAt = Number.NEGATIVE_INFINITY;
  /** The stream is never made smaller than this, or another program that fills the store could have all of it evicted. */
  #floorBytes = 0;

  constructor(link: Link, telemetry: Telemetry) {
    this.#link = link;
    this.#telemetry = telemetry;
    this.#countEvicted = telemetry.counter(EVICTED);
  }

  /** Lets a term's messages be evicted, until `signal` aborts. */
  include(leading: Leading, signal: AbortSignal): void {
    addUntil(signal, this.#leading, leading);
  }

  /** Throws if the workspace is capped, and may not have so many bytes more. */
  checkGrowth(ledger: Ledger, workspace: string, bytes: number): void {
    const cap = this.#caps.size > 0 && bytes > 0 ? this.#caps.get(workspace) : undefined;
    if (cap && performance.now() < cap.endsAt && ledger.bytesOf(workspace) + bytes > cap.bytes) throw cap.refusal;
  }

  /** Runs a write again for as long as a full store refuses it and room can be made. */
  async withRoom<Result>(write: () => Promise<Result>, isLease = false): Promise<Result> {
    while (true) {
      const sentAt = performance.now();
      try {
        return await write();
      } catch (error) {
        if (!isStoreFull(error) || !(await this.#makeRoom(error, sentAt))) throw error;
      }
      if (!isLease && this.#leaseWrites.size > 0) await settledWithin(LEASE_FIRST_MS, Promise.all(this.#leaseWrites));
    }
  }

  /** Like `withRoom`, and the room goes to this write first. */
  readonly withRoomForLease = <Result>(write: () => Promise<Result>): Promise<Result> => {
    const writing = this.withRoom(write, true);
    const ended: Promise<unknown> = writing.catch(() => {}).then(() => this.#leaseWrites.delete(ended));
    this.#leaseWrites.add(ended);
    return writing;
  };

  /** All the writes that were sent before an eviction ended share its result. */
  async #makeRoom(refusal: unknown, sentAt: number): Promise<boolean> {
    if (sentAt < this.#last.endedAt) return this.#last.madeRoom;
    this.#running ??= this.#evict(refusal)
      .catch(() => false)
      .then((madeRoom) => {
        this.#last = { endedAt: performance.now(), madeRoom };
        this.#running = undefined;
        return madeRoom;
      });
    return this.#running;
  }

  async #evict(refusal: unknown): Promise<boolean> {
    // In a full account, nats-server 2.9 replaces the old message first, and then takes the new one back.
    for (const { audit } of this.#leading) audit.expectLoss();
    const { bytes = 0, messages = 0 } = (await findStream(this.#link))?.state ?? {};
    if (performance.now() > this.#last.endedAt + EPISODE_MS) {
      this.#floorBytes = 0;
      this.#caps.clear();
    }
    // A write of the largest size must fit, though the last write took the store past its limit by as much.
    this.#floorBytes = Math.max(this.#floorBytes, bytes - 2 * this.#link.maxPayload, bytes / 2);
    if (bytes < STEP_BYTES || bytes <= this.#floorBytes) return false;

    const own = [...this.#leading].reduce((sum, { ledger }) => sum + ledger.size, 0);
    if (own < messages / 2 && performance.now() > this.#deferredAt + 4 * DEFERENCE_MS) {
      await pause(DEFERENCE_MS);
      this.#deferredAt = performance.now();
      return true;
    }
    const count = await (this.#leading.size > 0 ? this.#evictFromLargest(refusal) : this.#evictNewest());
    this.#countEvicted(count);
    return count > 0;
  }

  async #evictFromLargest(refusal: unknown): Promise<number> {
    const [{ ledger, audit, lease }, workspace] = [...this.#leading]
      .map((leading) => [leading, ...leading.ledger.largestWorkspace()] as const)
      .reduce((largest, next) => (next[2] > largest[2] ? next : largest));
    // A successor would not learn of these removals, since they bear the mark of its own epoch.
    if (!(await lease.isStillOurs())) return 0;
    const evicted = ledger.evict(workspace, STEP_BYTES);
    if (evicted.length === 0) return 0;
    this.#cap(workspace, ledger.bytesOf(workspace), refusal);
    await Promise.all(evicted.map((sequence) => removeMessage(this.#link, sequence, audit.stream.epoch)));
    lease.renewSoon();
    return evicted.length;
  }

  #cap(workspace: string, bytes: number, cause: unknown): void {
    const [before, now] = [this.#caps.get(workspace), performance.now()];
    if (!before) {
      const fields = { workspace, cause: natsProblem(cause) };
      this.#telemetry.log.warn(fields, "the store is full; keeping a part of the largest workspace out of the stream");
    }
    const count = (before?.count ?? 0) + Number(!before || now >= before.endsAt);
    const refusal = new ContractBusError(natsProblem(cause));
    this.#caps.set(workspace, { bytes, count, endsAt: now + backoffMs(CAP_BACKOFF, count), refusal });
  }

  /** The removals bear no mark, so the stream gets a new epoch, as after any loss that no ledger accounts for. */
  async #evictNewest(): Promise<number> {
    const { stream, allState } = this.#link.subjects;
    const { streams } = await this.#link.manager;
    let count = 0;
    for (let freed = 0; freed < BLIND_STEP_BYTES; count++) {
      const newest = await streams.getMessage(stream, { last_by_subj: allState });
      if (!newest) break;
      await removeMessage(this.#link, newest.seq, undefined);
      freed += newest.subject.length + newest.data.length;
    }
    return count;
  }
}
