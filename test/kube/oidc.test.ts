import { chmod, lstat, readFile, rm, stat, symlink, writeFile } from "node:fs/promises";
import { KubeConfig } from "@kubernetes/client-node";
import { describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { saveTokensInFile } from "../../internal/kube/auth/oidc.ts";
import { refreshAtIssuer } from "../../internal/kube/auth/oidc-issuer.ts";
import { eventually, privateCluster, tempFile } from "../support/index.ts";
import { follow, open } from "./follow.ts";
import { OidcIssuer } from "./oidc-issuer.ts";
import { answer, ScriptedServer } from "./scripted-server.ts";

/** An issuer, and a server that takes only the id-tokens which that issuer has granted. */
async function start() {
  const [issuer, server] = await Promise.all([OidcIssuer.start(), ScriptedServer.start()]);
  server.script = (call) =>
    !issuer.idTokens.includes(call.headers.authorization?.replace("Bearer ", "")) && answer(call, 401);
  return { issuer, server };
}

describe.concurrent("an OIDC user", () => {
  test("gets a fresh id-token that a real API server accepts", async () => {
    const issuer = await OidcIssuer.start();
    const flags = [
      `--oidc-issuer-url=${issuer.url}`,
      `--oidc-ca-file=${await tempFile("issuer.crt", issuer.certificate.cert)}`,
      ...["--oidc-client-id=bus", "--oidc-groups-claim=groups", "--oidc-signing-algs=ES256"],
    ];
    const file = parse(await readFile((await privateCluster({ flags })).kubeconfig, "utf8"));
    file.users[0].user = issuer.user();
    await follow(open({ kubeconfig: await tempFile("kubeconfig", stringify(file)) }).source).becomes("ready");
    expect(issuer.grants).toEqual([
      { grant_type: "refresh_token", refresh_token: "secret-refresh-0", basic: "bus:secret-of%3Aclient" },
    ]);
  });

  test("whose id-token is still valid does not call the issuer", async () => {
    const { issuer, server } = await start();
    issuer.idTokens.push(issuer.idToken(3600));
    const kubeconfig = await server.kubeconfig(issuer.user({ "id-token": issuer.idTokens[0] }));
    await follow(open({ kubeconfig }).source).becomes("ready");
    expect(issuer.grants).toEqual([]);
  });

  test("is refreshed once for all its sources, and only the two tokens change in the file", async () => {
    const { issuer, server } = await start();
    const user = issuer.user();
    const before = `# zoë's clusters\n${server.kubeconfigText(user)}`;
    const kubeconfig = await tempFile("kubeconfig", before);
    const { sources } = open({ sources: ["a", "b", "c"].map((alias) => ({ kubeconfig, alias })) });
    await Promise.all(sources.map((source) => follow(source).becomes("ready")));
    expect(issuer.grants).toHaveLength(1);
    expect(await readFile(kubeconfig, "utf8")).toBe(
      before
        .replace(user["auth-provider"].config["id-token"], `"${issuer.idTokens[0]}"`)
        .replace("secret-refresh-0", '"secret-refresh-1"'),
    );
  });

  test.each([
    ["rotates refresh tokens", true, false],
    ["rotates them while the file is locked", true, true],
    ["keeps the refresh token", false, false],
  ])("is refreshed before each expiry if the issuer %s", async (_, rotates, isLocked) => {
    const { issuer, server } = await start();
    Object.assign(issuer, { rotates, lifetimeSeconds: 11 });
    const before = server.kubeconfigText(issuer.user({ "id-token": undefined }));
    const kubeconfig = await tempFile("kubeconfig", before);
    if (isLocked) await writeFile(`${kubeconfig}.lock`, "");
    const { source, logs } = open({ kubeconfig, watchTimeoutMs: 1000 });
    const { states } = follow(source);
    await eventually(() => issuer.idTokens.length >= 3);
    expect(issuer.grants).toHaveLength(issuer.idTokens.length);
    expect(states).toEqual(["ready"]);
    expect((await readFile(kubeconfig, "utf8")) === before).toBe(isLocked || !rotates);
    expect(logs.text().includes("the new one cannot be saved (EEXIST)")).toBe(isLocked);
    expect(logs.text()).not.toContain("secret-");
  });

  test("is refreshed once though two files hold the login, and both get the new tokens", async () => {
    const { issuer, server } = await start();
    const text = server.kubeconfigText(issuer.user());
    const files = [await tempFile("one", text), await tempFile("other", text)];
    const { sources } = open({ sources: files.map((kubeconfig, index) => ({ kubeconfig, alias: `c${index}` })) });
    await Promise.all(sources.map((source) => follow(source).becomes("ready")));
    expect(issuer.grants).toHaveLength(1);
    for (const file of files) expect(await readFile(file, "utf8")).toContain("secret-refresh-1");
  });

  test("has the new tokens saved once a lock on the file has gone", async () => {
    const { issuer, server } = await start();
    const kubeconfig = await server.kubeconfig(issuer.user());
    await writeFile(`${kubeconfig}.lock`, "");
    await follow(open({ kubeconfig, watchTimeoutMs: 1000 }).source).becomes("ready");
    await rm(`${kubeconfig}.lock`);
    await eventually(async () => (await readFile(kubeconfig, "utf8")).includes("secret-refresh-1"));
    expect(issuer.grants).toHaveLength(1);
  });

  test.each([
    ["has no secret", { "client-secret": undefined }, undefined, {}],
    ["must post its secret", {}, ["client_secret_post"], { client_secret: "secret-of:client" }],
  ])("names its client in the form if the client %s", async (_, config, authMethods, sent) => {
    const { issuer, server } = await start();
    issuer.authMethods = authMethods;
    await follow(open({ kubeconfig: await server.kubeconfig(issuer.user(config)) }).source).becomes("ready");
    expect(issuer.grants).toEqual([
      { grant_type: "refresh_token", refresh_token: "secret-refresh-0", client_id: "bus", ...sent },
    ]);
  });

  test("of a KubeConfig object has the rotated tokens stored in that object", async () => {
    const { issuer, server } = await start();
    const kubeconfig = new KubeConfig();
    kubeconfig.loadFromString(server.kubeconfigText(issuer.user()));
    await follow(open({ kubeconfig }).source).becomes("ready");
    expect(kubeconfig.getUser("u").authProvider.config).toMatchObject({
      "id-token": issuer.idTokens[0],
      "refresh-token": "secret-refresh-1",
    });
  });

  test("whose refresh token is spent is told to log in, and the new login is picked up", async () => {
    const { issuer, server } = await start();
    const kubeconfig = await server.kubeconfig(issuer.user({ "refresh-token": "secret-spent" }));
    const { source, logs } = open({ kubeconfig });
    const { becomes } = follow(source);
    expect(await becomes("forbidden")).toMatch(/the OIDC issuer https:\S+ answered invalid_grant. Log in again/);
    await writeFile(kubeconfig, server.kubeconfigText(issuer.user()));
    await becomes("ready");
    expect(logs.text()).not.toContain("secret-");
  });

  test.each<[RegExp, (issuer: OidcIssuer) => object, OidcIssuer["script"]?]>([
    [/SELF_SIGNED.*idp-certificate-authority/, () => ({ "idp-certificate-authority-data": undefined })],
    [/answered 404, and named no https token endpoint/, ({ url }) => ({ "idp-issuer-url": `${url}/other` })],
    [/Give idp-issuer-url an https/, ({ url }) => ({ "idp-issuer-url": url.replace("https", "http") })],
    [/invalid_client. Check client-id/, () => ({}), (reply) => reply.writeHead(401).end('{"error":"invalid_client"}')],
    [/answered 502/, () => ({}), (reply) => reply.writeHead(502).end('{"error":"secret-refresh-0"}')],
    [/gave no id_token/, () => ({}), (reply) => reply.end('{"access_token":"secret-access"}')],
    [/its reply is too large/, () => ({}), (reply) => reply.end(" ".repeat(2_000_000))],
  ])("is told %s, with no secret", async (detail, config, script) => {
    const { issuer, server } = await start();
    issuer.script = script;
    const { source, logs } = open({ kubeconfig: await server.kubeconfig(issuer.user(config(issuer))) });
    expect(await follow(source).becomes("forbidden")).toMatch(detail);
    expect(logs.text()).not.toContain("secret-");
  });

  test("is told when the issuer hangs, and the refresh gives up", async () => {
    const { issuer, server } = await start();
    issuer.script = () => {};
    const user = issuer.user();
    const { becomes } = follow(open({ kubeconfig: await server.kubeconfig(user) }).source);
    await Promise.all([
      expect(becomes("source-down")).resolves.toBe("the OIDC issuer has not answered yet"),
      expect(refreshAtIssuer(user["auth-provider"].config, new AbortController().signal)).rejects.toThrow(
        "did not answer within 10 s",
      ),
    ]);
  });
});

test.each([
  '{"config": {"id-token": "old", "refresh-token": "spent", "other": 1}}',
  "config:\r\n  id-token:\r\n  refresh-token: 'spent' # mine\r\n  other: 1\r\n",
  "config:\n  id-token: # none yet\n  refresh-token: spent\n  other: 1\n",
  "\ufeffconfig:\n  refresh-token: >-\n    spent\n  id-token: old\n  other: 1\n",
])("rotated tokens are saved in %j", async (content) => {
  const path = await tempFile("kubeconfig", content);
  const tokens = { "id-token": "a.b.c", "refresh-token": 'new: "#1"' };
  saveTokensInFile(path, "spent", tokens);
  expect(parse(await readFile(path, "utf8"))).toEqual({ config: { ...tokens, other: 1 } });
});

test("a save replaces the file behind a link whole, and keeps its mode", async () => {
  const path = await tempFile("kubeconfig", "refresh-token: spent\n");
  await chmod(path, 0o640);
  await symlink(path, `${path}-link`);
  const before = await stat(path);
  saveTokensInFile(`${path}-link`, "spent", { "refresh-token": "new" });
  const after = await stat(path);
  expect(await readFile(path, "utf8")).toBe('refresh-token: "new"\n');
  expect((await lstat(`${path}-link`)).isSymbolicLink()).toBe(true);
  expect(after.mode).toBe(before.mode);
  expect(after.ino).not.toBe(before.ino);
});
