// Groups that are many, narrow or far behind, whose work the leader hands out.
import assert from "node:assert/strict";
import { numbered, workspaceOf } from "../../bench/input.ts";
import { check, count, LOAD_SECONDS, megabytes, type Scenario } from "../scenario.ts";
import { Subscribers } from "../subscribers.ts";
import { addTenant, contractName, eventName, NOISY, NOISY_NAMESPACE } from "../tenants.ts";

function narrowGroup(matching: number, records: number): Scenario {
  const limit = matching * 10;
  return {
    about: `a group on a glob that matches ${matching} records of ${count(records)}`,
    populate(cluster) {
      for (const namespace of ["narrow-a", "narrow-b"]) addTenant(cluster, { namespace, events: matching / 2 });
      for (let index = 1; index < records / matching; index++) {
        addTenant(cluster, { namespace: numbered("team", index), events: matching });
      }
    },
    async *load(rig) {
      const member = await Subscribers.connect(rig);
      const seen = await member.follow([{ workspace: workspaceOf("narrow-*"), group: "billing" }], 30);
      const { messages } = await rig.broker.sentTo("tenant");
      const state = seen.synced ? "synced" : "not synced";
      const isWhole = seen.synced === 1 && seen.records >= matching;
      yield check(isWhole, `${state} with ${seen.records} records in ${seen.seconds.toFixed(1)} s`);
      yield check(messages < limit, `${count(messages)} messages read`);
    },
  };
}

function largeRecords(groups: number, events: number, bytes: number): Scenario {
  const changesPerSecond = 4;
  let members: Subscribers;
  return {
    about: `${groups} groups on ${events} events, whose contract of ${megabytes(bytes)} keeps changing`,
    populate: (cluster) => addTenant(cluster, { events }),
    async prepare(rig) {
      const followings = Array.from({ length: groups }, (_, index) => ({
        workspace: NOISY,
        group: numbered("group", index),
        tracksContracts: true,
      }));
      members = await Subscribers.connect(rig);
      const { synced } = await members.follow(followings, 60);
      assert(synced === groups, `only ${synced} of ${groups} groups synced`);
    },
    async *load(rig) {
      let padding = bytes;
      await rig.paced(LOAD_SECONDS * changesPerSecond, changesPerSecond, () => {
        rig.cluster.putContract(NOISY_NAMESPACE, contractName(0), ++padding);
      });
      const start = performance.now();
      const upToDate = () => members.probe.call("withContract", padding);
      await rig.within(90, async () => (await upToDate()) === groups * events);
      const [current, seconds] = [await upToDate(), (performance.now() - start) / 1_000];
      const handled = (await members.probe.call("seen")).bytes;
      yield check(
        current === groups * events && handled > groups * events * bytes,
        `${current} of ${groups * events} had the last change ${seconds.toFixed(1)} s later, of ${megabytes(handled)}`,
      );
    },
  };
}

function globBehindBacklog(backlog: number): Scenario {
  const [changes, limitMs] = [10, 1_000];
  const member = { workspace: workspaceOf("team-*"), group: "billing", concurrency: 2, takesMs: 100 };
  return {
    about: `slow members of a group on a glob have ${count(backlog)} records of one workspace to do, and another changes`,
    populate(cluster) {
      addTenant(cluster, { namespace: "team-busy", events: backlog });
      addTenant(cluster, { namespace: "team-calm", events: 0 });
    },
    async *load(rig) {
      const members = await Subscribers.connect(rig);
      await members.probe.call("follow", [member, member]);
      await members.until(30, ({ records }) => records >= 20);
      const arrival = () => members.probe.call("lastCall", workspaceOf("team-calm"));
      const delays: number[] = [];
      for (let index = 0; index < changes; index++) {
        const start = Date.now();
        rig.cluster.putEvent("team-calm", eventName(index % 3), contractName(0));
        const hasArrived = await rig.within(10, async () => (await arrival()) >= start);
        delays.push((hasArrived ? await arrival() : Date.now()) - start);
        await rig.sleep(LOAD_SECONDS / changes);
      }
      const [slowest, { records }] = [Math.max(...delays), await members.probe.call("seen")];
      yield check(records > 20 + changes && records < backlog / 2, `${count(records)} of ${count(backlog)} handled`);
      yield check(slowest <= limitMs, `the other workspace's slowest change took ${count(slowest)} ms`);
    },
  };
}

export const GROUPS: Record<string, Scenario> = {
  "narrow-group": narrowGroup(100, 100_000),
  "groups-large-records": largeRecords(300, 2, 500_000),
  "glob-group-backlog": globBehindBacklog(20_000),
};
