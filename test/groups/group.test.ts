// A group on its leader, with no I/O and a clock that the tests move.
import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { WORK_LIMITS } from "../../api/work.ts";
import { Group } from "../../internal/runtime/work/group.ts";
import { reportOf } from "../../internal/runtime/work/request.ts";
import { encodeAckId, encodeCursor } from "../../internal/runtime/work/tokens.ts";
import { noCounts, Usage } from "../../internal/runtime/work/usage.ts";

beforeEach(() => void vi.useFakeTimers().advanceTimersByTime(1));
afterEach(() => void vi.useRealTimers());

/** `roster` is what the last leader had stored. Members are listed as soon as they ask, unless `isListing` is false. */
function aGroup({ roster = undefined, isListing = true } = {}) {
  const usage = noCounts();
  const [woken, acks] = [[], []];
  const owner = { leader: "new", usage: new Usage("w", usage), mayJoin: () => true, changed() {}, failed: vi.fn() };
  const group = new Group({ ...owner, wake: ({ id }) => void woken.push(id) });
  group.expect(roster, performance.now());
  group.begin("g-0", false);
  group.setCondition({ state: "synced" });
  let replies = 0;

  function deliver(name: string, sequence: number): void {
    const content = { gone: true, key: `w ${name}`, workspace: "w", topic: "contracts", name, uid: `${sequence}` };
    const answer = (word: string) => (ms?: number) => void acks.push(`${word} ${sequence}${ms ? " later" : ""}`);
    const delivery = { sequence, count: 1, ack: answer("ack"), nak: answer("nak"), inProgress() {} };
    group.queue.add({ sequence, storedAt: Date.now(), content }, delivery);
  }

  function aMember(id: string, leader = "new") {
    let cursor = { member: id, leader, reply: 0, generation: "g-0", deliveries: 0 };
    const hear = (body = {}) => {
      const report = reportOf({
        group: "g",
        cursor: encodeCursor({ ...cursor, timeoutMs: body.timeoutMs ?? 10_000 }),
        ...body,
      });
      const member = group.hear(id, report);
      if (isListing) group.listed(group.roster());
      return { member, report, waits: group.wait(member) };
    };
    const answer = ({ member, report }, isLost = false) => {
      const work = group.answer(member, report, ++replies, 1e6);
      if (!isLost) cursor = { ...cursor, leader: "new", reply: replies, generation: group.queue.generation };
      return { ...work, changes: work.changes.map((change) => JSON.parse(change)) };
    };
    return { hear, answer, ask: (body = {}) => answer(hear(body)).changes };
  }
  return { group, usage, woken, acks, owner, deliver, aMember };
}

const states = (changes) => changes.map(({ name, uid }) => `${name}@${uid}`);
const done = (changes, result = {}) => ({ finished: changes.map(({ ackId }) => ({ ackId, ...result })) });
const holding = (changes) => ({ holding: changes.map(({ ackId }) => ackId) });
const oldAckId = (name: string, sequence: number) =>
  encodeAckId({ leader: "old", reply: 7, generation: "g-0", sequence, key: `w ${name}` });

describe("a record", () => {
  it("that changes while it is held waits, and then runs once with its newest state", () => {
    const { deliver, aMember, acks, group, usage } = aGroup();
    const [one, two] = [aMember("one"), aMember("two")];
    deliver("a", 1);
    const first = one.ask();
    for (const sequence of [2, 3]) deliver("a", sequence);
    expect([states(first), two.ask(), one.ask({ ...holding(first), concurrency: 2 })]).toEqual([["a@1"], [], []]);
    one.ask({ ...done(first), concurrency: 0 });
    const second = two.ask();
    expect([states(second), acks]).toEqual([["a@3"], ["ack 1", "ack 2"]]);
    expect(two.ask(done(second))).toEqual([]);
    expect([acks.at(-1), group.queue.jobs.size, usage]).toEqual(["ack 3", 0, { ...noCounts(), members: 2 }]);
  });

  it("comes again after its delay or its backoff, and at once if it changes", () => {
    const { deliver, aMember, acks, group } = aGroup();
    const member = aMember("one");
    deliver("a", 1);
    expect(member.ask(done(member.ask(), { requeueAfterMs: 3_000 }))).toEqual([]);
    expect(acks).toEqual(["nak 1 later"]);
    vi.advanceTimersByTime(2_999);
    expect(member.ask()).toEqual([]);
    vi.advanceTimersByTime(1);
    let attempt = member.ask();
    for (const backoffMs of [500, 1_000, 2_000]) {
      member.ask(done(attempt, { error: "no" }));
      vi.advanceTimersByTime(backoffMs * 0.75);
      expect(member.ask()).toEqual([]);
      vi.advanceTimersByTime(backoffMs * 0.25);
      attempt = member.ask();
    }
    member.ask(done(attempt, { error: "x".repeat(1_000) }));
    expect(group.queue.jobs.get("w a").result.failure).toMatchObject({ attempts: 4, error: `${"x".repeat(199)}…` });
    deliver("a", 2);
    expect(states(member.ask())).toEqual(["a@2"]);
  });

  it("that ended in a terminal error is acknowledged, and remembered until it changes", () => {
    const { deliver, aMember, acks, group, owner } = aGroup();
    const member = aMember("one");
    deliver("a", 1);
    member.ask(done(member.ask(), { error: "never", terminal: true }));
    vi.advanceTimersByTime(3_600_000);
    group.queue.prune(() => true);
    expect([acks, member.ask(), owner.failed.mock.calls]).toEqual([["ack 1"], [], [[true]]]);
    expect(group.queue.jobs.get("w a").result.failure).toMatchObject({ terminal: true, error: "never" });
    deliver("a", 2);
    member.ask(done(member.ask()));
    expect(group.queue.jobs.size).toBe(0);
  });

  it("is left to JetStream for its retry once the leader remembers as many as it may", () => {
    const { deliver, aMember, acks, group, usage } = aGroup();
    const member = aMember("one");
    usage.remembered = WORK_LIMITS.remembered;
    deliver("a", 1);
    member.ask(done(member.ask(), { error: "no" }));
    expect([acks, group.queue.jobs.size, usage.remembered]).toEqual([["nak 1 later"], 0, WORK_LIMITS.remembered]);
  });
});

describe("a member", () => {
  it("that is silent keeps its record for just its timeout", () => {
    const { deliver, aMember } = aGroup();
    const [silent, other] = [aMember("silent"), aMember("other")];
    deliver("a", 1);
    silent.ask({ timeoutMs: 4_000 });
    vi.advanceTimersByTime(3_999);
    expect(other.ask()).toEqual([]);
    vi.advanceTimersByTime(1);
    expect(states(other.ask())).toEqual(["a@1"]);
  });

  it("keeps what a reply on its way gives it, and loses that once it has heard a later reply", () => {
    const { deliver, aMember } = aGroup();
    const [one, two] = [aMember("one"), aMember("two")];
    deliver("a", 1);
    one.answer(one.hear(), true);
    const again = one.hear();
    expect([again.waits, two.ask(), one.answer(again).changes]).toEqual([false, [], []]);
    expect(states(one.ask())).toEqual(["a@1"]);
  });

  it("that repeats a result does not end its next attempt at the same state", () => {
    const { deliver, aMember } = aGroup();
    const [one, two] = [aMember("one"), aMember("two")];
    deliver("a", 1);
    const result = done(one.ask(), { requeueAfterMs: 1 });
    one.ask(result);
    vi.advanceTimersByTime(1);
    one.ask({ ...result, ...holding(one.ask()) });
    vi.advanceTimersByTime(1);
    expect(two.ask()).toEqual([]);
  });

  it("gets no records in the reply to a request that it has replaced", () => {
    const { deliver, aMember } = aGroup();
    const member = aMember("one");
    const [earlier, later] = [member.hear(), member.hear()];
    deliver("a", 1);
    expect([member.answer(earlier).changes, states(member.answer(later).changes)]).toEqual([[], ["a@1"]]);
  });

  it("gets nothing until a stored roster names it", () => {
    const { deliver, aMember, group } = aGroup({ isListing: false });
    const member = aMember("one");
    deliver("a", 1);
    group.listed({ ids: ["another"], timeoutMs: 10_000 });
    expect(member.ask()).toEqual([]);
    group.listed({ timeoutMs: 9_999 });
    expect(member.ask()).toEqual([]);
    group.listed(group.roster());
    expect(states(member.ask())).toEqual(["a@1"]);
  });

  it("has a request refused that a later one has overtaken", () => {
    const member = aGroup().aMember("one");
    member.ask({ sequence: 2 });
    expect(() => member.ask({ sequence: 1 })).toThrow("a later request");
  });

  it("is woken in turn with the others, one for each record", () => {
    const { deliver, aMember, woken } = aGroup();
    const members = ["one", "two", "three"].map((id) => aMember(id));
    const requests = members.map((member) => member.hear());
    woken.length = 0;
    deliver("a", 1);
    deliver("b", 2);
    expect(woken).toEqual(["one"]);
    members[0].answer(requests[0]);
    members[1].answer(requests[1]);
    expect(woken).toEqual(["one", "two"]);
  });

  it("is told once that the group has started over, and its result from before acknowledges nothing", () => {
    const { deliver, aMember, acks, group } = aGroup();
    const [one, two] = [aMember("one"), aMember("two")];
    deliver("a", 5);
    const before = one.ask();
    group.begin("g-1", true);
    deliver("a", 1);
    expect(two.answer(two.hear())).toMatchObject({ reset: true, changes: [] });
    expect(one.answer(one.hear(done(before)))).toMatchObject({ reset: true, changes: [{ uid: "1" }] });
    expect([two.answer(two.hear()).reset, acks]).toEqual([false, []]);
  });
});

describe("a new leader", () => {
  const roster = { ids: ["old"], timeoutMs: 6_000 };

  it("gives out nothing until the last leader's members have said what they hold", () => {
    const { deliver, aMember, acks } = aGroup({ roster });
    const [old, fresh] = [aMember("old", "old"), aMember("fresh")];
    for (const [index, name] of ["held", "late", "finished", "free"].entries()) deliver(name, index + 1);
    old.ask({ holding: [oldAckId("held", 1)], finished: [{ ackId: oldAckId("finished", 3) }] });
    expect(fresh.ask({ concurrency: 9 })).toEqual([]);
    // The last leader's reply with `late` was still on its way during the first request.
    old.ask({ holding: [oldAckId("held", 1), oldAckId("late", 2)] });
    expect([states(fresh.ask({ concurrency: 9 })), acks]).toEqual([["free@4"], ["ack 3"]]);
  });

  it("counts a failure under the last leader once, however often it is reported", () => {
    const { aMember, group, owner } = aGroup({ roster });
    const old = aMember("old", "old");
    for (const _ of [1, 2, 3]) old.ask({ finished: [{ ackId: oldAckId("a", 1), error: "no" }] });
    expect([group.queue.jobs.get("w a").result.failure.attempts, owner.failed.mock.calls.length]).toEqual([1, 1]);
  });

  it.each([roster, { timeoutMs: 6_000 }])(
    "waits no longer than their timeout, and has the next one wait too: %j",
    (last) => {
      const { deliver, aMember, group } = aGroup({ roster: last });
      const member = aMember("fresh");
      deliver("a", 1);
      vi.advanceTimersByTime(5_999);
      expect(member.ask()).toEqual([]);
      expect(group.roster().ids).toEqual(last.ids && ["fresh", "old"]);
      vi.advanceTimersByTime(1);
      expect([states(member.ask()), group.roster().ids]).toEqual([["a@1"], ["fresh"]]);
    },
  );
});

it("a group that moves to its workspace's own lane takes its counts along", () => {
  const [shared, own] = [noCounts(), noCounts()];
  const [moving, staying] = [new Usage("shared", shared), new Usage("shared", shared)];
  moving.add("held", 2);
  staying.add("held", 5);
  moving.moveTo("w", own);
  moving.add("held", -1);
  expect([shared.held, moving.totals.held, moving.lane]).toEqual([5, 1, "w"]);
});
