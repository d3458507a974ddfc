import { expect, test } from "vitest";
import { checkServer } from "../../internal/nats/connection/server-version.ts";
import { Fence } from "../../internal/nats/subscribe/fence.ts";

const synced = (sequence, term = 2, epoch = "e1") => ({ synced: true, epoch, term, sequence });

function fenced() {
  const passed = [];
  const fence = new Fence((entry) => passed.push(entry.gone ? `-${entry.key}` : `${entry.key}${entry.digest}`));
  const receive = (sequence, key, digest, term = 2) =>
    fence.receive(
      { workspace: "w", topic: "contracts", name: key },
      { key, digest, term, gone: digest === "gone" },
      sequence,
    );
  const replay = (verdict, messages) => {
    fence.startReplay();
    fence.hear(verdict);
    for (const message of messages) receive(...message);
    fence.caughtUp();
  };
  return { fence, receive, replay, take: () => passed.splice(0) };
}

test("a first replay passes on what earlier leaders stored, even unvouched, but no old deletion", () => {
  const { replay, take } = fenced();
  replay({ synced: false, reason: "source-down", term: 2 }, [
    [1, "a", "1", 1],
    [2, "b", "gone", 1],
  ]);
  expect(take()).toEqual(["a1"]);
});

test("a later replay passes on nothing until one leader has vouched for it throughout, and then the difference", () => {
  const { fence, replay, take } = fenced();
  replay(synced(3), [
    [1, "a", "1"],
    [2, "b", "1"],
    [3, "c", "1"],
  ]);
  take();
  replay(synced(9), [
    [1, "a", "1"],
    [9, "b", "2"],
  ]);
  fence.release(synced(9), synced(9, 2, "e2"));
  fence.release(synced(9), synced(9, 3));
  fence.release(synced(9), { synced: false, reason: "repairing" });
  expect(take()).toEqual([]);
  fence.release(synced(9), synced(9));
  expect(take()).toEqual(["b2", "-c"]);
});

test("a deposed leader's write is withheld, and passed on only if a later leader lets it stand", () => {
  const { fence, receive, replay, take } = fenced();
  replay(synced(1), []);
  receive(2, "replaced", "old", 1);
  receive(3, "stands", "old", 1);
  fence.release(synced(1), synced(1));
  expect([take(), fence.isComplete]).toEqual([[], false]);
  receive(4, "replaced", "gone");
  fence.release(synced(4, 3), synced(4, 3));
  expect(take()).toEqual(["standsold"]);
});

test("a new leader's first message deposes the old one, before any status says so", () => {
  const { fence, receive, replay, take } = fenced();
  replay(synced(1), [[1, "a", "1"]]);
  receive(2, "a", "3", 3);
  receive(3, "a", "2", 2);
  expect(take()).toEqual(["a1", "a3"]);
  expect(fence.isWaiting).toBe(true);
});

test("a verdict that was overtaken by a new leader's message does not put the old leader back", () => {
  const { fence, receive, replay, take } = fenced();
  replay(synced(1), []);
  fence.asking();
  receive(2, "a", "new", 3);
  fence.hear(synced(1));
  receive(3, "a", "old");
  expect(take()).toEqual(["anew"]);
});

test("a deposed leader's write is withheld even if it arrives after the verdict that covers its repair", () => {
  const { fence, receive, replay, take } = fenced();
  replay(synced(1), [[1, "a", "new"]]);
  fence.hear(synced(3));
  receive(2, "a", "old", 1);
  expect(take()).toEqual(["anew"]);
});

test("a first replay with no leader does not go back to what a deposed one wrote last", () => {
  const { replay, take } = fenced();
  replay({ synced: false, reason: "unanswered" }, [
    [1, "a", "new"],
    [2, "a", "old", 1],
  ]);
  expect(take()).toEqual(["anew"]);
});

test("a forged term holds the leader's messages back only until it next answers", () => {
  const { fence, receive, replay, take } = fenced();
  replay(synced(1), []);
  receive(2, "a", "forged", 99);
  receive(3, "a", "1");
  fence.asking();
  fence.hear(synced(3));
  fence.release(synced(3), synced(3));
  receive(4, "a", "2");
  expect(take()).toEqual(["aforged", "a1", "a2"]);
});

test.each(["", "another"])("a gone that names the uid %j names the held record's", (uid) => {
  const passed = [];
  const fence = new Fence((entry) => passed.push(entry));
  const address = { workspace: "w", topic: "contracts", name: "a" };
  fence.hear(synced(0));
  fence.receive(address, { key: "a", uid: "held", digest: "1", term: 2, gone: false }, 1);
  fence.receive(address, { key: "a", uid, digest: "gone", term: 2, gone: true, read: () => ({ uid }) }, 2);
  expect(passed[1].read()).toMatchObject({ uid: "held", gone: true });
});

test("a forgotten source's records go while the epoch stands, and stay if the stream may have been lost", () => {
  const { fence, replay, take } = fenced();
  replay(synced(2), [
    [1, "a", "1"],
    [2, "b", "1"],
  ]);
  fence.release(synced(2), synced(2));
  take();
  replay({ synced: false, reason: "unanswered" }, [[1, "a", "1"]]);
  fence.releaseForgotten("e2");
  expect(take()).toEqual([]);
  fence.releaseForgotten("e1");
  expect(take()).toEqual(["-b"]);
});

test.each([
  ["2.9.9", 1, "2.9.10"],
  ["2.9.10", 1, undefined],
  ["2.9.20", 3, "2.9.21"],
  ["2.9.21", 3, undefined],
  ["2.10.22", 1, undefined],
  ["2.10.22", 3, "2.10.23"],
  ["2.12.0-RC.1", 3, undefined],
])("nats-server %s with %i replicas needs an upgrade to %s", (version, replicas, needed) => {
  const check = () => checkServer({ version, jetstream: true, cluster: "c" }, replicas);
  if (needed) expect(check).toThrow(`upgrade to ${needed}`);
  else expect(check).not.toThrow();
});
