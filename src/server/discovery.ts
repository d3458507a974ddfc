import type { Projection } from "../../internal/runtime/projection.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import { engineRules, sharedPods } from "../../internal/topics/discovery-options.ts";
import { mooncakeAnswers } from "../../internal/topics/engines/poller/mooncake.ts";
import { enginesProjection } from "../../internal/topics/engines/projection.ts";
import { type BusOptions, DEFAULTS } from "../settings/options.ts";

/** The pure projection, fed by a poller of real masters. */
export function enginesTopic(options: BusOptions, telemetry: Telemetry): Projection {
  const rules = engineRules(options);
  const pods = sharedPods(options);
  const intervalMs = options.enginesIntervalMs ?? DEFAULTS.enginesIntervalMs;
  return enginesProjection(rules, pods, mooncakeAnswers({ rules, pods, intervalMs, telemetry }));
}
