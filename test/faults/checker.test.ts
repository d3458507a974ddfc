import { describe, expect, test } from "vitest";
import { check } from "./checker.ts";
import { coverage } from "./coverage.ts";
import { emptyHistory, now } from "./history.ts";
import { Recorder } from "./recorder.ts";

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

  test("on a glob must be replayed in the source that lost a deletion, and need not be in another", () => {
    const far = { ...other(5), key: "west/a events far" };
    const writes = [...WRITES, { key: far.key, step: 2, sentAt: 2, uid: "o", gone: false }];
    const rests = RESTS.map((rest) => ({ ...rest, cluster: { ...rest.cluster, [far.key]: far } }));
    const rulesWith = (replayed) => {
      const told = [far, ...START, { ...stale(40, "repairing"), source: "east" }, replayed, synced(42)];
      const subscribers = [{ name: "s", group: "g", topic: "events", workspaces: ["east/a", "west/a"], told }];
      return check({ ...emptyHistory(), writes, rests, subscribers }).map(({ rule }) => rule);
    };
    expect(rulesWith(other(41))).toEqual([]);
    expect(rulesWith({ ...far, at: 41 })).toEqual(["group-missed-gone"]);
  });
});

const held = (given, at, by = "return") => ({ given, end: at && { at, by } });

function member(name, attempts, settings = {}) {
  const told = attempts.map(({ given }) => given);
  return { name, group: "g", topic: "events", workspaces: ["east/a"], told, attempts, ...settings };
}

function rulesBrokenByMembers(...subscribers) {
  return check({ ...emptyHistory(), writes: WRITES, subscribers }).map(({ rule }) => rule);
}

describe("two members", () => {
  const TWO = ["group-two-holders"];
  const BACKWARDS = ["group-backwards"];

  test.each([
    ["take turns", [], [held(event(5, 3), 22)], [held(event(22, 20), 25)]],
    ["hold two records", [], [held(event(5, 3), 25)], [held(other(6), 25)]],
    ["hold one state at once", TWO, [held(event(5, 3), 9)], [held(event(8, 3), 12)]],
    ["hold two states at once", TWO, [held(event(5, 3), 25)], [held(event(22, 20), 23)]],
    ["hold a state and its gone at once", TWO, [held(event(5, 3), 35)], [held(gone(31), 32)]],
    ["overlap twice", [...TWO, ...TWO], [held(other(5), 25)], [held(other(6), 7), held(other(8), 9)]],
    ["take turns at an abort", [], [held(other(5), 8, "abort")], [held(other(9), 12)]],
    ["overlap until an abort", TWO, [held(other(5), 10, "abort")], [held(other(9), 12)]],
    ["take turns at a kill", [], [held(other(5), 8, "death")], [held(other(9), 12)]],
    ["overlap until a kill", TWO, [held(other(5), 10, "death")], [held(other(9), 12)]],
    ["overlap in an attempt that is under way", TWO, [held(other(5)), held(event(10, 3), 11)], [held(other(9), 12)]],
    ["may have taken turns, since one was not heard from", [], [held(other(5))], [held(other(9), 12)]],
    ["get one state twice", [], [held(event(22, 20), 23)], [held(event(24, 20), 25)]],
    ["get an older state", BACKWARDS, [held(event(22, 20), 23)], [held(event(24, 3), 25)]],
    ["get an older contract", BACKWARDS, [held(event(22, 20, contract(21)), 23)], [held(event(24, 20), 25)]],
    ["get a deleted object again", BACKWARDS, [held(gone(31), 32)], [held(event(33, 20), 34)]],
  ])("that %s break the rules %j", (_, rules, first, second) => {
    expect(rulesBrokenByMembers(member("a", first), member("b", second))).toEqual(rules);
  });

  test("of two groups may hold one record", () => {
    const attempts = [held(other(5), 9)];
    expect(rulesBrokenByMembers(member("a", attempts), member("b", attempts, { group: "h" }))).toEqual([]);
  });

  test.each([
    ["aborts as it wakes", [], held(event(5, 3), 26, "abort"), 22],
    ["is killed before it wakes", [], held(event(5, 3), 24, "death"), 22],
    ["starts an attempt and aborts it as it wakes", [], held(event(25.5, 3), 26, "abort"), 22],
    ["had lost the record before the freeze", TWO, held(event(5, 3), 26, "abort"), 20.5],
    ["aborts after it is awake", TWO, held(event(5, 3), 28, "abort"), 22],
    ["returns as it wakes, with no abort", TWO, held(event(5, 3), 26), 22],
    ["starts an attempt as it wakes, and goes on", [...TWO, ...BACKWARDS], held(event(25.5, 3), 28), 22],
  ])("of which one is frozen and %s break the rules %j", (_, rules, attempt, takenAt) => {
    const frozen = member("a", [attempt], { freezes: [{ from: 21, thawedAt: 25, awakeAt: 27 }] });
    expect(rulesBrokenByMembers(frozen, member("b", [held(event(takenAt, 20), 29)]))).toEqual(rules);
  });
});

test("a member's attempts end at their reports or at the kill, and a waking ends only the freezes before it", () => {
  const history = emptyHistory();
  const recorder = new Recorder("reader#1", history);
  const change = { workspace: "east/a", name: "e", uid: "e", gone: true };
  recorder.take({ id: "m", opened: { topic: "events", group: "g" } });
  for (const attempt of [1, 2]) recorder.take({ id: "m", at: attempt, attempt, change });
  recorder.take({ id: "m", at: 3, attempt: 1, endedBy: "abort" });
  for (const signal of ["SIGSTOP", "SIGCONT"]) recorder.signalling(signal);
  const wokeAt = now();
  recorder.signalling("SIGSTOP");
  recorder.take({ at: wokeAt + 1, wokeAt });
  recorder.signalling("SIGKILL");
  const killedBy = now();
  recorder.ended();

  const [{ attempts, freezes }] = history.subscribers;
  expect(attempts.map(({ end }) => end)).toMatchObject([{ at: 3, by: "abort" }, { by: "death" }]);
  expect(attempts[1].end.at).toBeLessThanOrEqual(killedBy);
  expect(freezes.map(({ awakeAt }) => awakeAt)).toEqual([wokeAt + 1, undefined]);
});

describe("a run of 30 faults", () => {
  const turns = (from, length) => Array.from({ length: 15 }, (_, n) => held(event(from + n, 3), from + n + length));
  const shortfallsOf = (subscribers, source = "east") => {
    const history = { ...emptyHistory(), writes: WRITES, faults: Array(30).fill({}), subscribers };
    return coverage(history, ["g"], [{ source, at: 20 }]).shortfalls;
  };
  const first = member("a#1", turns(10, 5));

  test("is enough if processes take turns at records that change while they are held", () => {
    expect(shortfallsOf([first, member("b#1", turns(10.5, 5))])).toEqual([]);
  });

  test.each([
    [/had 15 attempts, and needs 30/, [first]],
    [/had 0 records that passed/, [first, member("a#2", turns(10.5, 5))]],
    [/had 0 attempts during which/, [member("a#1", turns(10.1, 0.1)), member("b#1", turns(10.5, 0.1))]],
    [/no attempt spanned a takeover/, [first, member("b#1", turns(10.5, 5))], "west"],
  ])("falls short with %s", (shortfall, subscribers, source = "east") => {
    expect(shortfallsOf(subscribers, source)).toContainEqual(expect.stringMatching(shortfall));
  });
});

test("a crash is a violation, and so is a takeover that writes though nothing changed", () => {
  const history = { ...emptyHistory(), idleTakeovers: [0, 4], crashes: ["serve-1#2"] };
  expect(check(history).map(({ rule }) => rule)).toEqual(["needless-writes", "crash"]);
});
