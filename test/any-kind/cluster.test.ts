// On a real API server that has none of the contract CRDs.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Ajv } from "ajv";
import { beforeAll, expect, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { BUILT_IN_KINDS } from "../../internal/kinds/kind-name.ts";
import { connect } from "../../src/index.ts";
import { record, streamOf } from "../bus/harness.ts";
import {
  aCertificate,
  aConfigMap,
  aCrd,
  aNode,
  anIssuer,
  aPod,
  aWorkload,
  CERTIFICATES,
  PODS,
} from "../declared/example.ts";
import {
  closedAfter,
  eventually,
  freshWorkspace,
  privateCluster,
  privateNats,
  ROOT,
  runCli,
  serviceAccount,
  startCli,
  tempFile,
  uniqueName,
} from "../support/index.ts";
import { embedded, served } from "./harness.ts";

let cluster: Awaited<ReturnType<typeof privateCluster>>;
beforeAll(async () => {
  cluster = await privateCluster({ crds: "none", name: "eu" });
  for (const kind of ["Certificate", "Issuer", "ClusterIssuer"])
    await cluster.admin.installCrd(
      aCrd("cert-manager.io", kind, { scope: kind === "ClusterIssuer" ? "Cluster" : "Namespaced" }),
    );
});

async function aNamespace() {
  const place = await freshWorkspace(cluster);
  await place.admin.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } });
  return place;
}

test("the table of Kubernetes' own kinds agrees with the server's discovery", async () => {
  for (const { group, version, kind, plural, isNamespaced, aliases } of BUILT_IN_KINDS) {
    const { resources } = await cluster.admin.request("GET", group ? `/apis/${group}/${version}` : "/api/v1");
    const { shortNames = [], ...found } = resources.find(({ name }) => name === plural) ?? {};
    expect({ ...found, shortNames }).toMatchObject({ kind, namespaced: isNamespaced, shortNames: aliases });
  }
});

test("serve --kind, and every command on its topic", async () => {
  const [{ admin, workspace }, nats] = await Promise.all([aNamespace(), privateNats()]);
  const status = { replicas: 2, readyReplicas: 1, conditions: [{ type: "Available", status: "True" }] };
  const web = await admin.create({ ...aWorkload("Deployment", "web"), status });
  const { serve, run, metrics } = await served(cluster.kubeconfig, nats, [
    "--kind",
    "deployments",
    "--kind",
    "clusterroles",
  ]);

  const watch = await startCli(["watch", "**", "--topic", "deployments", "--nats", nats.url]);
  await watch.printed(
    /WORKSPACE +NAME +READY +STATUS +AGE.*\n.* web +1\/2 +Available +\d+s +image=example.com\/app.*\n.*synced/,
  );
  await admin.patchStatus(web, { readyReplicas: 2 });
  await watch.printed(/web +2\/2/);

  expect((await run("topics")).stdout).toContain("deployments synced apps/v1/Deployment");
  expect((await run("topics", workspace)).stdout).toContain("clusterroles not-served");
  expect((await run("status")).stdout).toMatch(/deployments synced 1 1/);
  expect(await metrics()).toContain('contractbus_topic_state{source="eu",topic="deployments",state="synced"} 1');
  expect(await run("get", workspace, "--topic", "deploymnets")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/did you mean "?deployments/),
  });
  expect((await run("get", workspace)).stderr).toContain("the bus serves clusterroles, deployments");
  expect((await run("explain", "eu", "system:node", "--topic", "clusterroles")).stdout).toMatch(
    /seen, and stored.*state\.eu\.clusterroles\.system:node/s,
  );

  const stream = await streamOf(nats);
  const ask = async (subject: string) => (await stream.connection.request(subject, "")).json();
  const bodies = {
    declared: (await stream.message(`contractbus.state.${workspace}.deployments.web`)).json(),
    "watch-declared-reply": await ask(`contractbus.watch.${workspace}.deployments`),
    "topics-reply": await ask(`contractbus.topics.${workspace}`),
  };
  for (const [name, body] of Object.entries(bodies)) {
    const schema = JSON.parse(await readFile(join(ROOT, `docs/schemas/${name}.json`), "utf8"));
    const validate = new Ajv({ validateFormats: false }).compile(schema);
    expect([validate(body), validate({})], name).toEqual([true, false]);
    expect(JSON.stringify(body)).toContain("Deployment");
  }

  await admin.delete(web);
  await watch.printed(/web +gone/);
  expect(serve.output.stderr).not.toMatch(/"level":"(warn|error)"/);
});

test("any name reaches the watch, a group and the stream, and a deletion while the bus is down does too", async () => {
  const [{ admin, workspace, namespace }, nats] = await Promise.all([aNamespace(), privateNats()]);
  const names = ["a b", "a.*.>", "system:node", "ünï\tcode", 'q"uote\\'].sort();
  const roleOf = (name: string) => ({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", metadata: { name } });
  for (const name of names) await admin.create(roleOf(name));
  const options = {
    kubeconfig: cluster.kubeconfig,
    namespaces: [namespace],
    kinds: ["roles"],
    nats: { servers: nats.url },
  };
  const { bus } = await embedded(options);
  const client = closedAfter(await connect({ servers: nats.url }));
  const roles = client.workspace(workspace).topic("roles");
  const followers = [record(roles), record(roles, { group: "audit" })];
  for (const follower of followers) await eventually(() => expect(follower.names()).toEqual(names));
  for (const name of names) expect(await roles.get(name)).toMatchObject({ name, object: { metadata: { name } } });
  expect(await client.workspaces("**").names()).toEqual([workspace]);

  await bus.close();
  const fromStream = record(roles);
  await eventually(() => expect(fromStream.names()).toEqual(names));
  for (const name of names.slice(1)) await admin.delete(roleOf(name));
  await embedded(options);
  for (const follower of [...followers, fromStream])
    await eventually(() => expect(follower.names()).toEqual([names[0]]));
});

test.each(["the whole cluster", "one namespace"])(
  "the manual's example, with the role that rbac prints for %s",
  async (scope) => {
    const [{ admin, workspace, namespace }, nats] = await Promise.all([aNamespace(), privateNats()]);
    const settings = {
      declare: { pods: PODS, certificates: CERTIFICATES },
      namespaces: scope === "one namespace" ? namespace : undefined,
    };
    const config = await tempFile("settings.yaml", stringify(settings));
    const printed = await runCli(["rbac", "--config", config]);
    const [clusterRole, role] = parseAllDocuments(printed.stdout).map((document) => document.toJS());
    // A custom kind is taken to be namespaced, and the command says so.
    const clusterIssuers = role
      ? [{ apiGroups: ["cert-manager.io"], resources: ["clusterissuers"], verbs: ["list", "watch"] }]
      : [];
    expect(printed.stderr.includes("ClusterIssuer is taken to be namespaced")).toBe(role !== undefined);
    const account = await serviceAccount(cluster, [...clusterRole.rules, ...clusterIssuers]);
    if (role) {
      await admin.create(role);
      const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: role.metadata.name };
      const subjects = [{ kind: "ServiceAccount", name: account.name, namespace: "default" }];
      await admin.create({ ...role, rules: undefined, kind: "RoleBinding", roleRef, subjects });
    }

    const [nodeName, ca] = [uniqueName("node"), uniqueName("ca")];
    const node = await admin.create(aNode(nodeName, { zone: "a" }));
    const { uid } = (await admin.create(aWorkload("ReplicaSet", "web"))).metadata;
    await admin.create(aConfigMap("theme", { colour: "blue" }));
    const pod = await admin.create(
      aPod("web-1", { node: nodeName, configMaps: ["theme", "late"], owner: { name: "web", uid } }),
    );
    await admin.create(aPod("done", { phase: "Succeeded" }));
    await admin.create(aPod("foreign", { labels: {} }));
    await admin.create(anIssuer("ClusterIssuer", ca));
    await admin.create(aCertificate("web", { name: ca, kind: "ClusterIssuer" }));

    const { run } = await served(account.kubeconfig, nats, ["--config", config]);
    const shop = closedAfter(await connect({ servers: nats.url })).workspace(workspace);
    const changes = [];
    await shop.topic("pods").observe((change) => void changes.push(change)).synced;
    const identity = (kind: string, name: string, more = {}) => ({
      kind,
      apiVersion: expect.any(String),
      metadata: { name, uid: expect.any(String), ...more },
    });
    expect(changes.map(({ object, joined }) => ({ object, joined }))).toEqual([
      {
        object: {
          ...identity("Pod", "web-1", { namespace, labels: pod.metadata.labels }),
          spec: { nodeName },
          status: { phase: "Running" },
        },
        joined: {
          node: identity("Node", nodeName, { labels: { zone: "a" } }),
          replicaSet: { ...identity("ReplicaSet", "web", { namespace }), spec: { replicas: 2 } },
          configMaps: [{ ...identity("ConfigMap", "theme", { namespace }), data: { colour: "blue" } }],
        },
      },
    ]);
    expect((await run("explain", workspace, "web-1", "--topic", "pods")).stdout).toMatch(
      /theme, joined.*late does not exist/s,
    );
    expect((await run("explain", workspace, "done", "--topic", "pods")).stdout).toContain("`where` is false");
    expect((await run("get", workspace, "--topic", "pods")).stdout).toContain(
      `node=${nodeName} replicaSet=web configMaps=theme`,
    );

    await admin.patchStatus(node, { conditions: [{ type: "Ready", status: "True" }] });
    await admin.patch(node, { metadata: { labels: { zone: "b" } } });
    await eventually(() => expect(changes.at(-1).joined.node.metadata.labels.zone).toBe("b"));
    await admin.create(aConfigMap("late"));
    await eventually(() => expect(changes.at(-1).joined.configMaps).toHaveLength(2));
    await admin.patchStatus(pod, { phase: "Succeeded" });
    await eventually(() => expect(changes.map(({ gone }) => gone)).toEqual([false, false, false, true]));

    await admin.apply(anIssuer("ClusterIssuer", ca, "False"));
    const certificate = await shop
      .topic("certificates")
      .waitFor((change) => change.joined?.issuer?.status.conditions[0].status === "False");
    expect(certificate.joined.issuer).not.toHaveProperty("spec");
    expect(await run("doctor", "--config", config, "--kubeconfig", account.kubeconfig)).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/pods fits its kinds.*certificates fits its kinds/s),
    });
  },
);

test("a kind that several topics use is watched once, and each gets its own objects", async () => {
  const { admin, workspace, namespace } = await aNamespace();
  for (const tier of ["gold", "silver", "tin"])
    await admin.create({ ...aConfigMap(tier), metadata: { name: tier, labels: { tier } } });
  const declare = {
    gold: { from: "cm", labels: "tier=gold" },
    silver: { from: "v1/ConfigMap", labels: "tier=silver" },
  };
  const { bus } = await embedded({ kubeconfig: cluster.kubeconfig, namespaces: [namespace], declare });
  for (const topic of ["gold", "silver"])
    expect(await bus.workspace(workspace).topic(topic).list()).toMatchObject([{ name: topic }]);
  expect((await bus.metrics()).match(/^contractbus_lists_total.*/gm)).toEqual([expect.stringMatching(/ 1$/)]);
});

test("a topic that names an old version changes no other topic's version", async () => {
  const { admin, workspace, namespace } = await aNamespace();
  const spec = { maxReplicas: 2, scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: "web" } };
  await admin.create({
    apiVersion: "autoscaling/v2",
    kind: "HorizontalPodAutoscaler",
    metadata: { name: "web" },
    spec,
  });
  const declare = { current: { from: "hpa" }, old: { from: "autoscaling/v1/HorizontalPodAutoscaler" } };
  const { bus } = await embedded({ kubeconfig: cluster.kubeconfig, namespaces: [namespace], declare });
  const versionIn = async (topic) => (await bus.workspace(workspace).topic(topic).get("web")).object.apiVersion;
  expect([await versionIn("current"), await versionIn("old")]).toEqual(["autoscaling/v2", "autoscaling/v1"]);
});

test("a mistyped kind or path gets the nearest right one, from serve and from doctor", async () => {
  const declare = {
    pods: { from: "pods", fields: ["spec.nodename", "spec.containers[].imgae"] },
    typo: { from: "Certifcate" },
  };
  const hints = [
    /did you mean spec.nodeName\?/,
    /did you mean spec.containers.image\?/,
    /did you mean cert-manager.io\/v1\/Certificate\?/,
  ];
  const { bus } = await embedded({ kubeconfig: cluster.kubeconfig, declare });
  const config = await tempFile("settings.yaml", stringify({ declare, nats: (await privateNats()).url }));
  const doctor = await runCli(["doctor", "--config", config, "--kubeconfig", cluster.kubeconfig]);
  expect(doctor.code).toBe(1);
  for (const hint of hints) {
    expect(doctor.stdout).toMatch(hint);
    await eventually(() => expect(JSON.stringify(bus.readiness())).toMatch(hint));
  }
  expect(await runCli(["rbac", "--kind", "deploymnts"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("did you mean apps/v1/Deployment"),
  });
});

test("a CRD that comes later, changes its version and goes is followed, under its real plural", async () => {
  const { admin, workspace } = await aNamespace();
  const crd = (versions) => aCrd("zoo.example", "Mouse", { versions, names: { plural: "mice" } });
  const { bus, logs } = await embedded({ kubeconfig: cluster.kubeconfig, kinds: ["zoo.example/v1/Mouse", "nodes"] });
  const mice = bus.workspace(workspace).topic("mice");
  const seen = record(mice);
  await seen.until("stale", "not-served");

  await admin.installCrd(crd({ v1: true }));
  await admin.create({ apiVersion: "zoo.example/v1", kind: "Mouse", metadata: { name: "first" } });
  await eventually(() => expect(seen.names()).toEqual(["first"]), 90_000);
  await admin.installCrd(crd({ v1: false, v2: true }));
  await mice.waitFor((change) => change.object?.apiVersion === "zoo.example/v2");
  await eventually(() =>
    expect(logs.text()).toContain("zoo.example/v1/Mouse is not served, so zoo.example/v2/Mouse is read"),
  );
  expect(seen.story()).not.toContain("-first");

  await admin.delete(crd({}));
  await seen.until("stale", "not-installed");
  expect(seen.names()).toEqual([]);
});

test("a missing joined kind makes its topic stale, unless the join is optional", async () => {
  const { admin, workspace } = await aNamespace();
  const crd = (served: boolean) => aCrd("farm.example", "Cow", { versions: { v1: served } });
  const topic = (optional: boolean) => ({
    from: "cm",
    join: { cow: { from: "cows.farm.example", name: "data.cow", optional } },
  });
  await admin.create(aConfigMap("shed", { cow: "one" }));
  const { bus } = await embedded({
    kubeconfig: cluster.kubeconfig,
    declare: { strict: topic(false), lenient: topic(true) },
  });
  const [strict, lenient] = ["strict", "lenient"].map((name) => bus.workspace(workspace).topic(name));
  const seen = record(strict);
  await seen.until("stale", "not-installed");
  expect(await lenient.get("shed")).toMatchObject({ joined: { cow: null } });

  await admin.installCrd(crd(true));
  await admin.create({ apiVersion: "farm.example/v1", kind: "Cow", metadata: { name: "one" } });
  for (const reader of [strict, lenient]) await reader.waitFor((change) => Boolean(change.joined?.cow));

  // The cow stays in etcd, so no deletion of it is ever seen.
  await admin.apply(crd(false));
  await lenient.waitFor((change) => change.joined?.cow === null);
  await eventually(() => expect(seen.subscription.status).toMatchObject({ reason: "not-installed" }));
  expect(seen.names()).toEqual(["shed"]);
  await admin.installCrd(crd(true));
  await lenient.waitFor((change) => Boolean(change.joined?.cow));
});
