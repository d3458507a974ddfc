import { AckPolicy } from "@nats-io/jetstream";
import { describe, expect, test } from "vitest";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { Ledger } from "../../internal/nats/integrity/ledger.ts";
import { sweep } from "../../internal/nats/publish/sweeper.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { createBus, UsageError } from "../../src/index.ts";
import {
  aContract,
  anEvent,
  captureLogs,
  closedAfter,
  eventually,
  freshWorkspace,
  privateNats,
  proxiedCluster,
  proxiedNats,
} from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";
import { makeUnreadable, record, setUp, startedBus, streamOf, subjects } from "./harness.ts";

const subjectOf = (workspace, category, name) => subjects.state({ workspace, topic: "events", category, name });

describe("a restart", () => {
  test("publishes nothing when nothing changed, and otherwise only the difference, deletions included", async () => {
    const { admin, ws, bus, nats, options } = await setUp("stream");
    const stream = await streamOf(nats);
    await admin.create(aContract("c"));
    const [, changed, deleted, remade] = await Promise.all(
      ["same", "changed", "deleted", "remade"].map((name) => admin.create(anEvent(name, "c"))),
    );
    const seen = record(ws.events);
    await eventually(() => seen.names().length === 4 && seen.names().every((name) => seen.get(name).contract));
    await bus.close();
    await seen.until("stale", "unanswered");
    const before = await stream.lastSequence();

    const second = await startedBus(options);
    await seen.until("synced");
    expect(await stream.lastSequence()).toBe(before);
    await second.close();
    await seen.until("stale");

    const told = seen.changes().length;
    await admin.patchStatus(changed, { phase: "Failed" });
    await admin.delete(deleted);
    await admin.delete(remade);
    const { metadata } = await admin.create(anEvent("remade", "c"));
    await startedBus(options);
    await seen.until("synced");
    expect(await stream.lastSequence()).toBe(before + 3);
    expect(
      seen
        .changes()
        .slice(told)
        .map(({ name, gone }) => `${name} ${gone}`)
        .sort(),
    ).toEqual(["changed false", "deleted true", "remade false"]);
    expect(seen.get("remade").uid).toBe(metadata.uid);
  });

  test("deletes nothing while the cluster is away, nor anything of a topic or workspace that it no longer serves", async () => {
    const { admin, ws, bus, nats, options, cluster } = await setUp("stream");
    const stream = await streamOf(nats);
    await admin.create(aContract("c"));
    await admin.create(anEvent("e", "c"));
    await ws.events.waitFor(({ contract }) => contract !== null);
    await ws.contracts.waitFor(() => true);
    await bus.close();
    const before = await stream.lastSequence();

    const away = await proxiedCluster(cluster);
    away.proxy.refuse();
    const blind = closedAfter(createBus({ ...options, kubeconfig: away.kubeconfig }));
    const starting = expect(blind.start()).rejects.toThrow("closed");
    await eventually(async () =>
      expect(await stream.status(ws.name)).toEqual({ synced: false, reason: "source-down" }),
    );
    expect(blind.readiness().ready).toBe(false);
    const late = record(ws.events);
    await eventually(() => expect(late.story()).toEqual(["stale:source-down", "+e"]));
    await blind.close();
    await starting;

    await startedBus({ ...options, topics: ["contracts"], workspaces: ["shared/other"] });
    expect(await stream.status(ws.name, "contracts")).toEqual({ synced: false, reason: "not-served" });
    expect(await stream.lastSequence()).toBe(before);
  });

  test.each(["remote", "stream"])("keeps an unreadable object's stored record until it goes (%s)", async (mode) => {
    const place = await setUp(mode);
    const event = await place.admin.create(anEvent("e", "c"));
    await place.ws.events.waitFor(() => true);
    await place.bus.close();
    await makeUnreadable(place, event);
    await startedBus(place.options);
    expect(await place.ws.events.list()).toMatchObject([{ name: "e" }]);
    await place.admin.delete(event);
    await eventually(async () => expect(await place.ws.events.list()).toEqual([]));
  });
});

describe("a subscriber that was cut off", () => {
  test("gets the deletions whose gones were swept meanwhile, and nothing that it already has", async () => {
    const { admin, ws, nats } = await setUp("stream", { goneTtlMs: 1_000 });
    const stream = await streamOf(nats);
    const { proxy, url } = await proxiedNats(nats);
    const seen = record(closedAfter(await connectToStream({ servers: url })).workspace(ws.name).events);
    const doomed = await admin.create(anEvent("doomed", "c"));
    await admin.create(anEvent("kept", "c"));
    await eventually(() => seen.names().length === 2);

    proxy.refuse();
    await seen.until("stale", "unanswered");
    await admin.delete(doomed);
    await eventually(async () => expect(await stream.subjects()).toEqual([subjectOf(ws.name, "c", "kept")]));
    const told = seen.items.length;
    proxy.restore();
    await seen.until("synced");
    expect(seen.story().slice(told)).toEqual(["-doomed", "synced"]);
    expect(seen.changes().at(-1)).toMatchObject({ uid: doomed.metadata.uid, contractName: "c" });
  });

  test("replays when its consumer is deleted, and leaves none behind when it closes", async () => {
    const { admin, ws, nats } = await setUp("stream");
    const stream = await streamOf(nats);
    const seen = record(ws.events);
    await seen.subscription.synced;
    for await (const { name } of stream.manager.consumers.list(subjects.stream))
      await stream.manager.consumers.delete(subjects.stream, name);
    await admin.create(anEvent("e"));
    await eventually(() => seen.names().length === 1);
    await seen.subscription.close();
    await eventually(async () => (await stream.info()).state.consumer_count === 0);
  });
});

describe("the stream", () => {
  test("gets a record that is too large as its identity, and the rest flow on", async () => {
    const logs = captureLogs();
    const { admin, workspace, kubeconfig } = await freshWorkspace();
    const nats = await privateNats({ config: "max_payload: 8192" });
    const bus = await startedBus({
      kubeconfig,
      workspaces: [workspace],
      nats: { servers: nats.url },
      logger: logs.logger,
    });
    const seen = record(closedAfter(await connectToStream({ servers: nats.url })).workspace(workspace).events);
    await admin.create(aContract("c"));
    const big = await admin.create(anEvent("big", "c", { spec: { ciphertext: "é".repeat(5_000) } }));
    await admin.create(anEvent("huge-name", "x".repeat(9_000)));
    await eventually(() => seen.names().length === 2 && seen.get("big").contract !== null);

    const { name, namespace, uid } = big.metadata;
    expect(seen.get("big")).toMatchObject({ truncated: true, contract: { kind: "ComputeContract" } });
    expect(seen.get("big").event).toEqual({
      apiVersion: big.apiVersion,
      kind: big.kind,
      metadata: { name, namespace, uid },
    });
    expect(seen.get("huge-name")).toMatchObject({ truncated: true, contractName: "" });
    expect(logs.matching(/truncated/)).toHaveLength(2);
    expect(await bus.metrics()).toMatch(/^contractbus_truncated_records_total\{.*"events"\} [23]$/m);
    await admin.patch(big, { spec: { ciphertext: null } });
    await eventually(() => seen.get("big").truncated === undefined);
  });

  test("is refused, with each reason, if one of its name does not fit", async () => {
    const { kubeconfig } = await freshWorkspace();
    const nats = await privateNats();
    await (await streamOf(nats)).manager.streams.add({ name: subjects.stream, subjects: ["contractbus.>"] });
    const bus = createBus({ kubeconfig, nats: { servers: nats.url } });
    await expect(bus.start()).rejects.toThrow(/does not fit: its subjects must be .*; max_msgs_per_subject must be 1/);
    await expect(bus.closed).rejects.toBeInstanceOf(UsageError);
    await startedBus({ kubeconfig, workspaces: ["shared/none"], nats: { servers: nats.url, bus: "other" } });
  });

  test.each([
    [{ jetstream: false }, {}, /JetStream off/],
    [{}, { streamReplicas: 3 }, /upgrade to 2\.9\.21|need a NATS cluster/],
  ])("is not made on a server that cannot hold it: %j %j", async (server, settings, message) => {
    const { kubeconfig } = await freshWorkspace();
    const nats = await privateNats(server);
    await expect(createBus({ kubeconfig, nats: { servers: nats.url }, ...settings }).start()).rejects.toThrow(message);
  });

  test("keeps an old gone until every group has acknowledged it, or its time is up", async () => {
    const { admin, ws, nats, bus } = await setUp("stream");
    const stream = await streamOf(nats);
    const filter_subject = subjects.stateFilter({ workspace: ws.name, topic: "events", category: "wanted" });
    await stream.manager.consumers.add(subjects.stream, {
      durable_name: "away",
      ack_policy: AckPolicy.Explicit,
      filter_subject,
    });
    const seen = record(ws.events);
    const events = [await admin.create(anEvent("a", "wanted")), await admin.create(anEvent("b", "unwanted"))];
    await eventually(() => seen.names().length === 2);
    for (const event of events) await admin.delete(event);
    await eventually(() => seen.names().length === 0);
    await bus.close();

    const link = closedAfter(await openConnection({ servers: nats.url }, new Telemetry().log));
    const ledger = new Ledger({ name: "shared", owns: () => true });
    for (const subject of await stream.subjects()) {
      ledger.put(subjects.parseState(subject), (await stream.message(subject)).seq, "gone", "", Date.now() - 600_000);
    }
    const sweepWith = (minAgeMs, goneTtlMs) =>
      sweep(link, ledger, { minAgeMs, goneTtlMs, epoch: "any" }, new AbortController().signal);
    expect(await sweepWith(900_000, 3_600_000)).toBe(0);
    await sweepWith(300_000, 3_600_000);
    expect(await stream.subjects()).toEqual([subjectOf(ws.name, "wanted", "a")]);
    await sweepWith(300_000, 600_000);
    expect(await stream.subjects()).toEqual([]);
  });
});

describe("a status request", () => {
  test("is answered under an inbox alone, and says nothing of other workspaces", async () => {
    const { ws, nats } = await setUp("stream");
    const stream = await streamOf(nats);
    const epoch = (await stream.message(subjects.epoch)).string();
    const target = subjectOf(ws.name, "c", "planted");
    stream.connection.publish(subjects.status(ws.name, "events"), "", { reply: target });
    expect(await stream.status(ws.name)).toEqual({ synced: true, epoch });
    expect(await stream.status(ws.name, "nonsense")).toEqual({ synced: false, reason: "not-served" });
    expect(await stream.status("shared/out-of-scope")).toEqual({ synced: false, reason: "not-served" });
    expect(await stream.message(target)).toBeNull();
  });

  test("that nobody answers makes list() fail with the reason", async () => {
    const nats = await privateNats();
    const client = closedAfter(await connectToStream({ servers: nats.url }));
    const seen = record(client.workspace("eu-1").events);
    await seen.until("stale", "unanswered");
    for (const { events } of [client.workspace("eu-1"), client.workspaces("**")]) {
      await expect(events.list({ timeoutMs: 1_500 })).rejects.toMatchObject({
        reason: "unanswered",
        message: expect.stringMatching(/contractbus serve/),
      });
    }
  });
});
