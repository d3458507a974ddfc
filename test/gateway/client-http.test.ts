// What is particular to a client that reaches the bus over HTTP.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { ConnectionError, connect, UsageError } from "../../src/client/index.ts";
import { record, setUp } from "../bus/harness.ts";
import { certificate } from "../kube/certificates.ts";
import {
  builtPackage,
  captureLogs,
  closedAfter,
  eventually,
  freePort,
  proxyTo,
  runCli,
  runProgram,
  startCli,
  tempFile,
  uniqueName,
} from "../support/index.ts";
import { aSpec } from "../writes/behaviour.ts";
import { forwardTo, guardedBus, serverOf, TOKENS } from "./client-rig.ts";

let bus;
let nobody: string;

beforeAll(async () => {
  bus = await guardedBus();
  nobody = `127.0.0.1:${await freePort()}`;
});

async function workspaceAt(servers: string | string[], options = {}) {
  return closedAfter(await connect({ servers, token: TOKENS.writer, ...options })).workspace(bus.workspace);
}

async function proxied() {
  const proxy = await proxyTo(bus.gateway.port);
  return { proxy, url: `http://127.0.0.1:${proxy.port}` };
}

const aWrite = () => ({ name: uniqueName(), spec: aSpec() });

it.each([
  [{ servers: "http://me:s3cr3t@HOST" }, /takes no user or password/],
  [{ servers: "http://HOST/s3cr3t@HOST" }, /takes no user or password/],
  [{ servers: "http://HOST?token=s3cr3t" }, /have no \? or #/],
  [{ servers: "http://" }, /must look like https:/],
  [{ servers: "nats://HOST,http://HOST" }, /mix a gateway's/],
  [{ servers: "https://HOST,http://HOST" }, /mix http:\/\/ and https:/],
  [{ user: "me", password: "s3cr3t" }, /options.user is for NATS/],
  [{ bus: "other" }, /options.bus is for NATS/],
  [{ inboxPrefix: "_INBOX.a" }, /options.inboxPrefix is for NATS/],
  [{ tokne: "s3cr3t" }, /did you mean token/],
  [{ token: "s3cr3t\nX-Other: 1" }, /options.token must be text in ASCII/],
  [{ token: 7 }, /options.token must be text, or a function/],
  [{ tls: true }, /starts with https:/],
  [{ servers: "https://HOST", tls: { caFile: "package.json" } }, /gateway's TLS file "package.json" is not in PEM/],
  [{ servers: "nats://HOST", token: () => "s3cr3t" }, /options.token must be text/],
])("%j is refused before any connection", async ({ servers = "http://HOST", ...options }, message) => {
  const error = await connect({ servers: servers.replaceAll("HOST", nobody), ...options }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("s3cr3t");
});

describe.concurrent("a client", () => {
  it("rejects with a ConnectionError if no gateway is there", async () => {
    await expect(connect({ servers: `http://${nobody}` })).rejects.toStrictEqual(
      new ConnectionError(`the gateway at ${nobody} cannot be reached (connection refused)`),
    );
    await expect(connect({ servers: `${bus.gateway.url}/wrong` })).rejects.toThrow(/answered 404: check its URL/);
    await expect(connect({ servers: bus.gateway.url.replace("http", "https") })).rejects.toThrow(/serves https/);
  });

  it("works under a path, and sends the token in its header alone", async () => {
    const front = await serverOf(forwardTo(bus.gateway.port, "/some/bus"));
    const ws = await workspaceAt(`${front.url}/some/bus/`, { token: `${TOKENS.writer}\n` });
    const { metadata } = await ws.events.create(aWrite());
    await ws.events.waitFor(({ name }) => name === metadata.name);
    expect(await ws.topics()).toEqual(await bus.ws.topics());
    for (const { url, headers } of front.requests) {
      expect(url).not.toContain("s3cr3t");
      expect(headers.authorization).toBe(url === "/some/bus/healthz" ? undefined : `Bearer ${TOKENS.writer}`);
    }
  });

  it("follows no redirect", async () => {
    const target = await serverOf(forwardTo(bus.gateway.port));
    const front = await serverOf(({ url }, response) =>
      url === "/healthz" ? response.end() : response.writeHead(307, { location: target.url + url }).end(),
    );
    const ws = await workspaceAt(front.url);
    const { subscription } = record(ws.events);
    await eventually(() => expect(subscription.status.detail).toContain("redirects, which is not followed"));
    await expect(ws.events.create(aWrite())).rejects.toMatchObject({ code: "unavailable" });
    await expect(connect({ servers: `${front.url}/moved` })).rejects.toThrow(ConnectionError);
    expect(target.requests).toEqual([]);
  });

  it.for([
    [undefined, /refuses this caller: .*token/],
    ["wrong-s3cr3t", /refuses this caller: .*token/],
    [TOKENS.stranger, /refuses this caller: .*stranger/],
  ])("with the token %s is stale, and is told why", async ([token, why]) => {
    const logs = captureLogs();
    const client = closedAfter(await connect({ servers: bus.gateway.url, token, logger: logs.logger }));
    const ws = client.workspace(bus.workspace);
    const stale = { type: "stale", reason: "forbidden", detail: expect.stringMatching(why), permanent: true };
    const all = [record(ws.events), record(ws.events, { group: "g" }), record(client.workspaces("**").events)];
    for (const { subscription } of all) await eventually(() => expect(subscription.status).toEqual(stale));
    for (const read of [() => ws.events.list({ timeoutMs: 600_000 }), ws.topics]) {
      await expect(read()).rejects.toMatchObject({ name: "StaleError", reason: "forbidden" });
    }
    await expect(ws.events.create(aWrite())).rejects.toMatchObject({ code: "forbidden" });
    expect(logs.text()).toMatch(why);
    expect(logs.text()).not.toContain("s3cr3t");
  });

  it("asks a token's function again, and so recovers from its failure and from an expired token", async () => {
    let token = async () => Promise.reject(new Error("no file"));
    const ws = await workspaceAt(bus.gateway.url, { token: () => token() });
    const seen = record(ws.contracts);
    await eventually(() => expect(seen.subscription.status.detail).toBe("the token's function threw: no file"));
    await expect(ws.events.create(aWrite())).rejects.toThrow("was not made: the token's function threw");
    token = async () => "expired";
    await seen.until("stale", "forbidden");
    token = async () => TOKENS.reader;
    await seen.until("synced");
  });

  it("says that a write was not made only if it was not sent, and never sends one twice", async () => {
    const front = await serverOf(({ url, socket }, response) =>
      url === "/healthz" ? response.end() : socket.destroy(),
    );
    const spare = await serverOf(forwardTo(bus.gateway.port));
    const ws = await workspaceAt([front.url, spare.url]);
    await expect(ws.events.create(aWrite())).rejects.toThrow("got no usable reply");
    expect([front.requests.length, spare.requests.length]).toEqual([2, 0]);
    for (const { server } of [front, spare]) server.close().closeAllConnections();
    await expect(ws.events.create(aWrite())).rejects.toThrow(/was not made: .*connection refused/);
  });

  it.for(["refuse", "stall"])("moves to another gateway after a %s, and is sent no record again", async (fault) => {
    const [{ proxy, url }, spare] = [await proxied(), await proxyTo((await bus.addGateway()).port)];
    const sent = [];
    spare.tap = (bytes) => sent.push(bytes);
    const { name, event } = await bus.addEvent();
    const ws = await workspaceAt([`http://${nobody}`, url, `http://127.0.0.1:${spare.port}`]);
    const seen = record(ws.events, { contract: name });
    await seen.until("synced");
    expect(spare.accepted).toBe(0);
    proxy[fault]();
    await seen.until("stale", "unanswered");
    await seen.until("synced");
    expect(Buffer.concat(sent).toString()).not.toContain(event.metadata.uid);
    await ws.events.delete({ name });
    await eventually(() => expect(seen.changes().map(({ gone }) => gone)).toEqual([false, true]));
  });

  it("passes over a gateway that has lost NATS", async () => {
    const link = await proxyTo(bus.nats.port);
    const cutOff = await bus.addGateway({ nats: { servers: `nats://127.0.0.1:${link.port}` } });
    const ws = await workspaceAt([cutOff.url, bus.gateway.url]);
    link.refuse();
    await eventually(() => !cutOff.readiness().ready);
    const { metadata } = await ws.events.create(aWrite());
    await ws.events.waitFor(({ name }) => name === metadata.name);
  });

  it("is stale while no leader runs, as over NATS", async () => {
    const set = await setUp("gateway");
    const seen = record(set.ws.events);
    await seen.until("synced");
    await set.bus.close();
    await eventually(() => expect(seen.subscription.status).toEqual({ type: "stale", reason: "unanswered" }));
    await expect(set.ws.events.create(aWrite())).rejects.toThrow("was not made: no bus answered");
    await expect(set.ws.topics()).rejects.toMatchObject({ reason: "unanswered" });
  });

  it("keeps a workspace's name from changing the path", async () => {
    const front = await serverOf(forwardTo(bus.gateway.port));
    const client = closedAfter(await connect({ servers: front.url, token: TOKENS.writer }));
    for (const name of ["..", "a/../b?c#d%2F é"])
      await expect(client.workspace(name).topics()).rejects.toThrow("unanswered");
    expect([...new Set(front.requests.map(({ url }) => url))]).toEqual([
      "/healthz",
      "/v1/topics/a%2F%2E%2E%2Fb%3Fc%23d%252F%20%C3%A9",
    ]);
  });

  it("trusts a CA, presents a certificate, and reads a renewed one", async () => {
    const authority = certificate("authority", { isAuthority: true });
    const [server, first, second] = ["server", "first", "second"].map((name) =>
      certificate(name, { issuer: authority }),
    );
    const front = await serverOf(forwardTo(bus.gateway.port), { ...server, ca: authority.cert, requestCert: true });
    const presented = new Set();
    front.server.on("secureConnection", (socket) => presented.add(socket.getPeerCertificate().subject.CN));
    const [caFile, certFile, keyFile] = await Promise.all(
      [authority.cert, first.cert, first.key].map((pem) => tempFile("file.pem", pem)),
    );
    await expect(connect({ servers: front.url })).rejects.toThrow(/TLS failed.*check the CA/);
    await expect(connect({ servers: front.url, tls: { caFile } })).rejects.toThrow(ConnectionError);
    const ws = await workspaceAt(front.url, { tls: { caFile, certFile, keyFile } });
    await ws.events.list();
    await Promise.all([writeFile(certFile, second.cert), writeFile(keyFile, second.key)]);
    front.server.closeAllConnections();
    await ws.events.list();
    expect([...presented]).toEqual(["first", "second"]);
  });

  it("aborts the request of a subscription that closes", async () => {
    const front = await serverOf(forwardTo(bus.gateway.port));
    const held = new Set();
    front.server.on("request", (_, response) => held.add(response.on("close", () => held.delete(response))));
    const { subscription } = record((await workspaceAt(front.url)).contracts);
    await eventually(() => front.requests.length >= 3 && held.size > 0);
    const [response] = held;
    await subscription.close();
    await eventually(() => held.size === 0);
    expect(response.headersSent).toBe(false);
  });

  it("leaves nothing that keeps the process alive, even if the gateway hangs", async () => {
    const program = `
      const { connect } = await import(${JSON.stringify(join(await builtPackage(), "src/client/index.js"))});
      const bus = await connect({ servers: process.argv[1], token: "${TOKENS.writer}" });
      const { contracts } = bus.workspace("${bus.workspace}");
      const all = [contracts, bus.workspaces("**").contracts].map((reader) => reader.observe(() => {}));
      await Promise.all([...all, contracts.observe(() => {}, { group: "closing" })].map(({ synced }) => synced));
      await contracts.list({ labels: "hang" , timeoutMs: 100 }).catch(() => {});
      await bus.close();
      await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
      const left = process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind));
      console.log(JSON.stringify(left));`;
    const forward = forwardTo(bus.gateway.port);
    let hangs = false;
    const front = await serverOf((request, response) => {
      if (hangs) return;
      request.on("data", (body) => (hangs ||= body.includes("hang")));
      forward(request, response);
    });
    const finished = await runProgram(process.execPath, ["--input-type=module", "--eval", program, front.url]);
    expect(finished).toMatchObject({ code: 0, stdout: "[]\n", stderr: "" });
  });
});

describe.concurrent("with --gateway", () => {
  it("get and watch read over TLS, with the token of the flag or of the variable", async () => {
    const own = certificate("gateway");
    const [httpsCert, httpsKey] = [await tempFile("cert.pem", own.cert), await tempFile("key.pem", own.key)];
    const { url } = await bus.addGateway({ httpsCert, httpsKey });
    const { name } = await bus.addEvent();
    const flags = ["--gateway", url, "--tls-ca", httpsCert, "--contract", name];
    const watching = await startCli(["watch", "*/*", ...flags], { env: { CONTRACTBUS_TOKEN: TOKENS.writer } });
    const got = await runCli(["get", bus.workspace, ...flags, "--token", TOKENS.reader]);
    expect(got).toMatchObject({ code: 0, stdout: expect.stringContaining(name), stderr: "" });
    await watching.printed(new RegExp(`${name}[^]*synced`));
    expect(await watching.stop("SIGINT")).toMatchObject({ code: 0, stderr: "" });
  });

  it("the settings file and the variables of NATS give the gateway nothing", async () => {
    const front = await serverOf(forwardTo(bus.gateway.port));
    const config = await tempFile("settings.yaml", `token: ${TOKENS.writer}\nnats: ${front.url}`);
    const env = { CONTRACTBUS_CONFIG: config, CONTRACTBUS_USER: "me", CONTRACTBUS_GATEWAY: "127.0.0.1:0" };
    const [withFlag, without] = await Promise.all([
      runCli(["get", bus.workspace, "--gateway", front.url], { env }),
      runCli(["get", bus.workspace], { env }),
    ]);
    expect(withFlag).toMatchObject({ code: 1, stderr: expect.stringContaining("(forbidden)") });
    expect(without).toMatchObject({ code: 2, stderr: expect.stringContaining("a NATS URL must look like") });
    expect(front.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
  });

  it.for(["--nats", "--config"])("%s is refused", async (flag) => {
    expect(await runCli(["get", "a/b", "--gateway", bus.gateway.url, flag, nobody])).toMatchObject({
      code: 2,
      stderr: `contractbus: ${flag} is for NATS, and does not go with --gateway\n`,
    });
  });
});
