import type { StreamInfo } from "@nats-io/jetstream";
import { pause, retry, sharedRun } from "../../async/index.ts";
import type { Metric, Telemetry } from "../../runtime/telemetry.ts";
import { DamageError, isJetStreamError } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import {
  consumerLimit,
  DELETION_MS,
  ensureEpoch,
  ensureStream,
  findStream,
  readEpoch,
  type StorageSettings,
  unappliedSettings,
} from "../stream/stream.ts";
import { Audit, DistrustError } from "./audit.ts";
import { Escalation } from "./escalation.ts";
import { overhearRemovals, REMOVAL_LAG_MS, type Removal } from "./removals.ts";

const REPAIRS: Metric = {
  name: "contractbus_stream_repairs_total",
  help: "Times that the stream was found deleted, purged or rewound.",
};

const MAX_RETIRED_EPOCHS = 1_000;

/**
 * Returns a function that gives the process's audit, and starts a new audit if the last has ended.
 * It also replaces an epoch that cannot be trusted, which sends every subscriber into a replay. A process that finds
 * the cause does that even if it does not lead, since the next leader sees only what is left in the stream.
 */
export function superviseAudits(
  link: Link,
  storage: StorageSettings,
  telemetry: Telemetry,
  signal: AbortSignal,
): () => Promise<Audit> {
  const countRepair = telemetry.counter(REPAIRS);
  const escalation = new Escalation(link);
  let current: Audit | undefined;
  /** A restore can bring one of these back, and its sequences would then stand for two different messages. */
  let retired: readonly string[] = [];
  const retire = (epoch: string): void => {
    if (!retired.includes(epoch)) retired = [epoch, ...retired].slice(0, MAX_RETIRED_EPOCHS);
  };
  const report = (cause: string): void => {
    countRepair();
    telemetry.log.warn({ cause }, "the stream cannot be trusted; repairing it");
  };
  /** An outage that outlasts the lease ends the audit, so what the stream came back as is checked here. */
  const review = sharedRun(async () => {
    const ended = current?.signal.aborted ? current : undefined;
    if (!ended) return;
    const isDistrusted = ended.signal.reason instanceof DistrustError;
    const info = await findStream(link);
    const stored = info && (await readEpoch(link))?.epoch;
    const isIntact = stored === ended.stream.epoch && (info?.state.last_seq ?? 0) >= ended.sequences.highest;
    if (isDistrusted || !isIntact) retire(ended.stream.epoch);
    if (stored === undefined || !retired.includes(stored)) return;
    await ensureEpoch(link, retired);
    if (!isDistrusted) report("the stream was rewound");
  });
  link.onConnectivity((connected) => connected && void persist(review, signal), signal);

  async function replaceEpochNow(): Promise<void> {
    const stored = await readEpoch(link);
    await pause(REMOVAL_LAG_MS, signal);
    if (!stored || signal.aborted) return;
    retire(stored.epoch);
    await ensureEpoch(link, retired);
  }
  const replaceEpoch = sharedRun(() => persist(replaceEpochNow, signal));
  const recount = sharedRun(async () => current?.recount(REMOVAL_LAG_MS));
  const onRemoval = ({ mark, replacesStream }: Removal): void => {
    if (current && mark !== current.stream.epoch) {
      current.expectLoss();
      void recount();
    }
    // The messages may belong to a source that has no leader just now, whose next leader would never miss them.
    if (mark === undefined && !replacesStream) void replaceEpoch();
  };
  let isOverhearing = overhearRemovals(link, signal, onRemoval);

  const prepare = async (): Promise<StreamInfo & { epoch: string }> => {
    await review();
    if (!(await findStream(link))) await pause(DELETION_MS, signal);
    const stream = await ensureStream(link, storage);
    const epoch = await ensureEpoch(link, retired);
    // The stream is read again, or the audit would need a consumer to account for the epoch's write.
    return { ...((await findStream(link)) ?? stream), epoch };
  };

  return sharedRun(async () => {
    if (current && !current.signal.aborted) return current;
    if (!isOverhearing) isOverhearing = overhearRemovals(link, signal, onRemoval);
    await escalation.repair();
    const { config, state, epoch } = await prepare().catch((error: unknown) => {
      if (error instanceof DamageError) escalation.noteDamage(error.message);
      throw error;
    });
    if (!current)
      for (const cause of unappliedSettings(config, storage)) link.log.warn({ cause }, "a setting has no effect");
    const limits = [link.maxPayload, config.max_msg_size].filter((bytes) => bytes > 0);
    const [maxMessageBytes, maxConsumers] = [Math.min(...limits), await consumerLimit(link, config)];
    const facts = { epoch, lastSequence: state.last_seq, isReplicated: config.num_replicas > 1 };
    const audit = new Audit(link, { ...facts, maxMessageBytes, maxConsumers }, signal);
    audit.signal.addEventListener("abort", () => {
      if (!(audit.signal.reason instanceof DistrustError)) return;
      const { message, cause } = audit.signal.reason;
      report(message);
      if (cause instanceof DamageError) escalation.noteDamage(message);
      void persist(review, signal);
    });
    current = audit;
    return audit;
  });
}

/** Retries `work`, except where the stream is missing or damaged. The next term's repair sees to those. */
async function persist(work: () => Promise<void>, signal: AbortSignal): Promise<void> {
  const onFailure = (error: unknown): void => {
    if (isJetStreamError(error, "no-stream") || error instanceof DamageError) throw error;
  };
  await retry(work, { signal, onFailure }).catch(() => {});
}
