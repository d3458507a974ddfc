import { mooncakeAnswers } from "../../internal/pollers/mooncake.ts";
import type { Projection } from "../../internal/runtime/projection.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import { engineRules, sharedPods } from "../../internal/topics/discovery/settings.ts";
import { enginesProjection } from "../../internal/topics/engines.ts";
import { DEFAULTS } from "./defaults.ts";
import type { BusOptions } from "./options.ts";

/** The pure projection, fed by a poller of real masters. */
export function enginesTopic(options: BusOptions, telemetry: Telemetry): Projection {
  const rules = engineRules(options);
  const pods = sharedPods(options);
  const intervalMs = options.enginesIntervalMs ?? DEFAULTS.enginesIntervalMs;
  return enginesProjection(rules, pods, mooncakeAnswers({ rules, pods, intervalMs, telemetry }));
}
