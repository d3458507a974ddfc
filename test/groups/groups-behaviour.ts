import { beforeAll, expect, it } from "vitest";
import { deferred } from "../../internal/async/deferred.ts";
import { createBus, TerminalError, UsageError } from "../../src/index.ts";
import { record, setUp, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, freshWorkspace, runCli, uniqueName } from "../support/index.ts";
import { groupsOn } from "./harness.ts";

/** What a group does, however its members reach the bus. */
export function behavesAsAGroup(mode: "remote" | "gateway") {
  let place;
  let groups;
  let other;

  beforeAll(async () => {
    const given = await freshWorkspace();
    other = await freshWorkspace();
    place = await setUp(mode, { leaseTtlMs: 120_000, workspaces: [given.workspace, other.workspace] }, given);
    groups = await groupsOn(place.nats);
  });

  /** A group of its own for each test, on the events of a contract of its own. */
  function aGroup() {
    const [group, contract] = [uniqueName("group"), uniqueName("contract")];
    const options = { group, contract };
    return {
      ...options,
      add: (name: string) => place.admin.create(anEvent(`${contract}-${name}`, contract)),
      observe: (observer, more = {}, ws = place.ws) =>
        closedAfter(ws.events.observe(observer, { ...options, ...more })),
      record(more = {}, ws = place.ws) {
        const member = record(ws.events, { ...options, ...more });
        closedAfter(member.subscription);
        return { ...member, story: () => member.story().map((step) => step.replace(`${contract}-`, "")) };
      },
      idle: () => groups.idle(group),
    };
  }

  const stored = (event) =>
    eventually(async () => {
      const change = await place.ws.events.get(event.metadata.name);
      return change?.event.metadata.resourceVersion === event.metadata.resourceVersion;
    });

  it("replays, says synced, and then follows", async () => {
    const group = aGroup();
    await stored(await group.add("a"));
    const member = group.record();
    await member.subscription.synced;
    const event = await group.add("b");
    await expect.poll(member.story).toContain("+b");
    await place.admin.delete(event);
    await expect.poll(member.story).toEqual(["+a", "synced", "+b", "-b"]);
  });

  it("gives each record to one member, embedded or remote, and none to a member that is busy", async () => {
    const group = aGroup();
    const release = deferred<void>();
    const slow = [];
    await group.observe(({ name }) => slow.push(name) && release.promise, { concurrency: 1 }).synced;
    await group.add("first");
    await expect.poll(() => slow).toHaveLength(1);
    const members = [group.record(), group.record({}, place.bus.workspace(place.workspace))];
    await Promise.all(members.map(({ subscription }) => subscription.synced));
    await Promise.all(Array.from({ length: 20 }, (_, index) => group.add(String(index))));
    const handled = () => members.flatMap((member) => member.changes().map(({ name }) => name));
    await expect.poll(() => new Set(handled()).size).toBe(20);
    release.resolve();
    await group.idle();
    expect([handled().length, slow.length]).toEqual([20, 1]);
    for (const member of members) expect(member.changes()).not.toEqual([]);
  });

  it("is another group under another name or group key", async () => {
    const group = aGroup();
    const keyed = await place.another({ groupKey: "0123456789abcdef" });
    const members = [
      group.record(),
      group.record({ group: "a.b *>" }),
      group.record({}, keyed.workspace(place.workspace)),
    ];
    await group.add("a");
    for (const member of members) await expect.poll(member.story).toContain("+a");
  });

  it("gets what it missed while away, deletions included, and nothing that it had", async () => {
    const group = aGroup();
    const [, changed, deleted] = await Promise.all(["same", "changed", "deleted"].map(group.add));
    const before = group.record();
    await expect.poll(before.names).toHaveLength(3);
    await group.idle();
    await before.subscription.close();
    await place.admin.delete(deleted);
    await place.admin.patchStatus(changed, { phase: "Pending" });
    await stored(await place.admin.patchStatus(changed, { phase: "Published" }));
    await stored(await group.add("new"));
    const after = group.record();
    await after.subscription.synced;
    expect(after.story().sort()).toEqual(["+changed", "+new", "-deleted", "synced"]);
    expect(after.get(changed.metadata.name).event.status.phase).toBe("Published");
  });

  it("redelivers after a throw or a requeue, but not after a TerminalError", async () => {
    const group = aGroup();
    const steps = [new Error("first"), { requeueAfterMs: 10.5 }, { requeueAfterMs: 10 }, new TerminalError("last")];
    const errors = [];
    const observer = () => {
      const step = steps.shift();
      if (step instanceof Error) throw step;
      return step ?? errors.push("ran again");
    };
    group.observe(observer, { onError: (error) => errors.push(error.message) });
    await group.add("a");
    await expect.poll(() => steps).toEqual([]);
    await group.idle();
    expect(errors).toEqual(["first", "last"]);
  });

  it("holds a delayed retry on the server, and drops it for a newer state", async () => {
    const group = aGroup();
    const phases = [];
    const observer = ({ event }) => phases.push(event.status?.phase) && !event.status && { requeueAfterMs: 1e12 };
    const first = group.observe(observer);
    const event = await group.add("a");
    await expect.poll(() => phases).toHaveLength(1);
    await first.close();
    await group.observe(observer).synced;
    expect(await groups.named(group.group)).toMatchObject({ unacknowledged: 1 });
    await place.admin.patchStatus(event, { phase: "Published" });
    await expect.poll(() => phases).toEqual([undefined, "Published"]);
    await group.idle();
  });

  it("never runs one record twice at once in a member, and ends on its newest state", async () => {
    const group = aGroup();
    const release = deferred<void>();
    const messages = [];
    group.observe(({ event }) => messages.push(event.status?.message) && release.promise);
    const event = await group.add("a");
    await expect.poll(() => messages).toHaveLength(1);
    for (const message of ["1", "2", "3"]) await stored(await place.admin.patchStatus(event, { message }));
    await eventually(async () => (await groups.named(group.group)).pending === 0);
    expect(messages).toHaveLength(1);
    release.resolve();
    await group.idle();
    expect(messages.at(-1)).toBe("3");
  });

  it("gives back at once what a member that closes has not finished", async () => {
    const group = aGroup();
    const held = [];
    const leaving = group.observe(
      ({ name }, { signal }) =>
        held.push(name) && new Promise((stop) => signal.addEventListener("abort", () => stop())),
      { memberTimeoutMs: 600_000 },
    );
    await leaving.synced;
    await group.add("a");
    await expect.poll(() => held).toHaveLength(1);
    await leaving.close();
    await expect.poll(group.record().story).toContain("+a");
  });

  it("is told of a move only if it is filtered by contract", async () => {
    const group = aGroup();
    const event = await other.admin.create(anEvent("moving", group.contract));
    const ws = place.client.workspace(other.workspace);
    const [filtered, whole] = [group.record({}, ws), group.record({ group: "whole", contract: undefined }, ws)];
    for (const member of [filtered, whole]) await expect.poll(member.names).toContain("moving");
    await other.admin.patch(event, { spec: { contractRef: { name: "next" } } });
    await expect.poll(() => filtered.changes().at(-1)).toMatchObject({ gone: true, movedTo: "next" });
    await groups.idle("whole");
    expect(whole.get("moving").contractName).toBe("next");
    expect(whole.story()).not.toContain("-moving");
  });

  it("shares a glob's records, apart from the group of that name on another glob", async () => {
    const group = aGroup();
    const all = group.record({}, place.client.workspaces("shared/*"));
    const one = group.record({}, place.client.workspaces(`${other.workspace}*`));
    await group.add("a");
    await other.admin.create(anEvent("b", group.contract));
    await expect
      .poll(() => new Set(all.changes().map(({ workspace }) => workspace)))
      .toEqual(new Set([place.workspace, other.workspace]));
    await expect.poll(one.names).toEqual(["b"]);
    await expect.poll(() => all.items).toContainEqual({ type: "synced", source: "shared" });
  });

  it("is listed with its backlog by `contractbus groups`, which removes it too", async () => {
    const group = aGroup();
    const member = group.record();
    await member.subscription.synced;
    await member.subscription.close();
    await stored(await group.add("a"));
    const run = (...args) => runCli(["groups", "--nats", place.nats.url, ...args]);
    const { stdout } = await run();
    const [id, ...cells] = stdout
      .split("\n")
      .find((line) => line.includes(group.group))
      .split(/ +/);
    const filter = subjects.stateFilter({ topic: "events", workspace: place.workspace, category: group.contract });
    expect(cells).toEqual([group.group, place.workspace, filter, "1", "0"]);
    expect(stdout).not.toContain((await groups.consumers(group.group))[0].name);
    expect((await run("--remove", id)).code).toBe(0);
    expect(await groups.named(group.group)).toBeUndefined();
    expect((await run("--remove", id)).code).toBe(2);
  });

  it("needs a usable name, and NATS", () => {
    for (const group of ["", "a\nb", "g".repeat(129), 7]) {
      expect(() => place.ws.events.observe(() => {}, { group })).toThrow(UsageError);
    }
    for (const options of [{ member: "m" }, { memberTimeoutMs: 5_000 }])
      expect(() => place.ws.events.observe(() => {}, options)).toThrow("go with group");
    for (const options of [{ member: "" }, { memberTimeoutMs: 999 }, { memberTimeoutMs: Infinity }])
      expect(() => place.ws.events.observe(() => {}, { group: "g", ...options })).toThrow(UsageError);
    const embedded = closedAfter(createBus({ kubeconfig: place.kubeconfig }));
    expect(() => embedded.workspace(place.workspace).events.observe(() => {}, { group: "g" })).toThrow("needs NATS");
  });
}
