// Tenants without the stream, against one bus: two in NATS accounts of their own, and one in the bus's account.
import { connect as connectNats, createInbox } from "@nats-io/transport-node";
import { beforeAll, describe, expect, it } from "vitest";
import { MAX_WAIT_MS } from "../../api/watch.ts";
import { permissionViolation } from "../../internal/nats/connection/link.ts";
import { connect } from "../../src/index.ts";
import { record, startedBus, subjects } from "../bus/harness.ts";
import { anEvent, captureLogs, closedAfter, freshWorkspace, privateNats, runCli } from "../support/index.ts";
import { codeOf } from "../writes/behaviour.ts";
import { printedUser } from "./printed.ts";

const logs = captureLogs();
const places = {};
const users = {};
let nats;
let config;
let bus;

const newBus = () =>
  startedBus({
    kubeconfig: places.a.kubeconfig,
    workspaces: Object.values(places).map(({ workspace }) => workspace),
    nats: { servers: nats.url, ...users.bus.login },
    allowWrites: true,
    logger: logs.logger,
  });

// `a` has the printed permissions. `openA` and `b` have none, so only their accounts limit them. That of `b` has JetStream.
// The grants of `plainA` and `plainC`, and the imports of `b`, are without --groups.
beforeAll(async () => {
  for (const name of ["a", "second", "b", "c"]) {
    places[name] = await freshWorkspace();
    await places[name].admin.create(anEvent(`of-${name}`));
  }
  const of = (...names) => names.flatMap((name) => ["--workspace", places[name].workspace]);
  const [serve, a, b, c, plainA, plainC] = await Promise.all([
    printedUser("bus", "--serve"),
    printedUser("a", ...of("a", "second"), "--writes", "--groups", "--account", "team-a"),
    printedUser("b", ...of("b"), "--writes", "--account", "équipe.b"),
    printedUser("c", ...of("c"), "--writes", "--groups", "--no-stream"),
    printedUser("plainA", ...of("a"), "--account", "team-a"),
    printedUser("plainC", ...of("c"), "--no-stream"),
  ]);
  const open = (user: string) => ({ login: { user, password: user }, entry: `{ user: ${user}, password: ${user} }` });
  Object.assign(users, { bus: serve, a, openA: open("openA"), b: open("b"), c, plainA, plainC });
  config = ({ importsOfB = b.imports } = {}) => `accounts {
    CONTRACTBUS: { jetstream: enabled, users: [${serve.entry}, ${c.entry}, ${plainC.entry}], exports: [${a.exports}${b.exports}] }
    team-a: { users: [${a.entry}, ${users.openA.entry}, ${plainA.entry}], imports: [${a.imports}] }
    "équipe.b": { jetstream: enabled, users: [${users.b.entry}], imports: [${importsOfB}] }
  }`;
  nats = await privateNats({ config: config() });
  bus = await newBus();
  for (const user of Object.values(users)) {
    const { user: name, password: pass, inboxPrefix } = user.login;
    user.logs = captureLogs();
    user.client = closedAfter(await connect({ servers: nats.url, ...user.login, logger: user.logs.logger }));
    user.raw = closedAfter(await connectNats({ servers: nats.url, user: name, pass, inboxPrefix }));
  }
});

const eventsOf = (user: string, place: string) => users[user].client.workspace(places[place].workspace).events;
const request = (user: string, subject: string, body = {}) =>
  users[user].raw.request(subject, JSON.stringify(body), { timeout: MAX_WAIT_MS });
const watchOf = (place: string) => subjects.watch(places[place].workspace, "events");

function cli(user: string, ...args: string[]) {
  const { inboxPrefix = "_INBOX" } = users[user].login;
  return runCli([...args, "--nats", nats.url, "--user", user, "--password", user, "--inbox-prefix", inboxPrefix]);
}

/** The subjects of all that a user hears from now on. */
async function overhear(user: string, filter: string): Promise<() => Promise<string[]>> {
  const { raw } = users[user];
  const heard = [];
  const subscription = raw.subscribe(filter, { callback: (_, { subject }) => void heard.push(subject) });
  await raw.flush();
  return () => subscription.drain().then(() => heard);
}

const TENANTS = [
  ["a", "a"],
  ["a", "second"],
  ["openA", "a"],
  ["b", "b"],
  ["c", "c"],
];

describe.each(TENANTS)("%s, in the workspace %s", (user, place) => {
  it("reads with plain requests, one of which is held until there is a change", async () => {
    const first = (await request(user, watchOf(place))).json();
    expect(first).toMatchObject({ reset: true, state: "synced", changes: [{ name: `of-${place}` }] });
    const held = request(user, watchOf(place), { cursor: first.cursor, waitMs: MAX_WAIT_MS });
    const event = await places[place].admin.create(anEvent("awaited"));
    const second = (await held).json();
    expect(second).toMatchObject({ reset: false, changes: [{ name: "awaited", gone: false }] });
    await places[place].admin.delete(event);
    const third = await request(user, watchOf(place), { cursor: second.cursor, waitMs: MAX_WAIT_MS });
    expect(third.json().changes).toMatchObject([{ name: "awaited", gone: true }]);
  });

  it("reads and writes through the library", async () => {
    const events = eventsOf(user, place);
    expect(await events.list()).toMatchObject([{ name: `of-${place}` }]);
    const watcher = record(events);
    await watcher.subscription.synced;
    const { metadata } = await events.create({ name: "written", spec: {} });
    expect(await codeOf(events.create({ name: "written", spec: {} }))).toBe("already-exists");
    await events.setStatus(metadata, { phase: "Pending" });
    await expect.poll(() => watcher.get("written")?.event.status).toEqual({ phase: "Pending" });
    expect(await events.get("written")).toMatchObject({ uid: metadata.uid });
    await events.delete(metadata);
    await expect.poll(watcher.names).toEqual([`of-${place}`]);
    await watcher.subscription.close();
    expect(users[user].logs.lines.filter(({ level }) => level !== "debug")).toEqual([]);
  });
});

it.each(["a", "b"])("%s runs explain from its own account", async (user) => {
  const { code, stdout } = await cli(user, "explain", places[user].workspace, `of-${user}`);
  expect([code, stdout]).toEqual([0, expect.stringContaining("seen, and stored")]);
});

it.each(TENANTS.filter(([user]) => user !== "b"))("%s has a group in the workspace %s", async (user, place) => {
  const { admin, workspace } = places[place];
  const [events, group] = [eventsOf(user, place), `billing-${user}`];
  const event = await admin.create(anEvent("missed"));
  await events.waitFor(({ name }) => name === "missed");
  const first = record(events, { group, member: "first" });
  await first.subscription.synced;
  await expect.poll(first.names).toEqual(["missed", `of-${place}`]);

  const listed = await cli(user, "groups", workspace);
  expect(listed).toMatchObject({ code: 0, stderr: "", stdout: expect.stringMatching(/Member +first/) });
  const explained = await cli(user, "explain", workspace, `of-${place}`, "--json");
  expect(explained).toMatchObject({ code: 0, stderr: "" });
  expect(JSON.parse(explained.stdout).groups).toContainEqual(
    expect.objectContaining({ group, members: [expect.objectContaining({ name: "first" })] }),
  );

  await first.subscription.close();
  await admin.delete(event);
  const second = record(events, { group });
  await expect.poll(() => second.story().toSorted()).toEqual(["-missed", "synced"]);
  await second.subscription.close();
  expect(users[user].logs.lines.filter(({ level }) => level !== "debug")).toEqual([]);
});

describe("a tenant in an account of its own", () => {
  it("reaches nothing of another's workspace, or of the bus's own", async () => {
    const { workspace } = places.a;
    for (const subject of [
      watchOf("a"),
      subjects.watch(undefined, "events"),
      subjects.status(workspace, "events"),
      subjects.explain(workspace, "events"),
      subjects.command(workspace, "delete"),
      subjects.work(workspace, "events"),
      subjects.groups(workspace),
      subjects.sourceWork("shared", "events"),
      subjects.sourceGroups("shared"),
      subjects.sourceWatch("shared", "events"),
      subjects.sourceReport("shared"),
      subjects.state({ workspace, topic: "contracts", name: "forged" }),
      "$SRV.PING",
    ]) {
      await expect(request("b", subject, { name: "of-a" })).rejects.toThrow("no responders");
    }
    expect((await request("b", `$JS.API.STREAM.INFO.${subjects.stream}`)).json().error.code).toBe(404);
    await places.a.admin.get(anEvent("of-a"));
  });

  it("hears nothing of what another tenant and the bus say", async () => {
    const heard = await overhear("b", ">");
    const events = eventsOf("a", "a");
    const { metadata } = await events.create({ name: "private", spec: {} });
    await events.waitFor(({ name }) => name === "private");
    await events.delete(metadata);
    const [own, other] = ["b", "a"].map((place) => subjects.forgotten(places[place].workspace, "workers"));
    for (const subject of [other, own]) users.bus.raw.publish(subject);
    await users.bus.raw.flush();
    expect(await heard()).toEqual([own]);
  });

  it("gets the bus's replies in its own account, whatever reply subject it gives", async () => {
    const state = subjects.state({ workspace: places.a.workspace, topic: "contracts", name: "forged" });
    const inboxes = ["a", "c"].map((user) => createInbox(users[user].login.inboxPrefix));
    const heard = await Promise.all([overhear("a", inboxes[0]), overhear("c", inboxes[1]), overhear("bus", state)]);
    for (const reply of [...inboxes, state]) {
      const page = await users.b.raw.request(watchOf("b"), "", { reply, noMux: true, timeout: MAX_WAIT_MS });
      expect([page.subject, page.json().changes]).toMatchObject([reply, [{ name: "of-b" }]]);
    }
    expect(await Promise.all(heard.map((ended) => ended()))).toEqual([[], [], []]);
  });

  it("cannot import what was exported to another", async () => {
    const started = privateNats({ config: config({ importsOfB: users.a.imports }) });
    await expect(started).rejects.toThrow(/import not authorized/);
  });
});

it.each(["b", "c"])("NATS does not let %s give a reply subject that stands for another account's", async (user) => {
  const { raw } = users[user];
  const statuses = raw.status()[Symbol.asyncIterator]();
  raw.publish(watchOf(user), "", { reply: "_R_.server.request" });
  let status;
  do status = (await statuses.next()).value;
  while (status.type !== "error");
  expect(status.error.message).toContain('Publish with Reply of "_R_.server.request"');
});

it("a tenant with --no-stream may use no subject of JetStream, and hear no state", async () => {
  const state = `contractbus.state.${places.c.workspace}.>`;
  for (const call of [`CREATE.${subjects.stream}.c.${state}`, `INFO.${subjects.stream}.c`]) {
    const error = await request("c", `$JS.API.CONSUMER.${call}`).catch((thrown) => thrown);
    expect(permissionViolation(error)).toMatchObject({ operation: "publish" });
  }
  const error = await new Promise((callback) => users.c.raw.subscribe(state, { callback }));
  expect(permissionViolation(error)).toMatchObject({ operation: "subscription", subject: state });
});

describe("a tenant is told why it cannot", () => {
  it.each([
    ["plainA", "a", /a group needs the grants of `contractbus permissions --groups`/],
    ["plainC", "c", /a group needs the grants of `contractbus permissions --groups`/],
    ["b", "b", /not on the work subject: print this user's grants again, with --groups/],
  ])("join a group, as %s", async (user, place, detail) => {
    const member = record(eventsOf(user, place), { group: "billing" });
    await expect.poll(() => member.subscription.status.detail).toMatch(detail);
    await member.subscription.close();
    expect(member.changes()).toEqual([]);
  });

  it.each(["a", "c"])("read or write another's workspace, as %s", async (user) => {
    const events = eventsOf(user, "b");
    await expect(events.list()).rejects.toThrow(new RegExp(`NATS does not permit .*${places.b.workspace}`));
    expect(await codeOf(events.delete({ name: "of-b" }))).toBe("forbidden");
    const member = record(events, { group: "billing" });
    await member.until("stale", "forbidden");
    await member.subscription.close();
    expect(member.changes()).toEqual([]);
  });

  it.each(["openA", "b"])("read or write a workspace that is not imported, as %s", async (user) => {
    const events = eventsOf(user, "c");
    const watcher = record(events);
    await watcher.until("stale", "unanswered");
    await expect(events.delete({ name: "of-c" })).rejects.toThrow(/was not made: no bus answered.*imports/);
    await watcher.subscription.close();
    expect(new Set(watcher.story())).toEqual(new Set(["stale:unanswered"]));
  });
});

it("tenants wait for a bus that is away, and are given only what changed meanwhile", async () => {
  const tenants = TENANTS.filter(([, place]) => place !== "second");
  const early = tenants.map(([user, place]) => record(eventsOf(user, place)));
  await Promise.all(early.map(({ subscription }) => subscription.synced));
  await bus.close();
  const late = tenants.map(([user, place]) => record(eventsOf(user, place)));
  for (const watcher of [...early, ...late]) await watcher.until("stale", "unanswered");
  for (const place of ["a", "b", "c"]) await places[place].admin.create(anEvent("meanwhile"));
  bus = await newBus();

  for (const [index, [, place]] of tenants.entries()) {
    for (const watcher of [early[index], late[index]]) {
      await watcher.until("synced");
      await watcher.subscription.close();
      expect(
        watcher
          .changes()
          .map(({ name }) => name)
          .sort(),
      ).toEqual(["meanwhile", `of-${place}`]);
      expect(watcher.items.filter(({ permanent }) => permanent)).toEqual([]);
    }
  }
  for (const [user, place] of tenants)
    await eventsOf(user, place).setStatus({ name: `of-${place}` }, { phase: "Received" });
  expect(logs.matching(/permi/i)).toEqual([]);
});

it("tenants drop their records once the source is forgotten", async () => {
  bus = await newBus();
  const watchers = TENANTS.map(([user, place]) => record(eventsOf(user, place)));
  await Promise.all(watchers.map(({ subscription }) => subscription.synced));
  await bus.close();
  for (const watcher of watchers) await watcher.until("stale");
  expect(await cli("bus", "forget", "shared")).toMatchObject({ code: 0 });
  for (const watcher of watchers) await expect.poll(watcher.names).toEqual([]);
});
