import { allTopicsOf } from "../../api/topics.ts";
import type { Metric, Sample, Telemetry } from "../../internal/runtime/telemetry.ts";
import type { Readiness } from "./readiness.ts";

const READY: Metric = { name: "contractbus_ready", help: "1 while this process is ready." };
const TOPIC_STATE: Metric = {
  name: "contractbus_topic_state",
  help: "1 for the state of each topic of a source that this process leads: synced, or the reason why not.",
};

export function meterReadiness(telemetry: Telemetry, readiness: () => Readiness): void {
  telemetry.gauge(READY, () => Number(readiness().ready));
  telemetry.gauge(TOPIC_STATE, () => topicStates(readiness()));
}

/** The `synced` series is always there, so that one query follows a topic through every reason. */
function* topicStates({ sources }: Readiness): Iterable<Sample> {
  for (const { name: source, ...lists } of sources) {
    for (const { topic, state } of allTopicsOf(lists)) {
      yield [{ source, topic, state }, 1];
      if (state !== "synced") yield [{ source, topic, state: "synced" }, 0];
    }
  }
}
