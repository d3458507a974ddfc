import { sharedRun } from "../runtime/shared-run.ts";
import type { Metric, Telemetry } from "../runtime/telemetry.ts";
import { Audit, DistrustError } from "./audit.ts";
import type { Link } from "./link.ts";
import { ensureEpoch, ensureStream, type StorageSettings } from "./stream.ts";

const REPAIRS: Metric = {
  name: "contractbus_stream_repairs_total",
  help: "Times that the stream was found deleted, purged or rewound.",
};

/**
 * Makes a function that gives the process's audit, starting a new one if the last has ended.
 * One that ended in distrust has its epoch replaced first, which sends every subscriber into a replay.
 */
export function audits(
  link: Link,
  storage: StorageSettings,
  telemetry: Telemetry,
  signal: AbortSignal,
): () => Promise<Audit> {
  const countRepair = telemetry.counter(REPAIRS);
  let current: Audit | undefined;
  return sharedRun(async () => {
    if (current && !current.signal.aborted) return current;
    const { config, state } = await ensureStream(link, storage);
    const epoch = await ensureEpoch(link, current?.signal.reason instanceof DistrustError ? current.epoch : undefined);
    const limits = [link.connection.info?.max_payload ?? 2 ** 20, config.max_msg_size].filter((bytes) => bytes > 0);
    const audit = new Audit(
      link,
      { epoch, lastSequence: state.last_seq, maxMessageBytes: Math.min(...limits) },
      signal,
    );
    audit.signal.addEventListener("abort", () => {
      if (!(audit.signal.reason instanceof DistrustError)) return;
      countRepair();
      telemetry.log.warn({ cause: audit.signal.reason.message }, "the stream cannot be trusted; repairing it");
    });
    current = audit;
    return audit;
  });
}
