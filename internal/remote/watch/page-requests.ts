import PQueue from "p-queue";
import { ContractBusError } from "../../../api/errors.ts";
import { WATCH_LIMITS, type WatchRequest } from "../../../api/watch.ts";
import { deferred, pause, settledWithin, yieldToEventLoop } from "../../async/index.ts";
import { STATUS_TIMEOUT_MS } from "../questions.ts";
import type { Reply, Route, Transport } from "../transport.ts";
import { Heartbeat, type Waiter } from "./heartbeat.ts";
import { type Page, readPage } from "./page.ts";

/** The requests that may be answered at any moment share these bytes, however many subscriptions there are. */
const SHARED_BYTES = 2 * WATCH_LIMITS.pageBytes;
const LEAST_SHARE_BYTES = 4 * 1024;
/** Beside those, this many whole pages may be on their way. */
const WHOLE_PAGES = 4;
/** A healthy leader answers this soon after a request's wait has ended. */
const GRACE_MS = 200;
/** How often a subscription asks while its request cannot be held. */
const POLL_MS = 1_000;
/** A request is forgotten after this long. Only a very slow link leaves a request open until then. */
const LONGEST_MS = 120_000;

export interface Asking {
  readonly route: Route;
  readonly body: WatchRequest & { readonly waitMs: number };
  /** The page before this one, if it said that there is more to come. */
  readonly after?: Page | undefined;
  /** The leader that gave the page before this one. */
  readonly leader?: string | undefined;
  readonly signal: AbortSignal;
  /** The reply is overdue. It is still awaited for as long as it could be behind other data on the connection. */
  onOverdue?(): void;
}

/**
 * Sends the watch's requests for one connection, within one budget of bytes. Without it, many replays would queue more
 * than a slow link carries before their timeouts, and each would then ask for its page again.
 */
export class PageRequests {
  readonly #transport: Transport;
  readonly #wholePages = new PQueue({ concurrency: WHOLE_PAGES });
  readonly #heartbeats = new Map<string | undefined, Heartbeat>();
  #readers = 0;
  #held = 0;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Counts one more reader among those that share the budget, until `signal` aborts. */
  join(signal: AbortSignal): void {
    this.#readers++;
    signal.addEventListener("abort", () => {
      if (--this.#readers === 0) for (const heartbeat of this.#heartbeats.values()) heartbeat.stop();
    });
  }

  /** Rejects if no leader answers, and with a CommandError if the leader refuses. */
  async ask(asking: Asking): Promise<Page> {
    const { after, body, signal } = asking;
    if (body.waitMs > 0 && this.#held >= (this.#transport.mostHeld ?? Number.POSITIVE_INFINITY)) {
      await pause(POLL_MS, signal);
      return this.ask({ ...asking, body: { ...body, waitMs: 0 } });
    }
    if (!after) return this.#exchange(asking, Math.max(LEAST_SHARE_BYTES, Math.floor(SHARED_BYTES / this.#readers)));
    const [admitted, released] = [deferred<void>(), deferred<void>()];
    void this.#wholePages.add(() => {
      admitted.resolve();
      return released.promise;
    });
    await admitted.promise;
    const maxBytes = Math.max(WATCH_LIMITS.pageBytes, after.nextBytes ?? 0);
    return this.#exchange(asking, maxBytes, released.resolve).finally(released.resolve);
  }

  /** Asks with no wait and no room for changes, which gives the head of a page. It takes nothing from the budget. */
  probe(asking: Omit<Asking, "body" | "after" | "leader"> & { readonly body: WatchRequest }): Promise<Page> {
    return this.#exchange({ ...asking, body: { ...asking.body, waitMs: 0 } }, 0);
  }

  /** `onSlowLeader` is called if the reply is late although the connection is clear. */
  async #exchange(asking: Asking, maxBytes: number, onSlowLeader?: () => void): Promise<Page> {
    const { route, body, leader, signal, onOverdue } = asking;
    signal.throwIfAborted();
    const transport = this.#transport;
    const reply = deferred<Reply>();
    const options = { timeoutMs: LONGEST_MS, until: reply.promise };
    const interrupt = (): void => reply.reject(signal.reason);
    const send = (request: WatchRequest): unknown =>
      transport.request(route, JSON.stringify(request), options).then(reply.resolve, reply.reject);
    const waiter: Waiter = {
      cursor: body.cursor,
      probe: (signal, onOverdue) => this.probe({ route, body, signal, onOverdue }),
      hurry: () => send({ ...body, waitMs: 0, maxBytes: 0 }),
      onOverdue: () => onOverdue?.(),
      fail: reply.reject,
    };
    const heartbeat = body.waitMs > 0 ? this.#heartbeatOf(leader) : undefined;
    heartbeat?.waiters.add(waiter);
    if (heartbeat) this.#held++;
    signal.addEventListener("abort", interrupt);
    try {
      send({ ...body, maxBytes });
      if (!(await settledWithin(body.waitMs + GRACE_MS, reply.promise))) {
        if (onSlowLeader) transport.flush().then(onSlowLeader, onSlowLeader);
        if (!(await arrivesWithin(STATUS_TIMEOUT_MS - GRACE_MS, reply.promise))) {
          onOverdue?.();
          await Promise.race([reply.promise, transport.flush().catch(reply.reject)]);
          if (!(await settledWithin(0, reply.promise))) reply.reject(new ContractBusError("no leader answered"));
        }
      }
      return readPage((await reply.promise).data);
    } finally {
      heartbeat?.waiters.delete(waiter);
      if (heartbeat) this.#held--;
      signal.removeEventListener("abort", interrupt);
    }
  }

  #heartbeatOf(leader: string | undefined): Heartbeat {
    const heartbeat = this.#heartbeats.get(leader) ?? new Heartbeat(leader, () => this.#heartbeats.delete(leader));
    this.#heartbeats.set(leader, heartbeat);
    return heartbeat;
  }
}

/** A busy process runs its timers before it reads its sockets, so this looks once more after they have been read. */
async function arrivesWithin(ms: number, reply: Promise<Reply>): Promise<boolean> {
  if (await settledWithin(ms, reply)) return true;
  await yieldToEventLoop();
  return settledWithin(0, reply);
}
