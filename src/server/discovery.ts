import { mooncakeAnswers } from "../../internal/pollers/mooncake.ts";
import type { Projection } from "../../internal/runtime/projection.ts";
import type { Query } from "../../internal/runtime/source.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import type { EngineRules } from "../../internal/topics/discovery/engine-pods.ts";
import { LabelSelector } from "../../internal/topics/discovery/label-selector.ts";
import { podQuery } from "../../internal/topics/discovery/pods.ts";
import { containerReadiness, sliceReadiness } from "../../internal/topics/discovery/readiness.ts";
import { enginesProjection } from "../../internal/topics/engines.ts";
import { workersProjection } from "../../internal/topics/workers.ts";
import type { BusOptions } from "./options.ts";

/** The one label that Dynamo's own watch applies: its code names a second, which this one overwrites. */
const WORKERS_SELECTOR = "nvidia.com/dynamo-discovery-enabled=true";

/** As in openFuyao's cache indexer. */
const VLLM_SELECTOR = "openfuyao.com/engine=vllm,openfuyao.com/pdRole in (prefill,decode,aggregate)";
const MOONCAKE_SELECTOR = "openfuyao.com/kvmanager=mooncake";
const ENGINES_INTERVAL_MS = 10_000;

export function workersTopic(options: BusOptions): Projection {
  const selector = workersSelector(options);
  const byContainer = options.workersMode === "container";
  return workersProjection(byContainer ? containerReadiness(selector, sharedPods(options)) : sliceReadiness(selector));
}

export function enginesTopic(options: BusOptions, telemetry: Telemetry): Projection {
  const rules = engineRules(options);
  const pods = sharedPods(options);
  const intervalMs = options.enginesIntervalMs ?? ENGINES_INTERVAL_MS;
  return enginesProjection(rules, pods, mooncakeAnswers({ rules, pods, intervalMs, telemetry }));
}

function workersSelector(options: BusOptions): LabelSelector {
  return LabelSelector.parse(options.workersSelector ?? WORKERS_SELECTOR, "workersSelector");
}

function engineRules(options: BusOptions): EngineRules {
  return {
    vllmSelector: LabelSelector.parse(options.vllmSelector ?? VLLM_SELECTOR, "vllmSelector"),
    vllmZmqPortName: options.vllmZmqPortName ?? "zmq-pub",
    mooncakeSelector: LabelSelector.parse(options.mooncakeSelector ?? MOONCAKE_SELECTOR, "mooncakeSelector"),
    mooncakeHttpPortName: options.mooncakeHttpPortName ?? "http-api",
    mooncakeRpcPortName: options.mooncakeRpcPortName ?? "rpc",
    mooncakeHttpPort: options.mooncakeHttpPort ?? 9003,
    mooncakeRpcPort: options.mooncakeRpcPort ?? 50_051,
  };
}

/** The one watch for all that the topics which are on want of pods. */
function sharedPods(options: BusOptions): Query {
  if (!options.topics?.includes("engines")) return podQuery(workersSelector(options));
  const { vllmSelector, mooncakeSelector } = engineRules(options);
  const forWorkers = options.topics.includes("workers") && options.workersMode === "container";
  return podQuery(
    LabelSelector.covering(vllmSelector, mooncakeSelector, ...(forWorkers ? [workersSelector(options)] : [])),
  );
}
