// The reading calls take the same filters, with the same outcome, on every kind of bus.
import { beforeAll, expect, it } from "vitest";
import { UsageError } from "../../src/index.ts";
import { aContract, anEvent, uniqueName } from "../support/index.ts";
import { record } from "./harness.ts";

const namesOf = (records) => records.map(({ name }) => name);

export function onTheCluster(place, client) {
  const { admin } = place;
  async function put(object) {
    const stored = await admin.apply(object);
    if (object.status) await admin.patchStatus(stored, object.status);
  }
  return { place, client, put, remove: (object) => admin.delete(object) };
}

/** `open` gives a workspace, a client, and the means to change what it reads. */
export function behavesAsFilters(open: () => unknown) {
  let place, client, put, remove, events, contracts;

  beforeAll(async () => {
    ({ place, client, put, remove } = await open());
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
}
