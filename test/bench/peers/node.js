// A minimal bridge in Node: the official client's informers, a join, and js.publish with many in flight.
// Usage: node node.js KUBECONFIG NATS_URL
import { randomUUID } from "node:crypto";
import { CustomObjectsApi, KubeConfig, makeInformer } from "@kubernetes/client-node";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

const IN_FLIGHT = 256;
const [kubeconfig, servers] = process.argv.slice(2);

const config = new KubeConfig();
config.loadFromFile(kubeconfig);
const api = config.makeApiClient(CustomObjectsApi);
const js = jetstream(await connect({ servers, noAsyncTraces: true }));

function informerOf(plural) {
  const [group, version] = ["socialweb.computer", "v1alpha1"];
  const list = () => api.listClusterCustomObject({ group, version, plural });
  const informer = makeInformer(config, `/apis/${group}/${version}/${plural}`, list);
  informer.on("error", () => setTimeout(() => informer.start(), 1_000));
  return informer;
}

const contracts = informerOf("computecontracts");
const events = informerOf("contractevents");
const eventsOfContract = new Map();
/** The latest object of each subject that waits to be published. */
const waiting = new Map();
let inFlight = 0;

const keyOf = (namespace, name) => `${namespace}/${name}`;
const contractNameOf = (event) => event.spec?.contractRef?.name ?? "_";

function publicPart({ apiVersion, kind, metadata, spec, status }) {
  const { name, namespace, uid, generation, labels, creationTimestamp } = metadata;
  const { vmName, computeKind, cpus, mem, tunnels } = spec ?? {};
  const { phase, winner, accept, receipt } = status?.contract ?? {};
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, generation, labels, creationTimestamp },
    spec: { vmName, computeKind, cpus, mem, tunnels },
    status: status && { ...status, message: undefined, contract: { phase, winner, accept, receipt } },
  };
}

function messageOf(object) {
  const { name, namespace, uid } = object.metadata;
  const data = { workspace: `${config.currentContext}/${namespace}`, name, uid, gone: false };
  const isEvent = object.kind === "ContractEvent";
  const contract = isEvent ? contracts.get(contractNameOf(object), namespace) : object;
  if (isEvent) Object.assign(data, { contractName: contractNameOf(object), event: object });
  data.contract = contract ? publicPart(contract) : null;
  return JSON.stringify({
    specversion: "1.0",
    type: `contractbus.${isEvent ? "events" : "contracts"}.changed.v1`,
    id: randomUUID(),
    time: new Date().toISOString(),
    source: "/node-peer",
    data,
  });
}

function enqueue(object) {
  const { name, namespace } = object.metadata;
  const rest = object.kind === "ContractEvent" ? `events.${contractNameOf(object)}.${name}` : `contracts.${name}`;
  waiting.set(`contractbus.state.${config.currentContext}/${namespace}.${rest}`, object);
  if (inFlight < IN_FLIGHT) void drain();
}

// One iterator for all, since a new one would have to step over every deleted entry.
let cursor;
async function drain() {
  inFlight++;
  while (waiting.size > 0) {
    cursor ??= waiting.entries();
    const [subject, object] = cursor.next().value;
    waiting.delete(subject);
    await js.publish(subject, messageOf(object)).catch(() => waiting.has(subject) || waiting.set(subject, object));
  }
  inFlight--;
}

contracts.on("change", (contract) => {
  const { name, namespace } = contract.metadata;
  contract.metadata.managedFields = undefined;
  enqueue(contract);
  for (const event of eventsOfContract.get(keyOf(namespace, name)) ?? []) enqueue(events.get(event, namespace));
});

events.on("change", (event) => {
  const key = keyOf(event.metadata.namespace, contractNameOf(event));
  event.metadata.managedFields = undefined;
  eventsOfContract.set(key, (eventsOfContract.get(key) ?? new Set()).add(event.metadata.name));
  enqueue(event);
});

await contracts.start();
await events.start();
