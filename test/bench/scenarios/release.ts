import type { Measure } from "../results.ts";
import type { Bench, Scenario } from "../scenario.ts";
import { coldStart, fanOut, sustained } from "./writing.ts";

const RECORDED_AS: Partial<Record<Measure, Measure>> = {
  sustained: "buildSustained",
  start: "buildStart",
  memory: "buildMemory",
  fanOut: "buildFanOut",
};

/** The work of `sustained`, `start` and `fan-out`, by today's build and by release 0.1.0 in turn. */
export const besideRelease: Scenario = async (bench) => {
  const record: Bench["record"] = (measure, build, value) => {
    if (RECORDED_AS[measure]) bench.record(RECORDED_AS[measure], build, value);
  };
  for (const scenario of [sustained, coldStart, fanOut])
    await scenario({ ...bench, bridges: bench.builds, withLimit: false, record });
};
