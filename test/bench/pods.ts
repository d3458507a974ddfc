// Pods and nodes, with the fields and about the size of those of a managed cluster.
import type { Served } from "./playback.ts";

export const POD_KINDS: readonly Served[] = [
  { group: "", version: "v1", kind: "Pod", plural: "pods", isNamespaced: true },
  { group: "", version: "v1", kind: "Node", plural: "nodes", isNamespaced: false },
];

const TIME = "2026-03-02T09:14:07Z";
const hex = (seed: number, length: number): string =>
  (Math.imul(seed + 1, 2_654_435_761) >>> 0).toString(16).padStart(8, "0").repeat(8).slice(0, length);
const uid = (kind: string, index: number): string =>
  `${hex(index, 8)}-${kind}-4c1e-9a7b-${String(index).padStart(12, "0")}`;
const address = (first: number, index: number): string =>
  `${first}.${index >> 16}.${(index >> 8) & 255}.${index & 255}`;

export const nodeName = (index: number): string => `pool-a-node-${index}`;
export const podName = (index: number): string => `service-${Math.floor(index / 10)}-7d9f8c6b5-${index % 10}`;
export const namespaceOfPod = (index: number): string => `team-${Math.floor(index / 100)}`;

/** As server-side apply writes down which fields a manager owns. */
function fieldsOf(value: unknown): object {
  if (typeof value !== "object" || value === null) return {};
  const entries = Array.isArray(value)
    ? value.flatMap((item) => (item.name || item.type ? [[`k:{"name":"${item.name ?? item.type}"}`, item]] : []))
    : Object.entries(value).map(([key, item]) => [`f:${key}`, item]);
  return Object.fromEntries(entries.map(([key, item]) => [key, fieldsOf(item)]));
}

function managed(manager: string, owned: object): object {
  return {
    manager,
    operation: "Update",
    apiVersion: "v1",
    time: TIME,
    fieldsType: "FieldsV1",
    fieldsV1: fieldsOf(owned),
  };
}

function container(name: string, index: number) {
  const probe = { httpGet: { path: "/healthz", port: 8080, scheme: "HTTP" }, timeoutSeconds: 1, periodSeconds: 10 };
  return {
    name,
    image: `registry.example.com/shop/${name}:1.${index % 40}.2`,
    ports: [{ name: "http", containerPort: 8080, protocol: "TCP" }],
    env: ["LOG_LEVEL", "REGION", "DATABASE_HOST", "OTEL_SERVICE_NAME"].map((key) => ({
      name: key,
      value: hex(index, 12),
    })),
    resources: { limits: { memory: "512Mi" }, requests: { cpu: "250m", memory: "256Mi" } },
    volumeMounts: [
      { name: "kube-api-access", readOnly: true, mountPath: "/var/run/secrets/kubernetes.io/serviceaccount" },
    ],
    readinessProbe: probe,
    terminationMessagePath: "/dev/termination-log",
    terminationMessagePolicy: "File",
    imagePullPolicy: "IfNotPresent",
  };
}

export function podOf(index: number, nodes: number) {
  const service = `service-${Math.floor(index / 10)}`;
  const containers = [container("app", index), container("proxy", index)];
  const labels = {
    "app.kubernetes.io/name": service,
    "app.kubernetes.io/part-of": "shop",
    "pod-template-hash": "7d9f8c6b5",
  };
  const owner = {
    apiVersion: "apps/v1",
    kind: "ReplicaSet",
    name: `${service}-7d9f8c6b5`,
    uid: uid("0003", Math.floor(index / 10)),
  };
  const token = { serviceAccountToken: { expirationSeconds: 3607, path: "token" } };
  const spec = {
    volumes: [
      { name: "kube-api-access", projected: { sources: [token, { configMap: { name: "kube-root-ca.crt" } }] } },
    ],
    containers,
    restartPolicy: "Always",
    terminationGracePeriodSeconds: 30,
    dnsPolicy: "ClusterFirst",
    serviceAccountName: "default",
    nodeName: nodeName(index % nodes),
    schedulerName: "default-scheduler",
    tolerations: ["not-ready", "unreachable"].map((key) => ({
      key: `node.kubernetes.io/${key}`,
      operator: "Exists",
      effect: "NoExecute",
      tolerationSeconds: 300,
    })),
  };
  const status = {
    phase: "Running",
    conditions: ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map((type) => ({
      type,
      status: "True",
      lastTransitionTime: TIME,
    })),
    hostIP: address(172, index % nodes),
    podIP: address(10, index),
    startTime: TIME,
    containerStatuses: containers.map(({ name, image }) => ({
      name,
      state: { running: { startedAt: TIME } },
      ready: true,
      restartCount: 0,
      image,
      imageID: `${image}@sha256:${hex(index % 40, 64)}`,
      containerID: `containerd://${hex(index, 64)}`,
    })),
    qosClass: "Burstable",
  };
  const metadata = {
    name: podName(index),
    namespace: namespaceOfPod(index),
    uid: uid("0001", index),
    resourceVersion: String(index + 1),
    creationTimestamp: TIME,
    labels,
    ownerReferences: [{ ...owner, controller: true, blockOwnerDeletion: true }],
    managedFields: [managed("kube-controller-manager", { metadata: { labels }, spec }), managed("kubelet", { status })],
  };
  return { metadata, spec, status };
}

/** Each `version` has another heartbeat. */
export function nodeOf(index: number, version: number, moreLabels: object = {}) {
  const name = nodeName(index);
  const labels = {
    "kubernetes.io/arch": "amd64",
    "kubernetes.io/os": "linux",
    "kubernetes.io/hostname": name,
    "node.kubernetes.io/instance-type": "standard-16",
    "topology.kubernetes.io/region": "eu-1",
    "topology.kubernetes.io/zone": `eu-1-${"abc"[index % 3]}`,
    ...moreLabels,
  };
  const capacity = { cpu: "16", memory: "65851340Ki", "ephemeral-storage": "98831908Ki", pods: "110" };
  const lastHeartbeatTime = new Date(Date.parse(TIME) + version * 1_000).toISOString();
  const status = {
    capacity,
    allocatable: capacity,
    conditions: ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map((type) => ({
      type,
      status: type === "Ready" ? "True" : "False",
      lastHeartbeatTime,
      lastTransitionTime: TIME,
      reason: `Kubelet${type}`,
    })),
    addresses: [{ type: "InternalIP", address: address(172, index) }],
    images: Array.from({ length: 25 }, (_, image) => ({
      names: [`registry.example.com/shop/app@sha256:${hex(image, 64)}`, `registry.example.com/shop/app:1.${image}.2`],
      sizeBytes: 50_000_000 + image,
    })),
  };
  const managedFields = [managed("kubelet", { metadata: { labels }, status })];
  const metadata = {
    name,
    uid: uid("0002", index),
    resourceVersion: String(version),
    creationTimestamp: TIME,
    labels,
    managedFields,
  };
  return { metadata, spec: { podCIDR: `${address(10, index << 8)}/24` }, status };
}
