import type { ReconcileQueue } from "../../runtime/reconcile-queue.ts";
import type { Metric, Telemetry } from "../../runtime/telemetry.ts";

const PUBLISHES: Metric = { name: "contractbus_publishes_total", help: "Writes to the stream, by result." };
const RETRIES: Metric = {
  name: "contractbus_publish_retries_total",
  help: "Records put back in the queue after a failure.",
};
const OVERWRITES: Metric = {
  name: "contractbus_foreign_writes_total",
  help: "Messages of other writers that were replaced.",
};
const TRUNCATED: Metric = { name: "contractbus_truncated_records_total", help: "Records too large to go out whole." };
const LATENCY: Metric = { name: "contractbus_publish_latency_seconds", help: "From a change to its acknowledgement." };
const DEPTH: Metric = { name: "contractbus_queue_depth", help: "Records waiting to be published." };
const AGE: Metric = { name: "contractbus_queue_age_seconds", help: "How long the oldest of them has waited." };

export class PublisherMetrics {
  readonly truncated: () => void;
  readonly #queue: ReconcileQueue;
  readonly #results: Record<"stored" | "conflict" | "failed", () => void>;
  readonly #retried: () => void;
  readonly #overwrote: () => void;
  readonly #took: (seconds: number) => void;

  constructor(telemetry: Telemetry, queue: ReconcileQueue, signal: AbortSignal) {
    const result = (result: string): (() => void) => telemetry.counter(PUBLISHES, { result });
    this.truncated = telemetry.counter(TRUNCATED);
    this.#queue = queue;
    this.#results = { stored: result("stored"), conflict: result("conflict"), failed: result("failed") };
    this.#retried = telemetry.counter(RETRIES);
    this.#overwrote = telemetry.counter(OVERWRITES);
    this.#took = telemetry.histogram(LATENCY);
    telemetry.gauge(DEPTH, () => queue.size, signal);
    telemetry.gauge(AGE, () => queue.oldestWaitMs / 1_000, signal);
  }

  stored(key: string, isRepair: boolean): void {
    this.#results.stored();
    if (isRepair) this.#overwrote();
    const readyAt = this.#queue.readyAt(key);
    if (readyAt !== undefined) this.#took((performance.now() - readyAt) / 1_000);
  }

  failed(isConflict: boolean): void {
    this.#results[isConflict ? "conflict" : "failed"]();
    this.#retried();
  }
}
