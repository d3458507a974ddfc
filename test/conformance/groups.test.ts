// Each group has a member in each language, over NATS and over the gateway.
import { connect } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, uniqueName } from "../support/index.ts";
import { forAll, namesOf, type Subscription } from "./driver.ts";
import { startWorld, WAYS } from "./world.ts";

const attemptsOf = (members: Subscription[]) => members.flatMap(({ seen }) => seen.attempts);
const runningIn = (members: Subscription[]) => members.flatMap((member) => member.running());
const retag = (admin, name: string, tag: string) => admin.patch(anEvent(name), { spec: { tag } });

/** Waits until the leader's report on the workspace's only group has these values, and gives it. */
async function reported({ nats }, workspace: string, expected: object) {
  const operator = closedAfter(await connect({ servers: nats.url }));
  return eventually(async () => {
    const [report] = (await operator.request(subjects.groups(workspace))).json().groups;
    expect(report).toMatchObject(expected);
    return report;
  });
}

/** There is a record for each member, and each member is at work on one. */
async function busyGroup(world, drivers, options = {}) {
  const place = await world.newWorkspace();
  const group = { ...place.events, group: uniqueName("g"), concurrency: 1, ...options };
  const names = drivers.map((_, index) => `e${index}`);
  const members: Subscription[] = drivers.map((driver) =>
    driver.observe({ ...group, member: driver.label }, () => undefined),
  );
  await forAll(members, (member) => member.synced());
  await forAll(names, (name) => place.admin.create(anEvent(name)));
  const held = await forAll(members, (member) => member.until(() => member.running()[0]));
  expect(namesOf(held)).toEqual(names);
  /** The attempts at a record, by any member, with a tag or none. */
  const attemptsAt = (name: string, tag?: string) =>
    attemptsOf(members).filter(({ change }) => change.name === name && change.event?.spec.tag === tag);
  return { ...place, group, names, members, held, attemptsAt };
}

const steady = await startWorld();
const [shared] = await Promise.all([steady.connectAll(), steady.startLeader()]);

test.concurrent("the members share the records: one holds a record at a time, and its states come in order", async () => {
  const { admin, events } = await steady.newWorkspace();
  const names = Array.from({ length: 24 }, (_, index) => `e${index}`);
  const [overlaps, rounds] = [[], new Map(names.map((name) => [name, []]))];
  const members = shared.map((driver) =>
    driver.observe({ ...events, group: "all", concurrency: 2 }, (attempt) => {
      if (runningIn(members).filter(({ name }) => name === attempt.name).length > 1) overlaps.push(attempt.name);
      rounds.get(attempt.name).push(Number(attempt.change.event.spec.tag));
      return undefined;
    }),
  );
  await forAll(names, (name) => admin.create(anEvent(name, "render", { spec: { tag: "0" } })));
  await forAll(members, (member) => member.until(() => member.running().length === 2));

  for (const round of [1, 2, 3]) {
    await forAll(names, (name) => retag(admin, name, String(round)));
    for (const attempt of runningIn(members)) attempt.finish();
  }
  await eventually(() => {
    for (const attempt of runningIn(members)) attempt.finish();
    return [...rounds.values()].every((seen) => seen.at(-1) === 3);
  });
  await forAll(members, (member) => member.until(() => member.seen.ready));
  expect(overlaps).toEqual([]);
  for (const seen of rounds.values()) expect(seen).toEqual([...new Set(seen)].sort());
});

test.concurrent("the leader hears each member's name, error, terminal error and requeue", async () => {
  const { workspace, names, held, members, attemptsAt } = await busyGroup(steady, shared);
  const next = async (count: number) => {
    await eventually(() => names.every((name) => attemptsAt(name).length === count));
    return runningIn(members);
  };

  for (const attempt of held) attempt.finish("requeue", 10);
  for (const attempt of await next(2)) attempt.finish("crash");
  for (const attempt of await next(3)) attempt.finish("terminal");

  const counts = { members: shared.length, held: 0, terminal: shared.length };
  const failing = names.map(() => ({ attempts: 2, error: expect.stringContaining("told to fail") }));
  const report = await reported(steady, workspace, { counts, failing });
  expect(report.failing.map(({ member }) => member).sort()).toEqual(shared.map(({ label }) => label).sort());
});

test.concurrent("members that leave give their records back at once, and the group keeps its place", async () => {
  // Nothing here waits for the timeout, which is longer than the test may take.
  const { admin, group, names, members, held } = await busyGroup(steady, shared, { memberTimeoutMs: 600_000 });
  await forAll(members, (member) => member.cancel());
  expect(held.map(({ state }) => state)).toEqual(names.map(() => "cancelled"));

  const finishing = shared.map((driver) => driver.observe(group));
  await eventually(() => expect(namesOf(attemptsOf(finishing))).toEqual(names));
  await forAll(finishing, (member) => member.until(() => member.seen.ready));
  await reported(steady, group.workspace, { lag: 0 });
  await forAll(finishing, (member) => member.cancel());

  for (const [index, driver] of shared.entries()) {
    await admin.delete(anEvent(names[index]));
    const alone = driver.observe(group);
    await alone.until(() => alone.told().includes(`-${names[index]}`));
    // An earlier member may have left before it reported its gone. No record that still exists comes again.
    expect(
      alone.told().filter((word) => word.startsWith("+")),
      driver.label,
    ).toEqual([]);
    await alone.cancel();
  }
});

test.concurrent("a member that is cut off cancels its attempt before another gets the record", async () => {
  const world = await startWorld();
  const [drivers] = await Promise.all([world.connectAll(), world.startLeader()]);
  const { group, names, held } = await busyGroup(world, drivers, { memberTimeoutMs: 8_000 });
  const direct = await world.connect(WAYS[0], { servers: [world.nats.url] });
  const earlier = [];
  const heir = direct.observe({ ...group, concurrency: names.length }, ({ name }) => {
    earlier.push(held.find((attempt) => attempt.name === name).state);
    return "done";
  });

  for (const proxy of world.proxies) proxy.stall();
  await heir.until(() => heir.held().length === names.length);
  expect(earlier).toEqual(names.map(() => "cancelled"));
});

test.concurrent("members keep their records through a takeover, and their results count", async () => {
  const world = await startWorld();
  const [drivers, leader] = await Promise.all([world.connectAll(), world.startLeader()]);
  const { admin, workspace, names, members, held, attemptsAt } = await busyGroup(world, drivers, {
    memberTimeoutMs: 60_000,
  });
  await leader.close();
  await forAll(members, (member) => member.stale());
  await world.startLeader();
  await forAll(names, (name) => retag(admin, name, "later"));
  await reported(world, workspace, { counts: { members: members.length, held: names.length } });
  expect(runningIn(members)).toEqual(held);

  for (const attempt of held) attempt.finish();
  await eventually(() => names.every((name) => attemptsAt(name, "later").length === 1));
  expect(attemptsOf(members)).toHaveLength(2 * names.length);
});

test.concurrent("a member keeps its record for longer than its timeout, while a killed one loses its own", async () => {
  const [victim, heir] = await forAll([WAYS.at(-1), WAYS[0]], (way) => steady.connect(way));
  const { group, members, held } = await busyGroup(steady, [victim, ...shared], { memberTimeoutMs: 8_000 });
  const inherited = heir.observe({ ...group, concurrency: members.length });
  await victim.kill();
  await inherited.until(() => inherited.held().length > 0);
  await heir.call("list", { workspace: group.workspace, topic: "events" });

  expect(inherited.names()).toEqual([held[0].name]);
  expect(runningIn(members.slice(1))).toEqual(held.slice(1));
});
