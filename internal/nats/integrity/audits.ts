import type { StreamInfo } from "@nats-io/jetstream";
import { backoffMs, SERVER_BACKOFF } from "../../async/backoff.ts";
import { sharedRun } from "../../async/shared-run.ts";
import { pause } from "../../async/timers.ts";
import type { Metric, Telemetry } from "../../runtime/telemetry.ts";
import { DamageError, isJetStreamError } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import {
  consumerLimit,
  ensureEpoch,
  ensureStream,
  findStream,
  readEpoch,
  type StorageSettings,
  unappliedSettings,
} from "../stream/stream.ts";
import { Audit, DistrustError } from "./audit.ts";
import { Escalation } from "./escalation.ts";
import { overhear, REMOVAL_LAG_MS } from "./removals.ts";

const REPAIRS: Metric = {
  name: "contractbus_stream_repairs_total",
  help: "Times that the stream was found deleted, purged or rewound.",
};

/**
 * Makes a function that gives the process's audit, starting a new one if the last has ended.
 * An epoch that cannot be trusted is replaced, which sends every subscriber into a replay. The process that finds that
 * out does it whether it leads or not, since the next leader sees only what is left.
 */
export function audits(
  link: Link,
  storage: StorageSettings,
  telemetry: Telemetry,
  signal: AbortSignal,
): () => Promise<Audit> {
  const countRepair = telemetry.counter(REPAIRS);
  const escalation = new Escalation(link);
  let current: Audit | undefined;
  let reviewed: Audit | undefined;
  const report = (cause: string): void => {
    countRepair();
    telemetry.log.warn({ cause }, "the stream cannot be trusted; repairing it");
  };
  /** An outage longer than the lease ends the audit before it can see what the stream came back as. */
  const review = sharedRun(async () => {
    const ended = current?.signal.aborted ? current : undefined;
    if (!ended || ended === reviewed) return;
    const isDistrusted = ended.signal.reason instanceof DistrustError;
    const info = await findStream(link);
    const isSame = info !== undefined && (await readEpoch(link))?.epoch === ended.epoch;
    const isRewound = isSame && info.state.last_seq < ended.writer.highest;
    if (isSame && (isDistrusted || isRewound)) await ensureEpoch(link, ended.epoch);
    if (isRewound && !isDistrusted) report("the stream was rewound");
    if (!isSame || isDistrusted || isRewound) reviewed = ended;
  });
  link.onConnectivity((connected) => connected && void persist(review, signal), signal);
  replaceEpochAfterRemovals(link, signal);

  const prepare = async (): Promise<StreamInfo & { epoch: string }> => {
    await review();
    const stream = await ensureStream(link, storage);
    const epoch = await ensureEpoch(link);
    // Read after the epoch's write, which the audit would otherwise need a consumer to account for.
    return { ...((await findStream(link)) ?? stream), epoch };
  };

  return sharedRun(async () => {
    if (current && !current.signal.aborted) return current;
    await escalation.repair();
    const { config, state, epoch } = await prepare().catch((error: unknown) => {
      if (error instanceof DamageError) escalation.noteDamage(error.message);
      throw error;
    });
    if (!current)
      for (const cause of unappliedSettings(config, storage)) link.log.warn({ cause }, "a setting has no effect");
    const limits = [link.connection.info?.max_payload ?? 2 ** 20, config.max_msg_size].filter((bytes) => bytes > 0);
    const audit = new Audit(
      link,
      {
        epoch,
        lastSequence: state.last_seq,
        isReplicated: config.num_replicas > 1,
        maxMessageBytes: Math.min(...limits),
        maxConsumers: await consumerLimit(link, config),
      },
      signal,
    );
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

/** What is removed may belong to a source that has no leader just now, and whose next would never miss it. */
function replaceEpochAfterRemovals(link: Link, signal: AbortSignal): void {
  const replace = sharedRun(async () => {
    const stored = await readEpoch(link);
    await pause(REMOVAL_LAG_MS, signal);
    if (stored && !signal.aborted) await ensureEpoch(link, stored.epoch);
  });
  overhear(link, ["PURGE", "MSG.DELETE"], signal, (mark) => {
    if (mark === undefined) void persist(replace, signal);
  });
}

/** Tries until it works, or until there is no epoch to replace, or the next term's repair has to do it. */
async function persist(work: () => Promise<void>, signal: AbortSignal): Promise<void> {
  for (let attempt = 1; !signal.aborted; attempt++) {
    try {
      return await work();
    } catch (error) {
      if (isJetStreamError(error, "no-stream") || error instanceof DamageError) return;
      await pause(backoffMs(SERVER_BACKOFF, attempt), signal);
    }
  }
}
