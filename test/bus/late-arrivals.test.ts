// What goes wrong when two things that usually come in one order come in the other.
import { headers } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { STATUS_HEADERS } from "../../api/status.ts";
import { forget } from "../../internal/nats/admin/forget.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { Ledger } from "../../internal/nats/integrity/ledger.ts";
import { superviseAudits } from "../../internal/nats/integrity/supervisor.ts";
import { DELETION_MS, readEpoch } from "../../internal/nats/stream/stream.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { anEvent, backUp, cleanUp, closedAfter, eventually, privateNats, proxiedNats } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";
import { record, setUp, startedBus, streamOf, subjects } from "./harness.ts";

/** A process's audits, with one begun. `leave` ends it, as the loss of the process's last lease does. */
async function audited() {
  const nats = await privateNats();
  const link = closedAfter(await openConnection({ servers: nats.url }, new Telemetry().log));
  const [stopping, leading] = [new AbortController(), new AbortController()];
  cleanUp(() => stopping.abort());
  const nextAudit = superviseAudits(link, { replicas: 1, storage: "file" }, new Telemetry(), stopping.signal);
  const audit = await nextAudit();
  const source = { name: "s", claim: { kind: "kubernetes", name: "s" }, owns: () => true } as const;
  await audit.join(new Ledger(source), source, leading.signal);
  const isReplaced = async () =>
    link.connected && ![audit.stream.epoch, undefined].includes((await readEpoch(link))?.epoch);
  return { nats, link, audit, nextAudit, isReplaced, leave: () => leading.abort() };
}

test("a process that distrusts the stream replaces its epoch, even if another takes the lease", async () => {
  const { audit, isReplaced } = await audited();
  audit.distrust("messages are missing");
  await eventually(isReplaced);
});

test("a process that leads nothing replaces the epoch when it overhears a purge", async () => {
  const { nats, isReplaced, leave } = await audited();
  leave();
  await (await streamOf(nats)).manager.streams.purge(subjects.stream, { filter: subjects.allState });
  await eventually(isReplaced);
});

test("a stream that comes back shorter gets a new epoch, even if the outage outlasted the lease", async () => {
  const { nats, audit, isReplaced, leave } = await audited();
  audit.sequences.highest += 10;
  leave();
  await nats.restart();
  await eventually(isReplaced);
});

test.each(["has", "has not"])("a restore brings no epoch back, if the process %s led under the next", async (led) => {
  const { nats, link, audit, nextAudit, isReplaced } = await audited();
  const restore = await backUp(nats);
  await eventually(() => link.connected && audit.holds());
  audit.distrust("messages are missing");
  await eventually(isReplaced);
  if (led === "has") await nextAudit();
  await restore();
  await nats.process.start();
  await eventually(isReplaced);
});

test("a process that finds damage purges at once, and not on the day that it next leads", async () => {
  const { nats, link, nextAudit } = await audited();
  const stream = await streamOf(nats);
  const subject = (name) => subjects.state({ workspace: "s/w", topic: "contracts", name });
  await link.jetstream.publish(subject("before"));
  for (let count = 0; count < 3; count++) (await nextAudit()).damaged("it contradicts itself");
  await eventually(async () => expect(await stream.subjects()).toEqual([]));
  await link.jetstream.publish(subject("after"));
  await nextAudit();
  expect(await stream.subjects()).toEqual([subject("after")]);
});

test("a sweep that was meant for an earlier stream is noticed, and its damage repaired", async () => {
  const { admin, ws, nats, workspace } = await setUp("stream");
  const stream = await streamOf(nats);
  await admin.create(anEvent("e", "c"));
  await ws.events.waitFor(() => true);
  // Another source's records, which keep the stream's count of messages from giving it away.
  for (const name of ["x", "y"]) await stream.connection.request(`contractbus.state.other.contracts.${name}`, "");
  const subject = subjects.state({ workspace, topic: "events", category: "c", name: "e" });
  const { seq } = await stream.message(subject);
  const marked = headers();
  marked.set("Contractbus-Sweep", "an-earlier-epoch");
  await stream.connection.request(`$JS.API.STREAM.MSG.DELETE.${subjects.stream}`, JSON.stringify({ seq }), {
    headers: marked,
  });
  await eventually(async () => (await stream.message(subject)).seq > seq);
});

test("the loss of the lease bucket does not free a lease that a leader still holds", async () => {
  const { bus, nats, options } = await setUp("stream");
  await bus.close();
  const { proxy, url } = await proxiedNats(nats);
  const leader = await startedBus({ ...options, leaseTtlMs: 4_000, nats: { servers: url } });
  const standby = await startedBus({ ...options, leaseTtlMs: 500 });
  proxy.stall();
  await (await streamOf(nats)).manager.streams.delete(`KV_${subjects.leaseBucket}`);
  await eventually(() => standby.readiness().sources[0].role === "leader");
  expect(leader.readiness().sources[0].role).not.toBe("leader");
  proxy.restore();
});

/** Deletes the stream, and gives the milliseconds until it was made again. */
async function remadeAfterMs(nats, name: string, prompt = async () => {}) {
  const { streams } = (await streamOf(nats)).manager;
  const deletedAt = Date.now();
  await streams.delete(name);
  await prompt();
  return Date.parse((await eventually(() => streams.info(name))).created) - deletedAt;
}

test("the stream is not made again while NATS may still be deleting it", async () => {
  const { nats, audit, nextAudit } = await audited();
  const repair = () => eventually(async () => !(await audit.holds()) && (await nextAudit()) !== audit);
  expect(await remadeAfterMs(nats, subjects.stream, repair)).toBeGreaterThanOrEqual(DELETION_MS - 2);
});

test("nor is the lease bucket", async () => {
  const { nats } = await setUp("stream", { leaseTtlMs: 1_000 });
  expect(await remadeAfterMs(nats, `KV_${subjects.leaseBucket}`)).toBeGreaterThanOrEqual(DELETION_MS - 2);
});

test("a subscriber whose consumer has nothing pending is not synced until it has the leader's last message", async () => {
  const { admin, ws, bus, nats, workspace } = await setUp("stream");
  const stream = await streamOf(nats);
  await admin.create(anEvent("e", "c"));
  await ws.events.waitFor(() => true);
  const { epoch } = await stream.status(workspace);
  const subject = subjects.state({ workspace, topic: "events", category: "c", name: "e" });
  const message = await stream.message(subject);
  await bus.close();

  // A leader that is one message ahead of the consumer's replica.
  let asked = 0;
  const verdict = headers();
  verdict.set(STATUS_HEADERS.term, message.json().term);
  for (const name of [STATUS_HEADERS.sequence, STATUS_HEADERS.last]) verdict.set(name, String(message.seq + 1));
  stream.connection.subscribe(subjects.status(workspace), {
    callback: (_, request) => ++asked && request.respond(JSON.stringify({ synced: true, epoch }), { headers: verdict }),
  });
  await stream.connection.flush();
  const seen = record(closedAfter(await connectToStream({ servers: nats.url })).workspace(workspace).events);
  await eventually(() => asked > 3);
  expect(seen.story()).toEqual(["+e"]);
  await stream.connection.request(subject, message.data);
  await seen.until("synced");
});

test("a leader says where a filter ends only within the workspace that is asked about", async () => {
  const { nats, workspace } = await setUp("stream");
  const { connection } = await streamOf(nats);
  const isTold = async (filter) => {
    const question = headers();
    question.set(STATUS_HEADERS.filter, filter);
    const reply = await connection.request(subjects.status(workspace, "events"), "", { headers: question });
    return reply.headers.has(STATUS_HEADERS.last);
  };
  expect(await isTold(subjects.stateFilter({ workspace, topic: "events" }))).toBe(true);
  expect(await isTold(subjects.stateFilter({ topic: "events" }))).toBe(false);
});

test("an answer from before the stream was lost does not make a source that has no lease look forgotten", async () => {
  const { admin, bus, client, nats, options, namespace, workspace } = await setUp("stream");
  const other = await startedBus({ ...options, clusterName: "other", workspaces: [`other/${namespace}`] });
  const stream = await streamOf(nats);
  await admin.create(anEvent("e"));
  const seen = record(client.workspaces(`*/${namespace}`).events);
  await eventually(() => seen.names().length === 2 && seen.subscription.status.type === "synced");
  const [{ epoch }, { config }] = await Promise.all([stream.status(workspace), stream.info()]);
  await Promise.all([bus.close(), other.close()]);

  // A leader whose last answer about the old stream is the one that the replay on the new stream starts from.
  let laterAnswers = 0;
  const verdict = headers();
  for (const name of [STATUS_HEADERS.term, STATUS_HEADERS.sequence, STATUS_HEADERS.last]) verdict.set(name, "0");
  await stream.manager.streams.delete(subjects.stream);
  stream.connection.subscribe(subjects.sourceStatus("shared"), {
    async callback(_, request) {
      const isLater = await stream.info().then(
        ({ state }) => state.consumer_count > 0,
        () => false,
      );
      const status = isLater && ++laterAnswers ? { synced: false, reason: "starting" } : { synced: true, epoch };
      request.respond(JSON.stringify(status), { headers: verdict });
    },
  });
  await stream.manager.streams.purge(`KV_${subjects.leaseBucket}`, {
    filter: `$KV.${subjects.leaseBucket}.source.other`,
  });
  await stream.manager.streams.add(config);
  await eventually(() => laterAnswers > 2);
  expect(seen.names()).toEqual(["e", "e"]);
  expect(seen.items.findLast(({ source }) => source === "other")).toMatchObject({ reason: "unanswered" });
});

test("a stranger's message on a record of a source whose lease was lost is no deletion, until it is forgotten", async () => {
  const { admin, nats, options, namespace, proxied } = await setUp("stream");
  const workspace = `other/${namespace}`;
  const other = await startedBus({ ...options, clusterName: "other", workspaces: [workspace] });
  const stream = await streamOf(nats);
  await admin.create(anEvent("e", "c"));
  const { proxy, client } = await proxied();
  const seen = record(client.workspaces(`*/${namespace}`).events);
  await eventually(() => seen.names().length === 2 && seen.subscription.status.type === "synced");
  await other.close();

  proxy.refuse();
  await eventually(() => seen.items.findLast(({ source }) => source === "shared").type === "stale");
  await stream.connection.request(subjects.state({ workspace, topic: "events", category: "c", name: "e" }), "rubbish");
  const [bucket, key] = [`KV_${subjects.leaseBucket}`, `$KV.${subjects.leaseBucket}.source.other`];
  const lease = await stream.manager.streams.getMessage(bucket, { last_by_subj: key });
  await stream.manager.streams.purge(bucket, { filter: key });
  proxy.restore();
  await eventually(() => seen.items.findLast(({ source }) => source === "shared").type === "synced");
  await admin.create(anEvent("marker"));
  await eventually(() => seen.names().includes("marker"));
  expect(seen.names()).toEqual(["e", "e", "marker"]);

  const link = closedAfter(await openConnection({ servers: nats.url }, new Telemetry().log));
  await stream.connection.request(key, lease.data);
  await forget(link, "other", {}, 86_400_000);
  await eventually(() => expect(seen.names()).toEqual(["e", "marker"]));
});
