// Real mirrors and streams between a model of the leader and a model of a caller, in any order of events. No I/O.
import { EventEmitter } from "node:events";
import { setImmediate as turn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readPage } from "../../internal/remote/watch/page.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { linesJson } from "../../internal/runtime/watch/changes.ts";
import { selectorOf } from "../../internal/runtime/watch/question.ts";
import { Outlet } from "../../src/gateway/http/outlet.ts";
import { representationOf } from "../../src/gateway/kubernetes/representations.ts";
import { sendWatch } from "../../src/gateway/kubernetes/watch.ts";
import { Follower } from "../../src/gateway/mirror/follower.ts";
import { Mirror } from "../../src/gateway/mirror/mirror.ts";
import { selectionOf } from "../../src/gateway/mirror/selection.ts";
import { streamItems } from "../../src/gateway/v1/item-stream.ts";
import { type ModelEvent, ModelLeader } from "../watch/model.ts";

const ADDRESS = { workspace: "a", topic: "events" };
const FILTERS: [object, (event: ModelEvent) => boolean][] = [
  [{}, () => true],
  [{ labels: "tier=gold" }, ({ tier }) => tier === "gold"],
  [{ contract: "x" }, ({ contract }) => contract === "x"],
];

/** A mirror whose requests are answered only when the test says so. */
class ModelGateway {
  readonly ending = new AbortController();
  readonly mirror: Mirror;
  #held: ((maxBytes?: number) => void) | undefined;

  constructor(leader: () => ModelLeader) {
    const pageFor = (body, maxBytes) => {
      const { changes, ...head } = leader().answer({ ...body, maxBytes });
      const lines = changes.map((change) => JSON.stringify(change));
      return readPage(Buffer.from(linesJson(JSON.stringify(head).slice(1, -1), lines)));
    };
    const requests = {
      join() {},
      ask: ({ body, signal }) =>
        new Promise((resolve, reject) => {
          signal.onabort = () => reject(signal.reason);
          this.#held = (maxBytes) => resolve(pageFor(body, maxBytes));
        }),
      probe: async ({ body }) => pageFor(body, 0),
    };
    this.mirror = new Mirror(ADDRESS, { log: new Telemetry().log, onConnectivity() {} }, requests, this.ending.signal);
  }

  async poll(maxBytes?: number) {
    const answer = this.#held;
    this.#held = undefined;
    answer?.(maxBytes);
    await turn();
  }
}

/** A response that takes one piece, and no more until its text has been read. */
class ModelResponse extends EventEmitter {
  readonly ending = new AbortController();
  text = "";
  hasEnded = false;
  isQuick = false;
  writeHead() {}
  flushHeaders() {}

  write(piece) {
    this.text += piece;
    return this.isQuick;
  }

  end(last = "") {
    [this.text, this.hasEnded] = [this.text + last, true];
  }

  destroy() {
    this.end();
  }

  take(separator: string, most: number): string[] {
    const parts = this.text.split(separator);
    const taken = parts.splice(0, Math.min(most, parts.length - 1));
    this.text = parts.join(separator);
    if (this.text === "") this.emit("drain");
    return taken;
  }

  reply(headers = {}) {
    return { request: { headers }, getHeaders: () => ({}), hijack: () => ({ raw: this }) };
  }
}

abstract class ModelCaller {
  /** The revision of each record, by name. */
  held = new Map<string, number>();
  response = new ModelResponse();
  replays = 0;
  /** The records whose version has fallen. */
  readonly fallen: string[] = [];
  isSynced = false;
  readonly filters: object;
  protected readonly selection;
  protected mirror: Mirror;
  readonly #seen = new Map<string, number>();

  constructor(filters: object) {
    this.filters = filters;
    this.selection = selectionOf(selectorOf(ADDRESS, filters));
  }

  moveTo({ mirror }: ModelGateway) {
    this.response.ending.abort();
    [this.mirror, this.response, this.isSynced] = [mirror, new ModelResponse(), false];
    const { response } = this;
    this.connect(response).catch(() => response.end());
  }

  protected put({ name, uid }) {
    expect(Number(uid), `${name} went back in time`).toBeGreaterThanOrEqual(this.#seen.get(name) ?? 0);
    this.#seen.set(name, Number(uid));
    this.held.set(name, Number(uid));
  }

  protected abstract connect(response: ModelResponse): Promise<void>;
  abstract read(most: number): void;
}

class EventStreamCaller extends ModelCaller {
  #lastId = "";
  #unseen = new Set<string>();

  protected connect(response: ModelResponse) {
    const reply = response.reply({ accept: "text/event-stream", "last-event-id": this.#lastId });
    return streamItems(reply, this.mirror, this.selection, response.ending.signal);
  }

  read(most: number) {
    for (const event of this.response.take("\n\n", most)) {
      this.#lastId = /^id: (.*)/m.exec(event)?.[1] ?? this.#lastId;
      if (event === ":") continue;
      const { type, change } = JSON.parse(/^data: (.*)/m.exec(event)[1]);
      if (type !== "change") this.isSynced = type === "synced";
      if (type === "reset") [this.#unseen, this.replays] = [new Set(this.held.keys()), this.replays + 1];
      if (type === "synced") for (const name of this.#unseen) this.held.delete(name);
      if (type === "synced") this.#unseen.clear();
      if (type !== "change") continue;
      this.#unseen.delete(change.name);
      if (change.gone) this.held.delete(change.name);
      else this.put(change);
    }
  }
}

class Informer extends ModelCaller {
  #version: bigint | undefined;
  readonly #versions = new Map<string, bigint>();

  /** The next connection lists again. */
  forgetPosition() {
    this.#version = undefined;
  }

  #take({ metadata: { name, resourceVersion }, data }) {
    const version = BigInt(resourceVersion);
    if (version < (this.#versions.get(name) ?? 0n)) this.fallen.push(name);
    this.#versions.set(name, version);
    this.put(data);
  }

  protected async connect(response: ModelResponse) {
    const { signal } = response.ending;
    const view = await this.mirror.open(this.selection, signal, { showsVersions: this.#version === undefined });
    const representation = representationOf(undefined, "a", "events", "None");
    if (this.#version === undefined) {
      const list = new ModelResponse();
      list.isQuick = true;
      const follower = new Follower(view, new Outlet(list.reply(), "", signal));
      await follower.list(representation.listHead(follower.checkpoint()), representation.listItem);
      const { metadata, items } = JSON.parse(list.text);
      [this.held, this.#version, this.replays] = [new Map(), BigInt(metadata.resourceVersion), this.replays + 1];
      for (const item of items) this.#take(item);
    }
    this.isSynced = true;
    const options = { resourceVersion: this.#version, allowWatchBookmarks: true, timeoutSeconds: 0 };
    await sendWatch(response.reply(), view, representation, options, signal);
  }

  read(most: number) {
    for (const { type, object } of this.response.take("\n", most).map((line) => JSON.parse(line))) {
      this.#version = type === "ERROR" ? undefined : BigInt(object.metadata.resourceVersion);
      if (type === "DELETED") this.held.delete(object.metadata.name);
      if (type === "ADDED" || type === "MODIFIED") this.#take(object);
    }
  }
}

class World {
  readonly truth = new Map<string, ModelEvent>();
  leader = new ModelLeader(1);
  readonly gateways = [0, 1].map(() => new ModelGateway(() => this.leader));
  readonly caller: ModelCaller;
  /** One at each gateway, with the caller's filters. They keep the views there, and have them give checkpoints. */
  readonly #bystanders: ModelCaller[];
  #at = 0;
  #revision = 0;

  constructor(caller: ModelCaller) {
    this.caller = caller;
    this.#bystanders = this.gateways.map(() => new EventStreamCaller(caller.filters));
    for (const [at, bystander] of this.#bystanders.entries()) bystander.moveTo(this.gateways[at]);
    this.move({ at: 0 });
  }

  put({ event }) {
    this.truth.set(event.name, { workspace: "a", ...event, revision: ++this.#revision });
    this.leader.put(this.truth.get(event.name));
  }

  remove({ event }) {
    if (this.truth.delete(event.name)) this.leader.remove({ workspace: "a", ...event });
  }

  async poll({ at, maxBytes = undefined }) {
    await this.gateways[at].poll(maxBytes);
    this.#bystanders[at].read(1_000);
  }

  read({ most }) {
    this.caller.read(most);
    if (this.caller.response.hasEnded && this.caller.response.text === "") this.move({ at: this.#at });
  }

  move({ at }) {
    this.#at = at;
    this.caller.moveTo(this.gateways[at]);
  }

  restart({ at }) {
    this.gateways[at].ending.abort();
    this.gateways[at] = new ModelGateway(() => this.leader);
    this.#bystanders[at].moveTo(this.gateways[at]);
    if (at === this.#at) this.move({ at });
  }

  relist({ at }) {
    this.caller.forgetPosition?.();
    this.move({ at });
  }

  takeover() {
    this.leader = new ModelLeader(this.leader.term + 1, this.truth.values());
  }

  down({ isDown }) {
    this.leader.setDown(isDown);
  }

  async settle(gateways = [0, 1]) {
    this.leader.setDown(false);
    for (let round = 0; round < 8; round++) {
      for (const at of gateways) await this.poll({ at });
      this.read({ most: 1_000 });
    }
  }

  close() {
    const callers = [this.caller, ...this.#bystanders];
    for (const { ending } of [...callers.map(({ response }) => response), ...this.gateways]) ending.abort();
  }
}

const event = fc.record({
  name: fc.constantFrom("e0", "e1", "e2", "e3"),
  contract: fc.constantFrom("x", "y"),
  tier: fc.constantFrom("gold", "tin"),
  padding: fc.constantFrom(...Array(9).fill(0), 66_000),
});
const at = fc.nat(1);
const of = (type: string, weight: number, parts = {}) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), ...parts }),
});
const step = fc.oneof(
  of("put", 10, { event }),
  of("remove", 5, { event }),
  of("poll", 24, { at, maxBytes: fc.constantFrom(undefined, undefined, 700) }),
  of("read", 16, { most: fc.constantFrom(1, 2, 1_000) }),
  of("move", 4, { at }),
  of("restart", 1, { at }),
  of("relist", 2, { at }),
  of("takeover", 2),
  of("down", 1, { isDown: fc.boolean() }),
);

const CALLERS = [
  ["an event stream", EventStreamCaller],
  ["an informer", Informer],
];

test.each(CALLERS)("%s ends with the truth, wherever it moves", async (_, Caller) => {
  const run = async ([filters, selects], steps): Promise<void> => {
    const world = new World(new Caller(filters));
    try {
      await world.settle();
      for (const { type, ...parts } of steps) await (world[type](parts) ?? turn());
      await world.settle();
      const selected = [...world.truth.values()].filter(selects);
      expect(world.caller.held).toEqual(new Map(selected.map(({ name, revision }) => [name, revision])));
      expect(world.caller).toMatchObject({ isSynced: true, fallen: [] });
    } finally {
      world.close();
    }
  };
  const steps = fc.array(step, { maxLength: 80, size: "max" });
  await fc.assert(fc.asyncProperty(fc.constantFrom(...FILTERS), steps, run), {
    numRuns: 250,
  });
});

test.each(CALLERS)("%s is replayed only if a state may have passed unseen", async (_, Caller) => {
  const world = new World(new Caller({ labels: "tier=gold" }));
  const put = (name, tier) => world.put({ event: { name, tier } });
  put("kept", "gold");
  put("deleted", "gold");
  await world.settle();

  world.remove({ event: { name: "deleted" } });
  world.move({ at: 1 });
  await world.settle();
  const replays = world.caller.replays;
  put("kept", "gold");
  await world.settle();
  world.remove({ event: { name: "kept" } });
  world.move({ at: 0 });
  await world.settle();
  expect(world.caller).toMatchObject({ replays, held: new Map() });

  world.takeover();
  await world.settle();
  expect(world.caller.replays).toBe(replays);

  // The other gateway sees only that a record which it never selected still does not match.
  put("brief", "gold");
  await world.settle([0]);
  expect([...world.caller.held.keys()]).toEqual(["brief"]);
  put("brief", "tin");
  world.move({ at: 1 });
  await world.settle();
  expect(world.caller).toMatchObject({ replays: replays + 1, held: new Map() });
  world.close();
});

test.each(CALLERS)("%s hears of a deletion that a new leader has passed over", async (_, Caller) => {
  const world = new World(new Caller({}));
  await world.settle();
  world.put({ event: { name: "brief" } });
  await world.settle([0]);
  world.remove({ event: { name: "brief" } });
  world.takeover();
  world.move({ at: 1 });
  await world.settle([1]);
  expect(world.caller).toMatchObject({ isSynced: true, held: new Map() });
  world.close();
});

test("no version falls between the lists of a gateway that began under this leader, and of one that is older", async () => {
  const world = new World(new Informer({}));
  world.put({ event: { name: "a" } });
  await world.settle();
  world.takeover();
  world.restart({ at: 1 });
  await world.settle();
  const { replays } = world.caller;
  const companion = new Informer({});
  for (const at of [1, 0]) {
    for (const informer of [world.caller, companion]) informer.forgetPosition();
    world.move({ at });
    companion.moveTo(world.gateways[at]);
    await world.settle();
  }
  const held = new Map([["a", 1]]);
  expect(world.caller).toMatchObject({ isSynced: true, replays: replays + 2, fallen: [], held });
  expect(companion).toMatchObject({ isSynced: true, replays: 2, fallen: [], held });
  companion.response.ending.abort();
  world.close();
});

test.each(CALLERS)("%s waits for a gateway that is behind", async (_, Caller) => {
  const world = new World(new Caller({}));
  world.put({ event: { name: "a" } });
  await world.settle();
  world.put({ event: { name: "a" } });
  await world.settle([0]);
  world.move({ at: 1 });
  await turn();
  expect(world.caller.response.text).toBe("");
  await world.settle([1]);
  expect(world.caller).toMatchObject({ isSynced: true, replays: 1, held: new Map([["a", 2]]) });
  world.close();
});

test.each(CALLERS)("%s that is cut between two changes hears of the deletion of the first", async (_, Caller) => {
  const world = new World(new Caller({}));
  await world.settle();
  for (const name of ["brief", "second"]) world.put({ event: { name } });
  await world.poll({ at: 0 });
  world.read({ most: 1 });
  expect([...world.caller.held.keys()]).toEqual(["brief"]);
  world.remove({ event: { name: "brief" } });
  world.move({ at: 1 });
  await world.settle();
  expect([...world.caller.held.keys()]).toEqual(["second"]);
  world.close();
});

test.each(CALLERS)("%s hears of a deletion that its own gateway has passed over", async (_, Caller) => {
  const world = new World(new Caller({}));
  const [a, k] = ["a", "k"].map((name) => ({ event: { name } }));
  for (const each of [a, k]) world.put(each);
  await world.settle();
  world.remove(k);
  world.put(a);
  await world.poll({ at: 1 });
  // The first page has room for `a` alone, and by the second `k` is back.
  await world.poll({ at: 0, maxBytes: 400 });
  world.put(k);
  await world.poll({ at: 0 });
  world.read({ most: 1_000 });
  expect(world.caller.held).toEqual(new Map(Object.entries({ a: 3, k: 2 })));
  world.remove(k);
  world.move({ at: 1 });
  await world.settle();
  expect([...world.caller.held.keys()]).toEqual(["a"]);
  world.close();
});

test("an informer watches on from its list, however many records outside its selector change", async () => {
  const world = new World(new Informer({ labels: "tier=gold" }));
  await world.settle();
  for (const name of ["a", "b"]) world.put({ event: { name, tier: "tin" } });
  await world.settle();
  world.move({ at: 0 });
  await world.settle();
  expect(world.caller).toMatchObject({ isSynced: true, replays: 1 });
  world.close();
});

test.each(CALLERS)("%s is not resumed while a change that it needs waits for the next batch", async (_, Caller) => {
  const world = new World(new Caller({ contract: "x" }));
  await world.settle();
  for (const name of ["a", "b"]) world.put({ event: { name, contract: "x" } });
  await world.settle([0]);
  await world.poll({ at: 1, maxBytes: 700 });
  world.move({ at: 1 });
  await turn();
  world.put({ event: { name: "b", contract: "y" } });
  await world.settle();
  expect([...world.caller.held.keys()]).toEqual(["a"]);
  world.close();
});
