import { eachInSlices } from "../../async/index.ts";
import type { StoredMessage } from "../integrity/ledger.ts";
import { countBelow, mergeRanges, type Range } from "../stream/ranges.ts";

const MAX_BYTES = 16 * 2 ** 20;
/** One consumer's ranges are sorted without yielding. */
const MAX_RANGES_PER_CONSUMER = 200_000;
const RANGE_BYTES = 16;
/** Covers the longest names of a workspace and a consumer. */
const CONSUMER_BYTES = 2_048;

interface Ranges {
  readonly firsts: number[];
  readonly lasts: number[];
}

interface Share {
  bytes: number;
  /** By consumer, the oldest first. */
  readonly consumers: Map<string, Ranges>;
}

/**
 * The gones that groups have finished with during one term. JetStream shows only the floor below which everything is
 * acknowledged, and one record that is being retried holds that floor back. When the store is full, the workspace that
 * holds the most loses its oldest consumer's receipts. A lost receipt only keeps a gone in the stream for longer.
 */
export class ReceiptStore {
  /** The consumers of the groups whose members have taken all that there is. */
  readonly atWork = new Set<string>();
  /** By the workspace in the consumer's filter. Those of globs are under `undefined`. */
  readonly #shares = new Map<string | undefined, Share>();
  readonly #maxBytes: number;
  #bytes = 0;

  constructor(maxBytes = MAX_BYTES) {
    this.#maxBytes = maxBytes;
  }

  get bytes(): number {
    return this.#bytes;
  }

  add(workspace: string | undefined, consumer: string, ranges: readonly Range[]): void {
    const held = this.#take(workspace, consumer);
    for (const [first, last] of ranges.slice(0, MAX_RANGES_PER_CONSUMER - held.firsts.length)) {
      held.firsts.push(first);
      held.lasts.push(last);
    }
    this.#put(workspace, consumer, held);
    while (this.#bytes > this.#maxBytes) this.#evict();
  }

  rangesOf(workspace: string | undefined, consumer: string): Iterable<Range> {
    const held = this.#shares.get(workspace)?.consumers.get(consumer);
    return held ? mergeRanges(held.firsts, held.lasts) : [];
  }

  /** Drops each range that covers none of these gones. */
  async prune(gones: Iterable<StoredMessage>, signal: AbortSignal): Promise<void> {
    if (this.#bytes === 0) return;
    const sequences = Float64Array.from([...gones], ({ sequence }) => sequence).sort();
    // A range past this may be of a gone that is stored while the pruning yields.
    const newest = sequences.at(-1) ?? 0;
    const held = [...this.#shares].flatMap(([workspace, { consumers }]) =>
      Array.from(consumers, ([key, { firsts }]) => ({ workspace, key, count: firsts.length })),
    );
    const pruneOne = ({ workspace, key, count }: (typeof held)[number]): void => {
      const { firsts, lasts } = this.#take(workspace, key);
      const kept: Ranges = { firsts: [], lasts: [] };
      for (const [first, last] of mergeRanges(firsts, lasts)) {
        const coversGone = countBelow(sequences, first) < countBelow(sequences, last + 1);
        if (!coversGone && !(last > newest && firsts.length > count)) continue;
        kept.firsts.push(first);
        kept.lasts.push(last);
      }
      this.#put(workspace, key, kept);
    };
    await eachInSlices(held, pruneOne, signal);
  }

  #evict(): void {
    let largest: { workspace: string | undefined; share: Share } | undefined;
    for (const [workspace, share] of this.#shares)
      if (share.bytes > (largest?.share.bytes ?? 0)) largest = { workspace, share };
    const [oldest = ""] = largest?.share.consumers.keys() ?? [];
    this.#take(largest?.workspace, oldest);
  }

  /** Removes a consumer's ranges, and returns them. */
  #take(workspace: string | undefined, key: string): Ranges {
    const share = this.#shares.get(workspace);
    const held = share?.consumers.get(key);
    if (!share || !held) return { firsts: [], lasts: [] };
    share.consumers.delete(key);
    if (share.consumers.size === 0) this.#shares.delete(workspace);
    share.bytes -= bytesOf(held);
    this.#bytes -= bytesOf(held);
    return held;
  }

  #put(workspace: string | undefined, key: string, held: Ranges): void {
    if (held.firsts.length === 0) return;
    const share = this.#shares.get(workspace) ?? { bytes: 0, consumers: new Map() };
    this.#shares.set(workspace, share);
    share.consumers.set(key, held);
    share.bytes += bytesOf(held);
    this.#bytes += bytesOf(held);
  }
}

function bytesOf({ firsts }: Ranges): number {
  return CONSUMER_BYTES + RANGE_BYTES * firsts.length;
}
