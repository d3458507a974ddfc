// Each kubeconfig goes to the real kubectl and to the bus, which both ask the real API server who they are.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdir, writeFile } from "node:fs/promises";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { type AddressInfo, connect } from "node:net";
import { delimiter, dirname, join } from "node:path";
import type { TLSSocket } from "node:tls";
import { afterEach, describe, expect, test, vi } from "vitest";
import { parse, stringify } from "yaml";
import { ContractBusError } from "../../api/errors.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { openSourcesWithClients } from "../../src/server/sources.ts";
import {
  captureLogs,
  closedAfter,
  findProgram,
  runProgram,
  sharedCluster,
  tempDirectory,
  tempFile,
} from "../support/index.ts";
import { certificate, type Issued, selfSigned } from "./certificates.ts";
import { frontOf } from "./front.ts";

const WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
const REVIEW = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" };
const REFUSED = "(refused)";
const base64 = (text: string) => Buffer.from(text).toString("base64");

const [kubectl, cluster] = await Promise.all([findProgram("kubectl"), sharedCluster()]);
const { url, ca, token } = cluster.access;

const root = certificate("root", { isAuthority: true });
const intermediate = certificate("intermediate", { issuer: root, isAuthority: true });
const leaf = certificate("front", { issuer: intermediate, hostName: "api.cluster.test" });
const chain = { cert: leaf.cert + intermediate.cert, key: leaf.key };
const stranger = selfSigned("stranger");

/** Before the API server as Rancher or Teleport is. It calls as whoever holds a client certificate, or gives a password. */
const gateway = await frontOf(cluster, {
  tls: { ...chain, ca: root.cert, requestCert: true, rejectUnauthorized: false },
  intercept(request, response) {
    const socket = request.socket as TLSSocket;
    const hasPassword = request.headers.authorization === `Basic ${base64("me:p@ss:é")}`;
    const user = socket.authorized ? socket.getPeerCertificate().subject.CN : hasPassword && "me";
    if (user) Object.assign(request.headers, { authorization: `Bearer ${token}`, "impersonate-user": user });
    const [, status, rest] = /^\/moved-(\d+)(.*)/.exec(request.url ?? "") ?? [];
    if (status) return response.writeHead(Number(status), { location: rest }).end();
    if (request.url?.startsWith("/loop")) return response.writeHead(307, { location: request.url }).end();
    request.url = request.url?.replace(/^\/k8s\/clusters\/c-1\//, "/");
    return false;
  },
});
/** As `kubectl proxy` is. */
const plain = await frontOf(cluster, {
  tls: null,
  intercept(request, response) {
    if (request.headers.authorization) return response.writeHead(400).end();
    request.headers.authorization = `Bearer ${token}`;
    return false;
  },
});
/** Where kubectl is sent when it falls back on a default address. */
const nowhere = await frontOf(cluster, { tls: null, intercept: (_, response) => response.writeHead(404).end() });

/** A forward proxy that leads to the gateway, whatever it is asked for. Resolves with its host and port. */
async function forwardProxy(tls?: Issued): Promise<string> {
  const proxy = closedAfter(tls ? createHttpsServer(tls) : createHttpServer());
  proxy.on("connect", (_, client) => {
    const upstream = connect(gateway.port, "127.0.0.1").on("error", () => client.destroy());
    client.on("error", () => upstream.destroy()).write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(upstream).pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}
const [httpProxy, httpsProxy] = [await forwardProxy(), await forwardProxy(chain)];

interface Case {
  readonly cluster?: object;
  readonly user?: object;
  /** Changes the kubeconfig's text. */
  readonly edit?: (text: string) => string | Buffer;
  /** Written beside the kubeconfig. In `env`, `$HERE` stands for that folder. */
  readonly files?: Record<string, string>;
  readonly env?: Record<string, string>;
}

const trusting = (pem: string | null) => ({ "certificate-authority-data": pem && base64(pem) });
const viaGateway = (more: object = {}) => ({ server: gateway.url, ...trusting(root.cert), ...more });
const viaPlain = (server = plain.url) => ({ server, ...trusting(null) });
const holding = ({ cert, key }: Issued) => ({
  "client-certificate-data": base64(cert),
  "client-key-data": base64(key),
});
const editing = (change: (config) => unknown) => (text: string) => {
  const config = parse(text);
  change(config);
  return stringify(config);
};

const client = certificate("holder", { issuer: root });
function clientWith(keys: ReturnType<typeof generateKeyPairSync>, type: "pkcs1" | "sec1" | "pkcs8"): Case {
  const { cert } = certificate("holder", { issuer: root, keys });
  return { cluster: viaGateway(), user: holding({ cert, key: `${keys.privateKey.export({ type, format: "pem" })}` }) };
}

const V1 = "client.authentication.k8s.io/v1";
/** A plugin that prints `status` if the shell's `condition` holds. */
function plugin(status: object, exec: object = {}, condition = "true"): Case {
  const { apiVersion = V1 } = exec as { apiVersion?: string };
  const credential = JSON.stringify({ apiVersion, kind: "ExecCredential", status });
  return {
    user: { exec: { apiVersion, command: "./bin/plugin", interactiveMode: "Never", ...exec } },
    files: { "bin/plugin": `#!/bin/sh\n${condition} && printf %s '${credential}'\n` },
  };
}
const printing = (output: string): Case => ({
  ...plugin({}),
  files: { "bin/plugin": `#!/bin/sh\nprintf %s '${output}'\n` },
});
const infoHas = (text: string) => `case "$KUBERNETES_EXEC_INFO" in *'${text}'*) ;; *) exit 1;; esac`;
const failingPlugin = { exec: { apiVersion: V1, command: "false", interactiveMode: "Never" } };

afterEach(() => vi.unstubAllEnvs());

/** The name by which the API server knows each of the two, and what the bus said. */
async function askBoth(given: Case) {
  const { user = { token }, edit = (text) => text, files = {} } = given;
  const text = stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": "c",
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster: { server: url, ...trusting(ca), ...given.cluster } }],
    users: [{ name: "u", user }],
  });
  const path = await tempFile("config", edit(text));
  const here = dirname(path);
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(here, name)), { recursive: true });
    await writeFile(join(here, name), content);
    await chmod(join(here, name), 0o700);
  }
  const cleared = Object.keys(process.env).filter((name) => /_proxy$|^SSL_CERT_|^KUBERNETES_/i.test(name));
  const env = {
    ...Object.fromEntries(cleared.map((name) => [name, undefined])),
    KUBECONFIG: path,
    ...Object.fromEntries(
      Object.entries(given.env ?? {}).map(([name, value]) => [name, value.replaceAll("$HERE", here)]),
    ),
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);

  // `create --raw` would drop a path from the server's address.
  const asked = runProgram(kubectl, ["auth", "whoami", "--output=jsonpath={.status.userInfo.username}"], {
    env: { ...env, HOME: await tempDirectory(), KUBERNETES_MASTER: nowhere.url },
  });
  const logs = captureLogs();
  let bus: string;
  let said: string;
  try {
    const [{ source, client }] = openSourcesWithClients({}, new Telemetry(logs.logger));
    closedAfter(source);
    const review = await client.request(WHO_AM_I, { method: "POST", body: REVIEW });
    [bus, said] = [review.status.userInfo.username, logs.text()];
  } catch (error) {
    if (!(error instanceof ContractBusError)) throw error;
    [bus, said] = [REFUSED, error.message];
  }
  expect(said).not.toContain(token);
  const { code, stdout, stderr } = await asked;
  return { names: { kubectl: code === 0 ? stdout : REFUSED, bus }, said, both: `kubectl: ${stderr}\nthe bus: ${said}` };
}

describe("kubectl and the bus both accept", () => {
  const damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
  const expiresIn2100 = `e30.${Buffer.from('{"exp":4102444800}').toString("base64url")}.e30`;
  const behindProxy = viaGateway({ server: "https://api.cluster.test" });

  test.each<[string, Case, string?]>([
    ["a token", {}],
    ["a trailing ---", { edit: (text) => `---\n${text}---\n# nothing\n` }],
    ["a second document", { edit: (text) => `${text}---\ncurrent-context: other\n` }],
    ["a repeated key", { edit: (text) => `current-context: other\n${text}` }],
    ["JSON with tabs", { edit: (text) => JSON.stringify(parse(text), null, "\t") }],
    ["UTF-16 with CRLF", { edit: (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le") }],
    [
      "null, nameless and unfinished entries that are not used",
      {
        edit: editing(({ users, clusters }) => [
          users.push(null, { name: "x", user: { exec: {} } }),
          clusters.push({}),
        ]),
      },
    ],
    [
      "an anchor with 200 aliases",
      {
        edit: editing(({ users }) =>
          users.push(...Array.from({ length: 200 }, (_, n) => ({ ...users[0], name: `u${n}` }))),
        ),
      },
    ],
    [
      "a KUBECONFIG whose second file has the user, with a path relative to that file",
      {
        edit: editing((config) => delete config.users),
        files: {
          "more/config": stringify({ users: [{ name: "u", user: { tokenFile: "token" } }] }),
          "more/token": `${token}\n`,
        },
        env: { KUBECONFIG: ["$HERE/missing", "$HERE/config", "", "$HERE/more/config"].join(delimiter) },
      },
    ],

    ["an intermediate as the authority", { cluster: viaGateway(trusting(intermediate.cert)) }],
    ["the server's own certificate as the authority", { cluster: viaGateway(trusting(leaf.cert)) }],
    [
      "a bundle with a comment and a damaged certificate",
      { cluster: viaGateway(trusting(`# é\n${damaged}${root.cert}`)) },
    ],
    [
      "an authority's relative path",
      { cluster: { ...trusting(null), "certificate-authority": "a/ca" }, files: { "a/ca": ca } },
    ],
    ["SSL_CERT_FILE", { cluster: trusting(null), files: { ca }, env: { SSL_CERT_FILE: "$HERE/ca" } }],
    [
      "SSL_CERT_DIR",
      {
        cluster: trusting(null),
        files: { "a/any.name": ca },
        env: { SSL_CERT_DIR: `$HERE/missing${delimiter}$HERE/a` },
      },
    ],
    ["insecure-skip-tls-verify: yes", { cluster: { ...trusting(null), "insecure-skip-tls-verify": "yes" } }],
    ["tls-server-name", { cluster: { "tls-server-name": "kubernetes.default" } }],
    ["a tls-server-name that ends in a dot", { cluster: { "tls-server-name": "kubernetes.default." } }],
    ["an IP address as tls-server-name", { cluster: { "tls-server-name": "10.0.0.1" } }],

    ["a server with a path", { cluster: viaGateway({ server: `${gateway.url}/k8s/clusters/c-1/` }) }],
    ["a 307", { cluster: viaGateway({ server: `${gateway.url}/moved-307` }) }],
    ["a 308 and then a 307", { cluster: viaGateway({ server: `${gateway.url}/moved-308/moved-307` }) }],
    ["a plain server with no scheme", { cluster: viaPlain(`127.0.0.1:${plain.port}`), user: {} }],
    [
      "a plain server and a user that is missing",
      { cluster: viaPlain(), edit: editing((config) => delete config.users) },
    ],
    ["a plain server, which is sent no token", { cluster: viaPlain() }],
    ["a plain server, for which no plugin runs", { cluster: viaPlain(), user: failingPlugin }],
    ["a plain server and impersonation", { cluster: viaPlain(), user: { as: "other" } }, "other"],
    ["proxy-url", { cluster: { ...behindProxy, "proxy-url": `http://${httpProxy}` } }],
    [
      "an HTTPS proxy from the cluster's authority",
      { cluster: { ...behindProxy, "proxy-url": `https://${httpsProxy}` } },
    ],
    ["https_proxy with no scheme", { cluster: behindProxy, env: { https_proxy: httpProxy, NO_PROXY: "other.test" } }],
    ["HTTPS_PROXY, which is not for loopback", { env: { HTTPS_PROXY: nowhere.url } }],

    ["a token beside a missing tokenFile", { user: { token, tokenFile: "missing" } }],
    ["a token beside an empty tokenFile", { user: { token, tokenFile: "token" }, files: { token: "\n" } }],
    ["a tokenFile beside an old token", { user: { token: "old", tokenFile: "token" }, files: { token } }],
    ["a token beside a key with no certificate", { user: { token, "client-key": "missing" } }],
    ["a password", { cluster: viaGateway(), user: { username: "me", password: "p@ss:é" } }, "me"],
    [
      "impersonation that is not ASCII",
      { user: { token, as: "zoë-李", "as-uid": "1", "as-groups": ["é"], "as-user-extra": { "a/b": ["c"] } } },
      "zoë-李",
    ],
    [
      "a stored OIDC token, beside a client certificate",
      {
        cluster: viaGateway(),
        user: {
          ...holding(client),
          "auth-provider": {
            name: "oidc",
            config: { "idp-issuer-url": nowhere.url, "client-id": "a", "id-token": expiresIn2100 },
          },
        },
      },
      "holder",
    ],
    ["an RSA key in PKCS #1", clientWith(generateKeyPairSync("rsa", { modulusLength: 2048 }), "pkcs1"), "holder"],
    ["an EC key in SEC 1", clientWith(generateKeyPairSync("ec", { namedCurve: "P-384" }), "sec1"), "holder"],
    ["an Ed25519 key in PKCS #8", clientWith(generateKeyPairSync("ed25519"), "pkcs8"), "holder"],
    [
      "a key and a chain in one file",
      {
        cluster: viaGateway(),
        user: { "client-certificate": "pem", "client-key": "pem" },
        files: { pem: chain.key + chain.cert },
      },
      "front",
    ],

    [
      "a client certificate beside exec",
      { cluster: viaGateway(), user: { ...holding(client), ...failingPlugin } },
      "holder",
    ],
    [
      "a password beside exec",
      { cluster: viaGateway(), user: { username: "me", password: "p@ss:é", ...failingPlugin } },
      "me",
    ],
    ["a plugin that prints YAML", printing(stringify({ apiVersion: V1, kind: "ExecCredential", status: { token } }))],
    [
      "a plugin that prints a BOM",
      printing(`\uFEFF${JSON.stringify({ apiVersion: V1, kind: "ExecCredential", status: { token } })}`),
    ],
    ["a token beside exec", { user: { token, ...failingPlugin } }],
    ["a plugin of v1beta1", plugin({ token }, { apiVersion: `${V1}beta1`, interactiveMode: null }, infoHas("v1beta1"))],
    [
      "a plugin that would use a terminal",
      plugin({ token }, { interactiveMode: "IfAvailable" }, infoHas('"interactive":false')),
    ],
    [
      "a plugin's null argument and variable",
      plugin({ token }, { args: [null], env: [{ name: "A", value: null }] }, "[ $# = 1 ]"),
    ],
    ["a plugin's token that is past its expiry", plugin({ token, expirationTimestamp: "2020-01-01T00:00:00Z" })],
    [
      "a plugin that is given another PATH than the one that it is on",
      {
        ...plugin({ token }, { command: "plugin", env: [{ name: "PATH", value: "/none" }] }, '[ "$PATH" = /none ]'),
        env: { PATH: `$HERE/bin${delimiter}${process.env.PATH}` },
      },
    ],
    [
      "a plugin that needs the cluster",
      {
        ...plugin(
          { token },
          { provideClusterInfo: true },
          `${infoHas('"config":{"a":1}')}; ${infoHas('"disable-compression":true')}`,
        ),
        cluster: {
          "disable-compression": true,
          extensions: [{ name: "client.authentication.k8s.io/exec", extension: { a: 1 } }],
        },
      },
    ],
    [
      "a plugin's client certificate",
      { ...plugin({ clientCertificateData: client.cert, clientKeyData: client.key }), cluster: viaGateway() },
      "holder",
    ],
  ])("%s", async (_, given, name = "admin") => {
    const { names, both } = await askBoth(given);
    expect(names, both).toEqual({ kubectl: name, bus: name });
  });
});

describe("kubectl and the bus both refuse", () => {
  test.each<[string, Case, RegExp]>([
    ["another authority", { cluster: trusting(stranger.cert) }, /not from the kubeconfig's certificate-authority/],
    ["no authority", { cluster: trusting(null) }, /no authority that this machine trusts; .* SSL_CERT_FILE/],
    [
      "another authority, whatever SSL_CERT_FILE holds",
      { cluster: trusting(stranger.cert), files: { ca }, env: { SSL_CERT_FILE: "$HERE/ca" } },
      /not from the kubeconfig's certificate-authority/,
    ],
    [
      "another intermediate of the same root",
      { cluster: viaGateway(trusting(certificate("sibling", { issuer: root, isAuthority: true }).cert)) },
      /not from the kubeconfig's certificate-authority/,
    ],
    ["a key as the authority", { cluster: trusting(root.key) }, /holds no readable certificate/],
    ["another tls-server-name", { cluster: { "tls-server-name": "other.test" } }, /for another name/],
    ["another IP address as tls-server-name", { cluster: { "tls-server-name": "10.0.0.2" } }, /for another name/],
    [
      "http:// for a server that speaks TLS",
      { cluster: viaPlain(url.replace("https", "http")) },
      /HTTP request to an HTTPS server/,
    ],
    ["endless redirects", { cluster: viaGateway({ server: `${gateway.url}/loop` }) }, /again and again/],
    ["a 302 for a write", { cluster: viaGateway({ server: `${gateway.url}/moved-302` }) }, /turn a write into a read/],
    ["a wrong token", { user: { token: "wrong" } }, /does not accept the credentials; renew them/],
    ["no credentials", { user: {} }, /no credentials reached the server/],
    ["a missing tokenFile", { user: { tokenFile: "missing" } }, /token file .* does not exist/],
    [
      "a certificate with another's key",
      { user: holding({ ...client, key: stranger.key }) },
      /matching, unencrypted pair/,
    ],
    ["a removed auth-provider", { user: { "auth-provider": { name: "azure" } } }, /exec plugin instead/],
    [
      "a plugin that gives its cause before its last line",
      plugin({ token }, {}, "printf 'SSO has expired\\n\\nsee --help\\n' >&2 && false"),
      /SSO has expired see --help/,
    ],
    ["a failing plugin", { user: failingPlugin }, /"false" failed/],
    ["a plugin's certificate with no key", plugin({ clientCertificateData: client.cert }), /printed no ExecCredential/],
    [
      "a current-context that is missing",
      { edit: editing((config) => (config["current-context"] = "d")) },
      /no context "d"/,
    ],
  ])("%s", async (_, given, message) => {
    const { names, said, both } = await askBoth(given);
    expect(names, both).toEqual({ kubectl: REFUSED, bus: REFUSED });
    expect(said).toMatch(message);
  });
});

describe("kubectl refuses what has always worked for the bus, which warns of it:", () => {
  test.each<[string, Case, RegExp]>([
    ["two users of one name", { edit: editing(({ users }) => users.push({ name: "u" })) }, /two users named/],
    [
      "an authority beside insecure-skip-tls-verify",
      { cluster: { "insecure-skip-tls-verify": true } },
      /no effect beside insecure/,
    ],
    [
      "an authority's file beside its data",
      { cluster: { "certificate-authority": "ca" }, files: { ca } },
      /no effect beside cert/,
    ],
    [
      "a password beside a token",
      { user: { token, username: "me", password: "x" } },
      /username has no effect beside token/,
    ],
  ])("%s", async (_, given, warning) => {
    const { names, said, both } = await askBoth(given);
    expect(names, both).toEqual({ kubectl: REFUSED, bus: "admin" });
    expect(said).toMatch(warning);
  });
});
