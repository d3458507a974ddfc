import { readFileSync } from "node:fs";
import { parse } from "yaml";
import { workerId } from "../../internal/topics/workers/worker-id.ts";

export const DISCOVERY_LABELS = { "nvidia.com/dynamo-discovery-enabled": "true" };
export const VLLM_LABELS = { "openfuyao.com/engine": "vllm", "openfuyao.com/pdRole": "decode" };
export const MASTER_LABELS = { "openfuyao.com/kvmanager": "mooncake" };

export function workerMetadataCrd() {
  return parse(readFileSync(new URL("../../deploy/stand-ins/dynamoworkermetadatas.yaml", import.meta.url), "utf8"));
}

export function anEndpoint(fields: object = {}) {
  const identity = { namespace: "shop", component: "decode", endpoint: "generate", instance_id: 7 };
  return { type: "Endpoint", ...identity, transport: { tcp: "10.1.2.3:41000" }, ...fields };
}

export function aModel(fields: object = {}) {
  const { transport: _, ...identity } = anEndpoint();
  return { ...identity, type: "Model", card_json: { display_name: "tiny" }, ...fields };
}

/** Give it a `scope`, or the old shape's `namespace` and `component`. */
export function aChannel(fields: object) {
  const transport = { kind: "Zmq", config: { endpoint: "tcp://10.1.2.3:5600" } };
  return { type: "EventChannel", topic: "kv-events", instance_id: 255, transport, ...fields };
}

export function servingAt(tcp: string) {
  return { endpoints: { only: anEndpoint({ transport: { tcp } }) } };
}

/** By default the pod of that name owns it, and it serves one endpoint. An `owner` of null leaves it with none. */
export function workerMetadata(name: string, parts: { uid?: string; owner?: string | null; data?: unknown } = {}) {
  const { uid, owner = `${name}-pod` } = parts;
  const { data = { endpoints: { only: anEndpoint({ instance_id: Number(workerId(name)) }) } } } = parts;
  const ownerReferences = owner === null ? [] : [{ apiVersion: "v1", kind: "Pod", name, uid: owner }];
  const metadata = { name, uid, ownerReferences };
  return { apiVersion: "nvidia.com/v1alpha1", kind: "DynamoWorkerMetadata", metadata, spec: { data } };
}

/** A bare name is a ready pod. The address is never dialled. */
export function aSlice(name: string, pods: readonly (string | { name: string; uid?: string; ready?: boolean })[]) {
  const endpoints = pods.map((pod) => {
    const { name, uid = `${name}-pod`, ready } = typeof pod === "string" ? { name: pod, ready: true } : pod;
    return { addresses: ["192.0.2.7"], conditions: { ready }, targetRef: { kind: "Pod", name, uid } };
  });
  const metadata = { name, labels: DISCOVERY_LABELS };
  return { apiVersion: "discovery.k8s.io/v1", kind: "EndpointSlice", metadata, addressType: "IPv4", endpoints };
}

interface PodParts {
  uid?: string;
  labels?: Record<string, string>;
  ports?: Record<string, number>;
  /** Whether each container is ready. */
  containers?: Record<string, boolean>;
  ready?: boolean;
  status?: object;
}

export function aPod(name: string, podIP: string, parts: PodParts = {}) {
  const { uid, labels, ports = {}, containers = { main: true }, ready = true } = parts;
  const named = Object.entries(ports).map(([name, containerPort]) => ({ name, containerPort }));
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, uid, labels },
    spec: { containers: Object.keys(containers).map((name, at) => ({ name, image: "none", ports: at ? [] : named })) },
    status: {
      phase: "Running",
      podIP,
      conditions: [{ type: "Ready", status: ready ? "True" : "False" }],
      containerStatuses: Object.entries(containers).map(([name, ready]) => ({ name, ready })),
      ...parts.status,
    },
  };
}

/** Its IP is matched against segments, and never dialled. */
export function aVllmPod(name: string, podIP: string, parts: PodParts = {}) {
  return aPod(name, podIP, { labels: VLLM_LABELS, ports: { "zmq-pub": 5557 }, ...parts });
}
