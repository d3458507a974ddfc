import { AckPolicy, type ConsumerInfo } from "@nats-io/jetstream";
import { headers, millis } from "@nats-io/transport-node";
import PQueue from "p-queue";
import { z } from "zod";
import { ContractBusError } from "../../api/errors.ts";
import { matchesFilter } from "../../api/subjects.ts";
import { jitter, pause } from "../runtime/backoff.ts";
import { type Metric, type Telemetry, Trouble } from "../runtime/telemetry.ts";
import { SWEEP_HEADER } from "./audit.ts";
import { lapseGroup, listConsumers } from "./group-admin.ts";
import { isJetStreamCode, unless } from "./jetstream-errors.ts";
import type { Copy, Ledger } from "./ledger.ts";
import { API_TIMEOUT_MS, type Link, natsProblem } from "./link.ts";

const SWEPT: Metric = { name: "contractbus_swept_gones_total", help: "Gone messages removed from the stream." };

/** Far longer than an absent subscriber's consumer lives, so that one who missed a gone is sure to replay. */
export const MIN_AGE_MS = 300_000;
const SWEEP_EVERY_MS = 60_000;
const CONCURRENCY = 16;

const deleteReplySchema = z.object({
  error: z.object({ err_code: z.number().optional(), description: z.string() }).optional(),
});

interface SweepSettings {
  readonly minAgeMs: number;
  readonly goneTtlMs: number;
  /** Of the stream that the ledger describes. */
  readonly epoch: string;
}

/** Removes a source's old gone messages, until `signal` aborts. */
export async function keepSweeping(
  link: Link,
  ledger: Ledger,
  { goneTtlMs, epoch }: Omit<SweepSettings, "minAgeMs">,
  telemetry: Telemetry,
  signal: AbortSignal,
): Promise<void> {
  const countSwept = telemetry.counter(SWEPT);
  const trouble = new Trouble(telemetry.log, "sweeping gone messages");
  while (!signal.aborted) {
    await pause(jitter(Math.min(SWEEP_EVERY_MS, goneTtlMs / 4)), signal);
    if (signal.aborted || !link.connected) continue;
    try {
      countSwept(await sweep(link, ledger, { minAgeMs: Math.min(MIN_AGE_MS, goneTtlMs), goneTtlMs, epoch }, signal));
      trouble.clear();
    } catch (error) {
      if (!signal.aborted) trouble.report(natsProblem(error));
    }
  }
}

/**
 * Removes each gone that is old enough and that every consumer has had, and each that has reached its time to live.
 * A plain subscriber that is still behind by then loses its consumer first, so that it replays, and a group is
 * marked as lapsed. Returns how many.
 */
export async function sweep(
  link: Link,
  ledger: Ledger,
  { minAgeMs, goneTtlMs, epoch }: SweepSettings,
  signal: AbortSignal,
): Promise<number> {
  const now = Date.now();
  const old = [...ledger.gones].filter(({ storedAt }) => now - storedAt >= minAgeMs).map((copy) => ({ ...copy }));
  if (old.length === 0) return 0;
  const manager = await link.manager;
  const behind = (await listConsumers(link)).filter((info) => info.num_pending + info.num_ack_pending > 0);

  const evicted = new Set<ConsumerInfo>();
  const lapsed = new Set<ConsumerInfo>();
  const due = old.filter((gone) => {
    const waiting = behind.filter((consumer) => awaits(consumer, link.subjects.state(gone), gone.sequence));
    if (waiting.length > 0 && now - gone.storedAt < goneTtlMs) return false;
    for (const consumer of waiting) {
      if (!isGroup(consumer)) evicted.add(consumer);
      else if (misses(consumer, gone)) lapsed.add(consumer);
    }
    return true;
  });
  for (const { stream_name, name } of evicted) await unless("no-consumer", manager.consumers.delete(stream_name, name));
  for (const group of lapsed) await lapseGroup(link, group);
  const pool = new PQueue({ concurrency: CONCURRENCY });
  await pool.addAll(due.map((gone) => async () => signal.aborted || remove(link, ledger, gone, epoch)));
  return due.length;
}

function isGroup({ config }: ConsumerInfo): boolean {
  return config.ack_policy !== AckPolicy.None;
}

/**
 * One record that is retried for ever holds a group's acknowledgement floor back, so a gone above it that went to a
 * group with members at work counts as had, once it has had time to pass from a dead member to another. A group that
 * is newer than the gone never knew the record.
 */
function misses({ config, created, delivered, num_waiting }: ConsumerInfo, { sequence, storedAt }: Copy): boolean {
  const hadTime = Date.now() - storedAt > 2 * millis(config.ack_wait ?? 0);
  const wasHad = delivered.stream_seq >= sequence && num_waiting > 0 && hadTime;
  return Date.parse(created) < storedAt && !wasHad;
}

function awaits(consumer: ConsumerInfo, subject: string, sequence: number): boolean {
  const { stream_seq: reached } = isGroup(consumer) ? consumer.ack_floor : consumer.delivered;
  return reached < sequence && matchesFilter(subject, consumer.config.filter_subject ?? ">");
}

/** By sequence, so that a record stored since is safe. It leaves the ledger first, so that no recount misses it. */
async function remove(link: Link, ledger: Ledger, gone: Copy, epoch: string): Promise<void> {
  const copy = ledger.find(gone);
  if (copy?.sequence !== gone.sequence) return;
  ledger.remove(copy);
  await deleteMessage(link, gone.sequence, epoch);
}

/** Succeeds if the message is not there. If it is held up and lands on another stream, the leaders there recount. */
async function deleteMessage(link: Link, sequence: number, epoch: string): Promise<void> {
  const marked = headers();
  marked.set(SWEEP_HEADER, epoch);
  const reply = await link.connection.request(
    `$JS.API.STREAM.MSG.DELETE.${link.subjects.stream}`,
    JSON.stringify({ seq: sequence, no_erase: true }),
    { headers: marked, timeout: API_TIMEOUT_MS },
  );
  const { error } = deleteReplySchema.parse(reply.json());
  if (error && !isJetStreamCode(error.err_code, "no-message")) throw new ContractBusError(error.description);
}
