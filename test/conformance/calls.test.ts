// Each call of each client, on a bus that stays up.
import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { aContract, anEvent, closedAfter, eventually, uniqueName } from "../support/index.ts";
import { forAll, namesOf } from "./driver.ts";
import { SOURCE, startWorld, WAYS } from "./world.ts";

const world = await startWorld({ declare: { settings: { from: "v1/ConfigMap", fields: ["data"] } } });
await world.startLeader();
const drivers = await world.connectAll();
const reference = closedAfter(await connect({ servers: world.nats.url }));

const gold = { metadata: { labels: { tier: "gold" } } };
const refused = (call: Promise<unknown>) =>
  call.then(expect.unreachable, (error) => ({ ...error, text: error.message }));

/** One workspace that no test changes. */
const still = await world.newWorkspace();
const MANY = Array.from({ length: 120 }, (_, index) => `e${index}`).sort();
const TEXT = 'naïve <b>"文字"</b> \u2028 🚀';
await still.admin.create(aContract("render", { status: { phase: "Held" } }));
await forAll(MANY, (name, index) =>
  still.admin.create(anEvent(name, index % 2 ? "render" : "other", index % 3 ? {} : gold)),
);
await still.admin.patch(anEvent("e1"), { spec: { key: TEXT.repeat(900) }, metadata: { annotations: { note: TEXT } } });
await still.admin.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "limits" }, data: { cpus: "2" } });
const stillReference = reference.workspace(still.workspace);
await stillReference.events.waitFor(({ event }) => event?.spec.key !== undefined);
await stillReference.topic("settings").waitFor(({ name }) => name === "limits");

describe.concurrent.each(WAYS.map(({ label }, index) => [label, drivers[index]]))("%s", (_, driver) => {
  describe("reading", () => {
    test.each(["events", "contracts", "settings"])("lists %s by name, and loses no field", async (topic) => {
      const expected = await (stillReference[topic] ?? stillReference.topic(topic)).list();
      expect(expected).toHaveLength(topic === "events" ? MANY.length : 1);
      expect(await driver.call("list", { ...still.events, topic })).toMatchObject(expected);
    });

    test("gets one record with what is joined to it, and nothing for a name that does not exist", async () => {
      expect(await driver.call("get", { ...still.events, name: "e1" })).toMatchObject({
        event: { metadata: { annotations: { note: TEXT } }, spec: { key: TEXT.repeat(900) } },
        contract: { status: { phase: "Held" } },
      });
      expect(await driver.call("get", { ...still.events, name: "missing" })).toBeNull();
    });

    const shardOf = (name: string) =>
      createHash("sha256").update(`${still.workspace} ${name}`).digest().readUInt32BE() % 3;
    test.each([
      [{ contract: "render" }, (_, index) => index % 2 === 1],
      [{ contract: "" }, () => false],
      [{ labels: "tier in (gold,silver)" }, (_, index) => index % 3 === 0],
      [{ fields: "contract.status.phase!=Held" }, (_, index) => index % 2 === 0],
      [{ shard: "0/3" }, (name) => shardOf(name) === 0],
      [{ contract: "render", labels: "tier=gold" }, (_, index) => index % 6 === 3],
    ])("filters by %j", async (filters, selects) => {
      expect(namesOf(await driver.call("list", { ...still.events, ...filters }))).toEqual(MANY.filter(selects));
    });

    test.each([{ labels: "tier in gold" }, { fields: "spec.tag=ssh" }, { shard: "3/3" }])(
      "refuses the filter %j, and does not try for ever",
      async (filter) => {
        const wrong = { ...still.events, ...filter };
        for (const ended of [driver.call("list", wrong), driver.watch(wrong).ended, driver.observe(wrong).ended]) {
          ended.catch(() => {});
          const text = expect.stringContaining(Object.keys(filter)[0]);
          expect(await refused(ended)).toMatchObject({ kind: "usage", text });
        }
      },
    );

    test("names the topics that are served", async () => {
      expect((await driver.call("topics", { workspace: still.workspace })).sort()).toEqual([
        "contracts",
        "events",
        "settings",
      ]);
    });

    test("never takes an unknown state for an empty one", async () => {
      const stale = (reason: string) => ({ kind: "stale", reason });
      const list = (more: object) => refused(driver.call("list", { ...still.events, ...more }));
      expect(await list({ topic: "workers" })).toMatchObject(stale("not-served"));
      expect(await list({ workspace: `${SOURCE}/out-of-scope` })).toMatchObject(stale("not-served"));
      expect(await list({ workspace: "no-such-cluster/a", timeoutMs: 3_000 })).toMatchObject({ kind: "stale" });
    });

    test("watches: the state, then synced, then each change, a joined one and a deletion too", async () => {
      const { admin, events } = await world.newWorkspace();
      const event = await admin.create(anEvent("key", "render"));
      await driver.call("waitFor", { ...events, name: "key" });
      const watch = driver.watch(events);
      await watch.synced();
      await admin.create(aContract("render"));
      await watch.until(() => watch.held()[0].contract);
      await admin.delete(event);
      await watch.until(() => watch.held().length === 0);

      expect(watch.story()).toEqual(["+key", "synced", "+key", "-key"]);
      expect(watch.changes()[2]).toMatchObject({ uid: event.metadata.uid, key: watch.changes()[0].key });
      await watch.cancel();
    });

    test("says why a record has left a filter", async () => {
      const { admin, events } = await world.newWorkspace();
      const [moved, demoted] = await forAll(["moved", "demoted"], (name) =>
        admin.create(anEvent(name, "render", gold)),
      );
      const watch = driver.watch({ ...events, contract: "render", labels: "tier=gold" });
      await watch.until(() => watch.held().length === 2);
      await admin.patch(moved, { spec: { contractRef: { name: "other" } } });
      await admin.patch(demoted, { metadata: { labels: { tier: "tin" } } });
      await watch.until(() => watch.held().length === 0);

      const gone = (name: string) => watch.changes().findLast((change) => change.name === name);
      expect(gone("moved")).toMatchObject({ gone: true, movedTo: "other" });
      expect(gone("demoted")).toMatchObject({ gone: true, unmatched: true });
    });

    test("waits for a record that does not exist yet", async () => {
      const { admin, events } = await world.newWorkspace();
      const awaited = driver.call("waitFor", { ...events, name: "answer" });
      await admin.create(anEvent("offer"));
      await driver.call("waitFor", { ...events, name: "offer" });
      const { metadata } = await admin.create(anEvent("answer"));
      expect(await awaited).toMatchObject({ name: "answer", uid: metadata.uid });
    });

    test("reads the workspaces of a glob, and no other", async () => {
      const team = uniqueName("team");
      const [a, b, other] = await forAll([`${team}-a`, `${team}-b`, undefined], (name) => world.newWorkspace(name));
      const glob = { workspaces: a.workspace.replace(/a$/, "*"), topic: "events" };
      await other.admin.create(anEvent("other"));
      await a.admin.create(anEvent("same"));
      const watch = driver.watch(glob);
      await watch.synced();
      await b.admin.create(anEvent("same"));
      await watch.until(() => watch.held().length === 2);

      expect(watch.status()).toMatchObject({ type: "synced", source: SOURCE });
      expect((await driver.call("list", glob)).map(({ workspace }) => workspace)).toEqual([a.workspace, b.workspace]);
    });
  });

  describe("observing", () => {
    async function observed(names: string[], options = {}) {
      const place = await world.newWorkspace();
      for (const name of names) await place.admin.create(anEvent(name));
      await driver.call("waitFor", { ...place.events, name: names.at(-1) });
      const observer = driver.observe({ ...place.events, ...options }, () => undefined);
      const attempt = (name: string, count: number) => observer.until(() => observer.attemptsAt(name)[count - 1]);
      async function retag(name: string, tag: string) {
        await place.admin.patch(anEvent(name), { spec: { tag } });
      }
      /** Returns once the observer's queue has had all that was written before. */
      async function caughtUp() {
        const name = uniqueName("marker");
        await place.admin.create(anEvent(name));
        (await attempt(name, 1)).finish();
      }
      return { ...place, observer, attempt, retag, caughtUp };
    }

    test("runs no more records at a time than its concurrency, and is ready after a first attempt at each", async () => {
      const names = ["a", "b", "c", "d", "e"];
      const { observer, events } = await observed(names, { concurrency: 3 });
      for (let left = names.length; left > 0; left--) {
        await observer.until(() => observer.running().length >= Math.min(3, left));
        // A call's round trip gives an attempt too many the time to show.
        await driver.call("list", events);
        expect(observer.running()).toHaveLength(Math.min(3, left));
        expect(observer.seen.ready).toBe(false);
        observer.running()[0].finish(left === 1 ? "error" : "done");
      }
      await observer.until(() => observer.seen.ready);
      expect(observer.names()).toEqual(names);
    });

    test("runs a record that changes during an attempt once more, afterwards, with its newest state", async () => {
      const { observer, attempt, retag, caughtUp } = await observed(["a"]);
      const first = await attempt("a", 1);
      for (const tag of ["one", "two", "three"]) await retag("a", tag);
      await caughtUp();
      expect(observer.attemptsAt("a")).toHaveLength(1);

      first.finish();
      const second = await attempt("a", 2);
      expect(second.change.event.spec.tag).toBe("three");
      second.finish();
      await caughtUp();
      expect(observer.attemptsAt("a")).toHaveLength(2);
    });

    test("tries again after an error or a crash, a gone too, and reports each", async () => {
      const { admin, observer, attempt } = await observed(["a", "b"]);
      (await attempt("a", 1)).finish("error");
      (await attempt("b", 1)).finish("crash");
      (await attempt("a", 2)).finish();
      (await attempt("b", 2)).finish();
      await admin.delete(anEvent("a"));
      (await attempt("a", 3)).finish("error");

      expect((await attempt("a", 4)).change.gone).toBe(true);
      await observer.until(() => observer.seen.failures.length === 3);
      expect(namesOf(observer.seen.failures)).toEqual(["a", "a", "b"]);
      for (const { message } of observer.seen.failures) expect(message).toContain("told to fail");
    });

    test("leaves a terminal error alone until the record changes", async () => {
      const { observer, attempt, retag } = await observed(["terminal", "retried"]);
      (await attempt("terminal", 1)).finish("terminal");
      // Two backoffs of another record outlast the first one that this record would have had.
      for (const count of [1, 2]) (await attempt("retried", count)).finish("error");
      (await attempt("retried", 3)).finish();
      expect(observer.attemptsAt("terminal")).toHaveLength(1);

      await retag("terminal", "mended");
      expect((await attempt("terminal", 2)).change.event.spec.tag).toBe("mended");
    });

    test("requeues after the delay, or as soon as the record changes", async () => {
      const { observer, attempt, retag, caughtUp } = await observed(["a"]);
      (await attempt("a", 1)).finish("requeue", 20);
      (await attempt("a", 2)).finish("requeue", 3_600_000);
      await caughtUp();
      expect(observer.attemptsAt("a")).toHaveLength(2);

      await retag("a", "sooner");
      expect((await attempt("a", 3)).change.event.spec.tag).toBe("sooner");
      expect(observer.seen.failures).toEqual([]);
    });

    test("hands a change's trace context to the observer, alone or in a group, and none with a replay", async () => {
      const traceId = "4bf92f3577b34da6a3ce929d0e0e4736";
      const metadata = { annotations: { "tracing.k8s.io/traceparent": `00-${traceId}-00f067aa0ba902b7-01` } };
      const { admin, events } = await world.newWorkspace();
      await admin.create(anEvent("replayed", "render", { metadata }));
      await driver.call("waitFor", { ...events, name: "replayed" });
      const [alone, member] = [driver.observe(events), driver.observe({ ...events, group: "traced" })];
      await forAll([alone, member], (one) => one.until(() => one.seen.ready && one.held().length === 1));
      await admin.create(anEvent("live", "render", { metadata }));

      for (const one of [alone, member])
        expect((await one.until(() => one.attemptsAt("live")[0])).traceId).toBe(traceId);
      expect(alone.attemptsAt("replayed")[0].traceId ?? "").not.toBe(traceId);
    });

    test("cancels the attempt under way when the subscription ends", async () => {
      const { observer, attempt } = await observed(["a"]);
      const running = await attempt("a", 1);
      await observer.cancel();
      expect(running.state).toBe("cancelled");
    });
  });

  describe("writing", () => {
    async function writer() {
      const place = await world.newWorkspace();
      const write = (verb: string, body: object) => driver.call("write", { workspace: place.workspace, verb, body });
      return { ...place, write };
    }
    const spec = { contractRef: { name: "render" }, tag: "ssh" };
    const failed = (code: string) => ({ kind: "command", code });

    test("creates, replaces, sets the owner and the status, and deletes", async () => {
      const { admin, events, write } = await writer();
      const { name, uid } = (await admin.create(aContract("render"))).metadata;
      const metadata = { labels: { app: "demo" }, annotations: { note: TEXT } };
      const status = { phase: "Pending" };
      const created = await write("create", { name: "key", ...metadata, owner: { name, uid }, spec, status });
      const whole = { metadata: { ...metadata, ownerReferences: [{ name, uid }] }, spec, status };
      expect(created).toMatchObject(whole);
      expect(await admin.get(anEvent("key"))).toMatchObject(whole);

      expect(await write("apply", { name: "key", spec: { tag: "web" } })).toMatchObject({
        spec: { tag: "web" },
        status,
      });
      await write("set-status", { name: "key", uid: created.metadata.uid, status: { phase: "Received" } });
      expect(await admin.get(anEvent("key"))).toMatchObject({ spec: { tag: "web" }, status: { phase: "Received" } });

      await write("apply", { name: "second", spec });
      const owned = await write("set-owner", { name: "second", contract: { name, uid } });
      expect(owned.metadata.ownerReferences).toMatchObject([{ name, uid }]);

      expect(await write("delete", { name: "key" })).toBeNull();
      await eventually(async () => expect(namesOf(await driver.call("list", events))).toEqual(["second"]));
    });

    test("gives each refusal its code", async () => {
      const { write } = await writer();
      const { metadata } = await write("create", { name: "key", spec });
      const stale = { name: "key", ifVersion: metadata.resourceVersion };
      await write("set-status", { ...stale, status: { phase: "Pending" } });

      expect(await refused(write("create", { name: "key", spec: { tag: "other" } }))).toMatchObject({
        ...failed("already-exists"),
        event: { metadata: { uid: metadata.uid }, spec },
      });
      expect(await refused(write("set-status", { ...stale, status: { phase: "Failed" } }))).toMatchObject(
        failed("conflict"),
      );
      expect(await refused(write("apply", { ...stale, spec }))).toMatchObject(failed("conflict"));
      expect(await refused(write("delete", stale))).toMatchObject(failed("conflict"));
      expect(await refused(write("set-status", { name: "missing", status: {} }))).toMatchObject(failed("not-found"));
      expect(await refused(write("create", { name: "Not a name", spec }))).toMatchObject(failed("invalid"));
      const large = { name: "large", spec: { key: "k".repeat(2_000_000) } };
      expect(await refused(write("create", large))).toMatchObject(failed("too-large"));
    });
  });
});

test("closing ends each subscription and refuses later calls, and the program then exits with nothing to complain of", () =>
  forAll(drivers, async (driver) => {
    const [watch, observer] = [driver.watch(still.events), driver.observe(still.events, () => undefined)];
    await watch.synced();
    await observer.until(() => observer.running().length > 0);
    await driver.call("close");
    await Promise.all([watch.ended, observer.ended]);

    expect(observer.running(), driver.label).toEqual([]);
    expect(await refused(driver.call("list", still.events)), driver.label).toMatchObject({ kind: "closed" });
    expect(await driver.exit(), driver.label).toMatchObject({ code: 0, stderr: "" });
  }));
