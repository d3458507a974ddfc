// Decides which gones a sweep removes, and which consumers that leaves behind. No I/O.
import type { ConsumerInfo } from "@nats-io/jetstream";
import { millis } from "@nats-io/transport-node";
import type { Subjects } from "../../../api/subjects.ts";
import { eachInSlices } from "../../async/index.ts";
import type { StoredMessage } from "../integrity/ledger.ts";
import { isGroup } from "../stream/consumer-list.ts";
import { FilterIndex } from "../stream/filter-index.ts";
import { countBelow, type Range } from "../stream/ranges.ts";

interface Facts {
  readonly subjects: Subjects;
  /** The gones that are old enough to be swept. */
  readonly gones: readonly StoredMessage[];
  readonly consumers: readonly ConsumerInfo[];
  /** The gones that this leader has acknowledged for a group, in rising order. */
  receiptsOf(group: ConsumerInfo): Iterable<Range>;
  /** Whether the group has members that would take a record. */
  isAtWork(group: ConsumerInfo): boolean;
  /** A gone that was stored by this time has reached its time to live. */
  readonly expiredAt: number;
}

export interface SweepPlan {
  readonly due: StoredMessage[];
  /** Plain subscribers that have yet to read a gone that is due. */
  readonly evicted: ConsumerInfo[];
  /** Groups that would miss a deletion. */
  readonly lapsed: ConsumerInfo[];
}

/** The consumers of one filter, and the gones that it matches, in the order of their sequences. */
interface Filter {
  readonly consumers: ConsumerInfo[];
  readonly gones: StoredMessage[];
  readonly sequences: number[];
  /** The sequences of those gones that have expired. */
  readonly expired: number[];
  /** For each of the expired, the latest time at which it or one before it was stored. */
  readonly storedBy: number[];
  /** For each gone, by how many the consumers that await it outnumber those that await the gone before. */
  readonly steps: number[];
}

/** Takes time in proportion to the sum of the gones, the consumers and the receipts, and yields. */
export async function planSweep({
  subjects,
  gones,
  consumers,
  receiptsOf,
  isAtWork,
  expiredAt,
}: Facts): Promise<SweepPlan> {
  const index = new FilterIndex<Filter>();
  await eachInSlices(consumers, (consumer) => {
    const empty = { consumers: [], gones: [], sequences: [], expired: [], storedBy: [], steps: [] };
    index.ensure(consumer.config.filter_subject || ">", empty).consumers.push(consumer);
  });

  const matched = new Set<Filter>();
  // A ledger's gones are nearly in this order already, so the sort is brief.
  const inOrder = gones.toSorted((a, b) => a.sequence - b.sequence);
  await eachInSlices(inOrder, (gone) => {
    for (const filter of index.matching(subjects.state(gone))) {
      matched.add(filter);
      filter.gones.push(gone);
      filter.sequences.push(gone.sequence);
      filter.steps.push(0);
      if (gone.storedAt > expiredAt) continue;
      filter.expired.push(gone.sequence);
      filter.storedBy.push(Math.max(gone.storedAt, filter.storedBy.at(-1) ?? 0));
    }
  });

  const plan: SweepPlan = { due: [], evicted: [], lapsed: [] };
  await eachInSlices(flatten(matched, "consumers"), ([filter, consumer]) => {
    const lost = markAwaited(filter, awaitedBy(consumer, isGroup(consumer) ? receiptsOf(consumer) : []));
    if (lost && !isGroup(consumer)) plan.evicted.push(consumer);
    else if (lost && misses(consumer, lost, isAtWork(consumer))) plan.lapsed.push(consumer);
  });

  const awaited = new Set<StoredMessage>();
  let waiting = 0;
  await eachInSlices(flatten(matched, "gones"), ([{ steps }, gone, position]) => {
    waiting = (position === 0 ? 0 : waiting) + (steps[position] ?? 0);
    if (waiting > 0) awaited.add(gone);
  });
  await eachInSlices(inOrder, (gone) => {
    if (gone.storedAt <= expiredAt || !awaited.has(gone)) plan.due.push(gone);
  });
  return plan;
}

function* flatten<Key extends "consumers" | "gones">(
  filters: Iterable<Filter>,
  key: Key,
): Iterable<[Filter, Filter[Key][number], position: number]> {
  for (const filter of filters) for (const [position, item] of filter[key].entries()) yield [filter, item, position];
}

/** The sequences that the consumer may not have had. Its count of pending messages is 0 on a replica that lags. */
function* awaitedBy(consumer: ConsumerInfo, receipts: Iterable<Range>): Iterable<Range> {
  let { stream_seq: reached } = consumer.num_ack_pending > 0 ? consumer.ack_floor : consumer.delivered;
  for (const [first, last] of receipts) {
    if (first > reached + 1) yield [reached + 1, first - 1];
    reached = Math.max(reached, last);
  }
  yield [reached + 1, Number.POSITIVE_INFINITY];
}

type Expired = Pick<StoredMessage, "sequence" | "storedAt">;

/** Returns the last expired gone in the ranges. A group that does not miss that one misses no earlier one. */
function markAwaited({ sequences, steps, expired, storedBy }: Filter, ranges: Iterable<Range>): Expired | undefined {
  let lost: Expired | undefined;
  for (const [first, last] of ranges) {
    const [start, end] = [countBelow(sequences, first), countBelow(sequences, last + 1)];
    if (start === end) continue;
    steps[start] = (steps[start] ?? 0) + 1;
    if (end < steps.length) steps[end] = (steps[end] ?? 0) - 1;
    const position = countBelow(expired, last + 1) - 1;
    const sequence = expired[position];
    if (sequence !== undefined && sequence >= first) lost = { sequence, storedAt: storedBy[position] ?? 0 };
  }
  return lost;
}

/**
 * Whether removing a gone that has no receipt would make the group miss a deletion. One record that is retried for ever
 * holds the acknowledgement floor back, so the floor cannot tell. A delivered gone counts as handled if the group has
 * members at work and there was time to pass it on from a dead member. A group that is newer than the gone never knew
 * the record.
 */
function misses(
  { config, created, delivered }: ConsumerInfo,
  { sequence, storedAt }: Expired,
  isAtWork: boolean,
): boolean {
  const hadTime = Date.now() - storedAt > 2 * millis(config.ack_wait ?? 0);
  const wasHad = delivered.stream_seq >= sequence && isAtWork && hadTime;
  return Date.parse(created) < storedAt && !wasHad;
}
