import type { TopicName } from "../../api/topics.ts";
import type { Projection } from "../../internal/runtime/projection.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import { contractsProjection } from "../../internal/topics/contracts.ts";
import { eventsProjection } from "../../internal/topics/events.ts";
import type { BusOptions } from "./options.ts";

const DEFAULT_TOPICS: readonly TopicName[] = ["events", "contracts"];

const PROJECTIONS: Partial<Record<TopicName, (options: BusOptions, telemetry: Telemetry) => Projection>> = {
  events: ({ contractFields }) => eventsProjection(contractFields),
  contracts: ({ contractFields }) => contractsProjection(contractFields),
};

/** The projections of the topics that are on, for one source. */
export function projectionsOf(options: BusOptions, telemetry: Telemetry): Projection[] {
  return [...new Set(options.topics ?? DEFAULT_TOPICS)].flatMap((topic) => PROJECTIONS[topic]?.(options, telemetry) ?? []);
}
