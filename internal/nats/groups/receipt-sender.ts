import type { ConsumerInfo } from "@nats-io/jetstream";
import { isGoneDigest, MESSAGE_HEADERS } from "../../../api/messages.ts";
import { MAX_RECEIPT_RANGES } from "../../../api/status.ts";
import { decodeToken, isWorkspaceName } from "../../../api/subjects.ts";
import { Glob } from "../../../api/workspaces.ts";
import { pause } from "../../async/index.ts";
import type { Selector } from "../../runtime/feed.ts";
import type { Link } from "../connection/link.ts";
import { headersOf } from "../connection/messages.ts";
import type { Delivery } from "../stream/delivery.ts";
import { mergeRanges } from "../stream/ranges.ts";
import { askLeader, type LeaderStatuses } from "../subscribe/status-feed.ts";

/** A member remembers this many gones, for this long, so that it can tell a new leader too. */
const MAX_GONES = 100_000;
const REMEMBER_MS = 900_000;
const REQUEST_INTERVAL_MS = 100;
/** A receipt takes less than this for each range, so that it fits the server's `max_payload`. */
const BYTES_PER_RANGE = 64;

interface Acknowledged {
  readonly consumer: string;
  readonly epoch: string;
  /** Undefined in a group of one workspace, which asks on that workspace's subject. */
  readonly source: string | undefined;
  readonly sequence: number;
  readonly at: number;
  /** The term of the leader that has been told. */
  term?: number;
}

/**
 * Tells leaders which gones this member has acknowledged. JetStream shows only the floor below which everything is
 * acknowledged, and one record that is being retried holds that floor back.
 */
export class ReceiptSender {
  readonly #link: Link;
  readonly #selector: Selector;
  #gones: Acknowledged[] = [];
  #isSending = false;

  constructor(link: Link, selector: Selector) {
    this.#link = link;
    this.#selector = selector;
  }

  /** Notes the delivery once it is acknowledged, if it is of a gone. `epoch` is that of the stream that it came from. */
  track(delivery: Delivery, consumer: string, epoch: string | undefined): void {
    const headers = headersOf(delivery.message);
    if (epoch === undefined || !headers || !isGoneDigest(headers.get(MESSAGE_HEADERS.digest))) return;
    const isGlob = this.#selector.workspace instanceof Glob;
    const source = isGlob ? decodeToken(headers.get(MESSAGE_HEADERS.source)) : undefined;
    // If the source's name were too long for a subject, the server would drop the connection.
    if (isGlob && !isWorkspaceName(source ?? "")) return;
    delivery.onAck = () => {
      if (this.#gones.length >= MAX_GONES) this.#gones.splice(0, MAX_GONES / 10);
      this.#gones.push({ consumer, epoch, source, sequence: delivery.sequence, at: performance.now() });
    };
  }

  /** Forgets the gones that the consumers' own floors vouch for, and marks those that a new leader has yet to be told of. */
  review(consumers: readonly ConsumerInfo[], leaders: LeaderStatuses): void {
    const floors = new Map(consumers.map(({ name, ack_floor }) => [name, ack_floor.stream_seq]));
    const since = performance.now() - REMEMBER_MS;
    this.#gones = this.#gones.filter(
      ({ consumer, sequence, at }) => at > since && sequence > (floors.get(consumer) ?? sequence),
    );
    for (const gone of this.#gones) if ((leaders.get(gone.source)?.term ?? 0) > (gone.term ?? 0)) gone.term = undefined;
  }

  /** Sends what no leader has been told, one request at a time. What gets no answer waits for the next call. */
  async send(signal: AbortSignal): Promise<void> {
    if (this.#isSending) return;
    this.#isSending = true;
    const silent = new Set<string | undefined>();
    for (const batch of this.#untold()) {
      if (signal.aborted) break;
      if (silent.has(batch[0].source)) continue;
      if (!(await this.#tell(batch))) silent.add(batch[0].source);
      await pause(REQUEST_INTERVAL_MS, signal);
    }
    this.#isSending = false;
  }

  /** Sends the rest at once, for a member that closes. */
  flush(): void {
    for (const batch of this.#untold()) void this.#tell(batch);
  }

  #untold(): Batch[] {
    const size = Math.min(MAX_RECEIPT_RANGES, this.#link.maxPayload / BYTES_PER_RANGE);
    const batches: Batch[] = [];
    const filling = new Map<string, Batch>();
    for (const gone of this.#gones) {
      if (gone.term !== undefined) continue;
      const key = [gone.consumer, gone.epoch, gone.source].join("\n");
      const batch = filling.get(key);
      if (batch && batch.length < size) batch.push(gone);
      else {
        const next: Batch = [gone];
        filling.set(key, next);
        batches.push(next);
      }
    }
    return batches;
  }

  async #tell(batch: Batch): Promise<boolean> {
    const [{ consumer, epoch, source }] = batch;
    const sequences = batch.map(({ sequence }) => sequence);
    const receipt = { consumer, epoch, ranges: [...mergeRanges(sequences, sequences)] };
    const leader = await askLeader(this.#link, this.#selector, source, { receipt }).catch(() => undefined);
    // A leader also says `repairing` of a request that it had no room for, and so has not read.
    const term = leader?.synced || leader?.reason !== "repairing" ? leader?.term : undefined;
    for (const gone of batch) gone.term = term;
    return term !== undefined;
  }
}

/** Gones of one consumer, epoch and source. */
type Batch = [Acknowledged, ...Acknowledged[]];
