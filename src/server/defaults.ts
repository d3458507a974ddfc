import type { BusOptions } from "./options.ts";
import { DAY, MINUTE, SECOND } from "./settings/durations.ts";

/** What holds where an option is not set. The command line's help and docs/settings.md show these. */
export const DEFAULTS = {
  topics: ["events", "contracts"],
  watchTimeoutMs: 60 * SECOND,
  relistIntervalMs: 30 * MINUTE,
  leaseTtlMs: 10 * SECOND,
  goneTtlMs: DAY,
  streamReplicas: 1,
  streamStorage: "file",

  workersMode: "pod",
  // The one label that Dynamo's own watch applies: its code names a second, which this one overwrites.
  workersSelector: "nvidia.com/dynamo-discovery-enabled=true",

  // As in openFuyao's cache indexer.
  enginesIntervalMs: 10 * SECOND,
  vllmSelector: "openfuyao.com/engine=vllm,openfuyao.com/pdRole in (prefill,decode,aggregate)",
  vllmZmqPortName: "zmq-pub",
  mooncakeSelector: "openfuyao.com/kvmanager=mooncake",
  mooncakeHttpPortName: "http-api",
  mooncakeRpcPortName: "rpc",
  mooncakeHttpPort: 9003,
  mooncakeRpcPort: 50_051,

  cacheIntervalMs: 30 * SECOND,
} as const satisfies BusOptions;
