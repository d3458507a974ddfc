import assert from "node:assert/strict";
import { FLOODED, FLOODS, type Flood } from "../floods.ts";
import type { NatsFlooderCalls } from "../probes/nats-flooder.ts";
import { breakdown, check, count, LOAD_SECONDS, type Scenario } from "../scenario.ts";
import { Subscribers } from "../subscribers.ts";
import { addTenant, NOISY } from "../tenants.ts";

function scenarioOf(name: string, flood: Flood): Scenario {
  const { about, perSecond, replies: expected, mayRepair, stuckGroups = 0 } = flood;
  return {
    about: `${count(perSecond)} a second: ${about}`,
    flags: ["--allow-writes"],
    mayRepair,
    populate: (cluster) => addTenant(cluster, FLOODED),
    async prepare(rig) {
      if (stuckGroups === 0) return;
      // A filter makes the leader look at every record to count a group's lag.
      const followings = Array.from({ length: stuckGroups }, (_, index) => ({
        workspace: NOISY,
        group: `stuck-${index}`,
        labels: index % 2 === 0 ? undefined : "!absent",
        concurrency: 1,
        takesMs: 3_600_000,
      }));
      const members = await Subscribers.connect(rig);
      await members.probe.call("follow", followings);
      const { records } = await members.until(60, (seen) => seen.records >= stuckGroups);
      assert(records >= stuckGroups, `only ${records} of ${stuckGroups} groups hold a record`);
    },
    async *load(rig) {
      const { broker } = rig;
      const before = await broker.sentTo("leader");
      const flooder = rig.probe<NatsFlooderCalls>("nats-flooder");
      const { sent, replies } = await flooder.call("flood", broker.login("tenant"), name, LOAD_SECONDS);
      const heard = (await broker.sentTo("leader")).messages - before.messages;
      // The server slows a sender whose receiver lags, so a flood counts if it reached a part of its rate.
      const isFlood = sent >= (perSecond * LOAD_SECONDS) / 4 && heard >= sent / 4;
      yield check(isFlood, `${count(sent)} sent, the leader got ${count(heard)} messages`);
      if (expected.length === 0) return;
      const missing = expected.filter((kind) => !replies[kind]);
      yield check(
        missing.length === 0,
        `replies: ${breakdown(replies)}${missing.map((kind) => `, no ${kind}`).join("")}`,
      );
    },
  };
}

export const NATS_FLOODS: Record<string, Scenario> = Object.fromEntries(
  Object.entries(FLOODS).map(([name, flood]) => [name, scenarioOf(name, flood)]),
);
