import type { Metric, Sample, Telemetry } from "../../../runtime/telemetry.ts";
import { tier2HitRate, type Usage } from "../status/participation.ts";

// These are inference-cache's own names and label, which its alerts query. No other series grow with the objects.
const HIT_RATE: Metric = {
  name: "inferencecache_backend_t2_hit_rate",
  help: "Tier-2 hit tokens over query tokens, over the lives of a CacheBackend's replicas.",
};
const QUERY_TOKENS: Metric = {
  name: "inferencecache_backend_t2_query_tokens_total",
  help: "Tier-2 query tokens of a CacheBackend's replicas, since the poller first saw any.",
};

interface Series {
  readonly hitRate: number;
  readonly queryTokens: number;
  /** The sum of the replicas' query tokens at the last tick. It falls when a replica restarts or leaves. */
  readonly baseline: number;
}

/** The two series of each backend whose tier 2 is queried, by `<namespace>/<name>`. */
export class Tier2Series {
  #series = new Map<string, Series>();

  constructor(telemetry: Telemetry, signal?: AbortSignal) {
    const samples = (field: keyof Series) => (): Sample[] =>
      Array.from(this.#series, ([backend, series]) => [{ backend }, series[field]]);
    telemetry.gauge(HIT_RATE, samples("hitRate"), signal);
    telemetry.collect(QUERY_TOKENS, "counter", samples("queryTokens"), signal);
  }

  /** Takes every backend that exists. A backend whose usage is unknown keeps its series as they are. */
  update(backends: Iterable<readonly [backend: string, usage: Usage | undefined]>): void {
    const before = this.#series;
    this.#series = new Map();
    for (const [backend, usage] of backends) {
      const series = usage ? advance(before.get(backend), usage) : before.get(backend);
      if (series) this.#series.set(backend, series);
    }
  }
}

function advance(before: Series | undefined, usage: Usage): Series | undefined {
  const hitRate = tier2HitRate(usage);
  if (hitRate === undefined) return undefined;
  const baseline = usage.t2QueryTokens;
  return { hitRate, baseline, queryTokens: before ? before.queryTokens + Math.max(baseline - before.baseline, 0) : 0 };
}
