// The options of the workers and engines topics. They stand together, since the two topics share one watch of pods.
import type { TopicName } from "../../api/topics.ts";
import { LabelSelector } from "../runtime/label-selector.ts";
import type { Query } from "../runtime/source.ts";
import { PODS } from "./pods.ts";

export const DISCOVERY_DEFAULTS = {
  // This is the one label that Dynamo's own watch applies. Its code names a second label, but then overwrites it.
  workersSelector: "nvidia.com/dynamo-discovery-enabled=true",

  // The selectors and port names are those of openFuyao's cache indexer. The port numbers are Mooncake's own.
  vllmSelector: "openfuyao.com/engine=vllm,openfuyao.com/pdRole in (prefill,decode,aggregate)",
  vllmZmqPortName: "zmq-pub",
  mooncakeSelector: "openfuyao.com/kvmanager=mooncake",
  mooncakeHttpPortName: "http-api",
  mooncakeRpcPortName: "rpc",
  mooncakeHttpPort: 9003,
  mooncakeRpcPort: 50_051,

  enginesIntervalMs: 10_000,
};

export interface DiscoveryOptions extends Partial<typeof DISCOVERY_DEFAULTS> {
  topics?: readonly TopicName[];
  workersMode?: "pod" | "container";
}

/** The query of one watch that covers the pods of both topics. Without `topics`, both topics count as on. */
export function sharedPods(options: DiscoveryOptions): Query {
  const isOn = (topic: TopicName): boolean => options.topics?.includes(topic) ?? true;
  const forWorkers = isOn("workers") && options.workersMode === "container" ? (["workersSelector"] as const) : [];
  const forEngines = isOn("engines") ? (["vllmSelector", "mooncakeSelector"] as const) : [];
  const selectors = [...forEngines, ...forWorkers].map((name) => selectorOf(options, name));
  return { resource: PODS, labelSelector: LabelSelector.covering(selectors).text };
}

export function selectorOf(
  options: DiscoveryOptions,
  name: keyof DiscoveryOptions & `${string}Selector`,
): LabelSelector {
  return LabelSelector.parse(options[name] ?? DISCOVERY_DEFAULTS[name]);
}
