// What `groups`, `explain` and the metrics say of groups that are stuck, and of those that only look it.
import { AckPolicy } from "@nats-io/jetstream";
import { beforeAll, describe, expect, it } from "vitest";
import { MAX_LISTED } from "../../api/groups.ts";
import { explanationSchema } from "../../api/operations.ts";
import { WORK_LIMITS } from "../../api/work.ts";
import { describeGroups, workspaceGroups } from "../../internal/nats/admin/group-reports.ts";
import { askLeader } from "../../internal/nats/connection/ask-leader.ts";
import { GroupMetrics, METERED_GROUPS } from "../../internal/nats/dispatch/group-metrics.ts";
import { listGroups } from "../../internal/nats/groups/admin.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { decodeCursor, encodeAckId } from "../../internal/runtime/work/tokens.ts";
import { standingsOf } from "../../src/cli/group-standings.ts";
import { render } from "../../src/cli/output/terminal.ts";
import { connect, TerminalError } from "../../src/index.ts";
import { PrometheusMeter } from "../../src/server/metrics.ts";
import { activityRows, activitySummary, standingTexts } from "../../src/tables/groups.ts";
import { textOf } from "../../src/tables/spans.ts";
import { startedBus, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, privateNats, runCli, sharedCluster, uniqueName } from "../support/index.ts";
import { groupsOn } from "./harness.ts";

const HOUR = 3_600_000;
const stem = uniqueName("stuck");
let cluster, nats, buses, client, link;

// Two sources on one cluster: `east` serves the namespaces `STEM-east-*`, and `west` the others.
beforeAll(async () => {
  [cluster, nats] = await Promise.all([sharedCluster(), privateNats()]);
  const servers = { servers: nats.url };
  const serve = (clusterName: string) =>
    startedBus({
      kubeconfig: cluster.kubeconfig,
      clusterName,
      workspaces: [`${clusterName}/${stem}-${clusterName}-*`],
      topics: ["events"],
      nats: servers,
    });
  buses = { east: await serve("east"), west: await serve("west") };
  client = closedAfter(await connect(servers));
  ({ link } = await groupsOn(nats));
});

/** A new workspace, whose events are stored in the order given. */
async function aWorkspace(suffix: string, names: string[], source = "east") {
  const namespace = `${stem}-${source}-${suffix}`;
  const [admin, workspace] = [await cluster.admin.createNamespace(namespace), `${source}/${namespace}`];
  const messagesOf = async (name: string) =>
    (await askLeader(link, subjects.explain(workspace, "events"), explanationSchema, { body: { name } })).messages;
  const add = async (name: string, labels = {}) => {
    await admin.create(anEvent(name, "c", { metadata: { labels } }));
    await eventually(async () => (await messagesOf(name)).length > 0);
  };
  for (const name of names) await add(name);
  const standing = async (name: string, group = "g") =>
    (await standingsOf(link, { workspace, topic: "events", name }, await messagesOf(name))).find(
      (each) => each.group === group,
    );
  return {
    admin,
    workspace,
    add,
    standing,
    join: (observer, options = {}) => join(client.workspace(workspace), observer, options),
    report: async () => (await workspaceGroups(link, workspace))[0],
    explained: async (name: string, group?: string) =>
      standingTexts(await standing(name, group), workspace).map(textOf),
  };
}

const join = ({ events }, observer, options) =>
  closedAfter(events.observe(observer, { group: "g", member: "pod-1", onError() {}, ...options }));
const hang = (_, { signal }) => new Promise<void>((resolve) => signal.addEventListener("abort", () => resolve()));
const fail = (error: Error) => Promise.reject(error);
const linesOf = (report) => activityRows(report).map((row) => row.map(textOf).join(" ").trim());
const until = (read, expected) =>
  eventually(async () => {
    const value = await read();
    expect(value).toMatchObject(expected);
    return value;
  });

async function allGroups() {
  return describeGroups(link, await listGroups(link), (remark) => expect.unreachable(remark));
}

/** The lag, age and failing records of a group, once the leader has measured it. */
async function gauges(id: string, source = "east") {
  const text = await buses[source].metrics();
  const value = (name: string) =>
    Number(new RegExp(`^contractbus_group_${name}\\{.*id="${id}".*\\} (.*)$`, "m").exec(text)[1]);
  return { lag: value("lag_records"), age: value("oldest_seconds"), failing: value("failing_records") };
}

describe.concurrent("the view of a group", () => {
  it("names a hung member and its record, and knows that a later record is finished", async () => {
    const { join, report, explained, standing } = await aWorkspace("hung", ["hung", "later"]);
    join((change, context) => (change.name === "hung" ? hang(change, context) : undefined), { concurrency: 2 });
    const hung = await until(report, {
      lag: 1,
      oldest: { name: "hung" },
      members: [{ name: "pod-1", holds: 1 }],
      held: [{ name: "hung", member: "pod-1" }],
      failing: [],
    });
    expect(activitySummary(hung)).toBe("1 member, 1 record behind");
    expect(linesOf(hung).join("\n")).toMatch(
      /^Member pod-1 holds 1 record\nHeld hung held by pod-1 for [\d.]+ s\nOldest hung unfinished for [\d.]+ s$/,
    );
    expect((await explained("hung"))[0]).toMatch(/^g is at work on it: held by pod-1 for/);
    await until(() => standing("later"), { standing: "finished" });
    expect(await explained("later")).toEqual(["g has finished it"]);
    await eventually(async () => (await report()).held[0].heldMs > hung.held[0].heldMs);
    await eventually(async () => (await gauges(hung.id)).age > 0);
    await until(() => gauges(hung.id), { lag: 1, failing: 0 });
  });

  it("tells a record that is retried from one that ended in a TerminalError, until that changes", async () => {
    const { admin, join, report, explained } = await aWorkspace("failing", ["terminal", "retried"]);
    const member = join(({ name }) => fail(name === "terminal" ? new TerminalError("bad key") : new Error("503")));
    const failing = [
      { name: "retried", error: "503", member: "pod-1", terminal: false },
      { name: "terminal", error: "bad key", attempts: 1, terminal: true },
    ];
    await eventually(async () => (await report()).failing[0].attempts >= 2);
    const found = await until(report, { lag: 1, oldest: { name: "retried" }, failing });
    expect(activitySummary(found)).toBe("1 member, 1 record behind, 1 failing, 1 given up");
    expect(await explained("terminal")).toEqual([
      "g has given up on it, until it changes",
      'ended in a TerminalError in pod-1 after 1 attempt: "bad key"',
    ]);
    expect((await explained("retried"))[1]).toMatch(/^\d+ failed attempts, the last in pod-1(, next in .*)?: "503"$/);
    await until(() => gauges(found.id), { lag: 1, failing: 2 });
    for (const kind of ["retried", "terminal"])
      expect(await buses.east.metrics()).toMatch(new RegExp(`_group_failures_total{.*kind="${kind}"} [1-9]`));

    await member.close();
    await until(report, { lag: 1, members: [], failing });
    await admin.patch(anEvent("terminal"), { metadata: { labels: { mended: "yes" } } });
    await until(report, { lag: 2, oldest: { name: "retried" }, failing: [failing[0]] });
  });

  it("gives the backlog of a group with no member, whose age a change does not reset", async () => {
    const { admin, join, add, report, explained, standing } = await aWorkspace("left", ["done"]);
    const member = join(() => {});
    await member.synced;
    await until(report, { lag: 0, unacknowledged: 0 });
    await member.close();
    await add("first");
    await add("second");
    const left = await until(report, { lag: 2, oldest: { name: "first" }, members: [] });
    expect(activitySummary(left)).toBe("no member asks for work, 2 records behind");
    expect((await explained("second")).slice(0, 2)).toEqual(["g has not been given it yet", "no member asks for work"]);
    expect(await explained("done")).toEqual(["g has finished it"]);
    const { sequence } = await standing("first");
    await admin.patch(anEvent("first"), { metadata: { labels: { changed: "yes" } } });
    await eventually(async () => (await standing("first")).sequence > sequence);
    expect(await report()).toMatchObject({ lag: 2, oldest: { name: "first" } });
    await until(() => gauges(left.id), { lag: 2, failing: 0 });
  });

  it("does not take a requeued record for a stuck one, with a busy member or with none", async () => {
    const { join, add, report, explained } = await aWorkspace("requeues", ["again", "done"]);
    const observer = (change, context) =>
      change.name === "slow" ? hang(change, context) : { requeueAfterMs: change.name === "again" ? HOUR : 0 };
    const well = { lag: 0, unacknowledged: 1, counts: { requeued: 1, failing: 0 } };
    const member = join(observer);
    const found = await until(report, well);
    expect(found.oldest).toBeUndefined();
    expect(activitySummary(found)).toBe("1 member, up to date, 1 requeued");
    expect(await explained("again")).toEqual(["g has handled it, and asked to get it again; next in 60 min"]);
    expect(await explained("done")).toEqual(["g has finished it"]);
    await until(() => gauges(found.id), { lag: 0, age: 0, failing: 0 });

    await member.close();
    expect((await until(report, { ...well, members: [] })).oldest).toBeUndefined();
    await add("slow");
    await add("behind");
    join(observer, { concurrency: 1 });
    await until(report, { lag: 2, held: [{ name: "slow" }], oldest: { name: "slow" } });
  });

  it("counts only what a filtered group selects, even once its leader has let go of it", async () => {
    const { join, add, report, explained } = await aWorkspace("filtered", []);
    const member = join(() => {}, { labels: "tier=gold" });
    await member.synced;
    await member.close();
    await add("plain");
    expect((await until(report, { lag: 0, pending: 1 })).oldest).toBeUndefined();
    await add("gold", { tier: "gold" });
    const behind = { lag: 1, pending: 2, oldest: { name: "gold" }, selectors: '{"labels":"tier=gold"}' };
    const { id } = await until(report, behind);
    await until(() => gauges(id), { lag: 1 });
    expect(await report()).toMatchObject(behind);
    expect(await explained("plain")).toEqual(["g does not select it: see the group's labels, fields and shard"]);
  });

  it("adds up a group on a glob over two sources, and keeps it from their tenants", async () => {
    const [east, west] = [await aWorkspace("glob", ["same"]), await aWorkspace("glob", ["same"], "west")];
    const observer = (change, context) =>
      change.workspace === east.workspace ? hang(change, context) : fail(new TerminalError("no"));
    const member = join(client.workspaces(`*/${stem}-*-glob`), observer, { group: "wide", concurrency: 4 });
    const report = async () => (await allGroups()).filter(({ group }) => group === "wide");
    const [wide] = await until(report, [
      {
        lag: 1,
        members: [{ name: "pod-1", holds: 1 }],
        held: [{ workspace: east.workspace }],
        failing: [{ workspace: west.workspace }],
        counts: { members: 1, held: 1, failing: 1 },
      },
    ]);
    expect(linesOf(wide)[1]).toContain(`Held ${east.workspace} same held by pod-1`);
    expect(await east.standing("same", "wide")).toMatchObject({ standing: "delivered", failing: undefined });
    expect(await west.standing("same", "wide")).toMatchObject({ standing: "finished", held: undefined });
    expect(await east.report()).toBeUndefined();

    await member.close();
    await Promise.all([west.add("new"), aWorkspace("unmatched", ["other"], "west")]);
    await until(report, [{ lag: 2, members: [], oldest: { workspace: east.workspace, name: "same" } }]);
    await until(() => gauges(wide.id, "west"), { lag: 1, failing: 1 });
  });

  it("cuts an error's text short, and lets no text drive a terminal or pass for a line", async () => {
    const { workspace, join, report, explained } = await aWorkspace("hostile", ["a"]);
    const text = `\u001b[2J\u009b\n  Member  "root"\u202e${"x".repeat(1_000_000)}`;
    join(() => fail(new TerminalError(text)), { group: 'g\u202e"\\', member: "pod\u2028\u202e" });
    const { id, failing } = await until(report, { failing: [{ terminal: true }] });
    expect(failing[0].error).toBe(`${text.slice(0, WORK_LIMITS.errorLength - 1)}…`);
    const { stdout } = await runCli(["groups", workspace, "--nats", nats.url]);
    expect(stdout).toContain('1 attempt: "\\u001b[2J\\u009b\\n  Member  \\"root\\"\\u202exxx');
    expect(stdout.split("\n")).toHaveLength(7);
    const explanation = render(await explained("a", 'g\u202e"\\'), false);
    expect(stdout.replaceAll("\n", "") + explanation).toMatch(/^[ -~…]+$/);
    await eventually(async () => expect(await buses.east.metrics()).toContain(`id="${id}",group="g\ufffd\\"\\\\"`));
  });

  it("does not list a member again whose last request has overtaken an earlier one", async () => {
    const { workspace, report } = await aWorkspace("overtaken", ["a"]);
    const ask = async (body) => {
      const request = JSON.stringify({ group: "g", waitMs: 0, ...body });
      return (await link.connection.request(subjects.work(workspace, "events"), request)).json();
    };
    const { cursor } = await ask({ sequence: 1 });
    await ask({ cursor, sequence: 2 });
    await ask({ cursor, sequence: 4, leaving: true });

    expect(await ask({ cursor, sequence: 3 })).toMatchObject({ error: { code: "conflict" } });
    expect((await report())?.members ?? []).toEqual([]);
    expect(await ask({ cursor, sequence: 5 })).toHaveProperty("cursor");
  });

  it("still fits a reply when a member makes up long keys and errors", async () => {
    const { workspace, report } = await aWorkspace("forged", ["a"]);
    const ask = async (body) =>
      (
        await link.connection.request(subjects.work(workspace, "events"), JSON.stringify({ group: "g", ...body }))
      ).json();
    expect(await ask({ member: "a\u001b[2J" })).toMatchObject({ error: { code: "invalid" } });
    expect(await ask({ member: "x".repeat(129) })).toMatchObject({ error: { code: "invalid" } });
    let { cursor } = await ask({});
    const work = async (body) => ({ cursor } = await ask({ cursor, waitMs: 0, timeoutMs: 600_000, ...body }));
    await eventually(async () => decodeCursor((await work({ concurrency: 0 })).cursor).generation !== "");
    const { generation } = decodeCursor(cursor);
    const noise = "\u0001".repeat(250);
    const made = (index: number) =>
      encodeAckId({ leader: "earlier", reply: 1, generation, sequence: 1, key: `${noise} ${index}${noise}` });
    const ackIds = (from: number) => Array.from({ length: MAX_LISTED }, (_, index) => made(from + index));
    await work({ finished: ackIds(0).map((ackId) => ({ ackId, error: noise })), concurrency: 0 });
    await work({ holding: ackIds(MAX_LISTED), concurrency: 0 });
    const forged = await report();
    expect(forged.counts).toMatchObject({ held: MAX_LISTED, failing: MAX_LISTED });
    expect(forged.held.length).toBeLessThan(MAX_LISTED);
    expect(forged.failing[0].error).toHaveLength(WORK_LIMITS.errorLength);
    expect(linesOf(forged)).toContain("Held and 90 more");
  });
});

it("lists each of more groups than fit one reply, once", async () => {
  const { workspace } = await aWorkspace("many", ["a"], "west");
  const names = Array.from({ length: 60 }, (_, index) => `${100 + index}${"n".repeat(3_000)}`);
  const { consumers } = await link.manager;
  for (const [index, group] of names.entries()) {
    await consumers.add(subjects.stream, {
      durable_name: `${index}-made-by-hand`,
      description: JSON.stringify({ group, workspace, topic: "events", replays: 0 }),
      filter_subject: subjects.stateFilter({ workspace, topic: "events" }),
      ack_policy: AckPolicy.Explicit,
    });
  }
  expect((await link.connection.request(subjects.groups(workspace))).json().next).toBeDefined();
  const own = (await allGroups()).filter((each) => each.workspace === workspace);
  for (const groups of [own, await workspaceGroups(link, workspace)])
    expect(groups.map(({ group, lag }) => [group, lag])).toEqual(names.map((name) => [name, 1]));
});

describe("the series of groups", () => {
  const measures = (owner: string, length: number, values = {}) =>
    Array.from({ length }, (_, index) => {
      const id = `${owner}-${index}`;
      return { id, owner, group: "g".repeat(4_000), topic: "events", lag: 1, ageMs: index, failing: 0, ...values };
    });
  async function seriesOf(all, metric: string) {
    const meter = new PrometheusMeter();
    new GroupMetrics(new Telemetry(undefined, meter), new AbortController().signal).set(all);
    const lines = (await meter.text()).matchAll(new RegExp(`_${metric}{id="(.*?)",group="g{0,128}",.*} (.*)`, "g"));
    return Object.fromEntries(Array.from(lines, ([, id, value]) => [id, Number(value)]));
  }

  it("are bounded, and one more stands for all the other groups", async () => {
    const all = measures("a", 1_000, { failing: 2 });
    const lags = await seriesOf(all, "lag_records");
    expect(Object.keys(lags)).toEqual([...all.slice(0, METERED_GROUPS).map(({ id }) => id), "others"]);
    expect(lags.others).toBe(1_000 - METERED_GROUPS);
    expect((await seriesOf(all, "failing_records")).others).toBe(2 * (1_000 - METERED_GROUPS));
    expect((await seriesOf(all, "oldest_seconds")).others).toBe(0.999);
  });

  it("go to the groups in trouble, and no tenant takes them all", async () => {
    const well = Array.from({ length: 50 }, (_, index) => measures(`well${index}`, 1)).flat();
    const all = [...well, ...measures("abandoned", 50, { ageMs: HOUR }), ...measures("stuck", 1, { ageMs: 90_000 })];
    const ages = await seriesOf(all, "oldest_seconds");
    expect(ages).toMatchObject({ "stuck-0": 90, "abandoned-0": 3_600, others: 3_600 });
    expect(Object.keys(ages).join()).not.toContain("well");
  });
});
