import { settledWithin } from "../../../internal/async/index.ts";
import type { Logger } from "../../../internal/runtime/telemetry.ts";
import { tracingPlan } from "./variables.ts";

/** With the drain before it, this stays inside the 30 s that Kubernetes allows by default. */
const FLUSH_LIMIT_MS = 5_000;

/**
 * Exports this process's spans if the OTEL_* variables ask for that, and returns a function that flushes them. Wrong
 * variables stop no process, since a platform may set them in every pod.
 */
export async function startTracing(
  service: string,
  version: string | undefined,
  log: Logger,
): Promise<() => Promise<void>> {
  const { protocol, problem, ignored } = tracingPlan(process.env);
  if (problem) log.error({ cause: problem }, "exporting no spans");
  if (ignored.length > 0) {
    const why = protocol
      ? "these variables are not supported"
      : "these have no effect without OTEL_EXPORTER_OTLP_ENDPOINT";
    log.warn({ variables: ignored }, why);
  }
  if (!protocol) return async () => {};
  const { exportSpans } = await import("./sdk.ts");
  const shutDown = await exportSpans(protocol, { "service.name": service, "service.version": version }, log);
  return async () => {
    if (!(await settledWithin(FLUSH_LIMIT_MS, shutDown()))) log.warn({}, "gave up waiting to export the last spans");
  };
}
