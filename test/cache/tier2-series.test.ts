import { expect, test } from "vitest";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { Tier2Series } from "../../internal/topics/cache/poller/tier2-series.ts";
import { memoryMeter } from "./setup.ts";

const usage = (t2HitTokens, t2QueryTokens) => ({ t2HitTokens, t2QueryTokens });

/** Each call is one tick, and gives the gauge and the counter after it. */
function ticker() {
  const meter = memoryMeter();
  const series = new Tier2Series(new Telemetry(undefined, meter));
  return (backends) => {
    series.update(Object.entries(backends));
    return ["hit_rate", "query_tokens_total"].map((name) => meter.read(`inferencecache_backend_t2_${name}`));
  };
}

test("the gauge is the rate over the replicas' lives, not over the last tick", () => {
  const tick = ticker();
  expect(tick({ "a/x": usage(750, 1000) })[0]).toEqual({ "a/x": 0.75 });
  expect(tick({ "a/x": usage(750, 5000) })[0]).toEqual({ "a/x": 0.15 });
});

test("the counter adds nothing at first, when flat or on a fall, and counts growth from the lowered sum", () => {
  const tick = ticker();
  const totals = [1000, 1500, 1500, 1400, 1600].map((queries) => tick({ "a/x": usage(0, queries) })[1]["a/x"]);
  expect(totals).toEqual([0, 500, 500, 500, 700]);
});

test("both series go when a backend drains or is deleted, the last one too, and start afresh", () => {
  const tick = ticker();
  tick({ "a/x": usage(1, 2), "a/y": usage(1, 2) });
  expect(tick({ "a/x": usage(0, 0), "a/y": usage(1, 4) })).toEqual([{ "a/y": 0.25 }, { "a/y": 2 }]);
  expect(tick({})).toEqual([{}, {}]);
  expect(tick({ "a/y": usage(4, 8) })).toEqual([{ "a/y": 0.5 }, { "a/y": 0 }]);
});

test("a backend whose usage is unknown keeps its series and its baseline", () => {
  const tick = ticker();
  tick({ "a/x": usage(1, 2), "a/deleted": usage(1, 2) });
  expect(tick({ "a/x": undefined, "a/new": undefined })).toEqual([{ "a/x": 0.5 }, { "a/x": 0 }]);
  expect(tick({ "a/x": usage(1, 10) })[1]).toEqual({ "a/x": 8 });
});
