// Runs the alert rules in Prometheus's own engine: `npm run test:alerts`.
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { ALERTS, ALERTS_FILE, DASHBOARD_QUERIES } from "../deploy/monitoring.ts";
import { findProgram, runProgram, tempFile } from "../support/index.ts";

/** A sample a minute, in promtool's notation. Each case is judged at minute 30. */
const always = (value: number) => `${value}x30`;
const from = (minute: number, value: number, before = 0) => `${before}x${minute - 1} ${value}x${30 - minute}`;
const growingFrom = (minute: number) => `0x${minute - 1} 1+1x${30 - minute}`;
const endingAt = (minute: number, value: number) => `${value}x${minute - 1} stale`;

const SOURCE = 'instance="a", source="eu-1"';
const TOPIC = `${SOURCE}, topic="events"`;
const WATCH = `${SOURCE}, resource="pods"`;
const PROMPT_SAMPLES = 'event_loop_delay_seconds_bucket{instance="a", le="0.5"}';
const ofGroup = (metric: string, instance = "a") =>
  `group_${metric}{instance="${instance}", source="eu-1", id="3fa85f64", group="billing", topic="events"}`;
const OTHER_GROUPS = `group_oldest_seconds{${SOURCE}, id="others"}`;
const FAILED_REVIEWS = `gateway_reviews_total{${SOURCE}, kind="token", result="failed"}`;
const [LEADER, STANDBY] = [`leader{${SOURCE}}`, 'leader{instance="b", source="eu-1"}'];

/** A leader and a standby, with all that is no fault: conflicts, old counts, an absent optional CRD, and so on. */
const HEALTHY = {
  'ready{instance="a"}': always(1),
  'nats_connected{instance="a"}': always(1),
  'stream_repairs_total{instance="a"}': always(0),
  'event_loop_delay_seconds_count{instance="a"}': "0+600x30",
  [PROMPT_SAMPLES]: "0+600x30",
  [LEADER]: always(1),
  [STANDBY]: always(0),
  [`terms_total{${SOURCE}}`]: from(25, 1),
  [`topic_state{${TOPIC}, state="synced"}`]: always(1),
  [`topic_state{${SOURCE}, topic="workers", state="not-served"}`]: always(1),
  [`publishes_total{${TOPIC}, result="stored"}`]: growingFrom(1),
  [`publishes_total{${TOPIC}, result="conflict"}`]: growingFrom(1),
  [`truncated_records_total{${TOPIC}}`]: always(3),
  [`foreign_writes_total{${TOPIC}}`]: "_x20 0x10",
  [`queue_age_seconds{${TOPIC}}`]: always(0.01),
  [`watches{${WATCH}, state="ready"}`]: always(1),
  [`watch_silence_seconds{${WATCH}}`]: always(55),
  [`watches{${SOURCE}, resource="cachetenants", state="ready"}`]: always(0),
  [`watch_silence_seconds{${SOURCE}, resource="cachetenants"}`]: always(9_000),
  [`mooncake_polls_total{${SOURCE}, outcome="ok"}`]: growingFrom(1),
  [`cache_scrape_failing{${SOURCE}, cause="refused"}`]: always(0),
  [ofGroup("oldest_seconds")]: always(2),
  [ofGroup("lag_records")]: always(5_000),
  [ofGroup("failing_records")]: always(3),
  [OTHER_GROUPS]: always(0),
};

const stale = (state: string) => `topic_state{${TOPIC}, state="${state}"}`;
const failedWrites = `publishes_total{${TOPIC}, result="failed"}`;
const failedPolls = `mooncake_polls_total{${SOURCE}, outcome="timeout"}`;
const vanished = Object.fromEntries(Object.keys(HEALTHY).map((series) => [series, endingAt(10, 0)]));

/** What happens, the series that differ from a healthy bus's, and every alert that fires. */
const CASES: [string, Record<string, string>, string[]][] = [
  ["all is well", {}, []],
  ["a standby takes over", { [LEADER]: endingAt(20, 1), [STANDBY]: from(21, 1) }, []],
  ["nobody leads", { [LEADER]: from(20, 0, 1) }, ["NoLeader"]],
  ["every process is gone", vanished, ["Absent", "NoLeader"]],
  ["every process of one bus is gone", { ...vanished, 'ready{instance="other"}': always(1) }, ["NoLeader"]],
  ["a topic is stale for a moment", { [stale("source-down")]: from(28, 1) }, []],
  [
    "a topic stays stale, for one reason and then another",
    { [stale("forbidden")]: "_x23 1x3 stale", [stale("source-down")]: "_x27 1x3" },
    ["TopicStale"],
  ],
  ["one write fails", { [failedWrites]: from(27, 1) }, []],
  ["writes keep failing", { [failedWrites]: growingFrom(20) }, ["PublishingFails"]],
  ["NATS has just gone", { 'nats_connected{instance="a"}': from(30, 0, 1) }, []],
  ["NATS stays away", { 'nats_connected{instance="a"}': from(25, 0, 1) }, ["NatsDisconnected"]],
  ["the queue is old after a start", { [`queue_age_seconds{${TOPIC}}`]: from(29, 20) }, []],
  ["the queue stays old", { [`queue_age_seconds{${TOPIC}}`]: from(20, 20) }, ["PublishingLags"]],
  ["a term begins each minute", { [`terms_total{${SOURCE}}`]: growingFrom(20) }, ["LeaderFlapping"]],
  ["a ready watch hears nothing", { [`watch_silence_seconds{${WATCH}}`]: "0+60x30" }, ["WatchSilent"]],
  ["a relist finds drift", { [`drift_total{${WATCH}}`]: from(10, 1) }, ["Drift"]],
  ["the stream is repaired", { 'stream_repairs_total{instance="a"}': from(10, 1) }, ["StreamRepaired"]],
  ["a stranger writes", { [`foreign_writes_total{${TOPIC}}`]: from(10, 1) }, ["ForeignWrites"]],
  ["the process stalls once", { [PROMPT_SAMPLES]: "0+600x24 14999+600x5" }, []],
  ["the process stalls each minute", { [PROMPT_SAMPLES]: "0+599x30" }, ["EventLoopStalls"]],
  ["a workspace has just gone past its quota", { [`workspaces_over_quota{${SOURCE}}`]: from(28, 1) }, []],
  ["a workspace stays past its quota", { [`workspaces_over_quota{${SOURCE}}`]: from(20, 1) }, ["WorkspaceOverQuota"]],
  ["a group's record has waited 12 min", { [ofGroup("oldest_seconds")]: "0x17 0+60x12" }, []],
  ["a group's record has waited 20 min", { [ofGroup("oldest_seconds")]: "0x9 0+60x20" }, ["GroupStuck"]],
  ["a group gets an old record again, and finishes it", { [ofGroup("oldest_seconds")]: "0x28 86400x1" }, []],
  [
    "a group stays stuck under a new leader",
    { [ofGroup("oldest_seconds")]: "0+60x27 stale", [ofGroup("oldest_seconds", "b")]: "_x28 1680+60x2" },
    ["GroupStuck"],
  ],
  ["a group with no series of its own is stuck", { [OTHER_GROUPS]: "0+60x30" }, ["GroupStuck"]],
  ["the settings file has just been refused", { "settings_refused{}": from(27, 1) }, []],
  ["the settings file stays refused", { "settings_refused{}": from(10, 1) }, ["SettingsRefused"]],
  ["an object has just turned unreadable", { [`unreadable_objects{${TOPIC}}`]: from(25, 1) }, []],
  ["an object stays unreadable", { [`unreadable_objects{${TOPIC}}`]: from(10, 1) }, ["UnreadableObjects"]],
  ["a record is truncated", { [`truncated_records_total{${TOPIC}}`]: from(10, 1) }, ["RecordsTruncated"]],
  [
    "a new leader did both before its first scrape",
    { [`truncated_records_total{${TOPIC}}`]: "_x20 1x10", [`foreign_writes_total{${TOPIC}}`]: "_x20 1x10" },
    ["ForeignWrites", "RecordsTruncated"],
  ],
  ["one Mooncake poll fails", { [failedPolls]: from(27, 1) }, []],
  ["Mooncake polls keep failing", { [failedPolls]: growingFrom(10) }, ["MooncakePollsFail"]],
  ["scrapes are refused", { [`cache_scrape_failing{${SOURCE}, cause="refused"}`]: from(10, 1) }, ["CachePollerFails"]],
  ["status writes keep failing", { [`cache_status_problems{${SOURCE}}`]: from(10, 2) }, ["CachePollerFails"]],
  ["a gateway loses NATS", { 'gateway_nats_connected{instance="c"}': from(20, 0, 1) }, ["NatsDisconnected"]],
  ["the tokens file stays refused", { "gateway_tokens_refused{}": from(10, 1) }, ["GatewayTokensRefused"]],
  ["one review fails", { [FAILED_REVIEWS]: from(27, 1) }, []],
  ["reviews keep failing", { [FAILED_REVIEWS]: growingFrom(10) }, ["GatewayReviewsFail"]],
];

async function promtool(args: readonly string[], document?: object) {
  const files = document ? [await tempFile("input.yaml", stringify(document))] : [];
  const { code, stdout, stderr } = await runProgram(await findProgram("promtool"), [...args, ...files]);
  expect(code, stdout + stderr).toBe(0);
}

test("the rules pass promtool's check", () => promtool(["check", "rules", "--lint-fatal", ALERTS_FILE]));

test("each query of the dashboard is valid PromQL", () => {
  const rules = DASHBOARD_QUERIES.map((query, index) => ({
    record: `query${index}`,
    expr: query.replaceAll("$__rate_interval", "1m").replace(/\$\w+/g, ".*"),
  }));
  return promtool(["check", "rules"], { groups: [{ name: "dashboard", rules }] });
});

test.each(CASES)("when %s, just the right alerts fire", (_, changes, firing) => {
  const input_series = Object.entries({ ...HEALTHY, ...changes }).map(([series, values]) => ({
    series: `contractbus_${series.replace("{", '{namespace="buses", job="bus", ')}`,
    values,
  }));
  const check = {
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: "30m",
    exp_samples: firing.map((name) => ({ labels: `{alertname="Contractbus${name}"}`, value: 1 })),
  };
  const tests = [{ interval: "1m", input_series, promql_expr_test: [check] }];
  return promtool(["test", "rules"], { rule_files: [ALERTS_FILE], evaluation_interval: "1m", tests });
});

test("each alert fires in some case", () => {
  const tested = new Set(CASES.flatMap(([, , firing]) => firing.map((name) => `Contractbus${name}`)));
  expect(tested).toEqual(new Set(ALERTS.map(({ alert }) => alert)));
});
