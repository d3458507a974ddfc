import type { IncomingMessage, ServerResponse } from "node:http";
import { describe, expect, test } from "vitest";
import { CONTRACT_API_VERSION } from "../../api/resources.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { examineCluster } from "../../src/doctor/cluster.ts";
import { examine } from "../../src/doctor/examine.ts";
import { Findings } from "../../src/doctor/findings.ts";
import { createBus } from "../../src/index.ts";
import { openSourcesWithClients } from "../../src/server/sources.ts";
import {
  captureLogs,
  closedAfter,
  eventually,
  kubeconfigFile,
  privateNats,
  serviceAccount,
  sharedCluster,
  uniqueName,
} from "../support/index.ts";
import { follow, open } from "./follow.ts";
import { type FrontOptions, frontOf } from "./front.ts";

const [cluster, nats] = await Promise.all([sharedCluster(), privateNats()]);
const unprivileged = await serviceAccount(cluster, []);

const LIST = /\/contractevents\?limit/;
const WATCH = /\/contractevents\?.*watch=true/;
const DISCOVERY = new RegExp(`/${CONTRACT_API_VERSION}$`);
const ANY = /^/;
const HTML = { "content-type": "text/html; charset=utf-8" };

function answering(path: RegExp, code: number, body: unknown, headers = {}): FrontOptions["intercept"] {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return ({ url = "" }: IncomingMessage, response: ServerResponse) =>
    path.test(url) && response.writeHead(code, headers).end(text);
}

const status = (code: number, message: string) => ({ kind: "Status", metadata: {}, status: "Failure", code, message });

async function optionsBehind(intercept: FrontOptions["intercept"]) {
  const { access } = await frontOf(cluster, { intercept });
  return { kubeconfig: await kubeconfigFile({ c: access }), namespaces: ["kube-public"] };
}

const doctor = (options: object) => examine({ ...options, nats: { servers: nats.url, bus: uniqueName("b") } });

describe.concurrent("readiness, the log and doctor name the cause and a remedy of", () => {
  test.each<[string, FrontOptions["intercept"], string, RegExp]>([
    [
      "a 429",
      answering(LIST, 429, "Too many requests, please try again later.\n", { "retry-after": "30" }),
      "source-down",
      /429 Too Many Requests.*FlowSchema/,
    ],
    [
      "a 429 for the watch alone",
      answering(WATCH, 429, status(429, "too many watches"), { "retry-after": "30" }),
      "source-down",
      /429 Too Many Requests \(too many watches\)/,
    ],
    ["a 413", answering(LIST, 413, "<title>413 Too Large</title>", HTML), "source-down", /413 .*raise the limit/],
    ["a 431", answering(ANY, 431, ""), "source-down", /431 .*shorter token/],
    [
      "a 502",
      answering(ANY, 502, "no healthy upstream"),
      "source-down",
      /502 Bad Gateway \(no healthy upstream\); check/,
    ],
    [
      "a failing conversion webhook",
      answering(LIST, 500, status(500, "conversion webhook for ContractEvent failed: no endpoints")),
      "source-down",
      /no endpoints\); mend the CRD's conversion webhook/,
    ],
    [
      "a firewall's 403, which quotes the token",
      (request, response) => response.writeHead(403).end(`blocked: ${request.headers.authorization}`),
      "forbidden",
      /403 Forbidden \(blocked: Bearer …\); check .* firewall/,
    ],
    [
      "impersonation that is not granted",
      ({ headers }) =>
        !Object.assign(headers, { authorization: `Bearer ${unprivileged.access.token}`, "impersonate-user": "a" }),
      "forbidden",
      /cannot impersonate .*; grant the kubeconfig's user the verb impersonate/,
    ],
    [
      "a proxy that drops the credentials",
      ({ headers }) => !delete headers.authorization,
      "forbidden",
      /system:anonymous.*no credentials reached the server/,
    ],
    [
      "a sign-in page with the status 200",
      answering(ANY, 200, "<html><title>Sign in</title></html>", HTML),
      "source-down",
      /a web page \(Sign in\).*wants a sign-in/,
    ],
    ["a web page for the watch alone", answering(WATCH, 200, "<p>Hello</p>", HTML), "source-down", /a web page/],
    ["a failure with the status 200", answering(LIST, 200, status(500, "etcd is away")), "source-down", /etcd is away/],
    [
      "a list that is cut short",
      answering(LIST, 200, '{"metadata":{"resourceVersion":"1"},"items":['),
      "source-down",
      /cut short.*limits on time and size/,
    ],
    ["a list with no items", answering(LIST, 200, { metadata: {} }), "source-down", /malformed: items.*any proxy/],
    [
      "a list that has more items but no way to them",
      answering(LIST, 200, { metadata: { resourceVersion: "1", remainingItemCount: 7 }, items: [] }),
      "source-down",
      /does not lead on to the rest/,
    ],
    ["a 404 for the list alone", answering(LIST, 404, ""), "source-down", /is installed, but its list is answered 404/],
    [
      "a 404 for everything",
      answering(ANY, 404, "default backend - 404"),
      "source-down",
      /check the (server's )?address/,
    ],
    ["a 404 for the group alone", answering(DISCOVERY, 404, ""), "source-down", /lists \/apis\/.* but no kind in it/],
    [
      "discovery that is empty",
      answering(DISCOVERY, 200, { kind: "APIResourceList" }),
      "source-down",
      /lists \/apis\/.* but no kind in it/,
    ],
  ])("%s", async (_, intercept, state, cause) => {
    const options = await optionsBehind(intercept);
    const logs = captureLogs();
    const bus = closedAfter(createBus({ ...options, logger: logs.logger }));
    bus.start().catch(() => {});
    await eventually(async () =>
      expect(bus.readiness().sources[0].topics.find(({ topic }) => topic === "events")).toMatchObject({
        state,
        detail: expect.stringMatching(cause),
      }),
    );
    await bus.close();
    expect(logs.lines).toContainEqual(expect.objectContaining({ cause: expect.stringMatching(cause) }));
    const findings = await doctor(options);
    expect(findings).toContainEqual(
      expect.objectContaining({ result: "failed", detail: expect.stringMatching(cause) }),
    );
    expect(logs.text() + JSON.stringify(findings)).not.toContain(cluster.access.token);
  });
});

describe.concurrent("doctor passes", () => {
  const troubles = async (intercept: FrontOptions["intercept"]) =>
    (await doctor(await optionsBehind(intercept))).filter(({ area, result }) => area === "source c" && result !== "ok");

  test("a server that answers every fourth request with 429", async () => {
    let requests = 0;
    expect(await troubles((_, response) => requests++ % 4 === 0 && response.writeHead(429).end())).toEqual([]);
  });

  test("a server that refuses access reviews, with a warning", async () => {
    const warning = { result: "warning", detail: expect.stringMatching(/cannot ask what is granted: no reviews/) };
    expect(await troubles(answering(/accessreviews/, 403, status(403, "no reviews")))).toMatchObject([
      warning,
      warning,
    ]);
  });
});

test.concurrent("the log and doctor warn of a proxy that holds a watch's reply back", async () => {
  const { access } = await frontOf(cluster, { holdsHeaders: true });
  const options = { kubeconfig: await kubeconfigFile({ c: access }), namespaces: ["kube-public"] };
  const { source, logs } = open({ ...options, watchTimeoutMs: 7000 });
  follow(source);
  const remedy = /turn buffering off/;
  expect(await doctor(options)).toContainEqual(
    expect.objectContaining({ result: "warning", detail: expect.stringMatching(remedy) }),
  );
  await eventually(() => logs.matching(remedy).length === 1);
});

describe.concurrent("a kind that cannot be read", () => {
  const thingsOf = (group: string) => ({ group, version: "v1", plural: "things", kind: "Thing" });

  function crd(group: string, kind: string, served: Record<string, boolean>) {
    const plural = `${kind.toLowerCase()}s`;
    const schema = { openAPIV3Schema: { type: "object" } };
    const versions = Object.entries(served).map(([name, served], index) => ({ name, served, storage: !index, schema }));
    return {
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: "Cluster", names: { plural, kind }, versions },
    };
  }

  async function doctorOn(group: string, kubeconfig = cluster.kubeconfig) {
    const [{ source, client }] = openSourcesWithClients({ kubeconfig }, new Telemetry());
    closedAfter(source);
    const findings = new Findings("source", (error) => error.message);
    const need = { resource: thingsOf(group), verbs: ["list"], statusVerbs: [], optional: false, standalone: false };
    await examineCluster(client, undefined, [need], findings);
    return findings.all.filter(({ result }) => result === "failed").map(({ detail }) => detail);
  }

  test.each([
    ["alone in its group", []],
    ["beside a kind that has the version", ["Other"]],
  ])("because its CRD, %s, serves another version is reported as that, until it is mended", async (_, siblings) => {
    const group = `${uniqueName()}.example.com`;
    for (const kind of siblings) await cluster.admin.installCrd(crd(group, kind, { v1: true }));
    await cluster.admin.apply(crd(group, "Thing", { v2: true, v1: false }));
    const cause = /^things\S+ is served as v2, but the bus reads v1; apply a CRD in which v1 has `served: true`$/;
    await eventually(async () =>
      expect(await doctorOn(group, unprivileged.kubeconfig)).toEqual([expect.stringMatching(cause)]),
    );
    const { source, logs } = open({ kubeconfig: cluster.kubeconfig });
    const { becomes } = follow(source, { resource: thingsOf(group) });
    expect(await becomes("not-installed")).toMatch(cause);
    expect(logs.text()).not.toContain("not installed");
    await cluster.admin.apply(crd(group, "Thing", { v2: true, v1: true }));
    await becomes("ready");
  });

  test("because its CRD serves no version is reported as that by doctor", async () => {
    const group = `${uniqueName()}.example.com`;
    await cluster.admin.apply(crd(group, "Thing", { v1: false }));
    expect(await doctorOn(group)).toEqual([expect.stringMatching(/exists, but does not serve v1/)]);
  });

  test("because its group's discovery fails is not taken to be absent", async () => {
    const group = `${uniqueName()}.example.com`;
    const { kubeconfig } = await optionsBehind(answering(new RegExp(`${group}/v1$`), 503, "service unavailable\n"));
    const { becomes } = follow(open({ kubeconfig }).source, { resource: thingsOf(group) });
    expect(await becomes("source-down")).toMatch(/503 .*kubectl get apiservices/);
    expect(await doctorOn(group, kubeconfig)).toEqual([expect.stringMatching(/apiservices/)]);
  });
});
