// One tenant fills the store. The bus keeps its lease, the other tenant is served, and deleting mends it.
import { describe, expect, it } from "vitest";
import { connect } from "../../src/client/index.ts";
import { allStored, record, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, freshWorkspace, privateNats } from "../support/index.ts";
import { connectToStream } from "../support/stream-client.ts";
import { accountWith, fillStore, natsWith, placeOn } from "./harness.ts";

const NAMES = Array.from({ length: 25 }, (_, index) => `big-${String(index).padStart(2, "0")}`);
const big = (name: string) => anEvent(name, "c", { spec: { ciphertext: "x".repeat(200_000) } });
const figure = async (bus, metric: string) =>
  Number(new RegExp(`^${metric}\\S* (.*)`, "m").exec(await bus.metrics())[1]);

async function twoTenants(nats, overrides = {}) {
  const hog = await freshWorkspace();
  const quiet = await placeOn(nats, overrides);
  const newBus = () => quiet.newBus({ workspaces: [quiet.workspace, hog.workspace] });
  const follow = async (open, { workspace }) =>
    record(closedAfter(await open({ servers: nats.url })).workspace(workspace).events);
  return { hog, quiet, newBus, follow };
}

async function renewedTwice(nats) {
  const { manager } = await streamOf(nats);
  const revision = async () => (await manager.streams.info(`KV_${subjects.leaseBucket}`)).state.last_seq;
  const before = await revision();
  await eventually(async () => (await revision()) >= before + 2);
}

describe.concurrent("when a tenant fills", () => {
  it.each([
    ["the server's store", () => natsWith("max_file_store: 4MB"), {}, /server's JetStream store is full/],
    ["the account's store", () => privateNats({ config: accountWith("max_file: 4MB") }), {}, /account's JetStream/],
    ["the stream", () => privateNats(), { streamMaxBytes: 4e6 }, /raise --stream-max-bytes/],
  ])("%s, only that tenant's stream is stale, until it deletes", async (_, start, options, cause) => {
    const nats = await start();
    const { hog, quiet, newBus, follow } = await twoTenants(nats, options);
    const bus = newBus();
    await bus.start();
    const [watching, reading] = [await follow(connect, quiet), await follow(connectToStream, quiet)];
    const [hogWatching, hogReading] = [await follow(connect, hog), await follow(connectToStream, hog)];
    await Promise.all([watching, reading, hogWatching, hogReading].map(({ subscription }) => subscription.synced));

    for (const name of NAMES) await hog.admin.create(big(name));
    await eventually(() => expect(hogReading.subscription.status.detail).toMatch(cause));
    await eventually(() => expect(hogWatching.names()).toEqual(NAMES));
    await quiet.admin.create(big("b"));
    await renewedTwice(nats);
    await eventually(() => expect(reading.story()).toEqual(["+a", "synced", "+b"]));
    expect(await figure(bus, "contractbus_evicted_messages_total")).toBeGreaterThan(0);

    for (const name of NAMES) await hog.admin.delete(big(name));
    await allStored(bus);
    await hogReading.until("synced");
    await eventually(() => expect([hogReading.names(), hogWatching.names()]).toEqual([[], []]));
    expect([watching.story(), reading.story()]).toEqual(Array(2).fill(["+a", "synced", "+b"]));
    expect(await figure(bus, "contractbus_terms_total")).toBe(1);
  });

  it("the store, and deletes while nobody leads, the next leader loses no deletion of what was evicted", async () => {
    const nats = await natsWith("max_file_store: 4MB");
    const { hog, newBus, follow } = await twoTenants(nats);
    const first = newBus();
    await first.start();
    const reading = await follow(connectToStream, hog);
    for (const name of NAMES.slice(0, 15)) await hog.admin.create(big(name));
    await eventually(() => expect(reading.names()).toHaveLength(15));
    for (const name of NAMES.slice(15)) await hog.admin.create(big(name));
    await eventually(async () => (await figure(first, "contractbus_evicted_messages_total")) > 0);
    await first.close();

    for (const name of NAMES) await hog.admin.delete(big(name));
    await newBus().start();
    await eventually(() => expect([reading.names(), reading.subscription.status.type]).toEqual([[], "synced"]));
  });
});

describe.concurrent("when the store is full", () => {
  it("and there is no leader, one makes room for its lease, and frees what was deleted meanwhile", async () => {
    const nats = await natsWith("max_file_store: 4MB");
    const { hog, quiet, newBus, follow } = await twoTenants(nats);
    const names = NAMES.slice(0, 10);
    for (const name of names) await hog.admin.create(big(name));
    const first = newBus();
    await first.start();
    const reading = await follow(connectToStream, hog);
    await reading.subscription.synced;
    await first.close();
    await fillStore(nats);
    for (const name of names) await hog.admin.delete(big(name));

    await newBus().start();
    await eventually(() => expect([reading.names(), reading.subscription.status.type]).toEqual([[], "synced"]));
    expect(await (await quiet.reader()).list()).toMatchObject([{ name: "a" }]);
    expect((await (await streamOf(nats)).info()).state.bytes).toBeLessThan(50_000);
  });

  it("and another program takes all the room that is made, about half of a small stream stays", async () => {
    const nats = await natsWith("max_file_store: 4MB");
    const { hog, newBus } = await twoTenants(nats, { leaseTtlMs: 2_000 });
    for (const name of NAMES.slice(0, 10)) await hog.admin.create(big(name));
    const bus = newBus();
    await bus.start();
    await fillStore(nats);
    const { connection, info } = await streamOf(nats);
    await eventually(async () => {
      for (const bytes of [50_000, 100]) while (!(await connection.request("hog", "x".repeat(bytes))).json().error);
      return bus.readiness().sources[0].role !== "leader";
    });
    expect((await info()).state.bytes).toBeGreaterThan(600_000);
  });
});
