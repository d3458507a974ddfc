// The objects of every benchmark, as kube-apiserver returns them: keys in order, and `managedFields` included.
import { createHash } from "node:crypto";
import { CONTRACT_API_VERSION as apiVersion } from "../../api/resources.ts";

const TIME = "2026-01-15T09:30:00Z";
const NSID = "com.publicdomainrelay.temp.compute.events.guest.publicKey";

export interface Identity {
  readonly namespace: string;
  readonly name: string;
  readonly version: number;
}

export function eventObject({ namespace, name, version }: Identity, contract: string) {
  const noise = noiseOf(namespace, name);
  const labels = { "socialweb.computer/contract": contract };
  const spec = {
    contractRef: { name: contract },
    direction: "inbound",
    key: `age1${noise.slice(0, 58)}`,
    kind: "age-x25519",
    nsid: NSID,
    tag: "ssh",
  };
  const status = {
    message: `seen at version ${version}`,
    observedGeneration: 1,
    phase: "Received",
    record: strongRef(NSID, noise),
  };
  const metadata = metadataOf({ namespace, name, version }, noise, { labels, spec, status });
  return { apiVersion, kind: "ContractEvent", metadata, spec, status };
}

export function contractObject(identity: Identity) {
  const noise = noiseOf(identity.namespace, identity.name);
  const labels = { "app.kubernetes.io/name": "render" };
  const spec = {
    computeKind: "vm",
    cpus: 2,
    mem: "4Gi",
    secretsRef: { mount: "kv", path: `jobs/${identity.name}` },
    tunnels: [{ port: 22, tag: "ssh", transport: "webrtc" }],
    userData: `#cloud-config\nhostname: ${identity.name}\npackages: [blender, ffmpeg]\n`,
    vmName: identity.name,
  };
  const status = {
    contract: {
      accept: strongRef("com.publicdomainrelay.temp.market.accept", noise),
      phase: "network",
      vmAddress: "10.0.0.7",
      winner: { did: "did:web:bidder.example" },
    },
    observedGeneration: identity.version,
    phase: "Held",
  };
  const metadata = metadataOf(identity, noise, { labels, spec, status });
  return { apiVersion, kind: "ComputeContract", metadata, spec, status };
}

/** What a record must hold of an event. */
export function publishedEvent(event: ReturnType<typeof eventObject>) {
  const { managedFields: _, ...metadata } = event.metadata;
  return { ...event, metadata };
}

/** What a record must hold of a contract, under the default allow-list. */
export function publishedContract(contract: ReturnType<typeof contractObject>) {
  const { managedFields: _, resourceVersion: __, ...metadata } = contract.metadata;
  const { secretsRef: _secrets, userData: _userData, ...spec } = contract.spec;
  const { vmAddress: _address, ...terms } = contract.status.contract;
  return { ...contract, metadata, spec, status: { ...contract.status, contract: terms } };
}

function noiseOf(namespace: string, name: string): string {
  return createHash("sha256").update(`${namespace}/${name}`).digest("hex");
}

function strongRef(collection: string, noise: string) {
  return { cid: `bafyrei${noise.slice(12)}`, uri: `at://did:web:bidder.example/${collection}/${noise.slice(0, 13)}` };
}

function metadataOf(
  { namespace, name, version }: Identity,
  noise: string,
  { labels, spec, status }: { labels: object; spec: object; status: object },
) {
  const entry = (manager: string, fields: object, subresource?: string) => ({
    apiVersion,
    fieldsType: "FieldsV1",
    fieldsV1: fields,
    manager,
    operation: "Update",
    subresource,
    time: TIME,
  });
  return {
    creationTimestamp: TIME,
    generation: 1,
    labels,
    managedFields: [
      entry("requester", { "f:metadata": { "f:labels": fieldSet(labels) }, "f:spec": fieldSet(spec) }),
      entry("contract-controller", { "f:status": fieldSet(status) }, "status"),
    ],
    name,
    namespace,
    resourceVersion: String(version),
    uid: noise.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5"),
  };
}

function fieldSet(value: unknown): object {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return {};
  const fields: Record<string, object> = { ".": {} };
  for (const [field, child] of Object.entries(value)) fields[`f:${field}`] = fieldSet(child);
  return fields;
}
