import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { BUILT_IN_TOPICS } from "../../api/topics.ts";
import { needsOf } from "../../src/doctor/needs.ts";
import { rolesOf } from "../../src/doctor/roles.ts";
import { busOptionsOf, readSettings } from "../../src/settings/read.ts";
import { SETTINGS } from "../../src/settings/schema.ts";
import { CERTIFICATES, PODS } from "../declared/example.ts";
import { ROOT, tempFile } from "../support/index.ts";
import { CHART, grantsOf, helm, REQUIRED, render } from "./chart.ts";

const IDENTITY = "get /namespaces kube-system";
const cachePoller = { snapshotUrl: "http://127.0.0.1:8081/snapshot" };

async function optionsOf(settings: string) {
  return busOptionsOf(readSettings(SETTINGS, { config: await tempFile("settings.yaml", settings) }, {}));
}

/** What `doctor` would ask for, given these settings. */
async function neededBy(settings: string): Promise<string[]> {
  const rules = needsOf(await optionsOf(settings), "eu-1").flatMap(({ resource, verbs, statusVerbs }) => [
    { apiGroups: [resource.group], resources: [resource.plural], verbs },
    { apiGroups: [resource.group], resources: [`${resource.plural}/status`], verbs: statusVerbs },
  ]);
  return grantsOf(rules);
}

test("the chart passes Helm's lint, and has the package's version", async () => {
  expect(await helm(["lint", "--strict", "--kube-version=1.34.0"], REQUIRED)).toMatchObject({ code: 0 });
  const { version } = JSON.parse(await readFile(join(ROOT, "package.json"), "utf8"));
  expect(parse(await readFile(join(CHART, "Chart.yaml"), "utf8"))).toMatchObject({ version, appVersion: version });
});

test("by default there are two locked-down replicas, a disruption budget, and nothing that needs a CRD", async () => {
  const { objects, one, pod } = await render();
  expect(objects.map(({ kind }) => kind).sort()).toEqual(
    "ClusterRole ClusterRoleBinding ConfigMap Deployment PodDisruptionBudget Service ServiceAccount".split(" "),
  );
  expect(one("Deployment").spec.replicas).toBe(2);
  expect(pod).toMatchObject({
    securityContext: { runAsNonRoot: true },
    containers: [{ securityContext: { readOnlyRootFilesystem: true } }],
  });
});

describe("RBAC", () => {
  test.each([
    ...BUILT_IN_TOPICS.map((topic) => ({ topics: [topic] })),
    { topics: ["workers"], workersMode: "container" },
    { topics: ["contracts"], allowWrites: true },
    { topics: ["contracts"], cachePoller },
  ])("is what the bus needs for %j", async (values) => {
    const { one, settings } = await render(values);
    expect(grantsOf(one("ClusterRole").rules)).toEqual([...(await neededBy(settings)), IDENTITY].sort());
  });

  const declared = {
    kinds: [
      "deploy",
      "NetworkPolicy",
      "v1/Endpoints",
      "core/v1/Secret",
      "zoo.example/v1/Fox",
      "Proxy.v1.zoo.example",
      "mice.zoo.example",
      "zoo.example/Monkey",
      "ns",
      "nodes",
    ],
    declare: { pods: PODS, certificates: CERTIFICATES, happenings: { from: "ev.events.k8s.io" } },
  };
  test.each([declared, { ...declared, topics: ["events"] }, { ...declared, namespaces: ["team-a"] }])(
    "for declared topics is what `contractbus rbac` prints: %#",
    async (values) => {
      const { objects, settings } = await render(values);
      const options = await optionsOf(settings);
      expect(options).toMatchObject({ kinds: values.kinds, declare: { pods: { where: PODS.where } } });
      const summary = (roles) => roles.map(({ kind, rules }) => [kind, grantsOf(rules)]).sort();
      const roles = objects.filter(({ kind }) => kind.endsWith("Role"));
      expect(summary(roles)).toEqual(summary(rolesOf(options, "any", () => {})));
      expect(roles.flatMap(({ rules }) => grantsOf(rules))).toEqual(
        expect.arrayContaining([
          "list zoo.example/foxes",
          "list zoo.example/proxies",
          "list zoo.example/monkeys",
          "list /nodes",
        ]),
      );
    },
  );

  test("with a list of namespaces is a Role in each, and cluster-wide only for the identity", async () => {
    const values = { topics: BUILT_IN_TOPICS, allowWrites: true, cachePoller, namespaces: ["team-a", "123"] };
    const { objects, one, settings } = await render(values);
    const needed = (await neededBy(settings)).filter((grant) => !grant.includes("cacheindices"));
    const roles = objects.filter(({ kind }) => kind === "Role");
    expect(roles.map(({ metadata, rules }) => [metadata.namespace, grantsOf(rules)])).toEqual([
      ["team-a", needed],
      ["123", needed],
    ]);
    expect(grantsOf(one("ClusterRole").rules)).toEqual([IDENTITY]);
    expect((await render({ ...values, rbac: { clusterIdentity: false } })).one("ClusterRole")).toBeUndefined();
  });

  test("is absent, like the token, where only other sources are served", async () => {
    const sources = [{ secretName: "kcp", kcpExport: "computecontracts" }];
    const { objects, pod, settings } = await render({ serveOwnCluster: false, clusterName: "", sources });
    expect(objects.filter(({ kind }) => kind.includes("Role"))).toEqual([]);
    expect(pod.automountServiceAccountToken).toBe(false);
    expect((await optionsOf(settings)).clusterName).toBeUndefined();
  });
});

test.each(["creds", "nkey"])("a login by %s, and TLS, name files that the pod has", async (method) => {
  const tls = { caSecretName: "authority", clientSecretName: "client" };
  const { pod, settings } = await render({ nats: { ...REQUIRED.nats, login: { secretName: "login", method }, tls } });
  const secretAt = new Map(
    pod.containers[0].volumeMounts.flatMap(({ name, mountPath }) => {
      const { secretName, items = [] } = pod.volumes.find((volume) => volume.name === name).secret ?? {};
      return items.map(({ key, path }) => [`${mountPath}/${path}`, `${secretName} ${key}`]);
    }),
  );
  const { nats } = await optionsOf(settings);
  expect([nats[method], ...Object.values(nats.tls)].map((path) => secretAt.get(path))).toEqual([
    `login ${method}`,
    "authority ca.crt",
    "client tls.crt",
    "client tls.key",
  ]);
});

test.each([
  [["creds", "token"], { creds: "/etc/contractbus/nats-login/creds", token: "login token" }],
  [["password", "nkey"], { nkey: "/etc/contractbus/nats-login/nkey", user: "login user", password: "login password" }],
])("the login %j reaches the bus whole", async (method, login) => {
  const { pod, settings } = await render({ nats: { ...REQUIRED.nats, login: { secretName: "login", method } } });
  const env = pod.containers[0].env.map(({ name, value, valueFrom: { secretKeyRef: from } = {} }) => [
    name,
    value ?? `${from.name} ${from.key}`,
  ]);
  const config = await tempFile("settings.yaml", settings);
  expect(readSettings(SETTINGS, { config }, Object.fromEntries(env))).toMatchObject(login);
  expect(pod.volumes.find(({ name }) => name === "nats-login").secret.items).toHaveLength(1);
});

test.each(["128Mi", 134_217_728])("a size of %j, a domain and TLS-first reach the bus", async (streamMaxBytes) => {
  const { settings } = await render({ nats: { ...REQUIRED.nats, streamMaxBytes, jsDomain: "hub", tlsFirst: true } });
  const nats = { jsDomain: "hub", tlsFirst: true };
  expect(await optionsOf(settings)).toMatchObject({ streamMaxBytes: 134_217_728, nats });
});

test("a change of the declared topics restarts no pod", async () => {
  const [one, other] = await Promise.all([render({ kinds: ["pods"] }), render({ declare: { pods: PODS } })]);
  expect(one.settings).not.toBe(other.settings);
  expect(one.one("Deployment")).toEqual(other.one("Deployment"));
});

test("a network policy that names no scraper admits none", async () => {
  const { spec } = (await render({ networkPolicy: { enabled: true } })).one("NetworkPolicy");
  expect([spec.policyTypes, spec.ingress]).toEqual([["Ingress"], undefined]);
});

test.each([
  [{ clusterName: "" }, /clusterName is required/],
  [{ image: { repository: "" } }, /image.repository is required/],
  [{ nats: { servers: [] } }, /nats.servers is required/],
  [{ nats: { ...REQUIRED.nats, login: { secretName: "a", method: ["creds", "nkey"] } } }, /only one of creds/],
  [{ serveOwnCluster: false }, /sources is required/],
  [{ topics: ["event"] }, /topics/],
  [{ kinds: ["certificates"] }, /RBAC needs its group/],
  [{ declare: { pods: { form: "pods" } } }, /form/],
  [{ replicaCount: 3 }, /replicaCount/],
  [{ settings: { allowWrites: true } }, /allowWrites/],
  [{ settings: { password: "secret" } }, /password/],
  [{ nats: { servers: ["nats://bus:secret@127.0.0.1:4222"] } }, /servers/],
])("%j is refused", async (values, message) => {
  await expect(render(values)).rejects.toThrow(message);
});
