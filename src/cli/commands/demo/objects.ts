// Builds the objects that the story writes to the cluster. Keys, addresses and payloads are made up.
import { randomUUID } from "node:crypto";
import { COMPUTE_CONTRACTS, CONTRACT_API_VERSION, CONTRACT_EVENTS } from "../../../../api/resources.ts";
import { WORKER_METADATA } from "../../../../api/workers.ts";
import type { Manifest } from "../../../../internal/local-servers/kube-admin.ts";
import { workerId } from "../../../../internal/topics/workers/worker-id.ts";

const GUEST = "com.publicdomainrelay.temp.compute.events.guest";
const ciphertext = "-----BEGIN AGE ENCRYPTED FILE-----\nZGVtbw==\n-----END AGE ENCRYPTED FILE-----\n";

const EVENT_SPECS = {
  key: { direction: "inbound", nsid: `${GUEST}.publicKey`, kind: "age-x25519", key: "age1demo" },
  offer: { direction: "outbound", nsid: `${GUEST}.signalWebRTC`, kind: "offer", ciphertext },
  answer: { direction: "inbound", nsid: `${GUEST}.signalWebRTC`, kind: "answer", ciphertext },
};

export const HELD = { phase: "Held", contract: { phase: "network", winner: { did: "did:web:bidder.example" } } };

export function computeContract(name: string): Manifest {
  return {
    apiVersion: CONTRACT_API_VERSION,
    kind: COMPUTE_CONTRACTS.kind,
    metadata: { name },
    spec: { vmName: name, computeKind: "vm", cpus: 4, mem: "8Gi", tunnels: [{ tag: "ssh", port: 22 }] },
  };
}

export function contractEvent(name: string, type: keyof typeof EVENT_SPECS, contract: string): Manifest {
  return {
    apiVersion: CONTRACT_API_VERSION,
    kind: CONTRACT_EVENTS.kind,
    metadata: { name },
    spec: { contractRef: { name: contract }, tag: "ssh", ...EVENT_SPECS[type] },
  };
}

export interface DynamoWorker {
  /** What the worker writes about itself. */
  readonly registration: Manifest;
  /** What Kubernetes says of its pod. */
  endpointSlice(ready: boolean): Manifest;
}

export function dynamoWorker(pod: string, component: string, address: string): DynamoWorker {
  const podRef = { apiVersion: "v1", kind: "Pod", name: pod, uid: randomUUID() };
  const served = { namespace: "chat", component, endpoint: "generate", instance_id: Number(workerId(pod)) };
  const data = {
    endpoints: { generate: { type: "Endpoint", ...served, transport: { tcp: `${address}:41000` } } },
    model_cards: { generate: { type: "Model", ...served, card_json: { display_name: "tiny-chat" } } },
  };
  return {
    registration: {
      apiVersion: `${WORKER_METADATA.group}/${WORKER_METADATA.version}`,
      kind: WORKER_METADATA.kind,
      metadata: { name: pod, ownerReferences: [podRef] },
      spec: { data },
    },
    endpointSlice: (ready) => ({
      apiVersion: "discovery.k8s.io/v1",
      kind: "EndpointSlice",
      metadata: { name: pod, labels: { "nvidia.com/dynamo-discovery-enabled": "true" } },
      addressType: "IPv4",
      endpoints: [{ addresses: [address], conditions: { ready }, targetRef: podRef }],
    }),
  };
}

export function node(name: string, labels: Record<string, string>): Manifest {
  return { apiVersion: "v1", kind: "Node", metadata: { name, labels } };
}

export function pod(name: string, nodeName: string): Manifest {
  const containers = [{ name: "app", image: "example.com/app" }];
  return { apiVersion: "v1", kind: "Pod", metadata: { name }, spec: { nodeName, containers } };
}
