import type { ConsumerInfo } from "@nats-io/jetstream";
import pMap from "p-map";
import { ContractBusError } from "../../../api/errors.ts";
import { eachInSlices, every, jitter, TimeSlice } from "../../async/index.ts";
import type { FailureLog, Metric, Telemetry } from "../../runtime/telemetry.ts";
import { unless } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { lapseGroup, metadataOf } from "../groups/metadata.ts";
import type { Audit } from "../integrity/audit.ts";
import type { Ledger, StoredMessage } from "../integrity/ledger.ts";
import { removeMessage } from "../integrity/removals.ts";
import { listConsumers, UNANSWERED_ADVICE, workspaceOf } from "../stream/consumer-list.ts";
import type { Range } from "../stream/ranges.ts";
import type { ReceiptStore } from "./receipt-store.ts";
import { planSweep } from "./sweep-plan.ts";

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
  readonly receipts?: ReceiptStore;
  /** The source of the ledger's messages. Other sources' consumers skip those, so they are not waited for. */
  readonly source?: string;
  /** Nothing is removed while this is false. */
  readonly isLeading?: () => boolean;
}

interface Sweeping {
  readonly link: Link;
  readonly ledger: Ledger;
  readonly receipts: ReceiptStore;
  readonly source: string;
  readonly audit: Pick<Audit, "stream" | "reviewClaims" | "unclaimed">;
  readonly goneTtlMs: number;
  readonly isLeading: () => boolean;
  readonly failureLog: FailureLog;
}

/** Removes a source's old gone messages, and those that belong to no source, until `signal` aborts. */
export async function keepSweeping(
  { link, ledger, receipts, source, audit, goneTtlMs, isLeading, failureLog }: Sweeping,
  telemetry: Telemetry,
  signal: AbortSignal,
): Promise<void> {
  const countSwept = telemetry.counter(SWEPT);
  const settings = { goneTtlMs, isLeading, epoch: audit.stream.epoch };
  const sweepAll = async (): Promise<void> => {
    if (!link.connected) return;
    try {
      await receipts.prune(ledger.gones, signal);
      countSwept(await sweep(link, ledger, { ...settings, receipts, source }, signal));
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
  { goneTtlMs, epoch, receipts, source, isLeading, minAgeMs = Math.min(MIN_AGE_MS, goneTtlMs / 2) }: SweepSettings,
  signal: AbortSignal,
): Promise<number> {
  const now = Date.now();
  const old: StoredMessage[] = [];
  await eachInSlices([...ledger.gones], (stored) => {
    // A record may have taken the gone's place while the loop yielded.
    if (now - stored.storedAt >= minAgeMs && ledger.gones.has(stored)) old.push({ ...stored });
  });
  if (old.length === 0) return 0;
  const manager = await link.manager;
  const { consumers: all, unanswered } = await listConsumers(link);
  if (unanswered.length > 0) throw new ContractBusError(`no gone can be swept while ${UNANSWERED_ADVICE}`);
  const consumers: ConsumerInfo[] = [];
  await eachInSlices(all, (info) => {
    if (source === undefined || (metadataOf(info)?.source ?? source) === source) consumers.push(info);
  });
  const receiptsOf = (group: ConsumerInfo): Iterable<Range> =>
    receipts?.rangesOf(workspaceOf(link, group), group.name) ?? [];
  const isAtWork = ({ num_waiting, name }: ConsumerInfo): boolean => num_waiting > 0 || !!receipts?.atWork.has(name);
  const facts = { subjects: link.subjects, gones: old, consumers, receiptsOf, isAtWork, expiredAt: now - goneTtlMs };
  const { due, evicted, lapsed } = await planSweep(facts);
  const mayRemove = (): boolean => !signal.aborted && isLeading?.() !== false;
  if (!mayRemove()) return 0;

  for (const { stream_name, name } of evicted)
    if (mayRemove()) await unless("no-consumer", manager.consumers.delete(stream_name, name));
  for (const group of lapsed) if (mayRemove()) await lapseGroup(link, group);
  const slice = new TimeSlice();
  let swept = 0;
  const removeOne = async (gone: StoredMessage): Promise<void> => {
    if (slice.isOver) await slice.next();
    if (!mayRemove()) return;
    await remove(link, ledger, gone, epoch);
    swept++;
  };
  await pMap(due, removeOne, { concurrency: CONCURRENCY });
  return swept;
}

/** Removes by sequence, so that a newer record is safe. The gone leaves the ledger first, or a recount would miss it. */
async function remove(link: Link, ledger: Ledger, gone: StoredMessage, epoch: string): Promise<void> {
  const stored = ledger.find(gone);
  if (stored?.sequence !== gone.sequence) return;
  ledger.remove(stored);
  await removeMessage(link, gone.sequence, epoch);
}
