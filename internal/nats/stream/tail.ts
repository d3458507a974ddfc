import { randomBytes } from "node:crypto";
import { AckPolicy, type ConsumerInfo, DeliverPolicy } from "@nats-io/jetstream";
import { nanos, TimeoutError } from "@nats-io/transport-node";
import { ContractBusError } from "../../../api/errors.ts";
import { childController, Wakeup } from "../../async/index.ts";
import { DamageError, unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { evictNewestSubscriber } from "./consumer-list.ts";
import type { Delivery } from "./delivery.ts";
import { readAhead } from "./pull.ts";
import { lastSequence } from "./stream.ts";

/** The server removes the consumer of a reader that has been away this long. */
const INACTIVE_MS = 30_000;
/** If messages are outstanding and none arrives for this long, they count as lost. */
const STALL_MS = 10_000;
const RECHECK_MS = 500;

export interface TailOptions {
  readonly filter: string;
  readonly headersOnly?: boolean;
  /** The first stream sequence to read. Use it only to notice writes, since resuming by sequence can skip deletions. */
  readonly from?: number;
  /** At the limit on consumers, evicts a subscriber to make room. A leader sets it, since all subscribers wait on its reads. */
  readonly hasPriority?: boolean;
  /** Called in stream order, with no gap. */
  receive(delivery: Delivery): void;
  /** Called with the node of a cluster that holds the consumer. If it returns false, `open` fails. */
  accepts?(node: string): boolean;
  /** Called when a request for the consumer's info times out. Unless it resolves with true, the reader ends. */
  keepsWaiting?(): Promise<boolean>;
}

/**
 * Reads the stream through a pull consumer of its own, and never repairs itself: after a gap, a lost consumer or a lost
 * connection, `signal` aborts and the owner opens a new Tail. The ordered consumer of nats.js is not used, since it
 * needs stream info, which shows every tenant's subjects.
 */
export class Tail {
  readonly #link: Link;
  readonly #ending: AbortController;
  /** Whoever knows the name can pull from the consumer. */
  readonly #name = randomBytes(16).toString("hex");
  readonly #progress = new Wakeup();
  readonly #options: TailOptions;
  #node: string | undefined;
  #received = 0;
  /** The stream sequence of the last message. */
  #position: number;
  #lag: { readonly position: number; readonly since: number } | undefined;
  #awaited = Number.POSITIVE_INFINITY;
  #seen = { received: -1, at: 0 };

  private constructor(link: Link, options: TailOptions, signal: AbortSignal) {
    this.#link = link;
    this.#options = options;
    this.#position = (options.from ?? 1) - 1;
    this.#ending = childController(signal);
    link.onConnectivity(() => this.#fail("the connection to NATS was lost"), this.signal);
  }

  static async open(link: Link, options: TailOptions, signal: AbortSignal): Promise<Tail> {
    const tail = new Tail(link, options, signal);
    await tail.#guarded(() => tail.#start());
    return tail;
  }

  /** Reads everything that is stored, once. */
  static async readAll(link: Link, options: TailOptions, signal: AbortSignal): Promise<void> {
    const tail = await Tail.open(link, options, signal);
    await tail.catchUpWithLeader();
    tail.close();
  }

  get signal(): AbortSignal {
    return this.#ending.signal;
  }

  /** The node of a cluster whose copy of the stream the consumer reads. */
  get node(): string | undefined {
    return this.#node;
  }

  /**
   * Resolves once the server reports nothing pending and all that it delivered has arrived, or `enough` returns true.
   * A message's own pending count is only a hint to ask again: it can reach 0 early.
   */
  catchUp(enough: () => boolean = () => false): Promise<void> {
    return this.#guarded(async () => {
      while (!enough()) {
        const { num_pending, delivered } = await this.#info();
        if (num_pending === 0) return this.#receiveUpTo(delivered.consumer_seq);
        this.#awaited = delivered.consumer_seq + num_pending;
        if (this.#received < this.#awaited) await this.#progress.wait(RECHECK_MS, this.signal);
      }
    });
  }

  /** Like `catchUp`, but also reaches the stream leader's last message. It needs the right to get messages, which tenants lack. */
  catchUpWithLeader(enough: () => boolean = () => false): Promise<void> {
    return this.#guarded(async () => {
      while (!enough()) {
        const last = this.#node !== undefined ? await lastSequence(this.#link, this.#options.filter) : 0;
        await this.catchUp(enough);
        if (enough() || this.hasReached(last)) return;
        await this.#progress.wait(RECHECK_MS, this.signal);
      }
    });
  }

  /**
   * On a cluster the consumer reads one replica, which reports nothing pending even while it lags. If the replica stays
   * behind, the reader ends, so that the next reader can be placed on another replica.
   */
  hasReached(last: number): boolean {
    if (this.#position >= last) this.#lag = undefined;
    else if (this.#lag?.position !== this.#position) this.#lag = { position: this.#position, since: performance.now() };
    else if (performance.now() - this.#lag.since > STALL_MS) this.#fail("the consumer's replica stays behind");
    return this.#lag === undefined;
  }

  /** Throws if the consumer is lost or stuck. */
  probe(): Promise<void> {
    return this.#guarded(async () => this.#receiveUpTo((await this.#info()).delivered.consumer_seq));
  }

  close(): void {
    this.#fail("the reader was closed");
  }

  async #start(): Promise<void> {
    const info = await this.#createWithRoom().catch((error: unknown) => {
      // A busy server may still create the consumer after the timeout.
      if (error instanceof TimeoutError) this.#release();
      throw error;
    });
    if (this.signal.aborted) this.#release();
    else this.signal.addEventListener("abort", () => this.#release());
    this.#node = info.cluster?.name ? (info.cluster.leader ?? "") : undefined;
    if (this.#options.accepts?.(this.#node ?? "") === false) this.#fail("the consumer is on another node");
    const refused = (refusal: Error): void => this.#ending.abort(refusal);
    readAhead(this.#link, info, { receive: (delivery) => this.#take(delivery), refused }, this.signal);
  }

  async #createWithRoom(): Promise<ConsumerInfo> {
    if (!this.#options.hasPriority) return this.#create();
    const info = await unless("too-many-consumers", this.#create());
    if (info) return info;
    await evictNewestSubscriber(this.#link);
    return this.#create();
  }

  async #create(): Promise<ConsumerInfo> {
    const { filter, headersOnly, from } = this.#options;
    const manager = await this.#link.manager;
    const { stream } = this.#link.subjects;
    const config = {
      name: this.#name,
      filter_subject: filter,
      ack_policy: AckPolicy.None,
      deliver_policy: from === undefined ? DeliverPolicy.All : DeliverPolicy.StartSequence,
      opt_start_seq: from,
      headers_only: headersOnly,
      mem_storage: true,
      num_replicas: 1,
    };
    // A stream with a shorter limit on idle consumers refuses this threshold, and the stream's limit then applies.
    const preferred = manager.consumers.add(stream, { ...config, inactive_threshold: nanos(INACTIVE_MS) });
    return (await unless("inactive-too-long", preferred)) ?? manager.consumers.add(stream, config);
  }

  /** Deletes the consumer without waiting for an answer, since a consumer that is left behind expires. */
  #release(): void {
    const { connected, connection, subjects } = this.#link;
    if (connected && !connection.isClosed())
      connection.publish(this.#link.api(`CONSUMER.DELETE.${subjects.stream}.${this.#name}`));
  }

  #take(delivery: Delivery): void {
    if (this.signal.aborted) return;
    if (delivery.number !== ++this.#received) {
      this.#fail("a message was lost on its way");
      return;
    }
    this.#position = delivery.sequence;
    try {
      this.#options.receive(delivery);
    } catch (error) {
      // If the error reached nats.js, it would stop all reading from the connection.
      this.#ending.abort(error);
    }
    if (delivery.pending === 0 || this.#received >= this.#awaited) this.#progress.fire();
  }

  async #info(): Promise<ConsumerInfo> {
    const received = this.#received;
    let info: ConsumerInfo;
    try {
      info = await (await this.#link.manager).consumers.info(this.#link.subjects.stream, this.#name);
    } catch (error) {
      if (!(error instanceof TimeoutError && (await this.#options.keepsWaiting?.()))) throw error;
      this.signal.throwIfAborted();
      this.#checkProgress(false);
      return this.#info();
    }
    if (info.delivered.consumer_seq < received) throw new ContractBusError("the consumer was reset");
    // The server has our pull and says that it has messages for it, yet sends none.
    const isStuck = info.num_waiting > 0 && info.delivered.consumer_seq === this.#received;
    this.#checkProgress(info.num_pending > 0 || info.delivered.consumer_seq > this.#received, isStuck);
    return info;
  }

  async #receiveUpTo(count: number): Promise<void> {
    this.#awaited = count;
    while (this.#received < count) {
      await this.#progress.wait(RECHECK_MS, this.signal);
      this.#checkProgress(this.#received < count);
    }
    this.#awaited = Number.POSITIVE_INFINITY;
  }

  #checkProgress(outstanding: boolean, isStuck = false): void {
    this.signal.throwIfAborted();
    const now = performance.now();
    if (!outstanding) this.#seen = { received: -1, at: now };
    else if (this.#seen.received !== this.#received) this.#seen = { received: this.#received, at: now };
    else if (now - this.#seen.at > STALL_MS) {
      if (isStuck) throw new DamageError("the stream counts messages that it cannot deliver");
      throw new ContractBusError("the consumer stopped delivering");
    }
  }

  async #guarded(work: () => Promise<void>): Promise<void> {
    try {
      this.signal.throwIfAborted();
      await work();
      this.signal.throwIfAborted();
    } catch (error) {
      this.#ending.abort(error);
      // The first cause counts: ending deletes the consumer, which makes a request that is under way fail too.
      throw this.signal.reason;
    }
  }

  #fail(cause: string): void {
    if (!this.signal.aborted) this.#ending.abort(new ContractBusError(cause));
  }
}
