import { setTimeout } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { deferred } from "../../internal/async/deferred.ts";
import { lapseGroup, metadataOf } from "../../internal/nats/groups/metadata.ts";
import { connect, createBus } from "../../src/index.ts";
import { record, startedBus, streamOf, subjects } from "../bus/harness.ts";
import {
  anEvent,
  closedAfter,
  eventually,
  freshWorkspace,
  privateNats,
  runCli,
  serviceAccount,
  sharedCluster,
  uniqueName,
} from "../support/index.ts";
import { groupsOn } from "./harness.ts";

/** A bus whose workspaces `in-N` match the glob of the group `g`. Each of the first `matches` has the event `eN`. */
async function aGlob(matches: number, options = {}) {
  const [cluster, nats, stem] = [await sharedCluster(), await privateNats(), uniqueName("glob")];
  const addWorkspace = async (suffix: string, ...names: string[]) => {
    const admin = await cluster.admin.createNamespace(`${stem}-${suffix}`);
    await Promise.all(names.map((name) => admin.create(anEvent(name, "c"))));
    return admin;
  };
  const admins = await Promise.all(Array.from({ length: matches }, (_, n) => addWorkspace(`in-${n}`, `e${n}`)));
  const servers = { servers: nats.url };
  const workspaces = [`shared/${stem}-*`];
  const settings = { kubeconfig: cluster.kubeconfig, topics: ["events"], nats: servers, ...options };
  await startedBus({ ...settings, workspaces });
  const { events } = closedAfter(await connect(servers)).workspaces(`*/${stem}-in-*`);
  const [stream, groups] = [await streamOf(nats), await groupsOn(nats)];
  await eventually(
    async () => (await stream.connection.request(subjects.sourceStatus("shared", "events"))).json().synced,
  );
  return {
    nats,
    stream,
    groups,
    admins,
    events,
    addWorkspace,
    /** The same cluster under another name. */
    addSource: () => startedBus({ ...settings, clusterName: "other", workspaces: [`other/${stem}-*`] }),
    stored: (count: number) => eventually(async () => (await stream.subjects()).length === count),
    consumers: async () => (await stream.manager.consumers.list(subjects.stream).next()).filter(metadataOf),
    async join(options = {}) {
      const member = record(events, { group: "g", ...options });
      await closedAfter(member.subscription).synced;
      return member;
    },
  };
}

const namesOf = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}${index}`);
const WIDE = subjects.stateFilter({ topic: "events" });

it("a group on a glob gets no stored gone until the leader has seen that the object is still gone", async () => {
  const [{ cluster, admin, namespace, workspace }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
  const rules = [{ apiGroups: ["socialweb.computer"], resources: ["*"], verbs: ["list", "watch"] }];
  const [account, groups] = await Promise.all([serviceAccount(cluster, rules), groupsOn(nats)]);
  const options = { kubeconfig: account.kubeconfig, namespaces: [namespace], nats: { servers: nats.url } };
  const first = await startedBus(options);
  const { events } = closedAfter(await connect(options.nats)).workspaces(`${workspace}*`);
  const early = record(events, { group: "g" });
  await early.subscription.synced;
  await early.subscription.close();
  for (const change of [() => admin.create(anEvent("back")), () => admin.delete(anEvent("back"))]) {
    const before = await (await streamOf(nats)).lastSequence();
    await change();
    await eventually(async () => (await (await streamOf(nats)).lastSequence()) > before);
  }
  await first.close();

  // As after a restore of the stream: it has the gone, and the object has been made again since.
  await admin.create(anEvent("back"));
  await account.setRules([]);
  const second = closedAfter(createBus(options));
  const started = second.start();
  const member = record(events, { group: "g" });
  await eventually(async () => (await groups.consumers("g"))[0].delivered.consumer_seq > 0);
  await account.setRules(rules);
  await started;
  await eventually(() => member.names().includes("back"));
  expect(member.story()).not.toContain("-back");
});

describe.concurrent("a group on a narrow glob", () => {
  it("is given only what it matches, in new workspaces too", async () => {
    const { addWorkspace, stored, join, consumers } = await aGlob(2);
    await addWorkspace("out", ...namesOf("other", 20));
    await stored(22);
    const member = await join({ concurrency: 8 });
    expect(member.names()).toEqual(["e0", "e1"]);
    await addWorkspace("in-new", "new");
    await eventually(() => member.names().includes("new"));
    expect(member.story().slice(2)).toEqual(["synced", "+new"]);
    expect((await consumers()).map(({ config }) => config.headers_only)).toEqual([true]);
  });

  it("works through every backlog with one slot before it is synced, and a busy member takes nothing", async () => {
    const { admins, stored, join, events, groups } = await aGlob(4);
    const addToEach = (prefix: string) =>
      Promise.all(
        admins.flatMap((admin, n) => namesOf(`${prefix}${n}-`, 3).map((name) => admin.create(anEvent(name)))),
      );
    await addToEach("early");
    await stored(16);
    const first = await join();
    expect(first.names()).toHaveLength(16);
    await first.subscription.close();

    const [release, held] = [deferred<void>(), []];
    const observer = ({ name }) => held.push(name) && release.promise;
    await closedAfter(events.observe(observer, { group: "g", concurrency: 1 })).synced;
    await addToEach("late");
    await eventually(() => held.length === 1);
    const other = await join();
    await eventually(() => other.names().length === 11);
    release.resolve();
    await groups.idle("g");
    expect([held.length, other.changes().length]).toEqual([1, 11]);
  });

  it("is replayed whole if it has lapsed, and not again for a new workspace", async () => {
    const { stored, join, consumers, groups, addWorkspace } = await aGlob(2);
    await (await join()).subscription.close();
    await lapseGroup(groups.link, (await consumers())[0]);
    const told = await join({ concurrency: 8 });
    expect(told.story().join()).toMatch(/^stale:repairing,\+e.,\+e.,synced$/);
    await groups.idle("g");
    await told.subscription.close();
    await addWorkspace("in-new", "new");
    await stored(3);
    expect((await join()).story()).toEqual(["+new", "synced"]);
  });

  it("is told of a deletion that it missed in a workspace that has no message left", async () => {
    const { admins, stored, join, groups } = await aGlob(2, { goneTtlMs: 1_000 });
    await (await join()).subscription.close();
    await admins[0].delete(anEvent("e0"));
    await stored(1);
    expect(await groups.named("g")).toMatchObject({ lapsed: true });
    expect((await join()).story()).toEqual(["stale:repairing", "+e1", "synced"]);
  });

  it("is made again after a loss of the stream, and each member is told", async () => {
    const { stream, join, groups } = await aGlob(12);
    const members = await Promise.all([join(), join(), join()]);
    await groups.idle("g");
    for (const { items } of members) items.length = 0;
    await stream.manager.streams.delete(subjects.stream);
    await eventually(() => {
      for (const member of members) {
        expect(member.story()).toContain("stale:repairing");
        expect(member.subscription.status.type).toBe("synced");
      }
      expect(new Set(members.flatMap((member) => member.changes().map(({ name }) => name))).size).toBe(12);
    });
  });

  it("is one row of `contractbus groups`, which removes all its consumers", async () => {
    const { nats, admins, stored, join, consumers, addSource, groups } = await aGlob(1);
    await addSource();
    await stored(2);
    const member = await join();
    await groups.idle("g");
    await member.subscription.close();
    await admins[0].create(anEvent("more"));
    await stored(4);
    expect(await consumers()).toHaveLength(2);
    const run = (...args) => runCli(["groups", "--nats", nats.url, ...args]);
    const group = JSON.parse((await run("--json")).stdout);
    expect(group).toMatchObject({ group: "g", filter: WIDE, oldest: { name: "more" } });
    expect((await run("--remove", group.id)).code).toBe(0);
    expect(await consumers()).toEqual([]);
  });

  it("gets a quiet workspace's change before another workspace's backlog", async () => {
    const { admins, stored, events } = await aGlob(2);
    await Promise.all(namesOf("busy", 80).map((name) => admins[0].create(anEvent(name))));
    await stored(82);
    const handled = [];
    const observer = async ({ name }) => {
      if (handled.push(name) !== 5) return;
      await admins[1].create(anEvent("quiet"));
      await stored(83);
    };
    await closedAfter(events.observe(observer, { group: "g", concurrency: 1 })).synced;
    expect(handled.indexOf("quiet")).toBeLessThan(10);
    expect(handled.filter((name) => name === "quiet")).toHaveLength(1);
  });

  it("shares one slot between two sources, though the attempts are slow and both have a backlog", async () => {
    const { admins, stored, events, addSource } = await aGlob(1);
    await addSource();
    await Promise.all(namesOf("more", 5).map((name) => admins[0].create(anEvent(name))));
    await stored(12);
    const sources = [];
    const observer = async ({ workspace }) => {
      sources.push(workspace.split("/")[0]);
      await setTimeout(150);
    };
    closedAfter(events.observe(observer, { group: "g", concurrency: 1 }));
    await eventually(() => sources.length === 12);
    expect(new Set(sources.slice(0, 6))).toEqual(new Set(["shared", "other"]));
  });
});
