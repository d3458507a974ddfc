// Two tenants, an operator and the bus on one real server, each with just what `contractbus permissions` prints.
import { AckPolicy, jetstreamManager } from "@nats-io/jetstream";
import { connect as connectNats } from "@nats-io/transport-node";
import { beforeAll, describe, expect, it } from "vitest";
import { permissionViolation } from "../../internal/nats/connection/link.ts";
import { GroupConsumer } from "../../internal/nats/groups/consumer.ts";
import { connect } from "../../src/index.ts";
import { record, startedBus, subjects } from "../bus/harness.ts";
import { groupsOn } from "../groups/harness.ts";
import {
  aContract,
  anEvent,
  captureLogs,
  closedAfter,
  eventually,
  freshWorkspace,
  privateNats,
  runCli,
} from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";
import { aSpec, codeOf } from "../writes/behaviour.ts";
import { printedUser } from "./printed.ts";

const STREAM = subjects.stream;
const LEASES = `KV_${subjects.leaseBucket}`;
const logs = captureLogs();
const users = {};
let a;
let b;
let nats;
let bus;
let groups;

const stateOf = ({ workspace }) => `contractbus.state.${workspace}`;

async function addUser(user: string, ...flags: string[]): Promise<string> {
  users[user] = await printedUser(user, ...flags);
  return users[user].entry;
}

beforeAll(async () => {
  [a, b] = [await freshWorkspace(), await freshWorkspace()];
  const entries = await Promise.all([
    addUser("bus", "--serve"),
    addUser("operator", "--operator", "--writes", "--groups"),
    addUser("a", "--workspace", a.workspace, "--writes", "--groups"),
    addUser("b", "--workspace", b.workspace, "--writes", "--groups"),
    addUser("reader", "--workspace", a.workspace),
  ]);
  nats = await privateNats({ config: `authorization { users: [\n${entries.join("\n")}\n] }` });
  for (const [{ admin }, name] of [
    [a, "of-a"],
    [b, "of-b"],
  ]) {
    await admin.create(aContract(name));
    await admin.create(anEvent(name, name));
  }
  bus = await startedBus({
    kubeconfig: a.kubeconfig,
    workspaces: [a.workspace, b.workspace],
    nats: { servers: nats.url, ...users.bus.login },
    allowWrites: true,
    leaseTtlMs: 120_000,
    goneTtlMs: 1_000,
    logger: logs.logger,
  });
  for (const user of Object.values(users)) {
    const { user: name, password: pass, inboxPrefix } = user.login;
    user.logs = captureLogs();
    user.client = closedAfter(await connect({ servers: nats.url, ...user.login, logger: user.logs.logger }));
    user.raw = closedAfter(await connectNats({ servers: nats.url, user: name, pass, inboxPrefix }));
  }
  groups = await groupsOn(nats, users.bus.login);
  const member = record(users.b.client.workspace(b.workspace).events, { group: "billing" });
  await member.subscription.synced;
  await member.subscription.close();
});

const cli = (user: string, ...args: string[]) => {
  const { inboxPrefix, password } = users[user].login;
  const env = { CONTRACTBUS_USER: user, CONTRACTBUS_PASSWORD: password, CONTRACTBUS_INBOX_PREFIX: inboxPrefix };
  return runCli([...args, "--nats", nats.url], { env });
};

describe.each([
  ["a", () => a, "of-a"],
  ["b", () => b, "of-b"],
  ["operator", () => a, "of-a"],
])("%s may", (user, place, name) => {
  const ws = () => users[user].client.workspace(place().workspace);

  it.each([
    ["list events", async () => (await ws().events.list())[0]],
    ["list a contract's events", async () => (await ws().events.list({ contract: name }))[0]],
    ["get an event", () => ws().events.get(name)],
    ["get a contract", () => ws().contracts.get(name)],
    ["wait for an event", () => ws().events.waitFor(() => true, { contract: name })],
  ])("%s", async (_, read) => {
    expect(await read()).toMatchObject({ workspace: place().workspace, name });
  });

  it("write, and see it live, in a group and on a plain subscription", async () => {
    const { events } = ws();
    const onStream = closedAfter(await connectToStream({ servers: nats.url, ...users[user].login }));
    const watchers = [
      record(events, { contract: user }),
      record(events, { contract: user, group: `work-${user}` }),
      record(onStream.workspace(place().workspace).events, { contract: user, group: `stream-${user}` }),
    ];
    const tap = users[user].raw.subscribe(`${stateOf(place())}.events.${user}.>`);
    await Promise.all([users[user].raw.flush(), ...watchers.map(({ subscription }) => subscription.synced)]);
    const spec = aSpec({ contractRef: { name: user } });
    const { metadata } = await events.create({ name: "written", spec });
    await events.apply({ name: "written", spec: { ...spec, tag: "b" } });
    await events.setOwner(metadata, { name: "c", uid: "1" });
    await events.setStatus(metadata, { phase: "Pending" });
    for (const { get } of watchers) await expect.poll(() => get("written")?.event.status).toEqual({ phase: "Pending" });
    await events.delete(metadata);
    for (const { names } of watchers) await expect.poll(names).toEqual([]);
    for (const group of [`work-${user}`, `stream-${user}`]) await groups.idle(group);
    expect(users[user].logs.matching(/reads the stream/)).toEqual([]);
    expect(tap.getReceived()).toBeGreaterThan(0);
    for (const { subscription } of watchers) await subscription.close();
  });
});

describe("a tenant is refused when it tries to", () => {
  const create = `$JS.API.CONSUMER.CREATE.${STREAM}`;

  it.each([
    ["read the other's state through a consumer", () => `${create}.c.${stateOf(b)}.>`],
    ["make a consumer of every workspace", () => `${create}.c.contractbus.state.*.events.>`],
    ["make a consumer of all state", () => `${create}.c.contractbus.state.>`],
    ["make a consumer with no filter", () => `${create}.c`],
    ["make a consumer with no name", () => create],
    ["make a consumer by the older durable call", () => `$JS.API.CONSUMER.DURABLE.CREATE.${STREAM}.c`],
    ["list consumers", () => `$JS.API.CONSUMER.LIST.${STREAM}`],
    ["list consumers' names", () => `$JS.API.CONSUMER.NAMES.${STREAM}`],
    ["read the stream's subjects", () => `$JS.API.STREAM.INFO.${STREAM}`],
    ["list streams", () => "$JS.API.STREAM.LIST"],
    ["get a message", () => `$JS.API.STREAM.MSG.GET.${STREAM}`],
    ["get a message directly", () => `$JS.API.DIRECT.GET.${STREAM}.${stateOf(b)}.contracts.of-b`],
    ["copy the stream", () => "$JS.API.STREAM.CREATE.COPY"],
    ["take a snapshot", () => `$JS.API.STREAM.SNAPSHOT.${STREAM}`],
    ["purge the stream", () => `$JS.API.STREAM.PURGE.${STREAM}`],
    ["delete a message", () => `$JS.API.STREAM.MSG.DELETE.${STREAM}`],
    ["read the leases", () => `$JS.API.STREAM.MSG.GET.${LEASES}`],
    ["write a lease", () => `$KV.${subjects.leaseBucket}.source.shared`],
    ["write its own state", () => `${stateOf(a)}.contracts.of-a`],
    ["write the other's state", () => `${stateOf(b)}.contracts.of-b`],
    ["write the epoch", () => subjects.epoch],
    ["watch the other's workspace", () => subjects.watch(b.workspace, "events")],
    ["watch a whole source", () => subjects.sourceWatch("shared", "events")],
    ["say that a workspace is forgotten", () => subjects.forgotten(a.workspace, "events")],
    ["answer a tenant in another account", () => "_R_.server.request"],
    ["ask for the other's status", () => subjects.status(b.workspace, "events")],
    ["ask about the other's records", () => subjects.explain(b.workspace, "events")],
    ["ask for the other's work", () => subjects.work(b.workspace, "events")],
    ["ask for a whole source's work", () => subjects.sourceWork("shared", "events")],
    ["ask about the other's groups", () => subjects.groups(b.workspace)],
    ["ask about a whole source's groups", () => subjects.sourceGroups("shared")],
    ["ask for a source's report", () => subjects.sourceReport("shared")],
    ["send the other's commands", () => subjects.command(b.workspace, "delete")],
    ["list services", () => "$SRV.STATS"],
    ["ask the leaders what they wrote", () => subjects.written],
    ["answer in the bus's inbox", () => `${users.bus.login.inboxPrefix}.x.y`],
    ["answer in the other's inbox", () => `${users.b.login.inboxPrefix}.x`],
  ])("%s", async (_, subject) => {
    const error = await users.a.raw.request(subject(), "{}", { timeout: 30_000 }).catch((thrown) => thrown);
    expect(permissionViolation(error)).toMatchObject({ operation: "publish", subject: subject() });
  });

  it.each([
    ["the other's state", () => `${stateOf(b)}.>`],
    ["all state", () => "contractbus.state.>"],
    ["every inbox", () => "_INBOX.>"],
    ["the other's inbox", () => `${users.b.login.inboxPrefix}.>`],
    ["the bus's inbox", () => `${users.bus.login.inboxPrefix}.>`],
    ["commands, in the bus's place", () => subjects.command(a.workspace)],
    ["requests of the watch", () => subjects.watch(a.workspace)],
    ["requests for work, which hold group keys", () => subjects.work(a.workspace)],
    ["what is forgotten of the other", () => subjects.forgotten(b.workspace)],
    ["replies to other accounts", () => "_R_.>"],
    ["the leaders' questions to each other", () => subjects.written],
    ["status requests", () => subjects.status()],
    ["JetStream's advisories, which name consumers", () => "$JS.EVENT.>"],
    ["acknowledgements, which name consumers", () => "$JS.ACK.>"],
  ])("listen to %s", async (_, subject) => {
    const error = await new Promise((callback) => users.a.raw.subscribe(subject(), { callback }));
    expect(permissionViolation(error)).toMatchObject({ operation: "subscription", subject: subject() });
  });

  it.each([
    ["the other's filter", () => ({ filter_subject: `${stateOf(b)}.>` })],
    ["no filter", () => ({})],
    ["a list of filters", () => ({ filter_subjects: [`${stateOf(a)}.>`, `${stateOf(b)}.>`] })],
  ])("put %s in the body of a request that it may send", async (_, filter) => {
    const config = { name: "c", ack_policy: AckPolicy.None, ...filter() };
    const body = JSON.stringify({ stream_name: STREAM, config });
    const reply = await users.a.raw.request(`${create}.c.${stateOf(a)}.>`, body, { timeout: 30_000 });
    expect(reply.json().error).toMatchObject({ code: 400 });
  });

  it("find the other's group by its name and filter", async () => {
    const { consumers } = await jetstreamManager(users.a.raw, { checkAPI: false });
    const nameWith = (groupKey) =>
      new GroupConsumer(groups.link, {
        group: "billing",
        selector: { topic: "events", workspace: b.workspace },
        groupKey,
      }).name;
    expect(await groups.consumers("billing")).toMatchObject([{ name: nameWith(users.b.login.groupKey) }]);
    for (const key of [undefined, users.a.login.groupKey]) {
      await expect(consumers.info(STREAM, nameWith(key))).rejects.toThrow("consumer not found");
    }
  });

  it("name the other's workspace in a request for its own work", async () => {
    const body = JSON.stringify({ group: "billing", workspaces: b.workspace });
    const reply = await users.a.raw.request(subjects.work(a.workspace, "events"), body, { timeout: 30_000 });
    expect(reply.json()).toEqual({ error: { code: "invalid", message: expect.stringContaining("workspaces") } });
  });

  it("use the client on the other's workspace, or on a glob", async () => {
    const { client } = users.a;
    const { events } = client.workspace(b.workspace);
    for (const watcher of [
      record(events),
      record(events, { group: "billing" }),
      record(client.workspaces("**").events),
      record(client.workspaces("**").events, { group: "billing" }),
    ]) {
      await watcher.until("stale", "forbidden");
      await watcher.subscription.close();
      expect(watcher.changes()).toEqual([]);
    }
    expect(await codeOf(events.delete({ name: "of-b" }))).toBe("forbidden");
    await b.admin.get(anEvent("of-b"));
  });

  it("have the bus reply onto a state subject", async () => {
    const target = `${stateOf(b)}.contracts.forged`;
    const heard = users.operator.raw.subscribe(target);
    await users.operator.raw.flush();
    for (const subject of [
      subjects.watch(a.workspace, "events"),
      subjects.status(a.workspace, "events"),
      subjects.command(a.workspace, "delete"),
      subjects.work(a.workspace, "events"),
      subjects.groups(a.workspace),
    ]) {
      users.a.raw.publish(subject, "{}", { reply: target });
      await users.a.raw.request(subject, "{}", { timeout: 30_000 });
    }
    await users.operator.raw.flush();
    expect(heard.getReceived()).toBe(0);
  });

  it("write or join a group without those grants, though it may read", async () => {
    const { events } = users.reader.client.workspace(a.workspace);
    expect(await events.get("of-a")).toBeDefined();
    expect(await codeOf(events.delete({ name: "of-a" }))).toBe("forbidden");
    const member = record(events, { group: "unentitled" });
    await member.until("stale", "forbidden");
    expect(member.subscription.status.detail).toContain("`contractbus permissions --groups`");
    await member.subscription.close();
    expect([member.changes(), await groups.named("unentitled")]).toEqual([[], undefined]);
  });
});

describe("while the groups of both tenants and of the operator fail on a record", () => {
  /** Each group, its one member and its error have the same name. */
  async function failing() {
    const readers = {
      "own-of-a": users.a.client.workspace(a.workspace),
      "own-of-b": users.b.client.workspace(b.workspace),
      "operator-on-a": users.operator.client.workspace(a.workspace),
      "operator-on-all": users.operator.client.workspaces("**"),
      "operator-on-a-glob": users.operator.client.workspaces(`${a.workspace}*`),
    };
    for (const [name, { contracts }] of Object.entries(readers)) {
      closedAfter(contracts.observe(() => Promise.reject(new Error(name)), { group: name, member: name }));
    }
    await eventually(async () => {
      const failed = rowsOf(await cli("operator", "groups", "--json")).filter(({ counts }) => counts.failing > 0);
      expect(failed.map(({ group }) => group).sort()).toEqual(Object.keys(readers).sort());
    });
  }
  const rowsOf = ({ stdout }) => stdout.match(/.+/g).map((line) => JSON.parse(line));

  it.each(["a", "reader"])("%s sees those on exactly its workspace, and no others", async (user) => {
    await failing();
    const lines = [
      ["groups", a.workspace],
      ["explain", a.workspace, "of-a", "--topic", "contracts"],
    ];
    const runs = await Promise.all(lines.flatMap((args) => [cli(user, ...args), cli(user, ...args, "--json")]));
    for (const { code, stdout, stderr } of runs) {
      expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
      expect(stdout).toContain("own-of-a");
      expect(stdout).not.toMatch(new RegExp(`of-b|billing|operator-on-all|operator-on-a-glob|${b.workspace}`));
    }
    const [listed, explained] = [rowsOf(runs[1]), rowsOf(runs[3])[0].groups];
    for (const name of ["own-of-a", "operator-on-a"]) {
      const [members, failure] = [[{ name }], { name: "of-a", member: name, error: expect.stringContaining(name) }];
      expect(listed.find(({ group }) => group === name)).toMatchObject({ members, failing: [failure] });
      expect(explained.find(({ group }) => group === name)).toMatchObject({ members, failing: failure });
    }

    const [others, all] = await Promise.all([cli(user, "groups", b.workspace), cli(user, "groups")]);
    expect(others).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("NATS does not permit") });
    expect(all).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("`contractbus groups WORKSPACE`"),
    });
  });

  it("no log, report or refusal has a group key, or a consumer's whole name", async () => {
    await failing();
    const { groupKey } = users.a.login;
    const malformed = [
      `{"group":"g","groupKey":${groupKey}}`,
      `{"group":"g","groupKey":x${groupKey}}`,
      `{"group":"g","groupKey":"${groupKey}"`,
      ...[{ group: "" }, { key: groupKey }, { groupKey: [groupKey] }, { groupKey: groupKey.repeat(40) }].map((fault) =>
        JSON.stringify({ group: "g", groupKey, ...fault }),
      ),
    ];
    const refusals = [];
    for (const body of malformed) {
      const reply = await users.a.raw.request(subjects.work(a.workspace, "events"), body, { timeout: 30_000 });
      expect(reply.json().error.code).toBe("invalid");
      refusals.push(reply.string());
    }
    const runs = await Promise.all([
      cli("a", "groups", a.workspace, "--json"),
      cli("operator", "groups", "--json"),
      cli("operator", "status", "--json"),
      cli("operator", "explain", a.workspace, "of-a", "--topic", "contracts", "--json"),
    ]);
    for (const run of runs) expect(run).toMatchObject({ code: 0, stdout: expect.stringContaining("own-of-a") });
    const consumers = await (await groups.link.manager).consumers.list(STREAM).next();
    const said = [
      ...[logs, ...Object.values(users).map((user) => user.logs)].map(({ text }) => text()),
      ...runs.flatMap(({ stdout, stderr }) => [stdout, stderr]),
      ...consumers.map(({ config }) => config.description),
      ...refusals,
      await bus.metrics(),
    ].join("\n");
    for (const user of ["a", "b", "operator"]) expect(said).not.toContain(users[user].login.groupKey.slice(0, 8));
    for (const { name } of consumers) expect(said).not.toContain(name);
  });
});

describe("the operator", () => {
  it("may read every workspace, also as a group", async () => {
    const all = users.operator.client.workspaces("**");
    expect(await all.names()).toEqual([a.workspace, b.workspace].sort());
    const member = record(all.contracts, { group: "audit" });
    await member.subscription.synced;
    expect(member.names()).toEqual(["of-a", "of-b"]);
    await member.subscription.close();
  });

  it("may run the commands that inspect a bus", async () => {
    const runs = [["groups"], ["status"], ["explain", b.workspace, "of-b"]].map((args) => cli("operator", ...args));
    for (const { code, stdout, stderr } of await Promise.all(runs)) {
      expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
      expect(stdout).toContain("billing");
    }
    expect((await users.operator.raw.request("$SRV.PING.contractbus")).json().name).toBe("contractbus");
  });

  it.each([
    ["write state", () => `${stateOf(a)}.contracts.of-a`],
    ["purge the stream", () => `$JS.API.STREAM.PURGE.${STREAM}`],
    ["write a lease", () => `$KV.${subjects.leaseBucket}.source.shared`],
    ["have a source forgotten", () => subjects.sourceForget("shared")],
  ])("may not %s", async (_, subject) => {
    const error = await users.operator.raw.request(subject(), "{}", { timeout: 30_000 }).catch((thrown) => thrown);
    expect(permissionViolation(error)).toBeDefined();
  });
});

it("what NATS's own replies put on another tenant's subject is not passed on, and is repaired", async () => {
  const target = `${stateOf(b)}.contracts.of-b`;
  const watcher = record(users.b.client.workspace(b.workspace).contracts);
  await watcher.subscription.synced;
  const { streams } = await groups.link.manager;
  const stored = () => streams.getMessage(STREAM, { last_by_subj: target });
  const before = await stored();
  users.a.raw.publish(`$JS.API.CONSUMER.INFO.${STREAM}.absent`, "", { reply: target });
  await eventually(async () => {
    const now = await stored();
    expect([now.seq > before.seq, now.json().data]).toEqual([true, before.json().data]);
  });
  await watcher.until("synced");
  for (const change of watcher.changes()) expect(change).toMatchObject(before.json().data);
  await watcher.subscription.close();
});

it("the bus sweeps, and repairs a stream that was purged, with no refusal from NATS", async () => {
  await b.admin.delete(await b.admin.create(anEvent("brief", "c")));
  await eventually(async () => (await groups.named("billing")).lapsed);
  const manager = await groups.link.manager;
  await manager.streams.purge(STREAM);
  await eventually(() =>
    manager.streams.getMessage(STREAM, { last_by_subj: `${stateOf(a)}.contracts.of-a` }).then(Boolean),
  );
  expect(logs.matching(/permi/i)).toEqual([]);
});

it("the bus's user may run doctor, and forget a source that has stopped", async () => {
  const doctor = await cli("bus", "doctor", "--kubeconfig", a.kubeconfig);
  expect(doctor.code, doctor.stdout).toBe(0);
  await bus.close();
  expect(await cli("bus", "forget", "shared")).toMatchObject({ code: 0 });
});

it("tells a user who left out the inbox prefix so", async () => {
  const login = ["--nats", nats.url, "--user", "a", "--password", users.a.login.password];
  const { code, stderr } = await runCli(["explain", a.workspace, "of-a", ...login]);
  expect([code, stderr]).toEqual([1, expect.stringContaining("give the inbox prefix (--inbox-prefix)")]);
});
