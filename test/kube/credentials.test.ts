import { readFile, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { eventually, tempFile } from "../support/index.ts";
import { certificate } from "./certificates.ts";
import { follow, open } from "./follow.ts";
import { answer, ScriptedServer, selfSigned } from "./scripted-server.ts";

/** A server that takes only the token in `accepted`. */
async function guardedServer(token: string) {
  const server = await ScriptedServer.start();
  const accepted = { token };
  server.script = (call) => call.headers.authorization !== `Bearer ${accepted.token}` && answer(call, 401);
  return { server, accepted };
}

/** A credential plugin. `runs` is how many times it has been run, this time included. */
async function plugin(body: string, more: object = {}) {
  const script = await tempFile(
    "plugin.cjs",
    `const fs = require("node:fs");
     fs.appendFileSync(__filename + ".runs", process.pid + "\\n");
     const runs = fs.readFileSync(__filename + ".runs", "utf8").split("\\n").length - 1;
     const give = (status) => console.log(JSON.stringify({ kind: "ExecCredential", status }));
     ${body}`,
  );
  const exec = { apiVersion: "client.authentication.k8s.io/v1", command: process.execPath, args: [script], ...more };
  const pids = async () => (await readFile(`${script}.runs`, "utf8")).trim().split("\n").map(Number);
  return { user: { exec }, pids };
}

const watchWith = (kubeconfig: string) => follow(open({ kubeconfig }).source);

describe.concurrent("stored credentials", () => {
  test("a rotated tokenFile, named relative to the kubeconfig, is picked up without a moment's unreadiness", async () => {
    const { server, accepted } = await guardedServer("old");
    const kubeconfig = await server.kubeconfig({ tokenFile: "token" });
    await writeFile(join(dirname(kubeconfig), "token"), "old\r\n");
    const { becomes, states } = watchWith(kubeconfig);
    await becomes("ready");
    await writeFile(join(dirname(kubeconfig), "token"), "new\n");
    accepted.token = "new";
    server.cut();
    await eventually(() => server.watches.size === 1);
    expect(states).toEqual(["ready"]);
  });

  test.each([
    ["token", (token: string) => ({ token })],
    ["OIDC token", (token: string) => ({ "auth-provider": { name: "oidc", config: { "id-token": token } } })],
  ])("a refused %s is reported without being quoted, and a mended kubeconfig is picked up", async (_, user) => {
    const { server } = await guardedServer("right");
    const kubeconfig = await server.kubeconfig(user("wrong-secret"));
    const { source, logs } = open({ kubeconfig });
    const { becomes } = follow(source);
    expect(await becomes("forbidden")).toMatch(/does not accept the credentials; renew them/);
    await writeFile(kubeconfig, server.kubeconfigText(user("right")));
    await becomes("ready");
    expect(logs.text()).not.toContain("wrong-secret");
  });

  test("a rotated client certificate is presented without any refusal", async () => {
    const server = await ScriptedServer.start();
    const [first, second] = [selfSigned("first"), selfSigned("second")];
    const [cert, key] = [await tempFile("crt", first.cert), await tempFile("key", first.key)];
    const { source } = open({ kubeconfig: await server.kubeconfig({ "client-certificate": cert, "client-key": key }) });
    const presented = () => source.identify(new AbortController().signal).then(() => server.calls.at(-1)?.client);
    expect(await presented()).toBe("first");
    await Promise.all([writeFile(cert, second.cert), writeFile(key, second.key)]);
    await eventually(async () => expect(await presented()).toBe("second"));
  });

  test.each([
    ["is removed", (path: string) => rm(path)],
    ["is half written", (path: string) => writeFile(path, "users: [")],
    [
      "now names another server",
      (path: string, server: ScriptedServer) =>
        writeFile(path, server.kubeconfigText({ token: "for-another" }, { server: `${server.url}/other` })),
    ],
  ])("a kubeconfig that %s leaves the last good credentials in use", async (_, spoil) => {
    const server = await ScriptedServer.start();
    const kubeconfig = await server.kubeconfig();
    const { becomes } = watchWith(kubeconfig);
    server.next("discover", (call) => spoil(kubeconfig, server).then(() => answer(call, 401)));
    await becomes("ready");
    expect(new Set(server.calls.map(({ headers }) => headers.authorization))).toEqual(new Set(["Bearer secret"]));
  });

  test("a 401 says so when the client certificate has expired, and when newer files cannot be used", async () => {
    const { server } = await guardedServer("right");
    const { cert, key } = certificate("old", { hasExpired: true });
    const kubeconfig = await server.kubeconfig({ "client-certificate-data": btoa(cert), "client-key-data": btoa(key) });
    const { becomes } = watchWith(kubeconfig);
    expect(await becomes("forbidden")).toMatch(/certificate expired at 2021-01-01/);
    await writeFile(kubeconfig, server.kubeconfigText({ tokenFile: "gone" }));
    await eventually(async () =>
      expect(await becomes("forbidden")).toMatch(/earlier reading of the files. Cannot read the token file/),
    );
  });

  test.each([
    [
      "in the server's URL",
      (server: ScriptedServer) => server.kubeconfigText({}, { server: server.url.replace("//", "//u:%30123@") }),
    ],
    [
      "that looks like a number",
      (server: ScriptedServer) =>
        server.kubeconfigText({ username: "u", password: 7 }).replace("password: 7", "password: 0123"),
    ],
  ])("a password %s is sent as it was typed", async (_, textFor) => {
    const server = await ScriptedServer.start();
    await watchWith(await tempFile("config", textFor(server))).becomes("ready");
    expect(server.calls[0].headers.authorization).toBe(`Basic ${btoa("u:0123")}`);
  });

  test("a password and an impersonated user are sent as kubectl sends them", async () => {
    const server = await ScriptedServer.start();
    const user = {
      username: "u",
      password: "p",
      as: "bus",
      "as-groups": ["a", "b"],
      "as-user-extra": { "x/y": ["z"] },
    };
    await watchWith(await server.kubeconfig(user)).becomes("ready");
    expect(server.calls[0].headers).toMatchObject({
      authorization: "Basic dTpw",
      "impersonate-user": "bus",
      "impersonate-group": "a, b",
      "impersonate-extra-x%2fy": "z",
    });
  });
});

describe.concurrent("an exec plugin", () => {
  test("runs once for many requests, and again when its token is refused", async () => {
    const { server, accepted } = await guardedServer("t1");
    const { user, pids } = await plugin(`give({ token: "t" + runs })`);
    const { source } = open({ kubeconfig: await server.kubeconfig(user) });
    const { becomes, states } = follow(source);
    await Promise.all([source.identify(new AbortController().signal), becomes("ready")]);
    expect(await pids()).toHaveLength(1);
    accepted.token = "t2";
    server.cut();
    await eventually(() => server.watches.size === 1);
    expect(await pids()).toHaveLength(2);
    expect(states).toEqual(["ready"]);
  });

  test("runs again once its token expires, and is given its environment and the cluster", async () => {
    const server = await ScriptedServer.start();
    const { user } = await plugin(
      `const { spec } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
       give({ token: [process.env.WHO, spec.cluster.server, runs].join(), expirationTimestamp: new Date() })`,
      { env: [{ name: "WHO", value: "me" }], provideClusterInfo: true },
    );
    await watchWith(await server.kubeconfig(user)).becomes("ready");
    const tokens = server.calls.map(({ headers }) => headers.authorization);
    expect(tokens).toEqual([1, 2, 3].map((run) => `Bearer me,${server.url},${run}`));
  });

  test("may give a client certificate", async () => {
    const server = await ScriptedServer.start();
    const { cert, key } = selfSigned("from-plugin");
    const { user } = await plugin(`give(${JSON.stringify({ clientCertificateData: cert, clientKeyData: key })})`);
    await watchWith(await server.kubeconfig(user)).becomes("ready");
    expect(server.calls[0].client).toBe("from-plugin");
  });

  test.each([
    ["fails", `console.error("log in first"); process.exit(3)`, {}, /failed \(3\): log in first/],
    ["prints a bare token", `console.log("bare-secret")`, {}, /printed no ExecCredential/],
    ["is missing", "", { command: "no-such-plugin", installHint: "Get it\nhere." }, /not installed. Get it here\./],
  ])("that %s is reported with a remedy", async (_, body, more, detail) => {
    const server = await ScriptedServer.start();
    const { user } = await plugin(body, more);
    const reported = await watchWith(await server.kubeconfig(user)).becomes("forbidden");
    expect(reported).toMatch(detail);
    expect(reported).not.toContain("bare-secret");
  });

  test("that hangs holds up no other source, and ends with its own", async () => {
    const server = await ScriptedServer.start();
    const { user, pids } = await plugin(`process.on("SIGTERM", () => {}); setTimeout(() => {}, 120_000)`);
    const { sources } = open({
      sources: [
        { kubeconfig: await server.kubeconfig(user), alias: "slow" },
        { kubeconfig: await server.kubeconfig(), alias: "quick" },
      ],
    });
    const waiting = sources[0].collection("slow/a", CONTRACT_EVENTS).catch((error) => error);
    const [pid] = await eventually(pids);
    await follow(sources[1]).becomes("ready");
    sources[0].close();
    expect(await waiting).toBeInstanceOf(Error);
    await eventually(() => expect(() => process.kill(pid, 0)).toThrow());
  });
});

describe.concurrent("a server", () => {
  const otherAuthority = { "certificate-authority-data": Buffer.from(selfSigned("other").cert).toString("base64") };

  test.each([
    ["with a certificate from another authority", otherAuthority, /not from the kubeconfig's certificate-authority/],
    ["with a certificate for another name", { "tls-server-name": "other.test" }, /set tls-server-name/],
  ])("%s is sent nothing", async (_, cluster, detail) => {
    const server = await ScriptedServer.start();
    expect(await watchWith(await server.kubeconfig(undefined, cluster)).becomes("source-down")).toMatch(detail);
    expect(server.calls).toEqual([]);
  });

  test("is trusted regardless with insecure-skip-tls-verify", async () => {
    const server = await ScriptedServer.start();
    const cluster = { "certificate-authority-data": null, "insecure-skip-tls-verify": true };
    await watchWith(await server.kubeconfig(undefined, cluster)).becomes("ready");
    expect(server.watches.size).toBe(1);
  });

  test("behind a path prefix gets it on every request", async () => {
    const server = await ScriptedServer.start();
    await watchWith(await server.kubeconfig(undefined, { server: `${server.url}/k8s/clusters/c-1/` })).becomes("ready");
    expect(server.calls.map(({ path }) => path.split("/apis/")[0])).toEqual(Array(3).fill("/k8s/clusters/c-1"));
  });
});
