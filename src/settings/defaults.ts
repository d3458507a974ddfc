import { DISCOVERY_DEFAULTS } from "../../internal/topics/discovery-options.ts";
import { DAY, MINUTE, SECOND } from "./durations.ts";
import type { BusOptions } from "./options.ts";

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
  enginesIntervalMs: 10 * SECOND,
  ...DISCOVERY_DEFAULTS,

  cacheIntervalMs: 30 * SECOND,
} as const satisfies BusOptions;
