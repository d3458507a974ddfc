// The reading calls take the same filters, with the same outcome, on every kind of bus.
import { beforeAll, describe, expect, it } from "vitest";
import { connect, UsageError } from "../../src/index.ts";
import { createTestBus } from "../../src/testing/index.ts";
import {
  aContract,
  anEvent,
  closedAfter,
  eventually,
  freshWorkspace,
  privateNats,
  uniqueName,
} from "../support/index.ts";
import { record, startedBus, streamOf, subjects } from "./harness.ts";

const USERS = [
  { user: "anyone", password: "secret" },
  { user: "released", password: "secret", permissions: { publish: { deny: ["*.watch.>", "*.sources.*.watch.>"] } } },
];
const namesOf = (records) => records.map(({ name }) => name);

let place, nats, bus;

beforeAll(async () => {
  const config = `authorization { users: ${JSON.stringify(USERS)} }\nno_auth_user: anyone`;
  [place, nats] = await Promise.all([freshWorkspace(), privateNats({ config })]);
  bus = await startedBus({ kubeconfig: place.kubeconfig, workspaces: [place.workspace], nats: { servers: nats.url } });
});

function onTheCluster(client) {
  const { admin } = place;
  async function put(object) {
    const stored = await admin.apply(object);
    if (object.status) await admin.patchStatus(stored, object.status);
  }
  return { client, put, remove: (object) => admin.delete(object) };
}

const WAYS = {
  embedded: () => onTheCluster(bus),
  "over the watch": async () => onTheCluster(closedAfter(await connect({ servers: nats.url }))),
  "over the stream, for a user who is denied the watch": async () =>
    onTheCluster(closedAfter(await connect({ servers: nats.url, user: "released", password: "secret" }))),
  "in memory"() {
    const client = closedAfter(createTestBus());
    const ws = client.workspace(place.workspace);
    return { client, put: ws.put, remove: ({ kind, metadata }) => ws.delete(kind, metadata.name) };
  },
};

describe.each(Object.keys(WAYS))("%s", (way) => {
  let client, put, remove, events, contracts;

  beforeAll(async () => {
    ({ client, put, remove } = await WAYS[way]());
    ({ events, contracts } = client.workspace(place.workspace));
  });

  /** Makes events that no other test selects: their contract, and the value of their label `test`, is `id`. */
  function family() {
    const id = uniqueName();
    const make = (name: string, labels = {}, spec = {}) =>
      anEvent(`${id}-${name}`, id, { metadata: { labels: { test: id, ...labels } }, spec });
    const short = (names: string[]) => names.map((name) => name.replace(`${id}-`, ""));
    async function store(...objects) {
      for (const object of objects) await put(object);
      for (const { metadata } of objects) await events.waitFor(({ name }) => name === metadata.name);
    }
    return { id, make, short, store };
  }

  it("list, get, waitFor and watch give the records that match every filter", async () => {
    const { id, make, short, store } = family();
    const inbound = { direction: "inbound" };
    await store(make("a", { tier: "gold" }), make("b", { tier: "gold" }, inbound), make("c", {}, inbound));
    const listed = async (options) => short(namesOf(await events.list({ contract: id, ...options })));
    const both = { labels: `tier in (gold),test=${id}`, fields: "event.spec.direction=inbound" };

    expect(await listed({ labels: "tier=gold" })).toEqual(["a", "b"]);
    expect(await listed({ labels: "!tier" })).toEqual(["c"]);
    expect(await listed({ fields: "event.spec.direction!=inbound" })).toEqual(["a"]);
    expect(await listed({ labels: "", fields: "" })).toEqual(["a", "b", "c"]);
    expect(await listed(both)).toEqual(["b"]);
    expect(short(namesOf(await client.workspaces("**").events.list(both)))).toEqual(["b"]);
    expect(await events.get(`${id}-a`, both)).toBeUndefined();
    expect(await events.get(`${id}-b`, both)).toMatchObject({ event: { spec: inbound } });
    expect(await events.waitFor((change) => !change.gone && change, both)).toMatchObject({ name: `${id}-b` });

    const items = events.watch(both);
    expect((await items.next()).value.change.name).toBe(`${id}-b`);
    expect((await items.next()).value).toEqual({ type: "synced" });
    await items.return();
  });

  it("the shards hold each record once between them", async () => {
    const { id, make, short, store } = family();
    const names = [..."abcdefgh"];
    await store(...names.map((name) => make(name)));
    const shares = await Promise.all(["0/3", "1/3", "2/3"].map((shard) => events.list({ contract: id, shard })));
    expect(short(namesOf(shares.flat())).sort()).toEqual(names);
  });

  it("a record arrives when it matches, is unmatched when it stops, and is a plain gone when deleted", async () => {
    const { id, make, short, store } = family();
    await store(make("a", { tier: "gold" }), make("b", { tier: "tin" }));
    const seen = record(events, { labels: `test=${id},tier=gold` });
    const expectStory = (...story: string[]) => expect.poll(() => short(seen.story())).toEqual(story);
    await expectStory("+a", "synced");

    await put(make("b", { tier: "lead" }));
    await put(make("a", { tier: "tin" }));
    await expectStory("+a", "synced", "-a");
    const [{ workspace, name, uid, key }, unmatched] = seen.changes();
    expect(unmatched).toEqual({ workspace, name, uid, key, contractName: id, gone: true, unmatched: true });

    await remove(make("a"));
    await put(make("b", { tier: "gold" }));
    await expectStory("+a", "synced", "-a", "+b");
    await remove(make("b"));
    await expectStory("+a", "synced", "-a", "+b", "-b");
    expect(seen.changes().at(-1)).not.toHaveProperty("unmatched");
  });

  it("a change to the joined contract can make an event match, and stop matching", async () => {
    const { id, make, short, store } = family();
    await store(make("a"));
    const seen = record(events, { contract: id, fields: "contract.status.phase=Held" });
    await seen.subscription.synced;
    await put(aContract(id, { metadata: { labels: { test: id } }, status: { phase: "Held" } }));
    await expect.poll(() => short(seen.story())).toEqual(["synced", "+a"]);
    await contracts.waitFor(() => true, { labels: `test=${id}`, fields: "contract.spec.cpus=2" });
    await remove(aContract(id));
    await expect.poll(() => seen.changes().at(-1)).toMatchObject({ gone: true, unmatched: true });
  });

  it("a move out of the contract keeps its movedTo, even if the labels change with it", async () => {
    const { id, make, store } = family();
    await store(make("a", { tier: "gold" }));
    const seen = record(events, { contract: id, labels: "tier=gold" });
    await seen.subscription.synced;
    await put(make("a", { tier: "tin" }, { contractRef: { name: "other" } }));
    await expect.poll(() => seen.changes().at(-1)).toMatchObject({ gone: true, movedTo: "other" });
    expect(seen.changes().at(-1)).not.toHaveProperty("unmatched");
  });

  it("names gives the workspaces that hold a match, in any topic that has the field", async () => {
    const { id, make, store } = family();
    await store(make("a"));
    const { names } = client.workspaces("**");
    const filters = [{}, { labels: `test=${id}` }, { fields: `contractName=${id}` }, { fields: "contractName=none" }];
    const here = [place.workspace];
    expect(await Promise.all(filters.map((options) => names(options)))).toEqual([here, here, here, []]);
  });

  it.each([
    ["invalid", "labels: at position 6, expected values in", () => events.observe(() => {}, { labels: "a in b" })],
    ["invalid", "fields: at position 1, a record of events has", () => events.watch({ fields: "spec.tag=a" })],
    ["invalid", "shard: at position 1, shares count from 0", () => events.get("Not A Name", { shard: "2/2" })],
    ["invalid", "labels: at position 3, expected a label's", () => client.workspaces("**").names({ labels: "a," })],
    ["too-large", "labels: it has 5000 characters", () => events.list({ labels: "a".repeat(5_000) })],
    [undefined, "options.labels must be a label selector", () => events.list({ labels: { tier: "gold" } })],
    [
      "invalid",
      "shard: at position 1, shares count from 0",
      () => events.observe(() => {}, { group: "g", shard: "2/2" }),
    ],
  ])("refuses with the code %s: %s", async (code, message, call) => {
    const error = await (async () => call())().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(UsageError);
    expect([error.code, error.message]).toEqual([code, expect.stringContaining(message)]);
  });
});

it("over the watch, get costs one request, and names one record of each topic", async () => {
  const names = [uniqueName(), uniqueName()];
  for (const name of names) await place.admin.create(anEvent(name));
  await eventually(async () => bus.workspace(place.workspace).events.get(names[1]).then(Boolean));
  const client = closedAfter(await connect({ servers: nats.url, inboxPrefix: "_INBOX.counted" }));
  const { connection } = await streamOf(nats);
  const [requests, pages] = [[], []];
  connection.subscribe(">", {
    callback(_, message) {
      if (message.reply?.startsWith("_INBOX.counted")) requests.push(message.subject);
      if (message.subject.startsWith("_INBOX.counted")) pages.push(message.string());
    },
  });
  await connection.flush();

  expect(await client.workspace(place.workspace).events.get(names[0])).toMatchObject({ name: names[0] });
  await client.workspace(place.workspace).contracts.get("missing");
  await connection.flush();
  expect(requests).toEqual(["events", "contracts"].map((topic) => subjects.watch(place.workspace, topic)));

  pages.length = 0;
  expect(await client.workspaces("**").names()).toEqual([place.workspace]);
  await connection.flush();
  expect(pages.join().match(/"kind":"ContractEvent"/g)).toHaveLength(1);
});
