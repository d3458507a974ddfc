import type { TopicName } from "../../api/topics.ts";
import type { Projection } from "../../internal/runtime/projection.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import { cacheProjection } from "../../internal/topics/cache/projection.ts";
import { contractsProjection } from "../../internal/topics/contracts/contracts.ts";
import { eventsProjection } from "../../internal/topics/contracts/events.ts";
import { enginesTopic } from "../../internal/topics/engines/poller/mooncake.ts";
import { workersProjection } from "../../internal/topics/workers/projection.ts";
import { builtInTopicsOf } from "../settings/built-in-topics.ts";
import { idleOptions } from "../settings/idle-options.ts";
import type { BusOptions } from "../settings/options.ts";

const PROJECTIONS: Record<TopicName, (options: BusOptions, telemetry: Telemetry) => Projection> = {
  events: ({ contractFields, topics = [] }) =>
    eventsProjection(contractFields, { besideContracts: topics.includes("contracts") }),
  contracts: ({ contractFields }) => contractsProjection(contractFields),
  workers: workersProjection,
  engines: enginesTopic,
  cache: cacheProjection,
};

/** The projections of the built-in topics that are on, for one source. It logs each option that they leave without effect. */
export function projectionsOf(options: BusOptions, telemetry: Telemetry): Projection[] {
  for (const warning of idleOptions(options)) telemetry.log.warn({}, warning);
  const topics = [...new Set(builtInTopicsOf(options))];
  return topics.map((topic) => PROJECTIONS[topic]({ ...options, topics }, telemetry));
}
