import { expect, test } from "vitest";
import { QueuedSubscription } from "../../internal/runtime/subscription.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { contractFilter } from "../../internal/topics/contracts/contract-fields.ts";
import { aContract, anEvent, closedAfter, eventually } from "../support/index.ts";
import { DOWN, drivenTopic, heapUsed, READY } from "./driven-topic.ts";

test("a contract's change costs as many joins as it has events, and a hidden field's none", () => {
  const { put, work } = drivenTopic();
  for (let index = 0; index < 2_000; index++) put(anEvent(`e${index}`, index < 3 ? "few" : "many"));
  work.joins = 0;
  put(aContract("few"));
  expect(work.joins).toBe(3);
  put(aContract("few", { status: { message: "hidden" } }));
  put(aContract("unreferenced"));
  expect(work.joins).toBe(3);
});

test("a change that reaches many records takes turns, and ends at the latest state", async () => {
  const { put, work, field } = drivenTopic();
  for (let index = 0; index < 2_000; index++) put(anEvent(`e${index}`, "many"));
  work.joins = 0;
  put(aContract("many", { spec: { cpus: 1 } }));
  expect(work.joins).toBeLessThan(1_000);
  put(aContract("many", { spec: { cpus: 8 } }));
  await eventually(() => {
    for (let index = 0; index < 2_000; index++) expect(field(`e${index}`, "contract")?.spec.cpus).toBe(8);
  });
});

test("a new health is told only after the turns that were still owed", async () => {
  const { put, state, field, setHealth } = drivenTopic();
  for (let index = 0; index < 2_000; index++) put(anEvent(`e${index}`, "many"));
  put(aContract("many"));
  const told = [];
  const note = () => state.health("w").listedAt === 1 && told.push(field("e1999", "contract")?.metadata.name);
  state.listen({ changed() {}, healthChanged: note });
  setHealth("ComputeContract", { ready: true, listedAt: 1 });
  setHealth("ContractEvent", { ready: true, listedAt: 1 });
  expect(state.health("w").listedAt).toBe(0);
  await eventually(() => expect(told).toEqual(["many"]));
});

test("no event is joined until the contracts are listed too", () => {
  const { put, setHealth, state, field } = drivenTopic();
  setHealth("ComputeContract", DOWN);
  put(anEvent("e", "c"));
  put(aContract("c"));
  expect(state.size).toBe(0);
  setHealth("ComputeContract", READY);
  expect(field("e", "contract").metadata.name).toBe("c");
});

test("a last good value lasts only while the UID does, and an unreadable contract is not a missing one", () => {
  const { put, state, field } = drivenTopic();
  put(anEvent("e", "c", { spec: { tag: "good" } }));
  put(anEvent("e", "c", { spec: { tag: 7 } }));
  put(aContract("c", { spec: { cpus: "many" } }));
  expect(field("e", "event").spec.tag).toBe("good");
  expect(Object.keys(field("e", "contract"))).toEqual(["apiVersion", "kind", "metadata"]);
  put(anEvent("e", "c", { spec: { tag: 7 } }), "another uid");
  expect(state.size).toBe(0);
});

test("an object nested past what JSON.stringify can follow is rejected, and crashes nothing", () => {
  const { put, state } = drivenTopic();
  put(anEvent("e", "c", { spec: { deep: JSON.parse("[".repeat(9_000) + "]".repeat(9_000)) } }));
  expect(state.workspace("w").rejectionsOf("e")).toMatchObject([
    { name: "e", problem: "it nests more than 100 levels deep" },
  ]);
});

test.each([
  ["a subscriber is stuck", READY],
  ["another input is down", DOWN],
])("memory follows the live objects, not the changes, while %s", async (_, contractsHealth) => {
  const { put, remove, feed, setHealth } = drivenTopic();
  let isStuck = false;
  const hang = () => new Promise(() => (isStuck = true));
  void new QueuedSubscription(feed, { topic: "events", workspace: "w" }, hang, { concurrency: 1 }, new Telemetry().log);
  put(anEvent("lasting"));
  await eventually(() => isStuck);
  setHealth("ComputeContract", contractsHealth);
  const churn = (from, count) => {
    for (let index = from; index < from + count; index++) {
      const event = anEvent(`${"fleeting".repeat(20)}${index}`, `contract${index}`);
      put(event);
      remove(event);
    }
  };
  churn(0, 5_000);
  const before = heapUsed();
  churn(5_000, 50_000);
  // The names alone would take 8 MB.
  expect(heapUsed() - before).toBeLessThan(1_000_000);
});

test("a deletion that an observer keeps failing on costs its gone, and not the record", async () => {
  const { put, remove, feed } = drivenTopic();
  const failed = { changes: new Set(), gones: 0 };
  const fail = ({ gone, name }) => {
    if (!gone) failed.changes.add(name);
    else if (failed.changes.delete(name)) failed.gones++;
    throw new Error("always");
  };
  const selector = { topic: "events", workspace: "w" };
  closedAfter(new QueuedSubscription(feed, selector, fail, { onError() {} }, new Telemetry().log));
  const churn = async (prefix, count) => {
    const names = Array.from({ length: count }, (_, index) => `${prefix}${index}`);
    for (const name of names) put(anEvent(name, "c", { spec: { ciphertext: name.padEnd(20_000, "x") } }));
    await eventually(() => failed.changes.size === count);
    for (const name of names) remove(anEvent(name));
    await eventually(() => failed.changes.size === 0);
  };
  await churn("warm", 100);
  const before = heapUsed();
  await churn("e", 2_000);
  expect(failed.gones).toBe(2_100);
  expect((heapUsed() - before) / 2_000).toBeLessThan(2_000);
});

test("the allow-list is extended by paths, through arrays too, lifted by all, and refuses what is no path", () => {
  const contract = aContract("c", { spec: { userData: "x", tunnels: [{ tag: "ssh", server: "s", shell: true }] } });
  expect(contractFilter()(contract).spec).toEqual({ vmName: "c", cpus: 2, mem: "4Gi", tunnels: [{ tag: "ssh" }] });
  expect(contractFilter(["spec.tunnels[].server"])(contract).spec.tunnels).toEqual([{ tag: "ssh", server: "s" }]);
  expect(contractFilter(["spec"])(contract).spec).toEqual(contract.spec);
  expect(contractFilter("all")(contract)).toEqual(contract);
  expect(() => contractFilter(["userData"])).toThrow(/dotted path under metadata, spec or status/);
});
