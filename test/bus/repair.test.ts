import { headers } from "@nats-io/transport-node";
import { describe, expect, test } from "vitest";
import { anEvent, backUp, captureLogs, eventually } from "../support/index.ts";
import { record, setUp, startedBus, streamOf, subjects } from "./harness.ts";

async function withEvents(overrides = {}) {
  const place = await setUp("stream", overrides);
  const seen = record(place.ws.events);
  await seen.subscription.synced;
  const a = await place.admin.create(anEvent("a", "c"));
  const b = await place.admin.create(anEvent("b", "c"));
  await eventually(() => seen.names().length === 2);
  const subject = (name, category = "c") =>
    subjects.state({ workspace: place.workspace, topic: "events", category, name });
  return { ...place, seen, a, b, subject, stream: await streamOf(place.nats) };
}

describe("without a restart, the bus repairs a stream that is", () => {
  test.each([
    ["deleted", ({ stream }) => stream.manager.streams.delete(subjects.stream)],
    ["purged", ({ stream }) => stream.manager.streams.purge(subjects.stream)],
    [
      "purged of one subject",
      ({ stream, subject }) => stream.manager.streams.purge(subjects.stream, { filter: subject("a") }),
    ],
    ["wiped with its server", ({ nats }) => nats.restart({ wipe: true })],
  ])("%s", async (_, damage) => {
    const place = await withEvents();
    const { seen, stream, subject, admin, ws } = place;
    const { epoch } = await stream.status(ws.name);
    await damage(place);
    await admin.delete(place.b);
    await eventually(async () => {
      const status = await stream.status(ws.name);
      return status.synced && status.epoch !== epoch;
    });
    await eventually(() => seen.names().length === 1 && seen.subscription.status.type === "synced");
    expect(await stream.subjects()).toContain(subject("a"));
    expect(seen.changes().map(({ name, gone }) => `${name} ${gone}`)).toEqual(["a false", "b false", "b true"]);
  });

  test("restored from an older copy, and takes no subscriber backwards", async () => {
    const { seen, nats, admin, a, b, ws } = await withEvents();
    const restore = await backUp(nats);
    await admin.patchStatus(a, { phase: "Received" });
    await admin.delete(b);
    const short = await admin.create(anEvent("short", "c"));
    await eventually(() => String(seen.names()) === "a,short" && seen.get("a").event.status?.phase === "Received");

    const told = seen.changes().length;
    await restore();
    await seen.until("stale");
    await admin.delete(short);
    await nats.process.start();
    await eventually(() => seen.names().length === 1 && seen.subscription.status.type === "synced");
    expect(seen.changes().slice(told)).toMatchObject([{ name: "short", gone: true }]);
    expect(await ws.events.list()).toMatchObject([{ name: "a", event: { status: { phase: "Received" } } }]);
  });

  test("written by a stranger, be it with rubbish or with the bus's own headers", async () => {
    const { seen, stream, subject, ws, admin } = await withEvents();
    const genuine = await stream.message(subject("b"));
    const copied = headers();
    for (const [name, [value]] of genuine.header) if (!name.startsWith("Nats-")) copied.set(name, value);
    const forged = (data) => JSON.stringify({ ...genuine.json(), data: { ...genuine.json().data, ...data } });
    await stream.connection.request(subject("a"), "rubbish");
    await stream.connection.request(subject("b"), forged({ contractName: "forged" }), { headers: copied });
    await stream.connection.request(subject("b", "stray"), forged({ contractName: "stray" }), { headers: copied });
    await stream.connection.request(subject("ghost"), forged({ name: "ghost" }), { headers: copied });
    await stream.connection.request("contractbus.state.no.such.subject", "rubbish");

    const truth = [{ name: "a" }, { name: "b", contractName: "c" }];
    expect(await ws.events.list()).toMatchObject(truth);
    // A forgery may or may not be passed on before its repair. The marker comes after both.
    await admin.create(anEvent("marker"));
    await eventually(() => expect(seen.names()).toEqual(["a", "b", "marker"]));
    await eventually(() => expect(seen.get("b").contractName).toBe("c"));
    expect(seen.story()).not.toContain("-a");
  });
});

test("a record that is purged and deleted while no bus runs still arrives as gone", async () => {
  const { seen, stream, subject, admin, b, bus, options } = await withEvents();
  await bus.close();
  await stream.manager.streams.purge(subjects.stream, { filter: subject("b") });
  await admin.delete(b);
  await startedBus(options);
  await expect.poll(seen.names).toEqual(["a"]);
});

test("a stranger's message with unreadable headers stops neither the bus nor a group", async () => {
  const { stream, subject, ws, admin } = await withEvents();
  const member = record(ws.events, { group: "g" });
  await member.subscription.synced;
  const unreadable = Object.assign(headers(), { encode: () => Buffer.from("NATS/1.0\r\nnot a name: x\r\n\r\n") });
  await stream.connection.request(subject("a"), "rubbish", { headers: unreadable });
  await admin.create(anEvent("marker"));
  await expect.poll(member.names).toContain("marker");
  expect(await ws.events.list({ timeoutMs: 10_000 })).toMatchObject([{ name: "a" }, { name: "b" }, { name: "marker" }]);
});

test("a deposed leader's write reaches no subscriber", async () => {
  const { seen, stream, subject, admin, b } = await withEvents();
  const old = (await stream.message(subject("b"))).json();
  await admin.delete(b);
  await eventually(() => seen.names().length === 1);
  const told = seen.changes().length;
  const written = (
    await stream.connection.request(subject("b"), JSON.stringify({ ...old, term: String(old.term - 1) }))
  ).json();
  await eventually(async () => (await stream.message(subject("b"))).seq > written.seq);
  await admin.create(anEvent("marker"));
  await eventually(() => seen.get("marker") !== undefined);
  expect(seen.changes().slice(told)).toMatchObject([{ name: "marker" }]);
});

test("a full stream is reported once and retried, and subscribers are stale meanwhile", async () => {
  const logs = captureLogs();
  const { seen, stream, admin, bus } = await withEvents({ logger: logs.logger });
  await stream.manager.streams.update(subjects.stream, { max_msgs: 3 });
  await admin.create(anEvent("waits", "c"));
  await seen.until("stale", "repairing");
  expect(bus.readiness().sources[0].topics[0]).toMatchObject({
    state: "repairing",
    detail: expect.stringMatching(/maximum messages/),
  });
  await eventually(async () =>
    /contractbus_publish_retries_total\{.*"events"\} ([3-9]|\d\d)/.test(await bus.metrics()),
  );

  await stream.manager.streams.update(subjects.stream, { max_msgs: -1 });
  await seen.until("synced");
  expect(seen.names()).toEqual(["a", "b", "waits"]);
  expect(logs.matching(/publishing failed/)).toHaveLength(1);
});
