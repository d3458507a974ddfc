// The chart's gateway. The release in test/deploy/installed.test.ts has one too, with TLS and a NATS user.
import { describe, expect, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { REVIEW_RULES } from "../../src/doctor/roles.ts";
import { readSettings } from "../../src/settings/read.ts";
import { GATEWAY_COMMAND_SETTINGS } from "../../src/settings/schema.ts";
import { grantsOf, helm, RELEASED_CHART, REQUIRED, render } from "../deploy/chart.ts";
import { startPod } from "../deploy/pod.ts";
import { anEvent, eventually, freshWorkspace, privateNats, runCli, tempFile } from "../support/index.ts";

const NAME = "bus-contractbus-gateway";
const peers = [{ namespaceSelector: {} }];
const isGateways = ({ metadata }) => metadata.labels["app.kubernetes.io/name"] === "contractbus-gateway";

async function withGateway(gateway: object = {}, values: object = {}) {
  const { objects } = await render({ ...values, gateway: { enabled: true, ...gateway } });
  const own = objects.filter(isGateways);
  const one = (kind: string) => own.find((object) => object.kind === kind);
  const config = await tempFile("settings.yaml", one("ConfigMap").data["settings.yaml"]);
  const settings = readSettings(GATEWAY_COMMAND_SETTINGS, { config }, {});
  return { objects, own, one, settings, pod: one("Deployment").spec.template.spec };
}

describe.concurrent("the chart", () => {
  test("upgrades a release of 0.1.0 with its values reused, and then runs a gateway with a tokens file", async () => {
    const [{ cluster, namespace, admin }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
    const run = (args: string[], values: object, chart?: string) =>
      helm([...args, "--kubeconfig", cluster.kubeconfig, "--namespace", namespace, "bus"], values, chart);
    const values = { ...REQUIRED, namespaces: [namespace], nats: { servers: [nats.url] } };
    expect(await run(["install"], values, RELEASED_CHART)).toMatchObject({ code: 0 });
    expect(await run(["upgrade", "--reuse-values"], {})).toMatchObject({ code: 0 });
    const gateway = { enabled: true, auth: "tokens", tokensSecretName: "callers" };
    expect((await run(["upgrade", "--reuse-values"], { gateway })).stderr).toMatch(/--reset-then-reuse-values/);
    expect(await run(["upgrade", "--reset-then-reuse-values"], { gateway })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`http://${NAME}.${namespace}.svc:8080`),
    });

    const token = "a-token-of-at-least-thirty-two-characters";
    const stringData = { "tokens.yaml": JSON.stringify([{ name: "ann", token, workspaces: ["eu-1/*"] }]) };
    await admin.create({ apiVersion: "v1", kind: "Secret", metadata: { name: "callers" }, stringData });
    await admin.create(anEvent("key"));
    const start = async (name: string) => {
      const { spec } = await admin.get({ apiVersion: "apps/v1", kind: "Deployment", metadata: { name } });
      return startPod(cluster, { metadata: { namespace }, spec: spec.template.spec });
    };
    const [pod] = await Promise.all([start(NAME), start("bus-contractbus")]);
    const url = `http://127.0.0.1:${pod.gatewayPort}/v1/workspaces/eu-1%2F${namespace}/events`;
    await eventually(async () => {
      const response = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
      expect(await response.json()).toMatchObject({ items: [{ name: "key" }] });
    });
    expect((await fetch(url)).status).toBe(401);
    expect(await pod.stop()).toMatchObject({ code: 0 });
  });

  test("leaves the bus's objects as they are, and no selector picks the pods of both", async () => {
    const values = {
      fullnameOverride: "a".repeat(63),
      serviceMonitor: { enabled: true },
      networkPolicy: { enabled: true, metricsFrom: peers, gatewayFrom: peers },
    };
    const [off, { objects, own }] = await Promise.all([render(values), withGateway({}, values)]);
    expect(objects.filter((object) => !isGateways(object))).toEqual(off.objects);
    const pods = objects.filter(({ kind }) => kind === "Deployment").map(({ spec }) => spec.template);
    for (const object of objects.filter(({ spec }) => spec)) {
      const selector = object.spec.podSelector ?? object.spec.selector;
      const labels = Object.entries(selector.matchLabels ?? selector);
      const picked = pods.filter(({ metadata }) => labels.every(([key, value]) => metadata.labels[key] === value));
      expect(picked.map(isGateways), object.kind).toEqual([isGateways(object)]);
    }
    const services = own.filter(({ kind }) => kind === "Service");
    expect(services.map(({ metadata }) => metadata.name.length <= 63)).toEqual([true, true]);
  });

  test("binds the gateway to the reviews alone, as rbac prints them, and nobody to the callers' roles", async () => {
    const [{ own }, printed, plain] = await Promise.all([
      withGateway(),
      runCli(["rbac", "--gateway=:8080", "--auth=kubernetes"]),
      runCli(["rbac", "--auth=kubernetes"]),
    ]);
    const roles = own.filter(({ kind }) => kind === "ClusterRole");
    const read = ["get", "list", "watch"].map((verb) => `${verb} contractbus/*`);
    const write = ["create", "delete", "update"].map((verb) => `${verb} contractbus/events`);
    expect(Object.fromEntries(roles.map(({ metadata, rules }) => [metadata.name, grantsOf(rules)]))).toEqual({
      [`buses:${NAME}`]: grantsOf(REVIEW_RULES),
      [`buses:${NAME}-read`]: read,
      [`buses:${NAME}-work`]: [...read, "work contractbus/*"],
      [`buses:${NAME}-write`]: [...write, "update contractbus/events/status"],
    });
    expect(own.filter(({ kind }) => kind.endsWith("Binding"))).toMatchObject([
      { roleRef: { name: `buses:${NAME}` }, subjects: [{ name: NAME }] },
    ]);
    expect(JSON.stringify(roles)).not.toContain("aggregate");
    expect(parseAllDocuments(printed.stdout)[0].toJS().rules).toEqual([...parse(plain.stdout).rules, ...REVIEW_RULES]);
    expect(plain.stderr).toMatch(/without --gateway/);
  });

  test("aggregates only the callers' roles to admin", async () => {
    const { own } = await withGateway({ aggregateToAdmin: true });
    const aggregated = own.filter(({ metadata }) => metadata.labels["rbac.authorization.k8s.io/aggregate-to-admin"]);
    expect(aggregated.map(({ metadata }) => metadata.name.split("-").at(-1))).toEqual(["read", "work", "write"]);
  });

  test("gives the gateway none of the bus's credentials", async () => {
    const values = {
      sources: [{ secretName: "of-the-bus", gatewaySecretName: "reviews", alias: "us-1" }],
      nats: { ...REQUIRED.nats, login: { secretName: "of-the-bus" }, tls: { clientSecretName: "of-the-bus" } },
      cachePoller: { snapshotUrl: "http://of-the-bus/snapshot" },
      serviceAccount: { annotations: { role: "of-the-bus" } },
      extraEnv: [{ name: "SECRET", value: "of-the-bus" }],
      extraVolumes: [{ name: "of-the-bus", emptyDir: {} }],
    };
    const gateway = { nats: { login: { secretName: "own" } }, tokenAudience: "bus", settings: { maxStreams: 5 } };
    const { own, settings, pod } = await withGateway(gateway, values);
    expect(JSON.stringify(own)).not.toContain("of-the-bus");
    expect(pod.volumes.map(({ secret }) => secret?.secretName)).toEqual(["own", undefined, "reviews"]);
    expect(settings).toMatchObject({ tokenAudience: "bus", maxStreams: 5, sources: [{ alias: "us-1" }] });
  });

  test("gives a gateway that asks no cluster neither a token, nor RBAC, nor a kubeconfig", async () => {
    const { own, pod, settings } = await withGateway({ auth: "none" }, { sources: [{ secretName: "us" }] });
    expect(own.filter(({ kind }) => kind.includes("Role"))).toEqual([]);
    expect([pod.automountServiceAccountToken, settings.sources, settings.auth]).toEqual([false, undefined, "none"]);
  });

  test("exposes the gateway's port and not the metrics, to callers and through the Ingress", async () => {
    const ingress = { enabled: true, host: "bus.example", tlsSecretName: "edge" };
    const networkPolicy = { enabled: true, gatewayFrom: peers };
    const { one, pod, settings } = await withGateway({ ingress, service: { type: "LoadBalancer" } }, { networkPolicy });
    expect(pod.containers[0].ports).toContainEqual({ name: "gateway", containerPort: settings.listen.port });
    expect(one("Service").spec).toMatchObject({ type: "LoadBalancer", ports: [{ targetPort: "gateway" }] });
    expect(one("Ingress").spec).toMatchObject({
      tls: [{ hosts: ["bus.example"], secretName: "edge" }],
      rules: [{ http: { paths: [{ backend: { service: { name: NAME, port: { name: "gateway" } } } }] } }],
    });
    expect(one("NetworkPolicy").spec.ingress).toEqual([{ ports: [{ port: "gateway" }], from: peers }]);
  });

  test.each([
    [{ auth: "tokens" }, {}, /tokensSecretName/],
    [{ tokensSecretName: "callers" }, {}, /tokensSecretName/],
    [{ auth: "none", tokenAudience: "bus" }, {}, /tokenAudience needs/],
    [{ ingress: { enabled: true } }, {}, /ingress.host is required/],
    [{ settings: { auth: "none" } }, {}, /auth/],
    [{ serviceAccount: { create: false } }, {}, /gateway.serviceAccount.name is required/],
    [{}, { settings: { gateway: ":8080" } }, /gateway/],
    [{}, { sources: [{ secretName: "us" }] }, /sources\[0\].gatewaySecretName is required/],
    [{}, { networkPolicy: { enabled: true } }, /gatewayFrom is required/],
    [{}, { nats: { ...REQUIRED.nats, login: { secretName: "login" } } }, /a user of its own/],
  ])("refuses the gateway %j beside %j", async (gateway, values, message) => {
    await expect(withGateway(gateway, values)).rejects.toThrow(message);
  });
});
