// One release with everything on, installed by Helm on a real API server, and run as its pods would be.
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { BUILT_IN_TOPICS } from "../../api/topics.ts";
import { KubeAdmin } from "../../internal/local-servers/kube-admin.ts";
import { connect } from "../../src/client/index.ts";
import { backend, replica, tenant } from "../cache/builders.ts";
import { cacheCrd, INDEX, snapshotServer } from "../cache/setup.ts";
import { natsWithUsers } from "../cli/nats-users.ts";
import { aSlice, aVllmPod, VLLM_LABELS, workerMetadata } from "../discovery/builders.ts";
import { mockMaster } from "../discovery/mock-master.ts";
import { selfSigned } from "../kube/certificates.ts";
import { startStandIn } from "../kube/kcp/stand-in.ts";
import { boundWorkspace, EXPORT_NAME } from "../kube/kcp/test-kcp.ts";
import {
  aContract,
  anEvent,
  closedAfter,
  eventually,
  privateCluster,
  privateGateway,
  privateNats,
  ROOT,
  rejectionOf,
  tempDirectory,
  tempFile,
} from "../support/index.ts";
import { grantsOf, helm, REQUIRED } from "./chart.ts";
import { ALERTS, DASHBOARD, DASHBOARD_QUERIES, labelsByMetric, metricsIn } from "./monitoring.ts";
import { startPod } from "./pod.ts";

const NAME = "bus-contractbus";
const GATEWAY = `${NAME}-gateway`;
const USER = `system:serviceaccount:buses:${NAME}`;
const text = (path: string) => readFile(join(ROOT, path), "utf8");

/** Takes any object of one of the Prometheus Operator's kinds. */
function monitoringCrd(kind: string) {
  const [group, plural] = ["monitoring.coreos.com", `${kind.toLowerCase()}s`];
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [{ name: "v1", served: true, storage: true, schema }];
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
  };
}

/** It logs each request of the release's ServiceAccount. */
async function auditedCluster() {
  const rules = [{ level: "Metadata", users: [USER], omitStages: ["RequestReceived"] }];
  const policy = await tempFile("audit.json", JSON.stringify({ apiVersion: "audit.k8s.io/v1", kind: "Policy", rules }));
  const log = join(await tempDirectory(), "audit.log");
  const cluster = await privateCluster({ flags: [`--audit-policy-file=${policy}`, `--audit-log-path=${log}`] });
  const crds = [
    ...(await Promise.all(["cacheindices", "cachebackends", "cachetenants"].map(cacheCrd))),
    ...["ServiceMonitor", "PrometheusRule"].map(monitoringCrd),
    parse(await text("deploy/stand-ins/dynamoworkermetadatas.yaml")),
  ];
  await Promise.all(crds.map((crd) => cluster.admin.installCrd(crd)));
  const requests = async () =>
    (await readFile(log, "utf8"))
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return { cluster, requests };
}

const [{ cluster, requests }, nats, kcp, snapshots, master] = await Promise.all([
  auditedCluster(),
  natsWithUsers({ bus: { kind: "bus" }, operator: { kind: "operator", writes: true } }),
  startStandIn(),
  snapshotServer(),
  mockMaster(["10.0.0.1:14001"]),
]);
const home = await cluster.admin.createNamespace("buses");
const team = await cluster.admin.createNamespace("team-a");
const client = closedAfter(await connect(nats.optionsOf("operator")));
const ws = client.workspace("eu-1/team-a");
const installed = (apiVersion: string, kind: string, name = NAME) => home.get({ apiVersion, kind, metadata: { name } });
let template;
let leader;
let gateway;
const https = selfSigned("gateway");

async function fillWorkspaces() {
  await team.create({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } });
  const objects = [
    aContract("render-07"),
    anEvent("key", "render-07"),
    workerMetadata("worker-0"),
    aSlice("workers", ["worker-0", "unregistered"]),
    aVllmPod("vllm-0", "10.0.0.1"),
    master.pod(),
    backend("team-a", "chat", VLLM_LABELS),
    tenant("team-a", "acme", "acme", 10),
  ];
  await Promise.all(objects.map((object) => team.create(object)));
  await boundWorkspace(kcp, "root:acme", anEvent("far"));
  snapshots.serve({
    replicas: [replica("team-a", "vllm-0", { prefixCount: 4, t2HitTokens: 1, t2QueryTokens: 2 })],
    tenants: [{ tenantId: "acme", indexEntries: 4 }],
  });
}

/** Returns a pod as the release's Deployment would make it. */
async function install(release: string, values: object) {
  const outcome = await helm(["install", "--kubeconfig", cluster.kubeconfig, "--namespace=buses", release], values);
  expect(outcome).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/unknown field/) });
  return podOf(`${release}-contractbus`);
}

async function podOf(name: string) {
  const { metadata, spec } = (await installed("apps/v1", "Deployment", name)).spec.template;
  return { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, name, namespace: "buses" }, spec };
}

async function installEverything() {
  const { servers, user, password } = nats.optionsOf("bus");
  const secrets = {
    login: { user, password },
    kcp: { kubeconfig: await readFile(kcp.kubeconfig, "utf8") },
    "gateway-login": { user: "operator", password: nats.optionsOf("operator").password },
    https: { "tls.crt": https.cert, "tls.key": https.key },
  };
  for (const [name, stringData] of Object.entries(secrets)) {
    await home.create({ apiVersion: "v1", kind: "Secret", metadata: { name }, stringData });
  }
  const enabled = { enabled: true, labels: { release: "prometheus" } };
  const peers = [{ namespaceSelector: {} }];
  return install("bus", {
    ...REQUIRED,
    topics: BUILT_IN_TOPICS,
    allowWrites: true,
    cachePoller: { snapshotUrl: snapshots.url },
    sources: [{ secretName: "kcp", gatewaySecretName: "kcp", kcpExport: EXPORT_NAME }],
    nats: { servers: [servers], login: { secretName: "login", method: "password" } },
    settings: { cacheInterval: "500ms", enginesInterval: "500ms" },
    serviceMonitor: enabled,
    prometheusRule: enabled,
    dashboard: enabled,
    networkPolicy: { enabled: true, metricsFrom: peers, gatewayFrom: peers, egress: [{ to: peers }] },
    gateway: {
      enabled: true,
      tokenAudience: "contractbus",
      tlsSecretName: "https",
      nats: { login: { secretName: "gateway-login", method: "password" } },
      ingress: { enabled: true, host: "bus.example", className: "edge", tlsSecretName: "https" },
    },
    podLabels: { team: "platform" },
    tolerations: [{ operator: "Exists" }],
  });
}

beforeAll(async () => {
  [template] = await Promise.all([installEverything(), fillWorkspaces()]);
  [leader, gateway] = await Promise.all([startPod(cluster, template), startPod(cluster, await podOf(GATEWAY))]);
  await Promise.all([leader.printed(/"msg":"ready"/), gateway.printed(/the gateway is listening/)]);
});

test("its pods meet the restricted Pod Security Standard, and answer each of their probes", async () => {
  const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
  await home.patch({ apiVersion: "v1", kind: "Namespace", metadata: { name: "buses" } }, { metadata: { labels } });
  const tryOut = (spec) => home.request("POST", "/api/v1/namespaces/buses/pods?dryRun=All", { ...template, spec });
  const unconfined = { ...template.spec, securityContext: {} };
  await eventually(async () => expect((await rejectionOf(tryOut(unconfined))).message).toMatch(/PodSecurity/));

  for (const [pod, { spec }] of [
    [leader, template],
    [gateway, await podOf(GATEWAY)],
  ]) {
    await tryOut(spec);
    const { startupProbe, livenessProbe, readinessProbe } = spec.containers[0];
    for (const { httpGet } of [startupProbe, livenessProbe, readinessProbe]) {
      await expect.poll(async () => (await pod.get(httpGet.path)).status).toBe(200);
    }
  }
});

test("the Prometheus Operator and Grafana are given the Service's port, the alerts and the dashboard", async () => {
  const service = await installed("v1", "Service");
  const { selector, endpoints } = (await installed("monitoring.coreos.com/v1", "ServiceMonitor")).spec;
  expect(service.metadata.labels).toMatchObject(selector.matchLabels);
  expect(template.metadata.labels).toMatchObject(service.spec.selector);
  expect(endpoints).toMatchObject([{ port: service.spec.ports[0].name }]);
  expect((await installed("monitoring.coreos.com/v1", "PrometheusRule")).spec.groups[0].rules).toEqual(ALERTS);
  const { data } = await installed("v1", "ConfigMap", `${NAME}-dashboard`);
  expect(JSON.parse(data["contractbus.json"])).toEqual(DASHBOARD);
});

test("every topic is served, from the cluster and from a further source", async () => {
  expect(await ws.events.list()).toMatchObject([{ name: "key", contract: { metadata: { name: "render-07" } } }]);
  expect(await ws.contracts.list()).toMatchObject([{ name: "render-07" }]);
  expect(await ws.workers.list()).toMatchObject([{ name: "worker-0" }]);
  expect(await ws.engines.get("vllm-0")).toMatchObject({ engine: { mooncake: { resolved: true } } });
  expect(await ws.cache.list()).toMatchObject([{ name: "chat" }, { name: "acme" }]);
  expect(await client.workspace("root:acme").events.list()).toMatchObject([{ name: "far" }]);
});

test("the cache poller scrapes with a token for the cache's server, and writes each status", async () => {
  await eventually(async () => {
    expect((await cluster.admin.get(INDEX)).status.observedServer).toBe(snapshots.url);
    expect((await ws.cache.list()).map(({ object }) => object.status)).toMatchObject([
      { indexParticipation: { prefixCount: 4 } },
      { indexEntries: 4 },
    ]);
  });
  const claims = snapshots.requests[0].headers.authorization.split(".")[1];
  expect(JSON.parse(Buffer.from(claims, "base64url").toString())).toMatchObject({
    sub: USER,
    aud: ["inferencecache.io/controller"],
  });
});

test("each kind of write works", async () => {
  const event = { name: "written", spec: anEvent("written", "render-07").spec };
  await ws.events.create(event);
  await ws.events.apply({ ...event, labels: { applied: "yes" } });
  await ws.events.setOwner(
    { name: "written" },
    await ws.contracts.get("render-07").then(({ name, uid }) => ({ name, uid })),
  );
  await ws.events.setStatus({ name: "written" }, { phase: "Received" });
  expect(await team.get(anEvent("written"))).toMatchObject({
    metadata: { labels: { applied: "yes" }, ownerReferences: [{ name: "render-07" }] },
    status: { phase: "Received" },
  });
  await ws.events.delete({ name: "written" });
  await expect(team.get(anEvent("written"))).rejects.toThrow(/404/);
});

test("by the API server's audit log, all that used each grant, and was refused nothing", async () => {
  const { rules } = await installed("rbac.authorization.k8s.io/v1", "ClusterRole", `buses:${NAME}`);
  await eventually(async () => {
    const used = (await requests()).flatMap(({ verb, objectRef }) => {
      if (!objectRef) return [];
      const { apiGroup = "", resource, subresource, name } = objectRef;
      const resources = [subresource ? `${resource}/${subresource}` : resource];
      return {
        apiGroups: [apiGroup],
        resources,
        verbs: [verb],
        resourceNames: resource === "namespaces" ? [name] : [],
      };
    });
    expect(grantsOf(used)).toEqual(grantsOf(rules));
  });
  expect((await requests()).filter(({ responseStatus }) => responseStatus.code === 403)).toEqual([]);
});

test("the gateway lets an account read and write over TLS, once it is bound to the chart's roles", async () => {
  const apiGroup = "rbac.authorization.k8s.io";
  async function callerWith(name: string) {
    await team.create({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name } });
    const roleRef = { apiGroup, kind: "ClusterRole", name: `buses:${GATEWAY}-${name}` };
    const subjects = [{ kind: "ServiceAccount", name, namespace: "team-a" }];
    await team.create({ apiVersion: `${apiGroup}/v1`, kind: "RoleBinding", metadata: { name }, roleRef, subjects });
    const path = `/api/v1/namespaces/team-a/serviceaccounts/${name}/token`;
    const { token } = (await team.request("POST", path, { spec: { audiences: ["contractbus"] } })).status;
    return new KubeAdmin({ url: `https://127.0.0.1:${gateway.gatewayPort}`, ca: https.cert, token });
  }
  const [reader, writer] = await Promise.all([callerWith("read"), callerWith("write")]);
  const list = (caller) => caller.request("GET", "/v1/workspaces/eu-1%2Fteam-a/events");
  const remove = (caller) => caller.request("POST", "/v1/api/eu-1%2Fteam-a/events/delete", { name: "absent" });
  expect(await eventually(() => list(reader))).toMatchObject({ items: [{ name: "key" }] });
  await eventually(() => remove(writer));
  await expect(list(writer)).rejects.toMatchObject({ status: 403 });
  await expect(remove(reader)).rejects.toMatchObject({ status: 403 });
});

describe("metrics", () => {
  let exposition: string;
  let exposed: Map<string, Set<string>>;
  /** A histogram's three kinds of series, under its own name. */
  const own = () =>
    [...exposed]
      .filter(([name]) => !/^(process|nodejs)_|_(bucket|sum)$/.test(name))
      .map(([name, labels]) => [name.replace(/_count$/, ""), [...labels].sort()]);

  beforeAll(async () => {
    const texts = await Promise.all([leader, gateway].map(async (pod) => (await pod.get("/metrics")).text()));
    const tokens = await tempFile("tokens.yaml", "[]");
    const withTokens = await privateGateway({ nats: nats.optionsOf("operator"), auth: "tokens", tokens });
    exposition = [...texts, await withTokens.metrics()].join("\n");
    exposed = labelsByMetric(exposition);
  });

  test("that the code declares are all exposed", async () => {
    const files = await Promise.all(
      ["internal", "src"].map(async (folder) =>
        (await readdir(join(ROOT, folder), { recursive: true })).map((file) => join(folder, file)),
      ),
    );
    const sources = await Promise.all(
      files
        .flat()
        .filter((file) => file.endsWith(".ts"))
        .map(text),
    );
    const declared = Array.from(sources.join().matchAll(/: Metric = \{\s+name: "(\w+)"/g), ([, name]) => name);
    expect(
      own()
        .map(([name]) => name)
        .sort(),
    ).toEqual(declared.sort());
  });

  test("are just those of the table in docs/monitoring.md, with its labels", async () => {
    const rows = (await text("docs/monitoring.md")).matchAll(/^\| `((?:contractbus|inferencecache)_\w+)` \|(.*?)\|/gm);
    const documented = Array.from(rows, ([, name, labels]) => [name, (labels.match(/\w+/g) ?? []).sort()]);
    expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(own()));
  });

  test("are all that the alerts and the dashboard name", () => {
    const variables = DASHBOARD.templating.list.flatMap(({ query }) => /^label_values\((\w+)/.exec(query)?.[1] ?? []);
    for (const query of [...ALERTS.map(({ expr }) => expr), ...DASHBOARD_QUERIES, ...variables]) {
      expect(metricsIn(query), query).not.toEqual([]);
      expect(
        metricsIn(query).filter((name) => !exposed.has(name)),
        query,
      ).toEqual([]);
    }
  });

  test("have each label that those queries select by", () => {
    const queries = [...ALERTS.map(({ expr }) => expr), ...DASHBOARD_QUERIES];
    for (const [selector, name, matchers] of queries.join("\n").matchAll(/(\w+)\{([^}]*)\}/g)) {
      const labels = Array.from(matchers.matchAll(/(\w+)[=!]/g), ([, label]) => label);
      expect(["namespace", "job", ...exposed.get(name)], selector).toEqual(expect.arrayContaining(labels));
    }
  });

  test("name no workspace and no object, but for the two tier-2 series", () => {
    const naming = exposition.split("\n").filter((line) => /team-a|acme|render-07|worker-0|vllm-0|chat/.test(line));
    expect(naming.map((line) => line.split("{")[0]).sort()).toEqual([
      "inferencecache_backend_t2_hit_rate",
      "inferencecache_backend_t2_query_tokens_total",
    ]);
  });

  test("show a topic's state, and the reason when it is not synced", async () => {
    const states = async () =>
      (await (await leader.get("/metrics")).text()).match(
        /(?<=^contractbus_topic_state\{source="computecontracts",topic="events",).*/gm,
      );
    expect(await states()).toEqual(['state="synced"} 1']);
    await kcp.stop();
    await expect.poll(states).toEqual(['state="source-down"} 1', 'state="synced"} 0']);
    await kcp.start();
  });
});

test("status and explain work in the pod, with the bus's own credential", async () => {
  const [status, explanation] = await Promise.all([
    leader.exec(["status"]),
    leader.exec(["explain", "eu-1/team-a", "key"]),
  ]);
  expect(status).toMatchObject({ code: 0, stdout: expect.stringMatching(/^eu-1 .* events +synced/m) });
  expect(explanation).toMatchObject({ code: 0, stdout: expect.stringContaining("seen, and stored") });
});

test("a second replica turns ready, and takes over when the first is ended", async () => {
  const second = await startPod(cluster, template);
  await second.printed(/"msg":"ready"/);
  expect(await leader.stop()).toMatchObject({ code: 0 });
  await team.create(anEvent("later"));
  await ws.events.waitFor(({ name }) => name === "later");
});

test("a release limited to a namespace serves it with Roles alone, and doctor in its pod agrees", async () => {
  const open = await privateNats();
  const values = {
    ...REQUIRED,
    topics: BUILT_IN_TOPICS,
    allowWrites: true,
    cachePoller: { snapshotUrl: snapshots.url },
    namespaces: ["team-a"],
    nats: { servers: [open.url] },
    rbac: { clusterIdentity: false },
  };
  const pod = await startPod(cluster, await install("narrow", values));
  await pod.printed(/"msg":"ready"/);
  const narrow = closedAfter(await connect({ servers: open.url })).workspace("eu-1/team-a");
  for (const topic of BUILT_IN_TOPICS) expect(await narrow[topic].list()).not.toEqual([]);
  const { code, stdout } = await pod.exec(["doctor"]);
  expect(code, stdout).toBe(0);
});
