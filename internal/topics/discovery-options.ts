import type { TopicName } from "../../api/topics.ts";
import { LabelSelector } from "../runtime/label-selector.ts";
import type { Projection } from "../runtime/projection.ts";
import type { Query } from "../runtime/source.ts";
import type { EngineRules } from "./engines/engine-pods.ts";
import { podQuery } from "./pods.ts";
import { workersProjection } from "./workers/projection.ts";
import { containerReadiness, sliceReadiness } from "./workers/readiness.ts";

export const DISCOVERY_DEFAULTS = {
  // The one label that Dynamo's own watch applies: its code names a second, which this one overwrites.
  workersSelector: "nvidia.com/dynamo-discovery-enabled=true",

  // As in openFuyao's cache indexer, with Mooncake's own ports.
  vllmSelector: "openfuyao.com/engine=vllm,openfuyao.com/pdRole in (prefill,decode,aggregate)",
  vllmZmqPortName: "zmq-pub",
  mooncakeSelector: "openfuyao.com/kvmanager=mooncake",
  mooncakeHttpPortName: "http-api",
  mooncakeRpcPortName: "rpc",
  mooncakeHttpPort: 9003,
  mooncakeRpcPort: 50_051,
};

export interface DiscoveryOptions extends Partial<typeof DISCOVERY_DEFAULTS> {
  topics?: readonly TopicName[];
  workersMode?: "pod" | "container";
}

export function workersTopic(options: DiscoveryOptions): Projection {
  const workers = selector(options, "workersSelector");
  const byContainer = options.workersMode === "container";
  return workersProjection(byContainer ? containerReadiness(workers, sharedPods(options)) : sliceReadiness(workers));
}

export function engineRules(options: DiscoveryOptions): EngineRules {
  return {
    vllmSelector: selector(options, "vllmSelector"),
    vllmZmqPortName: options.vllmZmqPortName ?? DISCOVERY_DEFAULTS.vllmZmqPortName,
    mooncakeSelector: selector(options, "mooncakeSelector"),
    mooncakeHttpPortName: options.mooncakeHttpPortName ?? DISCOVERY_DEFAULTS.mooncakeHttpPortName,
    mooncakeRpcPortName: options.mooncakeRpcPortName ?? DISCOVERY_DEFAULTS.mooncakeRpcPortName,
    mooncakeHttpPort: options.mooncakeHttpPort ?? DISCOVERY_DEFAULTS.mooncakeHttpPort,
    mooncakeRpcPort: options.mooncakeRpcPort ?? DISCOVERY_DEFAULTS.mooncakeRpcPort,
  };
}

/** The one watch for all that is wanted of pods. With no `topics`, both count as on. */
export function sharedPods(options: DiscoveryOptions): Query {
  const isOn = (topic: TopicName): boolean => options.topics?.includes(topic) ?? true;
  const forWorkers = isOn("workers") && options.workersMode === "container" ? (["workersSelector"] as const) : [];
  const forEngines = isOn("engines") ? (["vllmSelector", "mooncakeSelector"] as const) : [];
  return podQuery(LabelSelector.covering([...forEngines, ...forWorkers].map((name) => selector(options, name))));
}

function selector(options: DiscoveryOptions, name: `${"workers" | "vllm" | "mooncake"}Selector`): LabelSelector {
  return LabelSelector.parse(options[name] ?? DISCOVERY_DEFAULTS[name]);
}
