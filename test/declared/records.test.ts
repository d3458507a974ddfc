import { expect, test } from "vitest";
import { anyObjectSchema } from "../../api/kubernetes.ts";
import { age, details, readiness, standing } from "../../src/tables/summary.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { closedAfter } from "../support/index.ts";
import { aCertificate, aConfigMap, anIssuer, aPod, aWorkload, CERTIFICATES, PODS } from "./example.ts";

function busWith(options) {
  const bus = closedAfter(createTestBus(options));
  return { bus, cluster: bus.workspace("eu"), shop: bus.workspace("eu/shop") };
}

test.each(["deployments", "deploy", "Deployment", "apps/v1/Deployment", "deployments.apps", "deployments.v1.apps"])(
  "the kind %s is the topic deployments",
  async (kind) => {
    const { bus, shop } = busWith({ kinds: [kind] });
    const stored = shop.put(aWorkload("Deployment", "web"));
    expect(await shop.topic("deployments").get("web")).toMatchObject({ object: stored, joined: {} });
    expect((await shop.topics()).map(({ name }) => name)).toContain("deployments");
    expect(await bus.workspaces("**").names()).toEqual(["eu/shop"]);
  },
);

test.each([
  [{ name: "ca" }, "Issuer"],
  [{ name: "ca", kind: "ClusterIssuer" }, "ClusterIssuer"],
  [{ name: "ca", kind: "Issuer", group: "cert-manager.io" }, "Issuer"],
  [{ name: "ca", kind: "Issuer", group: "other.example" }, undefined],
  [{ name: "ca", kind: "Issuer", group: "" }, undefined],
  [{ name: "ca", kind: "Vault" }, undefined],
  [{ name: "ca", namespace: "other" }, undefined],
  [{ name: "elsewhere" }, undefined],
])("the reference %j joins %s", async (reference, kind) => {
  const { bus, cluster, shop } = busWith({ declare: { certificates: CERTIFICATES } });
  shop.put(anIssuer("Issuer", "ca"));
  cluster.put(anIssuer("ClusterIssuer", "ca"));
  bus.workspace("eu/other").put(anIssuer("Issuer", "elsewhere"));
  shop.put(aCertificate("web", reference));
  const { issuer } = (await shop.topic("certificates").get("web")).joined;
  expect([issuer?.kind, issuer?.spec]).toEqual([kind, undefined]);
});

test("a Secret's data goes out only where fields names it, and bookkeeping never", async () => {
  const declare = { named: { from: "secrets", fields: ['data["tls.crt"]', "metadata"] } };
  const { shop } = busWith({ kinds: ["secrets"], declare });
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "private", note: "kept" };
  const metadata = { name: "tls", annotations, managedFields: [{ manager: "private" }] };
  shop.put({ kind: "Secret", metadata, data: { "tls.crt": "public", "tls.key": "private" } });
  const [whole, named] = await Promise.all(["secrets", "named"].map((topic) => shop.topic(topic).get("tls")));
  expect([whole.object.data, named.object.data]).toEqual([undefined, { "tls.crt": "public" }]);
  expect(JSON.stringify([whole, named])).not.toContain("private");
  expect([whole, named].map(({ object }) => object.metadata.annotations)).toEqual([undefined, { note: "kept" }]);
});

test.each(["self.?status.?phase.orValue('') == ''", "!self.metadata.?labels[?'tier'].hasValue()"])(
  "the manual's advice allows for an absent parent too: %s",
  async (where) => {
    const { shop } = busWith({ declare: { maps: { from: "cm", where } } });
    shop.put(aConfigMap("bare"));
    expect(await shop.topic("maps").list()).toMatchObject([{ name: "bare" }]);
  },
);

test("a path into a list of the metadata leaves an object that subscribers accept", async () => {
  const fields = ["metadata.ownerReferences[].name", "metadata.finalizers[].name"];
  const { shop } = busWith({ declare: { pods: { from: "pods", fields } } });
  const pod = aPod("owned", { owner: { name: "web", uid: "1" } });
  shop.put({ ...pod, metadata: { ...pod.metadata, finalizers: ["example.com/keep"] } });
  const { metadata } = anyObjectSchema.parse((await shop.topic("pods").get("owned")).object);
  expect(metadata).toMatchObject({ ownerReferences: [{ name: "web" }], finalizers: ["example.com/keep"] });
});

test("filters read the object's labels and the joined objects", async () => {
  const { shop } = busWith({ declare: { pods: PODS } });
  const { uid } = shop.put(aWorkload("ReplicaSet", "web", 3)).metadata;
  shop.put(aPod("owned", { owner: { name: "web", uid } }));
  shop.put(aPod("bare"));
  const names = async (options) => (await shop.topic("pods").list(options)).map(({ name }) => name);
  expect(await names({ fields: "joined.replicaSet.spec.replicas=3" })).toEqual(["owned"]);
  expect(await names({ labels: "app.kubernetes.io/part-of" })).toEqual(["bare", "owned"]);
  expect(await names({ labels: "tier" })).toEqual([]);
});

test("an object that a declaration cannot read is refused with the cause, and none of its values", () => {
  const { shop } = busWith({ declare: { pods: PODS, maps: { from: "cm", where: "int(self.data.pin) > 1" } } });
  expect(() => shop.put({ ...aPod("new"), status: {} })).toThrow(/has no .*phase; allow for that as in self\.\?/);
  const configMaps = Array.from({ length: 1_001 }, (_, index) => `map-${index}`);
  expect(() => shop.put(aPod("large", { configMaps }))).toThrow("more than 1000 objects");
  expect(() => shop.put(aConfigMap("map", { pin: "hunter2" }))).toThrow(/^(?!.*hunter2).*where fails/);
});

test("a topic's name is checked, and one that is not declared is not served", async () => {
  const { shop } = busWith({});
  expect(() => shop.topic("pods.>")).toThrow("must be a topic's name");
  await expect(shop.topic("pods").list()).rejects.toMatchObject({ reason: "not-served" });
});

const meta = { name: "x", resourceVersion: "1" };
test.each([
  [{ ...aWorkload("Deployment", "web", 3), metadata: meta, status: {} }, "0/3 - image=example.com/app"],
  [{ spec: { replicas: 3 }, metadata: { name: "cut" } }, "- - replicas=3"],
  [
    {
      status: {
        phase: "Running",
        containerStatuses: [{ ready: true }, { ready: false, state: { waiting: { reason: "BackOff" } } }],
      },
    },
    "1/2 BackOff -",
  ],
  [
    { spec: { secretName: "tls" }, status: { conditions: [{ type: "Ready", status: "False", reason: "Expired" }] } },
    "False Expired secretName=tls",
  ],
  [
    {
      status: {
        conditions: [
          { type: "DiskPressure", status: "True" },
          { type: "Ready", status: "True" },
        ],
      },
    },
    "True DiskPressure -",
  ],
  [{ type: "Opaque", data: { password: "private" } }, "- - type=Opaque keys=password"],
  [
    { metadata: { deletionTimestamp: "now" }, spec: [1], status: { conditions: 7, phase: {} } },
    "- Terminating conditions=7",
  ],
])("a table sums up %j", (parts, expected) => {
  const object = { metadata: meta, ...parts };
  expect([readiness, standing, details].map((column) => column(object) || "-").join(" ")).toBe(expected);
});

test("an age has the largest unit of which two have passed", () => {
  const object = { metadata: { creationTimestamp: "1970-01-01T00:00:00Z" } };
  expect([90, 120, 7_200, 200_000].map((seconds) => age(object, seconds * 1_000))).toEqual(["90s", "2m", "2h", "2d"]);
  expect(age({ metadata: {} })).toBeUndefined();
});
