import { describe, expect, it } from "vitest";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { termAfter } from "../../internal/nats/election/lease.ts";
import { Versions } from "../../internal/runtime/watch/versions.ts";
import { ModelLeader, ModelSubscriber } from "./model.ts";

const events = (count: number, parts = {}) =>
  Array.from({ length: count }, (_, index) => ({ workspace: "a", name: `e${index}`, contract: "x", ...parts }));
const namesOf = (pages) => pages.flatMap(({ changes }) => changes.map(({ name }) => name));
const ONE_AT_A_TIME = { maxBytes: 700 };

function synced(count: number, filters = {}, parts = {}) {
  const all = events(count, parts);
  const leader = new ModelLeader(1, all);
  const subscriber = new ModelSubscriber(filters);
  subscriber.sync(leader);
  return { all, leader, subscriber };
}

describe("a replay", () => {
  it("gives a record that changes meanwhile before its synced, whether or not it was given already", () => {
    const all = events(5);
    const leader = new ModelLeader(1, all);
    const subscriber = new ModelSubscriber();
    expect(subscriber.ask(leader, ONE_AT_A_TIME)).toMatchObject({ reset: true, changes: [{ name: "e0" }] });
    leader.put({ ...all[0], revision: 1 });
    leader.put({ ...all[4], revision: 2 });
    leader.remove(all[2]);
    leader.put({ ...all[0], name: "new", revision: 3 });
    subscriber.sync(leader, ONE_AT_A_TIME);
    const revisions = Array.from(subscriber.held.values(), ({ name, uid }) => [name, uid]);
    expect(Object.fromEntries(revisions)).toEqual({ e0: "1", e1: "0", e3: "0", e4: "2", new: "3" });
  });

  it("ends for a subscriber that is slower than the changes, which then is synced again and again", () => {
    const all = events(20);
    const leader = new ModelLeader(1, all);
    const subscriber = new ModelSubscriber();
    let revision = 0;
    const churn = () => {
      for (const event of all) leader.put({ ...event, revision: ++revision });
    };
    expect(subscriber.sync(leader, ONE_AT_A_TIME, churn)).toHaveLength(40);
    expect(subscriber.sync(leader, ONE_AT_A_TIME, churn)).toHaveLength(20);
    expect(subscriber.held.size).toBe(20);
  });

  it("ends although it takes longer than deletions are remembered", () => {
    const leader = new ModelLeader(1, events(10));
    const [passing] = events(1, { name: "passing" });
    const pages = new ModelSubscriber().sync(leader, ONE_AT_A_TIME, () => {
      leader.put(passing);
      leader.remove(passing);
      leader.now += WATCH_LIMITS.historyMs / 2;
      leader.views.sweep(leader.now);
    });
    expect(pages.filter(({ reset }) => reset)).toHaveLength(1);
  });

  it("truncates a record that no page could hold, and says how large one is that only maxBytes keeps out", () => {
    const leader = new ModelLeader(1, events(1, { padding: 3_000 }));
    expect(leader.answer({}, { payloadBytes: 4_000 }).changes).toMatchObject([{ name: "e0", truncated: true }]);
    const { changes, nextBytes, cursor } = leader.answer({ maxBytes: 1_000 });
    expect(changes).toEqual([]);
    expect(leader.answer({ cursor, maxBytes: nextBytes })).toMatchObject({
      state: "synced",
      changes: [{ name: "e0" }],
    });
  });
});

describe("a cursor", () => {
  it("outlives a takeover if the records are the same, and only then", () => {
    const { all, subscriber } = synced(3);
    expect(subscriber.sync(new ModelLeader(2, all.toReversed()))).toMatchObject([
      { reset: false, changes: [], state: "synced" },
    ]);
    expect(subscriber.sync(new ModelLeader(3, all.slice(1)))).toMatchObject([{ reset: true, state: "synced" }]);
    expect([...subscriber.held.keys()]).toEqual(["a e1", "a e2"]);
  });

  it("gets a reset if it is damaged, or was made for other filters or by another bus", () => {
    const { leader, subscriber } = synced(3);
    const { cursor } = subscriber;
    expect(leader.answer({ cursor }).reset).toBe(false);
    for (const damaged of ["", "nonsense", cursor.slice(0, -1), cursor.replace(/^\d/, "0"), `${cursor}.1`]) {
      expect(leader.answer({ cursor: damaged }).reset).toBe(true);
    }
    expect(leader.answer({ cursor, contract: "x" }).reset).toBe(true);
    expect(leader.answer({ cursor }, { origin: "other s" }).reset).toBe(true);
  });

  it.each([
    ["time", 1, 2 * WATCH_LIMITS.historyMs],
    ["number", WATCH_LIMITS.deletions + 2, 0],
  ])("gets a reset once the deletions that it has missed are past the limit in %s", (_, deletions, laterMs) => {
    const { all, leader, subscriber } = synced(1);
    for (const event of events(deletions + 1).slice(1)) leader.put(event);
    for (const event of events(deletions)) leader.remove(event);
    expect(leader.answer(subscriber.request).reset).toBe(false);
    leader.now += laterMs;
    leader.answer({});
    leader.views.sweep(leader.now);
    expect(subscriber.sync(leader)[0].reset).toBe(true);
    expect(subscriber.held.has(`a ${all[0].name}`)).toBe(false);
  });
});

describe("a filter", () => {
  it("tells a record that stops matching from one that moves and one that is deleted", () => {
    const { all, leader, subscriber } = synced(3, { contract: "x", labels: "tier=gold" }, { tier: "gold" });
    leader.put({ ...all[0], tier: "tin" });
    leader.put({ ...all[1], contract: "y" });
    leader.remove(all[2]);
    const told = subscriber.ask(leader).changes.map(({ gone, unmatched, movedTo }) => [gone, unmatched, movedTo]);
    expect(told).toEqual([
      [true, true, undefined],
      [true, undefined, "y"],
      [true, undefined, undefined],
    ]);
  });

  it("is not woken by a record that neither matched nor matches", () => {
    const { all, leader, subscriber } = synced(2, { labels: "tier=gold" });
    leader.put({ ...all[0], tier: "tin" });
    leader.remove(all[1]);
    leader.put({ ...all[0], workspace: "b", tier: "gold" });
    expect(leader.woken.size).toBe(0);
    expect(subscriber.ask(leader).hadNews).toBe(false);
    leader.put({ ...all[0], tier: "gold" });
    expect(leader.woken.size).toBe(1);
  });

  it("is refused while its workspace follows too many others, and admitted once those are out of use", () => {
    const { leader } = synced(1);
    for (let index = 0; index < WATCH_LIMITS.selectors; index++) leader.answer({ labels: `tier=t${index}` });
    expect(() => leader.answer({ labels: "tier=more" })).toThrow(expect.objectContaining({ code: "rate-limited" }));
    expect(namesOf([leader.answer({ labels: "tier=t1" }), leader.answer({ name: "e0" })])).toEqual(["e0"]);
    leader.now += 10_000;
    leader.views.sweep(leader.now);
    expect(leader.answer({ labels: "tier=more" }).state).toBe("synced");
  });

  it("is refused while its workspace follows others that are too long together", () => {
    const { leader } = synced(1);
    const long = (index) => ({ fields: `name!=${index}`.padEnd(WATCH_LIMITS.selectorLength, "a") });
    const fitting = WATCH_LIMITS.selectorsLength / WATCH_LIMITS.selectorLength;
    for (let index = 0; index < fitting; index++) leader.answer(long(index));
    expect(() => leader.answer(long(fitting))).toThrow(expect.objectContaining({ code: "rate-limited" }));
  });

  it("that selects nothing is forgotten after one sweep without a request, at no cost to its subscriber", () => {
    const { leader } = synced(1);
    const viewOf = ({ cursor }) => cursor.split(".")[2];
    const [empty, full] = [leader.answer({ name: "absent" }), leader.answer({ name: "e0" })];
    for (const _ of [1, 2]) leader.views.sweep(++leader.now);
    const again = leader.answer({ name: "absent", cursor: empty.cursor });
    expect(again).toMatchObject({ state: "synced", reset: false });
    expect(viewOf(again)).not.toBe(viewOf(empty));
    expect(viewOf(leader.answer({ name: "e0", cursor: full.cursor }))).toBe(viewOf(full));
  });
});

it("keeps versions rising across terms, although the count outgrows its term and the clock has gone back", () => {
  const record = { term: Date.now() + 86_400_000, ttlMs: 10_000, reached: undefined };
  const versions = new Versions(record.term, (term) => Object.assign(record, { reached: term }));
  let last = 0n;
  for (let count = 0; count <= 2 ** 20; count++) last = versions.next();
  expect(record.reached).toBe(record.term + 1);
  expect(new Versions(termAfter(record), () => {}).first).toBeGreaterThan(last);
  expect(last).toBeLessThan(2n ** 63n);
});
