import { Counter, Gauge, Histogram, Registry } from "prom-client";
import { addUntil } from "../../internal/async/index.ts";
import type { Labels, Meter, Metric, Sample } from "../../internal/runtime/telemetry.ts";

const BUCKETS_SECONDS = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

interface Collected {
  readonly metric: Metric;
  readonly type: "gauge" | "counter";
  readonly readers: Set<() => Iterable<Sample>>;
}

/** One bus's metrics, apart from any other's in the process. Counting costs one addition. */
export class PrometheusMeter implements Meter {
  readonly #collected = new Map<string, Collected>();
  readonly #counters = new Map<string, (amount?: number) => void>();
  readonly #histograms = new Map<string, Histogram>();

  /** In Prometheus's text format. */
  text(): Promise<string> {
    const registry = new Registry();
    for (const collected of this.#collected.values()) register(registry, collected);
    for (const histogram of this.#histograms.values()) registry.registerMetric(histogram);
    return registry.metrics();
  }

  counter(metric: Metric, labels: Labels): (amount?: number) => void {
    const series = `${metric.name}${JSON.stringify(labels)}`;
    let add = this.#counters.get(series);
    if (!add) {
      let total = 0;
      add = (amount = 1) => {
        total += amount;
      };
      this.#counters.set(series, add);
      this.collect(metric, "counter", () => [[labels, total]]);
    }
    return add;
  }

  histogram(metric: Metric, labels: Labels): (seconds: number) => void {
    const histogram =
      this.#histograms.get(metric.name) ??
      new Histogram({ ...metric, labelNames: Object.keys(labels), buckets: BUCKETS_SECONDS, registers: [] });
    this.#histograms.set(metric.name, histogram);
    const series = histogram.labels(labels);
    return (seconds) => series.observe(seconds);
  }

  collect(metric: Metric, type: "gauge" | "counter", read: () => Iterable<Sample>, signal?: AbortSignal): void {
    const collected = this.#collected.get(metric.name) ?? { metric, type, readers: new Set() };
    this.#collected.set(metric.name, collected);
    addUntil(signal, collected.readers, read);
  }
}

/** Label names are learnt from the samples, so instruments are made anew for each scrape. */
function register(registry: Registry, { metric, type, readers }: Collected): void {
  const samples = [...readers].flatMap((read) => [...read()]);
  if (samples.length === 0) return;
  const labelNames = [...new Set(samples.flatMap(([labels]) => Object.keys(labels)))];
  const instrument = new (type === "gauge" ? Gauge : Counter)({ ...metric, labelNames, registers: [registry] });
  for (const [labels, value] of samples) instrument.inc(labels, value);
}
