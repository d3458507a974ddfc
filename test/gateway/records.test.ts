import { Ajv2020 } from "ajv/dist/2020.js";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { GATEWAY_LIMITS } from "../../api/gateway.ts";
import { aContract, anEvent, eventually, privateGateway } from "../support/index.ts";
import { begin, call, follow, metricOf, recordsPath, twoTenants } from "./http.ts";

const EVENT_STREAM = { accept: "text/event-stream" };
const gold = { metadata: { labels: { tier: "gold" } } };

function shorten(limits: Partial<Record<keyof typeof GATEWAY_LIMITS, number>>) {
  const before = { ...GATEWAY_LIMITS };
  Object.assign(GATEWAY_LIMITS, limits);
  onTestFinished(() => void Object.assign(GATEWAY_LIMITS, before));
}

async function served() {
  const tenants = await twoTenants();
  const start = () => privateGateway({ nats: { servers: tenants.nats.url } });
  const gateway = await start();
  return { ...tenants, gateway, start, path: recordsPath(tenants.own.workspace) };
}

describe("lists", () => {
  let world;
  const get = (path: string, options?) => call(world.gateway.url + path, options);

  beforeAll(async () => {
    world = await served();
    const { admin } = world.own;
    await admin.create(aContract("render", { status: { phase: "Held" } }));
    for (const event of [anEvent("c"), anEvent("b", "render"), anEvent("a", "render", gold)]) await admin.create(event);
    await world.other.admin.create(aContract("theirs"));
    await world.bus.workspace(world.own.workspace).events.waitFor(({ name }) => name === "a");
    await world.bus.workspace(world.other.workspace).contracts.waitFor(() => true);
  });

  it.each([
    [{}, ["a", "b", "c"]],
    [{ labels: "tier=gold" }, ["a"]],
    [{ fields: "contract.status.phase=Held" }, ["a", "b"]],
    [{ contract: "" }, ["c"]],
    [{ contract: "render", labels: "tier!=gold" }, ["b"]],
  ])("give what the library does for %j", async (filters, names) => {
    const { json } = await get(`${world.path}?${new URLSearchParams(filters)}`);
    expect(json.items.map(({ name }) => name)).toEqual(names);
    expect(json.items).toEqual(await world.bus.workspace(world.own.workspace).events.list(filters));
  });

  it("give one record, or say that there is none", async () => {
    expect((await get(`${world.path}/b`)).json).toMatchObject({ name: "b", contract: { status: { phase: "Held" } } });
    for (const path of ["d", "b?labels=tier%3Dgold"]) {
      expect(await get(`${world.path}/${path}`)).toMatchObject({ status: 404, json: { error: { code: "not-found" } } });
    }
  });

  it("name the workspaces that hold records", async () => {
    const items = [world.own.workspace, world.other.workspace].sort();
    expect((await get("/v1/workspaces")).json).toEqual({ items });
    expect((await get("/v1/workspaces?cluster=elsewhere")).json).toEqual({ items: [] });
  });

  it.each([
    ["?label=a", 400, "did you mean labels?"],
    ["?labels=a&labels=b", 400, "labels"],
    ["?labels=a%20b", 400, "labels: "],
    [`?labels=${"a".repeat(5_000)}`, 413, "may have 4096"],
    ["?watch=perhaps", 400, "true or false"],
    ["?token=s3cret", 400, 'unknown key \\"token\\"'],
    ["/%zz", 400, "percent-encoding"],
    ["/a/b", 404, "%2F"],
  ])("refuse the request %#", async (rest, status, cause) => {
    const reply = await get(world.path + rest);
    expect(reply).toMatchObject({ status, text: expect.stringContaining(cause) });
    expect(reply.text).not.toContain("s3cret");
  });

  it.each([
    [() => recordsPath(world.own.workspace, "pods"), "not-served"],
    [() => recordsPath("nowhere/team"), "unanswered"],
  ])("are never empty when they are unknown (%#)", async (path, reason) => {
    expect(await get(path())).toMatchObject({ status: 503, json: { error: { code: "unavailable", reason } } });
  });

  it.each([
    ["/v1/workspaces/WORKSPACE/events", 503, "%2F"],
    ["/clusters/WORKSPACE/apis/contractbus/v1/events", 404, "must end in the cluster's name"],
    ["API/pods", 404, "no resource pods.contractbus"],
    ["API/events?sendInitialEvents=true", 400, "goes with watch"],
    ["API/events?resourceVersion=9000000000000000000", 410, "Expired"],
    ["API/events?resourceVersion=2&resourceVersionMatch=Exact", 410, "Expired"],
  ])("name the cause of %s", async (path, status, cause) => {
    const api = `/clusters/${world.cluster}/apis/contractbus/v1/namespaces/${world.own.namespace}`;
    const reply = await get(path.replace("WORKSPACE", world.own.workspace).replace("API", api));
    expect(reply).toMatchObject({ status, text: expect.stringContaining(cause) });
  });

  it("of workspaces are unknown on a bus that has never run", async () => {
    const { url } = await privateGateway({ nats: { servers: world.nats.url, bus: "other" } });
    expect(await call(`${url}/v1/workspaces`)).toMatchObject({
      status: 503,
      json: { error: { reason: "unanswered" } },
    });
  });

  it("share a limit on the length of their selectors, which unused ones give way to", async () => {
    const url = (index) => `${world.gateway.url}${world.path}?watch=true&fields=name!%3D${"x".repeat(4_000)}${index}`;
    const streams = [];
    for (let index = 0; index < 70; index++) streams.push(await begin(url(index)));
    expect([streams[60].statusCode, streams[69].statusCode]).toEqual([200, 429]);
    streams[0].destroy();
    await eventually(async () => (await begin(url(70))).statusCode === 200);
  });

  it("fit the OpenAPI document, as relayed replies do", async () => {
    const { json: document } = await get("/v1/openapi.json");
    const ajv = new Ajv2020({ strict: false, validateFormats: false, inlineRefs: false, code: { optimize: false } });
    ajv.addSchema(document, "api");
    const fits = (route: string, method: string, body: unknown) => {
      const path = ["paths", route, method, "responses", "200", "content", "application/json", "schema"];
      return ajv.validate(`api#/${path.map((part) => encodeURIComponent(part.replaceAll("/", "~1"))).join("/")}`, body);
    };
    const token = encodeURIComponent(world.own.workspace);
    const list = (await get(world.path)).json;
    expect(fits("/v1/workspaces/{workspace}/{topic}", "get", list)).toBe(true);
    expect(fits("/v1/workspaces/{workspace}/{topic}", "get", { items: [{ name: "a" }] })).toBe(false);
    const page = (await get(`/v1/watch/${token}/events`, { body: "" })).json;
    expect(page.changes).toHaveLength(3);
    expect(fits("/v1/watch/{workspace}/{topic}", "post", page)).toBe(true);
    expect(fits("/v1/topics/{workspace}", "post", (await get(`/v1/topics/${token}`, { body: "" })).json)).toBe(true);
  });

  it("give a leader's refusal a fitting status", async () => {
    const write = (verb, body) => get(`/v1/api/${encodeURIComponent(world.own.workspace)}/events/${verb}`, { body });
    const taken = { status: 409, json: { error: { code: "already-exists", event: { metadata: { name: "a" } } } } };
    expect(await write("create", { name: "a", spec: {} })).toMatchObject(taken);
    expect(await write("create", { name: "z", spec: {}, colour: 1 })).toMatchObject({ status: 400 });
    const explained = await get(`/v1/explain/${encodeURIComponent(world.own.workspace)}/events`, { body: {} });
    expect(explained).toMatchObject({ status: 400, json: { error: { code: "invalid" } } });
    expect(await write("set-status", { name: "z", status: {} })).toMatchObject({ status: 404 });
  });
});

describe("streams", () => {
  it("give the state and each change, and one read of the bus serves them all", async () => {
    shorten({ lingerMs: 1 });
    const { own, bus, gateway, path } = await served();
    const event = await own.admin.create(anEvent("a", "render", gold));
    await bus.workspace(own.workspace).events.waitFor(() => true);
    const open = (query: string, headers?) => follow(`${gateway.url}${path}?watch=true${query}`, { headers });
    const streams = [await open(""), await open("", EVENT_STREAM), await open("&labels=tier%3Dgold")];
    for (const stream of streams) await stream.until("synced");

    await own.admin.create(aContract("render"));
    for (const stream of streams) await eventually(() => stream.items.at(-1).change?.contract !== undefined);
    await own.admin.patch(event, { metadata: { labels: { tier: "tin" } } });
    await streams[2].until("a unmatched");
    await own.admin.delete(event);
    for (const stream of streams.slice(0, 2)) await stream.until("a gone");
    expect(streams[0].summary).toEqual(["reset", "a", "synced", "a", "a", "a gone"]);
    expect(streams[1].items).toEqual(streams[0].items);
    expect(streams[2].summary).toEqual(["reset", "a", "synced", "a", "a unmatched"]);
    await expect.poll(() => metricOf(bus, "contractbus_watch_waiting")).toBe(1);

    for (const { response } of streams) response.destroy();
    await expect.poll(() => metricOf(gateway, "contractbus_gateway_mirrors")).toBe(0);
    expect(await metricOf(gateway, "contractbus_gateway_open_requests")).toBe(0);
  });

  it("that are idle get a heartbeat, in a form that their client passes over", async () => {
    shorten({ heartbeatMs: 20 });
    const { own, gateway, path, cluster } = await served();
    const api = `/clusters/${cluster}/apis/contractbus/v1/namespaces/${own.namespace}/events?watch=1`;
    const beats = async (url: string, headers, pattern: RegExp) => {
      let text = "";
      (await begin(gateway.url + url, { headers })).on("data", (piece) => (text += piece));
      await expect.poll(() => text).toMatch(pattern);
    };
    await beats(`${path}?watch=true`, {}, /"synced"}\n\n\n/);
    await beats(`${path}?watch=true`, EVENT_STREAM, /"synced"}\n\n:\n\n:\n\n/);
    await beats(`${api}&allowWatchBookmarks=true`, {}, /^({"type":"BOOKMARK".*"resourceVersion":"\d+"}}}\n){2}/);
  });

  it("resume at another gateway, and are replayed by one that cannot know what they missed", async () => {
    const { own, bus, gateway, start, path } = await served();
    const [a, b] = [await own.admin.create(anEvent("a")), await own.admin.create(anEvent("b"))];
    const { events } = bus.workspace(own.workspace);
    await events.waitFor(({ name }) => name === "b");
    const open = async ({ url }, lastId = "", query = "") => {
      const headers = { ...EVENT_STREAM, "last-event-id": lastId };
      const stream = await follow(`${url}${path}?watch=true${query}`, { headers });
      await stream.until("synced");
      return stream;
    };
    const second = await start();
    const [first, witness] = [await open(gateway), await open(second)];
    await gateway.close();
    await own.admin.delete(a);
    await witness.until("a gone");
    expect(first.summary.at(-1)).toBe("stale unanswered");

    const resumed = await open(second, first.lastId);
    expect(resumed.summary).toEqual(["a gone", "synced"]);
    const third = await start();
    expect((await open(third, resumed.lastId)).summary).toEqual(["synced"]);
    expect((await open(third, first.lastId)).summary).toEqual(["reset", b.metadata.name, "synced"]);
    expect((await open(second, resumed.lastId, "&name=b")).summary).toEqual(["reset", "b", "synced"]);
  });

  it("say when the bus is away, while lists are refused, and then give what was missed", async () => {
    const { own, bus, startBus, gateway, path, cluster } = await served();
    const event = await own.admin.create(anEvent("a"));
    await bus.workspace(own.workspace).events.waitFor(() => true);
    const api = `${gateway.url}/clusters/${cluster}/apis/contractbus/v1/namespaces/${own.namespace}/events`;
    const [stream, watch] = [await follow(`${gateway.url}${path}?watch=true`), await follow(`${api}?watch=1`)];
    await stream.until("synced");
    await bus.close();
    await eventually(() => stream.summary.at(-1).startsWith("stale") && watch.hasEnded);
    expect(await call(gateway.url + path)).toMatchObject({ status: 503 });
    expect(await call(api)).toMatchObject({ status: 503, json: { kind: "Status", reason: "ServiceUnavailable" } });
    expect(await call(`${gateway.url}/readyz`)).toMatchObject({ status: 200 });

    await own.admin.delete(event);
    await startBus();
    await stream.until("synced");
    expect(stream.summary.slice(-2)).toEqual(["reset", "synced"]);
  });

  it("skip states for a caller that is slow, and cut off one that stops reading", async () => {
    const { own, bus, start, path } = await served();
    // Together they are more than the sockets' buffers hold, so a caller that does not read is stuck in its replay.
    const large = { metadata: { annotations: { padding: "x".repeat(250_000) } } };
    await Promise.all(Array.from({ length: 48 }, (_, index) => own.admin.create(anEvent(`large-${index}`, "", large))));
    const event = await own.admin.create(anEvent("small"));
    await bus.workspace(own.workspace).events.waitFor(({ name }) => name === "small");

    shorten({ stalledMs: 600_000 });
    const { url } = await start();
    const slow = await follow(`${url}${path}?watch=true`);
    slow.response.pause();
    const quick = await follow(`${url}${path}/small?watch=true`);
    const revisionsIn = ({ items }) => items.flatMap(({ change }) => change?.event.metadata.labels?.revision ?? []);
    for (const revision of "12345") {
      await own.admin.patch(event, { metadata: { labels: { revision } } });
      await eventually(() => revisionsIn(quick).includes(revision));
    }
    slow.response.resume();
    await eventually(() => slow.summary.includes("synced"));
    expect(new Set(revisionsIn(slow))).toEqual(new Set("5"));

    GATEWAY_LIMITS.stalledMs = 500;
    const impatient = await start();
    const idle = await follow(`${impatient.url}${path}/absent?watch=true`);
    await idle.until("synced");
    await begin(`${impatient.url}${path}?watch=true`);
    await expect.poll(() => metricOf(impatient, "contractbus_gateway_open_requests")).toBe(1);
    await own.admin.create(anEvent("absent"));
    await idle.until("absent");
  });
});
