import { describe, expect, test } from "vitest";
import { check } from "./checker.ts";
import { emptyHistory } from "./history.ts";

const EVENT = "east/a events e";
const OTHER = "east/a events other";
const CONTRACT = "east/a contracts c";

// Step n is sent at time n. The event is made, moved to another tier and deleted; the other stays; the contract changes once.
const WRITES = [
  { key: CONTRACT, step: 1, uid: "c" },
  { key: OTHER, step: 2, uid: "o" },
  { key: EVENT, step: 3, uid: "e", contract: CONTRACT, tier: "gold" },
  { key: EVENT, step: 20, uid: "e", contract: CONTRACT, tier: "silver" },
  { key: CONTRACT, step: 21, uid: "c" },
  { key: EVENT, step: 30, uid: "e", contract: CONTRACT, gone: true },
].map((write) => ({ gone: false, sentAt: write.step, ...write }));

const contract = (step) => ({ step, uid: "c", content: "" });
const event = (at, step, joined = contract(1)) => ({
  ...{ at, type: "live", key: EVENT, step, uid: "e", content: "" },
  ...{ contract: CONTRACT, tier: step === 3 ? "gold" : "silver", joined },
});
const other = (at, content = "") => ({ at, type: "live", key: OTHER, step: 2, uid: "o", content });
const gone = (at, key = EVENT, uid = "e") => ({ at, type: "gone", key, uid });
const synced = (at) => ({ at, type: "synced" });
const stale = (at, reason) => ({ at, type: "stale", reason });

const START = [other(5), event(5, 3), synced(6)];
const RESTS = [
  { at: 10, cluster: { [CONTRACT]: contract(1), [OTHER]: other(0), [EVENT]: event(0, 3) }, present: ["s"] },
  { at: 100, cluster: { [CONTRACT]: contract(21), [OTHER]: other(0) }, present: ["s"] },
];

function rulesBrokenBy(told, settings = {}) {
  const subscribers = [{ name: "s", topic: "events", workspaces: ["east/a"], told, ...settings }];
  return check({ ...emptyHistory(), writes: WRITES, rests: RESTS, subscribers }).map(({ rule }) => rule);
}

describe("a plain subscriber", () => {
  test("may skip states, and be told one twice", () => {
    expect(rulesBrokenBy([...START, event(25, 3), gone(31)])).toEqual([]);
  });

  test.each([
    ["sees an older state", "backwards", [event(22, 20), event(23, 3), gone(31)]],
    ["sees an older contract", "backwards", [event(22, 20, contract(21)), event(23, 20), gone(31)]],
    ["sees a deleted object again", "backwards", [gone(31), event(32, 20), gone(33)]],
    ["is told of a contract's absence while it exists", "false-gone", [event(22, 20, null), gone(31)]],
    ["is told of a deletion before it is made", "false-gone", [gone(29)]],
    ["is told that a live object is gone", "false-gone", [gone(31), gone(32, OTHER, "o"), other(33)]],
    ["sees a state that nobody wrote", "invented", [event(22, 19), gone(31)]],
    ["keeps a ghost", "differs", []],
    ["ends with other content", "differs", [gone(31), other(32, "garbled")]],
    ["stays stale", "stays-stale", [gone(31), stale(32, "unanswered")]],
  ])("that %s is caught", (_, rule, told) => {
    expect(new Set(rulesBrokenBy([...START, ...told]))).toEqual(new Set([rule]));
  });

  test("that is synced before it has what exists is caught", () => {
    expect(rulesBrokenBy([event(15, 3), synced(16), other(17)], { name: "visitor" })).toEqual(["synced-early"]);
  });
});

describe("a subscriber of one tier", () => {
  test.each([
    ["is told when a record leaves", [], [gone(21)]],
    ["is told that before it leaves", ["false-gone", "false-gone"], [gone(19)]],
    ["is given a record that has left", ["invented"], [event(21, 20), gone(31)]],
    ["keeps a record that has left", ["differs"], []],
  ])("that %s breaks the rules %j", (_, rules, told) => {
    expect(rulesBrokenBy([event(5, 3), synced(6), ...told], { tier: "gold" })).toEqual(rules);
  });
});

test.each([
  [["9", "10", "11", "12"], []],
  [["9", "9", "10", "11"], []],
  [["10", "9", "11", "12"], ["version"]],
  [["9", "9", "9", "10"], ["version"]],
  [["9", "9", "10", "10"], ["version"]],
])("the versions %j of a state, the same again, a change and a gone break the rules %j", (versions, rules) => {
  const told = [event(11, 3), event(12, 3), event(22, 20), gone(31)];
  expect(rulesBrokenBy([...START, ...told.map((item, at) => ({ ...item, version: versions[at] }))])).toEqual(rules);
});

describe("a group", () => {
  test.each([
    ["has states out of order", [], [...START, event(22, 20), event(23, 3), gone(31)]],
    ["misses a deletion, is told and is replayed", [], [...START, stale(40, "repairing"), other(41), synced(42)]],
    ["misses a deletion in silence", ["group-missed-gone"], [...START, other(41)]],
    ["is told but not replayed", ["group-missed-gone"], [...START, stale(40, "repairing"), synced(42)]],
    [
      "was told only of an earlier loss",
      ["group-missed-gone"],
      [...START, stale(11, "repairing"), other(12), synced(13)],
    ],
    ["never has a record", ["group-missed-state", "group-missed-state"], [...START.slice(1), gone(31)]],
  ])("that %s breaks the rules %j", (_, rules, told) => {
    expect(rulesBrokenBy(told, { group: "g" })).toEqual(rules);
  });
});

test("a crash is a violation, and so is a takeover that writes though nothing changed", () => {
  const history = { ...emptyHistory(), idleTakeovers: [0, 4], crashes: ["serve-1#2"] };
  expect(check(history).map(({ rule }) => rule)).toEqual(["needless-writes", "crash"]);
});
