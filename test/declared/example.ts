// A topic with each way to join by name, one with a reference, and objects for them.
export const PODS = {
  from: "v1/Pod",
  labels: "app.kubernetes.io/part-of=shop",
  where: "self.status.phase != 'Succeeded'",
  fields: ["spec.nodeName", "status.phase"],
  join: {
    node: { from: "v1/Node", name: "spec.nodeName", fields: ["metadata.labels"] },
    replicaSet: { from: "apps/v1/ReplicaSet", owner: true, fields: ["spec.replicas"] },
    configMaps: { from: "v1/ConfigMap", name: "spec.volumes[].configMap.name", fields: ["data"] },
  },
};

export const CERTIFICATES = {
  from: "cert-manager.io/v1/Certificate",
  join: {
    issuer: {
      from: ["cert-manager.io/v1/Issuer", "cert-manager.io/v1/ClusterIssuer"],
      ref: "spec.issuerRef",
      fields: ["status.conditions"],
    },
  },
};

const SHOP = { "app.kubernetes.io/part-of": "shop" };
const containers = [{ name: "app", image: "example.com/app" }];

export function aPod(
  name: string,
  { node = undefined, configMaps = [], owner = undefined, phase = "Running", labels = SHOP } = {},
) {
  const volumes = configMaps.map((each, index) => ({ name: `v${index}`, configMap: { name: each } }));
  const ownerReferences = owner && [{ apiVersion: "apps/v1", kind: "ReplicaSet", ...owner }];
  const metadata = { name, labels, ownerReferences };
  return { apiVersion: "v1", kind: "Pod", metadata, spec: { nodeName: node, containers, volumes }, status: { phase } };
}

export const aNode = (name: string, labels = {}, status = undefined) => ({
  apiVersion: "v1",
  kind: "Node",
  metadata: { name, labels },
  status,
});
export const aConfigMap = (name: string, data = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name },
  data,
});

export function aWorkload(kind: string, name: string, replicas = 2) {
  const template = { metadata: { labels: SHOP }, spec: { containers } };
  return {
    apiVersion: "apps/v1",
    kind,
    metadata: { name },
    spec: { replicas, selector: { matchLabels: SHOP }, template },
  };
}

export const aCertificate = (name: string, issuerRef: object) => ({
  apiVersion: "cert-manager.io/v1",
  kind: "Certificate",
  metadata: { name },
  spec: { issuerRef },
});

export const anIssuer = (kind: string, name: string, status = "True") => ({
  apiVersion: "cert-manager.io/v1",
  kind,
  metadata: { name },
  spec: { secret: "withheld" },
  status: { conditions: [{ type: "Ready", status }] },
});

/** Its objects may have any fields. The first version is the stored one. */
export function aCrd(group: string, kind: string, { scope = "Namespaced", versions = { v1: true }, names = {} } = {}) {
  const { plural = `${kind.toLowerCase()}s` } = names;
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const all = Object.entries(versions).map(([name, served], index) => ({ name, served, storage: index === 0, schema }));
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { kind, plural, ...names }, versions: all },
  };
}
