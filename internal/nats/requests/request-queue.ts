import { sharedRun, TimeSlice } from "../../async/index.ts";
import { FairLanes } from "../../runtime/fair-lanes.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { Link } from "../connection/link.ts";
import { type RequestLimits, Shares } from "./shares.ts";

/** What requests need to know of the lease that they are answered under. */
export interface Pausable {
  /** Whether another process may be leading by now. */
  isPaused(): boolean;
  /** Resolves once it is not paused, or has ended. */
  resumed(): Promise<void>;
}

interface Job {
  readonly lane: string;
  /** Must not throw. */
  run(): void;
}

/**
 * Every request that a process answers waits here first. Lanes take turns, in time slices, so a flood delays another
 * lane's request by one request, and the lease's renewal by one slice.
 */
export class RequestQueue {
  static readonly #ofLink = new WeakMap<Pick<Link, "connection">, RequestQueue>();
  /** Settles once NATS has all that was sent before the call. */
  readonly confirm: () => Promise<unknown>;
  /** The requests from other accounts whose reply subjects still lead to them, whichever endpoint has admitted them. */
  readonly byReply = new MultiMap<string, { readonly endpoint: object; readonly subject: string }>();
  readonly #jobs = new FairLanes<Job>();
  readonly #shares = new Map<RequestLimits, Shares>();
  readonly #slice = new TimeSlice();
  #isWorking = false;

  private constructor({ connection }: Pick<Link, "connection">) {
    this.confirm = sharedRun(() => connection.flush().catch(() => {}));
  }

  /** All the sources of a process share one queue. */
  static of(link: Pick<Link, "connection">): RequestQueue {
    const queue = RequestQueue.#ofLink.get(link) ?? new RequestQueue(link);
    RequestQueue.#ofLink.set(link, queue);
    return queue;
  }

  /** The endpoints that name the same limits count against them together. */
  sharesOf(limits: RequestLimits): Shares {
    const shares = this.#shares.get(limits) ?? new Shares(limits);
    this.#shares.set(limits, shares);
    return shares;
  }

  /** Like `confirm`, but it first waits out a pause of the lease, during which replies would only pile up. */
  confirmUnder(lease: Pausable): () => Promise<unknown> {
    return () => lease.resumed().then(this.confirm);
  }

  push(job: Job): void {
    this.#jobs.push(job);
    if (!this.#isWorking) void this.#work();
  }

  async #work(): Promise<void> {
    this.#isWorking = true;
    while (this.#jobs.size > 0) {
      await this.#slice.next();
      do this.#jobs.shift()?.run();
      while (this.#jobs.size > 0 && !this.#slice.isOver);
    }
    this.#isWorking = false;
  }
}
