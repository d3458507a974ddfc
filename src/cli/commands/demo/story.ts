import type { Change } from "../../../../api/topics.ts";
import type { KubeAdmin } from "../../../../internal/local-servers/kube-admin.ts";
import { print } from "../../output/terminal.ts";
import type { Narrator, PodWithNode, Subscriber } from "./narrator.ts";
import { computeContract, contractEvent, dynamoWorker, HELD, node, pod } from "./objects.ts";
import { BUSY_NAMESPACES } from "./sequel-script.ts";
import { type Stage, workspaceOf } from "./stage.ts";

/** The story leaves this contract held, so that the user can add events to it. */
export const HOME = { namespace: "studio", contract: "render-07" };

const contract = computeContract("render-08");
const offer = contractEvent("ssh-offer", "offer", "render-08");
const answer = contractEvent("ssh-answer", "answer", "render-08");

interface Scene {
  readonly stage: Stage;
  readonly narrator: Narrator;
  readonly studio: KubeAdmin;
  readonly dashboard: Subscriber<"events">;
}

/** The dashboard is still subscribed afterwards. It leaves out the workspaces whose changes would fill the terminal. */
export async function tellStory(stage: Stage, narrator: Narrator): Promise<void> {
  const studio = await createWorkspace(stage, HOME.namespace, HOME.contract, "render-key");
  await createWorkspace(stage, "lab", "train-02", "train-key");
  await stage.startBus();
  print();
  print("contractbus now watches the cluster, and publishes to NATS. Each line with a │");
  print("is what a subscriber got from NATS. No subscriber has cluster credentials.");

  await narrator.chapter("A subscriber gets what exists, and then synced", "events");
  await narrator.say("Two workspaces each hold a contract and an event. A dashboard follows both.");
  const fields = Object.values(BUSY_NAMESPACES)
    .map((namespace) => `workspace!=${workspaceOf(namespace)}`)
    .join(",");
  const dashboard = narrator.follow("dashboard", "events", stage.client.workspaces(workspaceOf("*")).events, {
    fields,
  });
  await dashboard.becomes("synced");

  const scene = { stage, narrator, studio, dashboard };
  await contractLife(scene);
  const latecomer = await lateSubscriber(scene);
  await outage(scene, latecomer);
  await latecomer.close();
  await workers(scene);
  await anyKind(scene);
}

async function createWorkspace(
  stage: Stage,
  namespace: string,
  contractName: string,
  eventName: string,
): Promise<KubeAdmin> {
  const admin = await stage.cluster.admin.createNamespace(namespace);
  await admin.apply({ ...computeContract(contractName), status: HELD });
  await admin.apply({ ...contractEvent(eventName, "key", contractName), status: { phase: "Received" } });
  return admin;
}

async function contractLife({ narrator, studio, dashboard }: Scene): Promise<void> {
  await narrator.chapter("Each event comes joined with its contract", "events");
  await narrator.say("The studio offers an SSH tunnel to render-08, which does not exist yet.");
  await studio.apply(offer);
  await dashboard.sees("ssh-offer", exists);

  await narrator.say("The contract is made, and asks for bids. Its event comes again, and no other.");
  await studio.apply({ ...contract, status: { phase: "Requesting", contract: { phase: "rfp_submitted" } } });
  await dashboard.sees("ssh-offer", inPhases(undefined, "Requesting"));

  await narrator.say("A bidder wins, and the machine is up.");
  await studio.patchStatus(contract, HELD);
  await dashboard.sees("ssh-offer", inPhases(undefined, "Held"));

  await narrator.say("The offer goes out. A change of status alone is a change too.");
  await studio.patchStatus(offer, { phase: "Submitted" });
  await dashboard.sees("ssh-offer", inPhases("Submitted", "Held"));
}

async function lateSubscriber({ stage, narrator, studio, dashboard }: Scene): Promise<Subscriber<"events">> {
  await narrator.chapter("A late subscriber gets a replay, synced, and then live changes", "events");
  await narrator.say("A latecomer follows render-08 alone. Its replay reaches nobody else.");
  const { events } = stage.client.workspace(workspaceOf(HOME.namespace));
  const latecomer = narrator.follow("latecomer", "events", events, { contract: contract.metadata.name });
  await latecomer.becomes("synced");

  await narrator.say("The machine answers.");
  await studio.apply(answer);
  for (const subscriber of [dashboard, latecomer]) await subscriber.sees("ssh-answer", exists);
  return latecomer;
}

async function outage({ stage, narrator, studio, dashboard }: Scene, latecomer: Subscriber<"events">): Promise<void> {
  await narrator.chapter("An outage loses nothing, not even a deletion", "events");
  await narrator.say("The bus stops. Subscribers are told that what they hold may be out of date.");
  await stage.stopBus();
  for (const subscriber of [dashboard, latecomer]) await subscriber.becomes("stale");

  await narrator.say("Meanwhile the offer is deleted, and render-08 is released.");
  await studio.delete(offer);
  await studio.patchStatus(contract, { phase: "Released", contract: { phase: "released", outcome: "complete" } });

  await narrator.say("The bus starts again, and publishes only the difference.");
  await stage.startBus();
  for (const subscriber of [dashboard, latecomer]) {
    await subscriber.sees("ssh-offer", isGone);
    await subscriber.sees("ssh-answer", inPhases(undefined, "Released"));
    await subscriber.becomes("synced");
  }
}

async function workers({ stage, narrator }: Scene): Promise<void> {
  const inference = await stage.cluster.admin.createNamespace("inference");
  const prefill = dynamoWorker("prefill-0", "prefill", "192.0.2.10");
  const decode = dynamoWorker("decode-0", "decode", "192.0.2.11");

  await narrator.chapter("Dynamo workers come and go on the same bus", "workers");
  await narrator.say("A router follows the workers. There are none, and it is told so.");
  const router = narrator.follow("router", "workers", stage.client.workspace(workspaceOf("inference")).workers);
  await router.becomes("synced");

  await narrator.say("Two workers register, but only one's pod is ready.");
  for (const worker of [decode, prefill]) {
    await inference.apply(worker.registration);
    await inference.apply(worker.endpointSlice(worker === prefill));
  }
  await router.sees("prefill-0", exists);

  await narrator.say("The other has loaded its model.");
  await inference.apply(decode.endpointSlice(true));
  await router.sees("decode-0", exists);

  await narrator.say("The first fails its readiness probe.");
  await inference.apply(prefill.endpointSlice(false));
  await router.sees("prefill-0", isGone);
  await router.close();
}

async function anyKind({ stage, narrator }: Scene): Promise<void> {
  const { admin } = stage.cluster;
  const shop = await admin.createNamespace("shop");
  await shop.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default" } });
  for (const zone of ["a", "b"]) await admin.apply(node(`node-${zone}`, { zone }));

  await narrator.chapter("Any kind, joined to any kind, by a setting", "pods");
  await narrator.say("The setting `declare` joins each pod with the labels of its node.");
  const pods = stage.client.workspace(workspaceOf("shop")).topic<PodWithNode["object"], PodWithNode["joined"]>("pods");
  const balancer = narrator.follow("balancer", "pods", pods);
  await balancer.becomes("synced");
  for (const [name, zone] of Object.entries({ "web-1": "a", "web-2": "b" })) {
    await shop.apply(pod(name, `node-${zone}`));
    await balancer.sees(name, onNodeWith("zone"));
  }

  await narrator.say("node-b sends a heartbeat. That is outside the joined fields, so nothing comes.");
  await admin.patchStatus(node("node-b", {}), { conditions: [{ type: "Ready", status: "True" }] });

  await narrator.say("node-a gets a label. Its pod comes again, and no other.");
  await admin.apply(node("node-a", { zone: "a", draining: "true" }));
  await balancer.sees("web-1", onNodeWith("draining"));
  await balancer.close();
}

function onNodeWith(label: string): (change: Change<PodWithNode>) => boolean {
  return (change) => !change.gone && !change.truncated && change.joined.node?.metadata.labels?.[label] !== undefined;
}

function isGone({ gone }: Change): boolean {
  return gone;
}

function exists({ gone }: Change): boolean {
  return !gone;
}

function inPhases(event: string | undefined, contract: string): (change: Change<"events">) => boolean {
  return (change) =>
    !change.gone &&
    !change.truncated &&
    change.event.status?.phase === event &&
    change.contract?.status?.phase === contract;
}
