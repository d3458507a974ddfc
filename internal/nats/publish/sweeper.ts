import type { ConsumerInfo } from "@nats-io/jetstream";
import { millis } from "@nats-io/transport-node";
import pMap from "p-map";
import { ContractBusError } from "../../../api/errors.ts";
import { matchesFilter } from "../../../api/subjects.ts";
import { every, jitter } from "../../async/index.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import type { FailureLog, Metric, Telemetry } from "../../runtime/telemetry.ts";
import { unless } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { lapseGroup } from "../groups/keeper.ts";
import type { Audit } from "../integrity/audit.ts";
import type { Ledger, StoredMessage } from "../integrity/ledger.ts";
import { sweepMark } from "../integrity/removals.ts";
import { isGroup, listConsumers, UNANSWERED_ADVICE } from "../stream/consumer-list.ts";

const SWEPT: Metric = { name: "contractbus_swept_gones_total", help: "Gone messages removed from the stream." };

/** An absent subscriber loses its consumer long before this, so a subscriber that missed a gone is sure to replay. */
const MIN_AGE_MS = 300_000;
const SWEEP_EVERY_MS = 60_000;
const CONCURRENCY = 16;

interface SweepSettings {
  readonly minAgeMs?: number;
  readonly goneTtlMs: number;
  /** The epoch of the stream that the ledger describes. */
  readonly epoch: string;
}

interface Sweeping {
  readonly link: Link;
  readonly ledger: Ledger;
  readonly audit: Pick<Audit, "stream" | "reviewClaims" | "unclaimed">;
  readonly goneTtlMs: number;
  readonly failureLog: FailureLog;
}

/** Removes a source's old gone messages, and those that belong to no source, until `signal` aborts. */
export async function keepSweeping(
  { link, ledger, audit, goneTtlMs, failureLog }: Sweeping,
  telemetry: Telemetry,
  signal: AbortSignal,
): Promise<void> {
  const countSwept = telemetry.counter(SWEPT);
  const settings = { goneTtlMs, epoch: audit.stream.epoch };
  const sweepAll = async (): Promise<void> => {
    if (!link.connected) return;
    try {
      countSwept(await sweep(link, ledger, settings, signal));
      await audit.reviewClaims();
      countSwept(await sweep(link, audit.unclaimed, settings, signal));
      failureLog.clear();
    } catch (error) {
      if (!signal.aborted) failureLog.report(natsProblem(error));
    }
  };
  await every(() => jitter(Math.min(SWEEP_EVERY_MS, goneTtlMs / 4)), sweepAll, { signal, waitFirst: true });
}

/**
 * Removes each gone that is old enough and that every consumer has had, and each that has reached its time to live.
 * A plain subscriber that is still behind by then loses its consumer first, so that it replays, and a group is
 * marked as lapsed. Returns the number removed. It throws, and removes none, unless it can tell how far every consumer has read.
 */
export async function sweep(
  link: Link,
  ledger: Ledger,
  { goneTtlMs, epoch, minAgeMs = Math.min(MIN_AGE_MS, goneTtlMs) }: SweepSettings,
  signal: AbortSignal,
): Promise<number> {
  const now = Date.now();
  const old = [...ledger.gones].filter(({ storedAt }) => now - storedAt >= minAgeMs).map((stored) => ({ ...stored }));
  if (old.length === 0) return 0;
  const manager = await link.manager;
  const { consumers, unanswered } = await listConsumers(link);
  if (unanswered.length > 0) throw new ContractBusError(`no gone can be swept while ${UNANSWERED_ADVICE}`);
  const readersOf = byWorkspace(consumers);

  const evicted = new Set<ConsumerInfo>();
  const lapsed = new Set<ConsumerInfo>();
  const due = old.filter((gone) => {
    const subject = link.subjects.state(gone);
    const waiting = readersOf(subject).filter((consumer) => awaits(consumer, subject, gone.sequence));
    if (waiting.length > 0 && now - gone.storedAt < goneTtlMs) return false;
    for (const consumer of waiting) {
      if (!isGroup(consumer)) evicted.add(consumer);
      else if (misses(consumer, gone)) lapsed.add(consumer);
    }
    return true;
  });
  for (const { stream_name, name } of evicted) await unless("no-consumer", manager.consumers.delete(stream_name, name));
  for (const group of lapsed) await lapseGroup(link, group);
  await pMap(due, async (gone) => signal.aborted || remove(link, ledger, gone, epoch), { concurrency: CONCURRENCY });
  return due.length;
}

/** Makes a function that gives the consumers of a subject's workspace, and those of all workspaces. */
function byWorkspace(consumers: readonly ConsumerInfo[]): (subject: string) => ConsumerInfo[] {
  const workspaceOf = (subject = ""): string => subject.split(".")[2]?.replace(">", "*") ?? "*";
  const readers = new MultiMap<string, ConsumerInfo>();
  for (const consumer of consumers) readers.add(workspaceOf(consumer.config.filter_subject), consumer);
  return (subject) => [...readers.get(workspaceOf(subject)), ...readers.get("*")];
}

/**
 * Whether removing the gone would make the group miss a deletion. One record that is retried for ever holds the
 * acknowledgement floor back, so the floor cannot tell. A delivered gone counts as handled if the group has members at
 * work and there was time to pass it on from a dead member. A group that is newer than the gone never knew the record.
 */
function misses(
  { config, created, delivered, num_waiting }: ConsumerInfo,
  { sequence, storedAt }: StoredMessage,
): boolean {
  const hadTime = Date.now() - storedAt > 2 * millis(config.ack_wait ?? 0);
  const wasHad = delivered.stream_seq >= sequence && num_waiting > 0 && hadTime;
  return Date.parse(created) < storedAt && !wasHad;
}

/** The count of pending messages is not used, since it is 0 on a replica that lags. */
function awaits(consumer: ConsumerInfo, subject: string, sequence: number): boolean {
  const { stream_seq: reached } = consumer.num_ack_pending > 0 ? consumer.ack_floor : consumer.delivered;
  return reached < sequence && matchesFilter(subject, consumer.config.filter_subject || ">");
}

/** Removes by sequence, so that a newer record is safe. The gone leaves the ledger first, or a recount would miss it. */
async function remove(link: Link, ledger: Ledger, gone: StoredMessage, epoch: string): Promise<void> {
  const stored = ledger.find(gone);
  if (stored?.sequence !== gone.sequence) return;
  ledger.remove(stored);
  // If the request is held up and lands on another stream, its mark makes the leaders of that stream recount.
  const body = { seq: gone.sequence, no_erase: true };
  await unless("no-message", link.call(`STREAM.MSG.DELETE.${link.subjects.stream}`, body, sweepMark(epoch)));
}
