// The leader's side of the watch, as a program on a stock NATS client meets it.
import { createInbox } from "@nats-io/transport-node";
import { beforeAll, describe, expect, it } from "vitest";
import { WATCH_LIMITS } from "../../api/watch.ts";
import { encodeCursor } from "../../internal/runtime/watch/cursor.ts";
import { readQuestion } from "../../internal/runtime/watch/question.ts";
import { connect, createBus } from "../../src/index.ts";
import { makeUnreadable, record, setUp, startedBus, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, freshWorkspace, privateNats } from "../support/index.ts";

async function withAsker(set) {
  const stream = await streamOf(set.nats);
  const subject = subjects.watch(set.workspace, "events");
  const ask = async (body: object | string = "", to = subject) => {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    return (await stream.connection.request(to, text, { timeout: 60_000 })).json();
  };
  const synced = () =>
    eventually(async () => {
      const page = await ask({ waitMs: 0 });
      return page.state === "synced" && page;
    });
  await synced();
  return { ...set, ...stream, subject, ask, synced };
}

describe("on one bus", () => {
  let set;
  beforeAll(async () => {
    const place = await freshWorkspace();
    await place.admin.create(anEvent("first", "c"));
    set = await withAsker(await setUp("remote", {}, place));
  });

  it("answers an empty request with a replay, holds the next until a change, and ends a wait with an empty page", async () => {
    const replay = await set.ask();
    expect(replay).toMatchObject({ reset: true, state: "synced", changes: [{ name: "first", gone: false }] });
    const held = set.ask({ cursor: replay.cursor, waitMs: 30_000 });
    await set.admin.create(anEvent("second", "c"));
    const next = await held;
    expect(next).toMatchObject({ reset: false, state: "synced", changes: [{ name: "second" }] });
    expect(BigInt(next.changes[0].version)).toBeGreaterThan(BigInt(replay.changes[0].version));
    expect(await set.ask({ cursor: next.cursor, waitMs: 50 })).toEqual({ ...next, changes: [] });
  });

  it.each([
    ["{", "invalid", /JSON/],
    [{ curser: "x" }, "invalid", /curser/],
    [{ waitMs: 30_001 }, "invalid", /waitMs/],
    [{ contract: "Not A Name" }, "invalid", /contract/],
    [{ workspaces: "**" }, "invalid", /workspaces/],
    [{ labels: "a in (b" }, "invalid", /labels/],
    [{ labels: "a".repeat(WATCH_LIMITS.selectorLength + 1) }, "too-large", /labels/],
    [{ cursor: "a".repeat(WATCH_LIMITS.requestBytes) }, "too-large", /bytes|KiB|kB/],
  ])("refuses request %#", async (body, code, message) => {
    expect(await set.ask(body)).toEqual({ error: { code, message: expect.stringMatching(message) } });
  });

  it("says stale, and never empty, of a workspace that it does not serve", async () => {
    const page = await set.ask("", subjects.watch(`${set.workspace}-not`, "events"));
    expect(page).toMatchObject({ state: "stale", reason: "not-served", reset: false, changes: [] });
  });

  it("sends no page to a subject that is not an inbox", async () => {
    const elsewhere = set.connection.subscribe("elsewhere");
    set.connection.publish(set.subject, "", { reply: "elsewhere" });
    await set.ask();
    expect(elsewhere.getReceived()).toBe(0);
  });

  it("leaves a cursor of a later term unanswered, until a renewal of its lease shows that there is no such leader", async () => {
    const origin = `${subjects.bus} ${set.cluster.name}`;
    const { scope, cursor } = readQuestion(
      { origin, workspace: set.workspace, topic: "events" },
      Buffer.from(JSON.stringify({ cursor: (await set.ask()).cursor })),
    );
    expect(cursor.term).toBeGreaterThan(0);
    const body = JSON.stringify({ cursor: encodeCursor({ ...cursor, term: cursor.term + 1, sum: "" }, scope) });
    const pages = [];
    const reply = createInbox();
    set.connection.subscribe(reply, { callback: (_, message) => pages.push(message.json()) });
    const askBoth = () => {
      set.connection.publish(set.subject, body, { reply });
      return set.ask();
    };
    await askBoth();
    expect(pages).toEqual([]);
    await eventually(() => askBoth().then(() => pages.length > 0));
    expect(pages[0]).toMatchObject({ reset: true, state: "synced" });
  });
});

it("refuses a workspace more waiting requests than its limit, and goes on answering another", async () => {
  const [place, other] = await Promise.all([freshWorkspace(), freshWorkspace()]);
  // On a busy machine, so many requests at once could hold up the renewal of a short lease.
  const options = { workspaces: [place.workspace, other.workspace], leaseTtlMs: 600_000 };
  const { ask, connection } = await withAsker(await setUp("remote", options, place));
  const subject = subjects.watch(other.workspace, "events");
  const { cursor } = await ask("", subject);
  const errors = [];
  const reply = createInbox();
  connection.subscribe(reply, { callback: (_, message) => errors.push(message.json().error) });
  const body = JSON.stringify({ cursor, waitMs: 30_000 });
  for (let count = 0; count < WATCH_LIMITS.waiting + 10; count++) connection.publish(subject, body, { reply });
  expect(await ask()).toMatchObject({ state: "synced" });
  expect(errors).toEqual(Array(10).fill(expect.objectContaining({ code: "rate-limited" })));
});

it("answers all that wait when it stops", async () => {
  const { ask, synced, bus } = await withAsker(await setUp("remote"));
  const { cursor } = await synced();
  const held = [1, 2, 3].map(() => ask({ cursor, waitMs: 30_000 }));
  await ask();
  await bus.close();
  expect(await Promise.all(held)).toMatchObject(Array(3).fill({ state: "stale", reset: false, changes: [] }));
});

it("makes no page larger than the server's max_payload", async () => {
  const place = await freshWorkspace();
  for (const size of [3_000, 3_000, 3_000, 9_000].entries()) {
    await place.admin.create(anEvent(`e${size[0]}`, "c", { spec: { padding: "x".repeat(size[1]) } }));
  }
  const nats = await privateNats({ config: "max_payload: 8192" });
  await startedBus({ kubeconfig: place.kubeconfig, workspaces: [place.workspace], nats: { servers: nats.url } });
  const { connection } = await streamOf(nats);
  const changes = [];
  let cursor = null;
  await eventually(async () => {
    const page = (
      await connection.request(subjects.watch(place.workspace, "events"), JSON.stringify({ cursor }))
    ).json();
    changes.push(...page.changes);
    ({ cursor } = page);
    return page.state === "synced";
  });
  expect(changes.map(({ truncated = false }) => truncated)).toEqual([false, false, false, true]);
});

it("serves under a new leader that cannot read the stream, except where it needs a stored record", async () => {
  const [place, other] = await Promise.all([freshWorkspace(), freshWorkspace()]);
  await place.admin.create(anEvent("kept"));
  const deleted = await place.admin.create(anEvent("deleted"));
  const unreadable = await other.admin.create(anEvent("unreadable"));
  const limited = "accounts { A: { jetstream: { max_consumers: 4 }, users: [{ user: a }] } }\nno_auth_user: a";
  const nats = await privateNats({ config: limited });
  const workspaces = [place.workspace, other.workspace];
  const options = { kubeconfig: place.kubeconfig, workspaces, nats: { servers: nats.url } };
  const first = await startedBus(options);
  const client = closedAfter(await connect({ servers: nats.url }));
  const [seen, held] = workspaces.map((name) => record(client.workspace(name).events));
  await Promise.all([seen.until("synced"), held.until("synced")]);
  await first.close();

  const { manager, info } = await streamOf(nats);
  await eventually(async () => (await info()).state.consumer_count === 0);
  const groups = ["a", "b", "c", "d"];
  for (const name of groups) await manager.consumers.add(subjects.stream, { durable_name: name, ack_policy: "all" });
  await place.admin.delete(deleted);
  await makeUnreadable(other, unreadable);
  const second = closedAfter(createBus(options));
  const started = second.start();
  await Promise.all([expect.poll(seen.names).toEqual(["kept"]), held.until("stale", "starting")]);
  await seen.until("synced");
  expect(second.readiness().ready).toBe(false);

  for (const name of groups) await manager.consumers.delete(subjects.stream, name);
  await Promise.all([started, held.until("synced")]);
  expect(held.changes()).toMatchObject([{ name: "unreadable", gone: false }]);
});

it("keeps its subscribers synced, and passes changes on, while the stream takes no write and after it is deleted", async () => {
  const { ws, admin, manager, info, status, workspace } = await withAsker(await setUp("remote"));
  const seen = record(ws.events);
  await seen.until("synced");
  await eventually(async () => (await status(workspace)).synced);
  const { config, state } = await info();
  await manager.streams.update(subjects.stream, { ...config, max_bytes: state.bytes + 1, discard: "new" });
  await admin.create(anEvent("unstored", "c"));
  await eventually(() => expect(seen.names()).toEqual(["unstored"]));
  expect(await ws.events.list()).toHaveLength(1);
  expect((await info()).state.messages).toBe(state.messages);

  await manager.streams.delete(subjects.stream);
  await eventually(async () => (await status(workspace)).synced && (await info()).state.messages > state.messages);
  await admin.create(anEvent("later", "c"));
  await eventually(() => expect(seen.story()).toEqual(["synced", "+unstored", "+later"]));
});
