import type { StreamInfo } from "@nats-io/jetstream";
import { millis } from "@nats-io/transport-node";
import { childController, settledWithin, sharedRun } from "../../async/index.ts";
import type { Link } from "../connection/link.ts";
import type { Delivery } from "../stream/delivery.ts";
import { Tail, type TailOptions } from "../stream/tail.ts";

/** A node answers the stream's leader every second. */
const SILENT_MS = 3_000;
const PATIENCE_MS = 500;
/** The server chooses each consumer's node, so several are tried at once. In sequence, a dead node would cost a timeout. */
const TRIES_AT_ONCE = 8;

interface Check {
  readonly ending: AbortController;
  /** Rejects if the node could not be read, or has restarted since. */
  confirm(): Promise<void>;
}

/**
 * After a crash, nats-server brings back a replaced message if the one that replaced it was deleted. In a cluster that
 * revives swept records on one node alone. So each node's copy is read once for each time that the node has started.
 */
export class NodeChecks {
  readonly #link: Link;
  readonly #receive: (delivery: Delivery) => void;
  readonly #signal: AbortSignal;
  readonly #checks = new Map<string, Check>();
  #inTouch: readonly string[] = [];

  /** `receive` is given the headers of every message on a node. */
  constructor(link: Link, receive: (delivery: Delivery) => void, signal: AbortSignal) {
    this.#link = link;
    this.#receive = receive;
    this.#signal = signal;
  }

  /** Notes which nodes hold the stream and are in touch. A server that stands alone has none. */
  hear({ cluster }: StreamInfo): void {
    const followers = cluster?.replicas?.filter(({ active }) => active > 0 && millis(active) < SILENT_MS) ?? [];
    this.#inTouch = cluster?.name && cluster.leader ? [cluster.leader, ...followers.map(({ name }) => name)] : [];
  }

  /** Whether the node has been read since its last start, as of some moment after this call. */
  async isRead(node: string): Promise<boolean> {
    const check = this.#checks.get(node) ?? (this.#inTouch.includes(node) ? this.#begin(node) : undefined);
    if (!check) return false;
    const confirmed = check.confirm().catch(() => check.ending.abort());
    return (await settledWithin(PATIENCE_MS, confirmed)) && !check.ending.signal.aborted;
  }

  /** Checks every node, since some readers never ask about theirs. */
  checkAll(): void {
    for (const node of this.#inTouch) void this.isRead(node);
  }

  forgetAll(): void {
    for (const { ending } of [...this.#checks.values()]) ending.abort();
  }

  #begin(node: string): Check {
    const ending = childController(this.#signal);
    const reading = this.#read(node, ending.signal);
    const check = { ending, confirm: sharedRun(async () => (await reading).probe()) };
    reading.catch(() => ending.abort());
    this.#checks.set(node, check);
    ending.signal.addEventListener("abort", () => this.#checks.delete(node));
    return check;
  }

  /** Resolves with a consumer that lives in the node's memory. The node has restarted if that consumer is reset. */
  async #read(node: string, signal: AbortSignal): Promise<Tail> {
    const { epoch, allState } = this.#link.subjects;
    const sentinel = await this.#openOn(node, { filter: epoch, receive: () => {} }, signal);
    await sentinel.catchUpWithLeader();
    const reader = await this.#openOn(node, { filter: allState, headersOnly: true, receive: this.#receive }, signal);
    await reader.catchUpWithLeader();
    reader.close();
    return sentinel;
  }

  #openOn(node: string, options: TailOptions, signal: AbortSignal): Promise<Tail> {
    const wanted = new Set([node]);
    const accepts = (landedOn: string): boolean => wanted.delete(landedOn);
    const attempt = (hasPriority: boolean): Promise<Tail> =>
      Tail.open(this.#link, { ...options, accepts, hasPriority }, signal);
    return Promise.any(Array.from({ length: TRIES_AT_ONCE }, (_, index) => attempt(index === 0)));
  }
}
