import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { type ModelEvent, ModelLeader, ModelSubscriber } from "./model.ts";

const keyOf = ({ workspace, name }: ModelEvent) => `${workspace} ${name}`;
const shardOf = (event: ModelEvent) => createHash("sha256").update(keyOf(event)).digest().readUInt32BE() % 2;
const inA = ({ workspace }: ModelEvent) => workspace === "a";

/** Each request's filters, and which events they select. */
const FILTERS: [object, (event: ModelEvent) => boolean][] = [
  [{}, inA],
  [{ workspaces: "**" }, () => true],
  [{ contract: "x" }, (event) => inA(event) && event.contract === "x"],
  [{ name: "e1" }, (event) => inA(event) && event.name === "e1"],
  [{ labels: "tier=gold" }, (event) => inA(event) && event.tier === "gold"],
  [{ fields: "contractName!=x" }, (event) => inA(event) && event.contract !== "x"],
  [{ shard: "1/2" }, (event) => inA(event) && shardOf(event) === 1],
  [{ workspaces: "b", contract: "y", labels: "tier!=gold" }, (e) => !inA(e) && e.contract === "y" && e.tier !== "gold"],
];

const event = fc.record({
  workspace: fc.constantFrom("a", "a", "b"),
  name: fc.nat(7).map((index) => `e${index}`),
  contract: fc.constantFrom("x", "y"),
  tier: fc.constantFrom("gold", "tin"),
  padding: fc.constantFrom(0, 0, 200, 2_000),
});
const of = (type: string, weight: number, parts = {}) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), ...parts }),
});
const step = fc.oneof(
  of("put", 8, { event }),
  of("remove", 4, { event }),
  of("ask", 12, { maxBytes: fc.constantFrom(undefined, 0, 700, 700, 1_500), isLost: fc.nat(4).map((n) => n === 0) }),
  of("takeover", 1),
  of("down", 1),
  of("up", 2),
  of("forget deletions", 1, { isViewUsed: fc.boolean() }),
  of("damage", 1, { at: fc.nat(80) }),
);

test("whatever happens, a subscriber ends equal to the truth, never goes backwards and never drops a live record", () => {
  const scenarios = fc.record({
    filter: fc.nat(FILTERS.length - 1),
    payloadBytes: fc.constantFrom(2_000, 2 ** 20),
    initial: fc.array(event, { maxLength: 12 }),
    steps: fc.array(step, { maxLength: 80, size: "max" }),
  });
  const run = ({ filter, payloadBytes, initial, steps }) => {
    const [filters, isSelected] = FILTERS[filter];
    const truth = new Map(initial.map((each) => [keyOf(each), { ...each, revision: 0 }]));
    const selected = () => new Map([...truth].filter(([, each]) => isSelected(each)));
    let leader = new ModelLeader(1, truth.values());
    const subscriber = new ModelSubscriber(filters);
    /** What was selected after each step. */
    const past = [selected()];
    const receivedAt = new Map();
    const versions = new Map();
    const revisionOf = (key) => subscriber.held.get(key) && Number(subscriber.held.get(key).uid);
    /** A `synced` must vouch for the state at this step, or for a later one. */
    let vouchedFrom = 0;
    let lastState = "replaying";

    function ask(maxBytes, isLost) {
      const page = leader.answer({ ...subscriber.request, maxBytes }, { payloadBytes });
      const now = past.length - 1;
      assert(page.bytes <= payloadBytes, "the page is too large");
      if (maxBytes !== undefined)
        assert(Buffer.byteLength(JSON.stringify(page.changes)) - 2 <= maxBytes, "past maxBytes");
      if (isLost) return page;
      if (page.reset || lastState !== "replaying") vouchedFrom = now;
      lastState = page.state;
      for (const { key, version } of page.changes) {
        assert(BigInt(version) >= (versions.get(key) ?? 0n), `${key} went backwards`);
        versions.set(key, BigInt(version));
      }
      for (const key of subscriber.take(page)) {
        assert(
          past.slice(receivedAt.get(key)).some((then) => !then.has(key)),
          `${key} was dropped`,
        );
      }
      for (const { key, gone } of page.changes) {
        if (!gone) receivedAt.set(key, now);
        assert.equal(revisionOf(key), past[now].get(key)?.revision);
      }
      for (const key of page.state === "synced" ? new Set([...past[now].keys(), ...subscriber.held.keys()]) : []) {
        assert(
          past.slice(vouchedFrom).some((then) => then.get(key)?.revision === revisionOf(key)),
          `synced too early for ${key}`,
        );
      }
      return page;
    }

    let isDown = false;
    const setDown = (down: boolean) => {
      isDown = down;
      leader.setDown(down);
    };
    /** A source that is down passes no change on, so the past is what its leader knew. */
    const note = () => past.push(isDown ? past.at(-1) : selected());
    for (const [index, { type, event, maxBytes, isLost, isViewUsed, at }] of steps.entries()) {
      if (type === "put") leader.put(truth.set(keyOf(event), { ...event, revision: index + 1 }).get(keyOf(event)));
      if (type === "remove" && truth.delete(keyOf(event))) leader.remove(event);
      if (type === "ask") ask(maxBytes, isLost);
      if (type === "takeover") [leader, isDown] = [new ModelLeader(leader.term + 1, truth.values()), false];
      if (type === "down" || type === "up") setDown(type === "down");
      if (type === "damage" && subscriber.cursor) {
        subscriber.cursor = `${subscriber.cursor.slice(0, at)}7${subscriber.cursor.slice(at + 1)}`;
      }
      if (type === "forget deletions") {
        leader.now += 2 * WATCH_LIMITS.historyMs;
        if (isViewUsed) leader.answer(filters);
        leader.views.sweep(leader.now);
      }
      note();
    }

    setDown(false);
    note();
    for (let pages = 0; ask(undefined, false).hadNews; pages++) expect(pages).toBeLessThan(50);
    expect(lastState).toBe("synced");
    const revisions = (keys, of) => Object.fromEntries(Array.from(keys, (key) => [key, of(key)]));
    expect(revisions(subscriber.held.keys(), revisionOf)).toEqual(
      revisions(selected().keys(), (key) => truth.get(key).revision),
    );
  };
  fc.assert(fc.property(scenarios, run), { numRuns: 500 });
});
