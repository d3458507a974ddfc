import { writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { gzipSync } from "node:zlib";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { UsageError } from "../../api/errors.ts";
import { Credentials } from "../../internal/kube/auth/credentials.ts";
import { podTarget } from "../../internal/kube/auth/default-access.ts";
import { ApiClient } from "../../internal/kube/http/api-client.ts";
import { Transport } from "../../internal/kube/http/transport.ts";
import type { BusOptions } from "../../src/settings/options.ts";
import { builtPackage, closedAfter, kubeconfigFile, runProgram, tempDirectory, tempFile } from "../support/index.ts";
import { follow, open } from "./follow.ts";
import { answer, ScriptedServer, selfSigned } from "./scripted-server.ts";

const server = await ScriptedServer.start();
const access = { url: server.url, ca: server.certificate.cert, token: "secret" };
const kubeconfig = await kubeconfigFile({ eu: access, us: access, "admin@asia": access });
const namesOf = (options: BusOptions) => open(options).sources.map(({ name }) => name);
const base64 = (text: string) => Buffer.from(text).toString("base64");

function refusalOf(options: BusOptions): string {
  try {
    open(options);
  } catch (error) {
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).not.toMatch(/secret|\p{Cc}/u);
    return error.message;
  }
  throw new Error("the options were accepted");
}

function enterPod(): void {
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1");
  vi.stubEnv("KUBERNETES_SERVICE_PORT", `${server.port}`);
}

beforeEach(async () => {
  vi.stubEnv("HOME", await tempDirectory());
  vi.stubEnv("KUBECONFIG", undefined);
  vi.stubEnv("KUBERNETES_SERVICE_HOST", undefined);
});
afterEach(() => vi.unstubAllEnvs());

describe("sources", () => {
  test.each<[BusOptions, string[]]>([
    [{ kubeconfig }, ["eu"]],
    [{ kubeconfig, clusterName: "main" }, ["main"]],
    [{ kubeconfig, contexts: ["us", "eu=eu-1"] }, ["us", "eu-1"]],
    [{ kubeconfig, allContexts: true, contexts: ["admin@asia=asia"] }, ["asia", "eu", "us"]],
    [{ kubeconfig, kcpExport: "contracts", contexts: ["eu", "us=second"] }, ["contracts", "second"]],
    [{ sources: [{ kubeconfig, context: "us" }] }, ["us"]],
    [{ kubeconfig, sources: [{ kubeconfig, alias: "again" }] }, ["eu", "again"]],
  ])("are named after their contexts or aliases (%#)", (options, names) => {
    expect(namesOf(options)).toEqual(names);
  });

  test.each<[BusOptions, RegExp]>([
    [{ contexts: ["eu", "us=eu"] }, /Two sources are named "eu". Give one an alias/],
    [{ contexts: ["eu", "us=eu/a"] }, /"eu" and "eu\/a" could claim the same workspace/],
    [{ contexts: ["eu=root"], sources: [{ kubeconfig, kcpExport: "a" }] }, /"root" and "a" could claim/],
    [{ kcpExport: "a", sources: [{ kubeconfig, kcpExport: "b" }] }, /"a" and "b" could claim the same workspace/],
    [{ contexts: ["ue"] }, /no context "ue". Choose with --context: "eu", "us", "admin@asia"/],
    [{ contexts: ["eu="] }, /"" cannot name a source/],
    [{ contexts: ["eu=eu-*"] }, /cannot name a source/],
    [{ clusterName: "a\nb" }, /cannot name a source/],
    [{ clusterName: "x", allContexts: true }, /names a single Kubernetes cluster/],
    [{ namespaces: ["Team A"] }, /"Team A" cannot be a namespace/],
    [{ namespaces: ["a"], kcpExport: "contracts" }, /Limit it with --workspaces/],
    [{ kubeconfig: join(kubeconfig, "..", "missing") }, /missing": it does not exist/],
    [{ kubeconfig: join(kubeconfig, "..") }, /it is a directory/],
    [{ kubeconfig: server.kubeconfigText() }, /Give the path of the kubeconfig, not its content/],
  ])("are refused for %j", (options, message) => {
    expect(refusalOf({ kubeconfig, ...options })).toMatch(message);
  });

  test("come from the files of KUBECONFIG, where the first to set a name wins and a missing one is skipped", async () => {
    const first = await kubeconfigFile({ us: access, lab: access });
    vi.stubEnv("KUBECONFIG", [`${first}.missing`, first, kubeconfig].join(delimiter));
    expect(namesOf({})).toEqual(["us"]);
    expect(namesOf({ allContexts: true })).toEqual(["us", "lab", "eu", "admin@asia"]);
  });

  test("are never guessed where there is no kubeconfig", () => {
    expect(refusalOf({})).toMatch(/There is no kubeconfig at .* Give --kubeconfig/);
  });

  test("that no glob can reach are warned of", () => {
    const { logs } = open({ kubeconfig, contexts: ["eu", "us"], workspaces: ["eu/*", "team-a"] });
    expect(logs.matching(/matches nothing/).map(({ source }) => source)).toEqual(["us"]);
  });

  test("leave out a workspace for which the predicate throws", () => {
    const { source, logs } = open({ kubeconfig, workspaces: (workspace) => JSON.parse(workspace) });
    const { state } = follow(source);
    expect([state("eu/a"), state("eu/a")]).toEqual(["not-served", "not-served"]);
    expect(logs.matching(/predicate threw/)).toHaveLength(1);
  });
});

describe("in a pod", () => {
  test("the cluster must be given a name", () => {
    enterPod();
    expect(refusalOf({})).toMatch(/--cluster-name/);
  });

  test("a KUBECONFIG that is missing or empty gives way to the service account, as for kubectl", async () => {
    enterPod();
    for (const path of [`${kubeconfig}.missing`, await tempFile("config", "")]) {
      vi.stubEnv("KUBECONFIG", path);
      expect(refusalOf({})).toMatch(/In a pod the cluster has no name/);
    }
  });

  test("the service account's token and authority are used", async () => {
    enterPod();
    const directory = await tempDirectory();
    expect(() => podTarget(directory)).toThrow(/automountServiceAccountToken/);
    await writeFile(join(directory, "token"), "of-the-pod");
    await writeFile(join(directory, "ca.crt"), server.certificate.cert);
    server.next("get", (call) => answer(call, 200, { as: call.headers.authorization }));
    const client = closedAfter(new ApiClient(new Transport(new Credentials(() => podTarget(directory)))));
    expect(await client.request("/version")).toEqual({ as: "Bearer of-the-pod" });
  });
});

describe("a kubeconfig", () => {
  const text = server.kubeconfigText();
  const { cert, key } = selfSigned("client");
  const withKey = (other: string) => ({ "client-certificate-data": base64(cert), "client-key-data": base64(other) });

  test.each<[string, string | Buffer]>([
    ["with a byte order mark and CRLF", `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["in UTF-16", Buffer.from(`\ufeff${text}`, "utf16le")],
    ["in UTF-16BE", Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
    ["in UTF-16 with no byte order mark", Buffer.from(text, "utf16le")],
    ["with Latin-1 in a comment", Buffer.from(`# café\n${text}`, "latin1")],
    ["as JSON", JSON.stringify(parse(text), null, "\t")],
    ["with nulls and unknown keys", `${text}current-context: null\npreferences: {}\n`],
    ["with no scheme on its server", text.replace("https://", "")],
    ["with a client certificate", server.kubeconfigText(withKey(key))],
  ])("%s works", async (_, content) => {
    const { source } = open({ kubeconfig: await tempFile("config", content) });
    expect(await source.identify(new AbortController().signal)).toMatch(/^ca:[0-9a-f]{16}$/);
  });

  test("that is compressed is refused by name, and not unpacked", async () => {
    const file = await tempFile("config", gzipSync(text));
    expect(() => open({ kubeconfig: file })).toThrow(/config" is not a valid kubeconfig: at line 1, .* not UTF-8/);
  });

  test("from a pipe is read once", async () => {
    const program = `
      import { openSources } from ${JSON.stringify(join(await builtPackage(), "src/server/sources.js"))};
      import { Telemetry } from ${JSON.stringify(join(await builtPackage(), "internal/runtime/telemetry.js"))};
      console.log(openSources({ kubeconfig: "/dev/stdin" }, new Telemetry())[0].name);`;
    const script = 'cat "$1" | "$2" --input-type=module --eval "$3"';
    const { stdout, stderr } = await runProgram("sh", ["-c", script, "sh", kubeconfig, process.execPath, program]);
    expect(stdout + stderr).toBe("eu\n");
  });

  test.each<[string, string, RegExp]>([
    ["has a second document", `${text}---\n${text}`, /only the first YAML document/],
    ["misspells a key", server.kubeconfigText({ tokenfile: "a" }), /user has the unknown key "tokenfile"/],
    ["runs a key into its value", text.replace("token: secret", "{token:secret}"), /user has an unknown key/],
    [
      "has a token beside exec",
      server.kubeconfigText({ token: "secret", exec: { command: "a" } }),
      /exec has no effect/,
    ],
  ])("that %s is warned of, with no secret", async (_, content, warning) => {
    const { logs } = open({ kubeconfig: await tempFile("config", content) });
    expect(logs.lines).toMatchObject([{ level: "warn", msg: expect.stringMatching(warning) }]);
    expect(logs.text()).not.toContain("secret");
  });

  test.each<[string, string | Buffer, RegExp]>([
    ["is empty", "", /has no contexts/],
    ["has Latin-1 in a value", Buffer.from(`# é\nx: secreté\n${text}`, "latin1"), /at line 2, .* is not UTF-8/],
    ["is not YAML", text.replace("token: secret", 'token: "secret'), /not a valid kubeconfig: .* at line \d+/],
    ["is something else", "- secret", /not a valid kubeconfig/],
    ["has a wrong type", server.kubeconfigText({ exec: { args: "secret" } }), /users.0.user.exec.args/],
    ["has an exec with no command", server.kubeconfigText({ exec: { args: ["secret"] } }), /exec has no command/],
    ["lacks its user", text.replace("user: u", "user: v"), /lacks the user "v" of context "c"/],
    ["lacks its cluster", text.replace("cluster: c", "cluster: d"), /lacks the cluster "d"/],
    ["has no usable server", text.replace("https://", "ftp://me:secret@"), /no usable server/],
    ["is redacted", server.kubeconfigText({}, { "certificate-authority-data": "DATA+OMITTED" }), /config view --raw/],
    ["names a missing file", server.kubeconfigText({ tokenFile: "gone" }), /the token file .* does not exist/],
    ["has a broken token", server.kubeconfigText({ token: "secret\nrest" }), /on one line/],
    ["has half a key pair", server.kubeconfigText({ "client-certificate-data": base64(cert) }), /go together/],
    ["has the wrong key", server.kubeconfigText(withKey(selfSigned("other").key)), /matching, unencrypted pair/],
    ["has a removed provider", server.kubeconfigText({ "auth-provider": { name: "gcp" } }), /exec plugin/],
    ["has an unknown proxy", server.kubeconfigText({}, { "proxy-url": "ftp://me:secret@x" }), /socks5/],
  ])("that %s is refused, with no secret", async (_, content, message) => {
    expect(refusalOf({ kubeconfig: await tempFile("config", content) })).toMatch(message);
  });
});
