import { writeFile } from "node:fs/promises";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { connect as connectToNats } from "@nats-io/transport-node";
import { beforeAll, describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { GATEWAY_LIMITS } from "../../api/gateway.ts";
import { certificateFiles } from "../client/servers.ts";
import { selfSigned } from "../kube/scripted-server.ts";
import { anEvent, captureLogs, cleanUp, closedAfter, eventually, privateGateway, tempFile } from "../support/index.ts";
import { begin, call, follow, metricOf, recordsPath, twoTenants } from "./http.ts";

const TOKENS = { owner: "t0ken-of-owner", reader: "t0ken-of-reader", neighbour: "t0ken-of-neighbour" };
const logs = captureLogs();
let world;
let entries;

const start = (options = {}) => privateGateway({ nats: { servers: world.nats.url }, logger: logs.logger, ...options });
const withTokens = async (options = {}) => {
  const tokens = await tempFile("tokens.yaml", stringify(entries));
  return Object.assign(await start({ auth: "tokens", tokens, ...options }), { tokens });
};

beforeAll(async () => {
  world = await twoTenants();
  const { own, other, cluster, bus } = world;
  entries = [
    { name: "owner", token: TOKENS.owner, workspaces: [`${cluster}/*`], writes: true, groups: true },
    { name: "reader", token: TOKENS.reader, workspaces: [own.workspace] },
    { name: "neighbour", token: TOKENS.neighbour, workspaces: [other.workspace], writes: true, groups: true },
  ];
  await own.admin.create(anEvent("private-name"));
  await other.admin.create(anEvent("theirs"));
  for (const { workspace } of [own, other]) await bus.workspace(workspace).events.waitFor(() => true);
  const before = { ...GATEWAY_LIMITS };
  Object.assign(GATEWAY_LIMITS, { reviewMs: 200, requestMs: 3_000 });
  cleanUp(() => Object.assign(GATEWAY_LIMITS, before));
});

describe("every route", () => {
  const WORK = { group: "g", waitMs: 0 };
  const API = "/clusters/CLUSTER/apis/contractbus/v1";
  /** Each route, its body if it is a POST, and whether it needs more than the right to read the workspace. */
  const ROUTES: [string, object?, boolean?][] = [
    ["/v1/workspaces/{workspace}/{topic}"],
    ["/v1/workspaces/{workspace}/{topic}?watch=true"],
    ["/v1/workspaces/{workspace}/{topic}/{name}"],
    ["/v1/workspaces/{workspace}/{topic}/{name}?watch=true"],
    ["/v1/sources?workspaces=GLOB", undefined, true],
    ["/v1/watch/{workspace}/{topic}", {}],
    ["/v1/status/{workspace}/{topic}", {}],
    ["/v1/explain/{workspace}/{topic}", { name: "private-name" }],
    ["/v1/topics/{workspace}", {}],
    ["/v1/groups/{workspace}", {}],
    ["/v1/work/{workspace}/{topic}", WORK, true],
    ["/v1/api/{workspace}/events/create", { name: "made", spec: {} }, true],
    ["/v1/api/{workspace}/events/apply", { name: "made", spec: {} }, true],
    ["/v1/api/{workspace}/events/set-owner", { name: "made", contract: { name: "c", uid: "u" } }, true],
    ["/v1/api/{workspace}/events/set-status", { name: "made", status: {} }, true],
    ["/v1/api/{workspace}/events/delete", { name: "made" }, true],
    ["/v1/sources/{source}/watch/{topic}", { workspaces: "GLOB" }, true],
    ["/v1/sources/{source}/work/{topic}", { ...WORK, workspaces: "GLOB" }, true],
    ["/v1/sources/{source}/status/{topic}?workspaces=GLOB", {}, true],
    ["/v1/sources/{source}/topics?workspaces=GLOB", {}, true],
    ["/v1/sources/{source}/groups", {}, true],
    ["/v1/sources/{source}/report", {}, true],
    ["/v1/sources/{source}/report", { brief: true }, true],
    [`${API}/namespaces/NAMESPACE/{topic}`],
    [`${API}/namespaces/NAMESPACE/{topic}?watch=true`],
    [`${API}/namespaces/NAMESPACE/{topic}/{name}`],
    [`${API}/{topic}`, undefined, true],
    [`${API}/{topic}?watch=true&fieldSelector=metadata.namespace%3DNAMESPACE`, undefined, true],
  ];
  const DISCOVERY = ["version", "api", "apis", "apis/contractbus", "apis/contractbus/v1"];
  let gateway;

  beforeAll(async () => {
    gateway = await withTokens();
  });

  function fill(template: string, { cluster, namespace } = { ...world, ...world.own, cluster: world.cluster }) {
    const parts = {
      "{workspace}": encodeURIComponent(`${cluster}/${namespace}`),
      "{source}": cluster,
      "{topic}": "events",
      "{name}": "private-name",
      CLUSTER: cluster,
      NAMESPACE: namespace,
      GLOB: `${cluster}/*`,
    };
    return template.replace(/\{[a-z]+\}|CLUSTER|NAMESPACE|GLOB/g, (part) => parts[part]);
  }

  const request = ([path, body], token?: string, place?) =>
    [gateway.url + fill(path, place), { token, body: body && fill(JSON.stringify(body), place) }] as const;

  it("of the OpenAPI document is in this table", async () => {
    const { paths } = (await call(`${gateway.url}/v1/openapi.json`)).json;
    const tried = ROUTES.map(([path]) => path.split("?")[0]).filter((path) => path.startsWith("/v1/"));
    expect(Object.keys(paths).sort()).toEqual([...new Set(["/v1/workspaces", "/v1/caller", ...tried])].sort());
  });

  it.each(ROUTES.map((route) => [route[0], route]))("%s serves its owner alone", async (_, route) => {
    const statusAs = async (token?: string) => (await begin(...request(route, token))).statusCode;
    expect(await statusAs(TOKENS.owner)).toBe(200);
    expect(await statusAs(TOKENS.reader)).toBe(route[2] ? 403 : 200);
    for (const [token, status] of [
      [undefined, 401],
      ["made-up", 401],
      [TOKENS.neighbour, 403],
    ]) {
      const refusal = await call(...request(route, token));
      expect(refusal).toMatchObject({ status, text: expect.not.stringContaining("private-name") });
      // The refusal is the same where nothing exists, but for the caller's own words.
      const absent = await call(...request(route, token, { cluster: world.cluster, namespace: "absent" }));
      expect(absent.text).toBe(refusal.text.replace(world.own.namespace, "absent"));
      expect((await call(...request(route, token, { cluster: "none", namespace: "absent" }))).status).toBe(status);
    }
  });

  it("refuses a caller before the leader hears of it, so that it uses up nothing of the workspace's rate", async () => {
    const place = { cluster: world.cluster, namespace: "quiet" };
    const tap = closedAfter(await connectToNats({ servers: world.nats.url }));
    const heard = [];
    tap.subscribe("contractbus.>", {
      callback: (_, { subject }) => subject.includes(`.${world.cluster}/quiet`) && heard.push(subject),
    });
    await tap.flush();
    for (const route of ROUTES) expect((await call(...request(route, TOKENS.neighbour, place))).status).toBe(403);
    // The gateway has one connection, so whatever it sent before comes before this.
    await call(...request(["/v1/status/{workspace}/contracts", {}], TOKENS.owner, place));
    await expect.poll(() => heard).toContain(`contractbus.status.${world.cluster}/quiet.contracts`);
    expect(heard).toHaveLength(1);
  });

  it.each(DISCOVERY)("of discovery, such as %s, is for the callers of that cluster", async (path) => {
    const statusOf = async (cluster, token?) =>
      (await call(`${gateway.url}/clusters/${cluster}/${path}`, { token })).status;
    const statuses = [statusOf(world.cluster, TOKENS.reader), statusOf(world.cluster), statusOf("none", TOKENS.reader)];
    expect(await Promise.all(statuses)).toEqual([200, 401, 403]);
  });

  it("names only the caller's own workspaces", async () => {
    const names = (token?) => call(`${gateway.url}/v1/workspaces`, { token });
    expect((await names(TOKENS.neighbour)).json).toEqual({ items: [world.other.workspace] });
    expect((await names(TOKENS.owner)).json.items).toHaveLength(2);
    expect(await names()).toMatchObject({ status: 401, headers: { "www-authenticate": "Bearer" } });
  });

  it.each([
    ["/v1/watch/CLUSTER%2F*/events", {}, 400],
    ["/v1/watch/OWN/*", {}, 400],
    ["/v1/watch/OWN/events.%3E", {}, 400],
    ["/v1/watch/OWN", {}, 404],
    ["/v1/watch/OWN/events", { workspaces: "**" }, 400],
    ["/v1/sources/{source}/watch/events", {}, 403],
    ["/v1/sources/{source}/watch/events", { workspaces: null }, 403],
    ["/v1/sources/{source}/watch/events", { workspaces: ["**"] }, 400],
    ["/v1/sources/{source}/watch/events", { workspaces: "OWN*" }, 403],
    ["/v1/sources/{source}/watch/events", { workspaces: "OWN" }, 400],
    ["/v1/sources/{source}/forget", {}, 404],
    ["/clusters/CLUSTER/apis/contractbus/v1/namespaces/*/events", undefined, 400],
    ["/clusters/*/apis/contractbus/v1/events", undefined, 400],
  ])("keeps a caller of one workspace from widening %s %j", async (path, body, status) => {
    const { workspace } = world.other;
    const route = [
      path.replace("OWN", encodeURIComponent(workspace)),
      body && JSON.parse(JSON.stringify(body).replace("OWN", workspace)),
    ];
    expect(await call(...request(route, TOKENS.neighbour))).toMatchObject({ status });
  });

  it.each([
    [["elsewhere/team"], 403],
    [["a".repeat(100_000)], 400],
    [Array(201).fill("CLUSTER/a"), 400],
  ])("asks only about workspaces of the caller's glob (%#)", async (workspaces, status) => {
    const route = ["/v1/sources/{source}/status/events?workspaces=GLOB", { workspaces }];
    expect(await call(...request(route, TOKENS.owner))).toMatchObject({ status });
  });

  it("names the caller of a write and of a group in the log, and never a token", () => {
    expect(logs.lines).toContainEqual(expect.objectContaining({ caller: "owner", verb: "delete", name: "made" }));
    expect(logs.lines).toContainEqual(expect.objectContaining({ caller: "owner", group: "g" }));
    expect(logs.lines).toContainEqual(expect.objectContaining({ caller: "neighbour", msg: "refused a caller" }));
    expect(logs.text()).not.toMatch(/t0ken|made-up/);
  });
});

it("ends a revoked caller's streams, and keeps the last good tokens while their file is wrong", async () => {
  const gateway = await withTokens();
  const { own, cluster } = world;
  const url = `${gateway.url}${recordsPath(own.workspace)}?watch=true`;
  const api = `${gateway.url}/clusters/${cluster}/apis/contractbus/v1/namespaces/${own.namespace}/events?watch=true`;
  const [revoked, watch] = await Promise.all([url, api].map((each) => follow(each, { token: TOKENS.reader })));
  const kept = await follow(url, { token: TOKENS.owner });

  await writeFile(gateway.tokens, `- name: reader\n  token ${TOKENS.reader}`);
  await expect.poll(() => metricOf(gateway, "contractbus_gateway_tokens_refused")).toBe(1);
  expect(await call(url.split("?")[0], { token: TOKENS.reader })).toMatchObject({ status: 200 });

  await writeFile(gateway.tokens, stringify([entries[0], { ...entries[1], workspaces: [world.other.workspace] }]));
  await eventually(() => revoked.hasEnded && watch.hasEnded);
  expect(revoked.summary.at(-1)).toBe("stale forbidden");
  expect(watch.items.at(-1)).toMatchObject({ type: "ERROR", object: { code: 403 } });
  expect(kept.hasEnded).toBe(false);
  expect(logs.text()).not.toContain("t0ken");
});

describe("web pages", () => {
  const APP = "https://app.example.com";

  it.each([
    [{}, 200],
    [{ host: "localhost:1" }, 200],
    [{ host: "[::1]:1", origin: "http://[::1]:1" }, 200],
    [{ origin: APP }, 200],
    [{ host: "rebound.example.com" }, 403],
    [{ host: "127.0.0.1.example.com", origin: "http://127.0.0.1.example.com" }, 403],
    [{ origin: "https://other.example.com" }, 403],
    [{ origin: "http://localhost:3000" }, 403],
    [{ origin: "null" }, 403],
  ])("with no auth, a request with %j gets %i", async (headers, status) => {
    const { url } = await start({ corsOrigins: [APP] });
    expect(await call(`${url}/v1/topics/${world.cluster}`, { headers, body: "" })).toMatchObject({ status });
  });

  it("may read replies only if their origin is listed", async () => {
    const [closed, open] = [await withTokens(), await withTokens({ corsOrigins: [APP] })];
    const allowed = async ({ url }, origin, options = {}) => {
      const headers = { origin, "access-control-request-method": "GET" };
      const path = `${recordsPath(world.own.workspace)}?watch=true`;
      return (await begin(url + path, { token: TOKENS.reader, headers, ...options })).headers[
        "access-control-allow-origin"
      ];
    };
    expect(await allowed(open, APP)).toBe(APP);
    expect(await allowed(open, APP, { method: "OPTIONS", token: undefined })).toBe(APP);
    expect(await allowed(open, "https://other.example.com")).toBeUndefined();
    expect(await allowed(closed, APP)).toBeUndefined();
  });
});

describe("limits", () => {
  const rawRequest = (port: number, request: string) => {
    const socket = connect(port, "127.0.0.1").on("error", () => {});
    socket.write(request);
    cleanUp(() => socket.destroy());
    return socket;
  };

  it("hold for each caller's streams, and free a stream's place when it ends", async () => {
    const gateway = await withTokens({ maxStreams: 2 });
    const open = (token) => begin(`${gateway.url}${recordsPath(world.own.workspace)}?watch=true`, { token });
    const [first] = [await open(TOKENS.reader), await open(TOKENS.reader)];
    expect(await open(TOKENS.reader)).toMatchObject({ statusCode: 429, headers: { "retry-after": "1" } });
    expect(await open(TOKENS.owner)).toMatchObject({ statusCode: 200 });
    first.destroy();
    await eventually(async () => (await open(TOKENS.reader)).statusCode === 200);
  });

  it("free the places of requests that waited behind another on a connection", async () => {
    const gateway = await start();
    const line = `GET ${recordsPath(world.own.workspace)}?watch=true HTTP/1.1\r\nHost: localhost\r\n\r\n`;
    const socket = rawRequest(gateway.port, line.repeat(20));
    await expect.poll(() => metricOf(gateway, "contractbus_gateway_open_requests")).toBe(20);
    socket.destroy();
    await expect.poll(() => metricOf(gateway, "contractbus_gateway_open_requests")).toBe(0);
  });

  it("refuse a large body, and end requests that are never finished", async () => {
    const { url, port } = await start();
    const path = `/v1/work/${encodeURIComponent(world.own.workspace)}/events`;
    const large = await call(url + path.replace("work", "watch"), { body: " ".repeat(20_000) });
    expect(large).toMatchObject({ status: 413, json: { error: { code: "too-large" } } });

    const head = `POST ${path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n`;
    const slow = [head, ...Array(GATEWAY_LIMITS.largeBodies).fill(`${head}\r\n{`)].map((each) =>
      rawRequest(port, each),
    );
    const body = `${" ".repeat(20_000)}{"group": "g", "waitMs": 0}`;
    await eventually(async () => (await call(url + path, { body })).status === 429);
    for (const reply of await Promise.all(slow.map((socket) => text(socket))))
      expect(reply).toMatch(/^HTTP\/1.1 (408|429)/);
    await eventually(async () => (await call(url + path, { body })).status === 200);
  });
});

it("reads its certificate again when that changes, and keeps the last good one meanwhile", async () => {
  const { certFile: httpsCert, keyFile: httpsKey } = await certificateFiles("first");
  const { url } = await start({ httpsCert, httpsKey });
  const subject = async () => {
    const { socket } = await begin(`${url}${recordsPath(world.own.workspace)}?watch=true`, {
      rejectUnauthorized: false,
    });
    return socket.getPeerCertificate().subject.CN;
  };
  const renewed = selfSigned("second");
  await writeFile(httpsCert, renewed.cert);
  await eventually(() => logs.matching(/refused the certificate/).length > 0);
  expect(await subject()).toBe("first");
  await writeFile(httpsKey, renewed.key);
  await expect.poll(subject).toBe("second");
});
