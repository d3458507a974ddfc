import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { pathToFileURL } from "node:url";
import { KubeConfig } from "@kubernetes/client-node";
import { describe, expect, test } from "vitest";
import { createBus } from "../../src/index.ts";
import {
  anEvent,
  closedAfter,
  eventually,
  freePort,
  freshWorkspace,
  privateNats,
  sharedCluster,
  startCli,
  tempFile,
} from "../support/index.ts";
import { follow, open } from "./follow.ts";
import { ScriptedServer, selfSigned } from "./scripted-server.ts";

const { access } = await sharedCluster();
const base64 = (text: string) => Buffer.from(text).toString("base64");

/** Has one context for each user, on the real API server unless `cluster` names another. */
function kubeConfig(users: Record<string, object>, cluster: object = {}): KubeConfig {
  const config = new KubeConfig();
  config.loadFromOptions({
    clusters: [{ name: "c", server: access.url, caData: base64(access.ca), ...cluster }],
    users: Object.entries(users).map(([name, user]) => ({ name, ...user })),
    contexts: Object.keys(users).map((name) => ({ name, cluster: "c", user: name })),
    currentContext: Object.keys(users)[0],
  });
  return config;
}

function withAuthenticator(config: KubeConfig, apply: (options, user) => unknown): KubeConfig {
  config.addAuthenticator({
    isAuthProvider: (user) => user.authProvider?.name === "own",
    applyAuthentication: async (user, options) => void (await apply(options, user)),
  });
  return config;
}

const own = { authProvider: { name: "own" } };
const at = (server: ScriptedServer) => ({ server: server.url, caData: base64(server.certificate.cert) });
const watchWith = (kubeconfig: KubeConfig) => follow(open({ kubeconfig }).source);

describe.concurrent("a KubeConfig object", () => {
  test("serves a bus, as its own option and as a source's", async () => {
    const { kubeconfig: path, workspace, namespace, admin } = await freshWorkspace();
    await admin.create(anEvent("key", "render-07"));
    const kubeconfig = new KubeConfig();
    kubeconfig.loadFromFile(path);
    const namespaces = [namespace];
    const bus = closedAfter(
      createBus({ kubeconfig, namespaces, sources: [{ kubeconfig, alias: "again", namespaces }] }),
    );
    await bus.start();
    for (const name of [workspace, `again/${namespace}`]) {
      expect(await bus.workspace(name).events.list()).toMatchObject([{ name: "key" }]);
    }
  });

  const script = `console.log(JSON.stringify({ status: { token: ${JSON.stringify(access.token)} } }))`;
  const exec = { command: process.execPath, args: ["-e", script] };
  test.each<[string, () => object | Promise<object>]>([
    ["a token that ends in a line break", () => ({ token: `${access.token}\n` })],
    ["an exec plugin", () => ({ exec })],
    ["a plugin in its authProvider", () => ({ authProvider: { name: "exec", config: { exec } } })],
    [
      "the token file of loadFromCluster",
      async () => ({ authProvider: { name: "tokenFile", config: { tokenFile: await tempFile("t", access.token) } } }),
    ],
    [
      "a provider of client-node's",
      () => ({ authProvider: { name: "azure", config: { "access-token": access.token } } }),
    ],
  ])("signs in with %s", async (_, user) => {
    const { source, logs } = open({ kubeconfig: kubeConfig({ u: await user() }) });
    await follow(source).becomes("ready");
    expect(logs.text()).not.toContain("no effect");
  });

  test("has each context served with its own user, and keeps its current context", async () => {
    const users = { first: { token: access.token, impersonateUser: "nobody" }, second: own };
    const kubeconfig = withAuthenticator(kubeConfig(users), (options, { name }) => {
      options.headers.Authorization = `Bearer ${name === "second" ? access.token : "wrong"}`;
    });
    const { sources } = open({ kubeconfig, allContexts: true, contexts: ["second=renamed"] });
    expect(sources.map(({ name }) => name)).toEqual(["renamed", "first"]);
    await follow(sources[0]).becomes("ready");
    expect(await follow(sources[1]).becomes("forbidden")).toContain('User "nobody"');
    expect(kubeconfig.getCurrentContext()).toBe("first");
  });

  test("has its TLS settings applied", async () => {
    const users = { u: { token: access.token } };
    const misnamed = watchWith(kubeConfig(users, { tlsServerName: "other.test" }));
    expect(await misnamed.becomes("source-down")).toContain("its certificate is for another name");
    await watchWith(kubeConfig(users, { caData: undefined, skipTLSVerify: true })).becomes("ready");
    await watchWith(kubeConfig(users, { caData: undefined, caFile: await tempFile("ca", access.ca) })).becomes("ready");
  });

  test("has its proxy used", async () => {
    const asked = new Set<string>();
    const { host, port } = new URL(access.url);
    const proxy = createServer().on("connect", (request, client) => {
      asked.add(request.url);
      const upstream = connect(Number(port), "127.0.0.1").on("error", () => client.destroy());
      client.on("error", () => upstream.destroy()).write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(upstream).pipe(client);
    });
    await once(closedAfter(proxy).listen(0, "127.0.0.1"), "listening");
    const proxyUrl = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
    await watchWith(kubeConfig({ u: { token: access.token } }, { proxyUrl })).becomes("ready");
    expect([...asked]).toEqual([host]);
  });

  test("presents its client certificate, or an authenticator's certificate and headers", async () => {
    const server = await ScriptedServer.start();
    const { cert, key } = selfSigned("stored");
    await watchWith(kubeConfig({ u: { certData: base64(cert), keyData: base64(key) } }, at(server))).becomes("ready");
    const given = { ...selfSigned("given"), headers: { "X-Tenant": "a" } };
    const authenticated = withAuthenticator(kubeConfig({ u: own }, at(server)), (options) =>
      Object.assign(options, given),
    );
    await watchWith(authenticated).becomes("ready");
    const seen = new Set(server.calls.map(({ client, headers }) => `${client} ${headers["x-tenant"]}`));
    expect([...seen]).toEqual(["stored undefined", "given a"]);
  });

  test("is read again, so a new token needs no restart", async () => {
    const kubeconfig = kubeConfig({ u: { token: "wrong" } });
    const { becomes } = watchWith(kubeconfig);
    await becomes("forbidden");
    kubeconfig.users = [{ name: "u", token: access.token }];
    await becomes("ready");
  });

  test("that now names another server does not have that server's token sent to the first", async () => {
    const server = await ScriptedServer.start();
    const kubeconfig = kubeConfig({ u: { token: "first" } }, at(server));
    const { becomes } = follow(open({ kubeconfig, watchTimeoutMs: 1000 }).source);
    await becomes("ready");
    kubeconfig.loadFromOptions(kubeConfig({ u: { token: "for-another" } }));
    expect(await becomes("forbidden")).toContain("now names another server");
    expect(new Set(server.calls.map(({ headers }) => headers.authorization))).toEqual(new Set(["Bearer first"]));
  });

  test.each<[RegExp, (options) => unknown]>([
    [/authenticator failed: the vault is sealed/, () => Promise.reject(new Error("the vault is sealed"))],
    [/may set only headers.*"pfx"/, (options) => Object.assign(options, { pfx: "secret" })],
    [/The auth-provider "own" gives no credentials/, () => {}],
  ])("whose authenticator is of no use is told %s", async (detail, apply) => {
    expect(await watchWith(withAuthenticator(kubeConfig({ u: own }), apply)).becomes("forbidden")).toMatch(detail);
  });

  test("is warned of a field that has no effect, and refused if it is empty or incomplete", () => {
    const { logs } = open({ kubeconfig: kubeConfig({ u: { token: access.token, tokn: "a" } }) });
    expect(logs.text()).toMatch(/user has the unknown key \W+tokn/);
    expect(() => createBus({ kubeconfig: new KubeConfig() })).toThrow(/"KubeConfig object" has no contexts/);
    expect(() => createBus({ kubeconfig: { getContexts: () => [] } as never })).toThrow(
      "options.kubeconfig must be a path, or a KubeConfig of @kubernetes/client-node 1.0 or later",
    );
  });
});

test("serve with an ordinary kubeconfig never loads @kubernetes/client-node", async () => {
  const [{ kubeconfig, namespace }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
  const list = await tempFile("loaded.txt", "");
  const hook = `import { appendFileSync } from "node:fs";
    export const load = (url, context, next) => (appendFileSync(${JSON.stringify(list)}, url + "\\n"), next(url, context));`;
  const hookUrl = JSON.stringify(pathToFileURL(await tempFile("hook.mjs", hook)));
  const register = await tempFile("register.mjs", `(await import("node:module")).register(${hookUrl});`);
  const port = await freePort();
  const args = [
    "--kubeconfig",
    kubeconfig,
    "--namespaces",
    namespace,
    "--nats",
    nats.url,
    "--http",
    `127.0.0.1:${port}`,
  ];
  await startCli(["serve", ...args], { env: { NODE_OPTIONS: `--import ${register}` } });
  await eventually(async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).ok);
  const loaded = await readFile(list, "utf8");
  expect(loaded).toContain("/internal/kube/auth/credentials.js");
  expect(loaded).not.toContain("@kubernetes/");
});
