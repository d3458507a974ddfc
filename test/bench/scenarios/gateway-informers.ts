import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { contractCrds } from "../../../api/crds.ts";
import { CONTRACT_EVENTS } from "../../../api/resources.ts";
import { type LocalApiServer, startApiServer } from "../../../internal/local-servers/api-server.ts";
import type { Manifest } from "../../../internal/local-servers/kube-admin.ts";
import { serviceAccount } from "../../support/kubernetes.ts";
import { apiRequestsOf } from "../api-requests.ts";
import { Child, cpuSecondsOf } from "../child.ts";
import { API_SERVER, buildWithGo, OURS } from "../contenders.ts";
import { withGateway } from "../gateway.ts";
import { groupBy, Input, SOURCE } from "../input.ts";
import { contractObject, eventObject } from "../objects.ts";
import type { Bench, Scenario } from "../scenario.ts";
import { Stream } from "../stream.ts";

const WORKSPACES = 20;
const READING = [
  { apiGroups: [CONTRACT_EVENTS.group], resources: [CONTRACT_EVENTS.plural], verbs: ["list", "watch"] },
  { apiGroups: ["contractbus"], resources: ["events"], verbs: ["list", "watch"] },
];
const REVIEWING = [
  { apiGroups: ["authentication.k8s.io"], resources: ["tokenreviews"], verbs: ["create"] },
  { apiGroups: ["authorization.k8s.io"], resources: ["subjectaccessreviews"], verbs: ["create"] },
];

interface Cluster {
  readonly server: LocalApiServer;
  /** By namespace, as the API server last gave them. */
  readonly events: Map<string, Manifest[]>;
  /** The informers' program, and their token. */
  readonly program: string;
  readonly token: string;
  /** Of etcd, kube-apiserver, nats-server and the leader together. */
  cpuSeconds(): number;
}

/** Where the informers read the events, and where an event's status.message is in what they get. */
interface Endpoint {
  readonly url: string;
  readonly resource: { readonly group: string; readonly version: string; readonly resource: string };
  readonly messagePath: readonly string[];
}

/** client-go's informers start at once: against a new gateway, and then against the real API server behind it. */
export const gatewayInformers: Scenario = async (bench) => {
  const program = await buildWithGo("./informers", "go-informers");
  if (!program) return console.error("  not run, since it needs Go");
  const input = new Input({ workspaces: WORKSPACES, contracts: 5, events: 10 });
  const server = await startApiServer({ name: SOURCE });
  const stream = await Stream.start(bench.nats.program);
  const natsUrl = stream.server.url;
  let leader: Child | undefined;
  try {
    const events = await populate(server, input);
    const { token } = (await serviceAccount(server, READING)).access;
    // The gateway shows the API server's own certificate, so that a handshake costs both the same.
    const identity = join(dirname(server.kubeconfig), "apiserver");
    const flags = [
      ...["--auth", "kubernetes", "--kubeconfig", (await serviceAccount(server, REVIEWING)).kubeconfig],
      ...["--https-cert", `${identity}.crt`, "--https-key", `${identity}.key`],
    ];
    leader = new Child(OURS, bench.ours.command(server.kubeconfig, natsUrl));
    await leader.logged('"ready"}');
    const cpuSeconds = (): number =>
      [server.etcd, server.process, stream.server.process].reduce(
        (sum, { pid }) => sum + cpuSecondsOf(pid),
        leader?.cpuSeconds ?? 0,
      );
    const cluster = { server, events, program, token, cpuSeconds };

    for (let round = 0; round < bench.rounds; round++) {
      await withGateway(bench, { natsUrl, flags }, (gateway, url) => {
        const resource = { group: "contractbus", version: "v1", resource: "events" };
        const messagePath = ["data", "event", "status", "message"];
        return measure(bench, cluster, { url: `${url}/clusters/${SOURCE}`, resource, messagePath }, gateway);
      });
      const { group, version, plural } = CONTRACT_EVENTS;
      const resource = { group, version, resource: plural };
      await measure(bench, cluster, { url: server.access.url, resource, messagePath: ["status", "message"] });
    }
  } finally {
    await leader?.stop("SIGTERM");
    await stream.close();
    await server.close();
  }
};

async function populate({ admin }: LocalApiServer, input: Input): Promise<Cluster["events"]> {
  const create = ({ metadata, ...object }: ReturnType<typeof eventObject | typeof contractObject>) => {
    const { name, namespace, labels } = metadata;
    return admin.create<Manifest>({ ...object, metadata: { name, namespace, labels } });
  };
  for (const crd of contractCrds("Namespaced")) await admin.installCrd(crd);
  for (const namespace of input.namespaces) await admin.createNamespace(namespace);
  await Promise.all(input.contracts.map((contract) => create(contractObject(contract))));
  const events = await Promise.all(input.events.map((event) => create(eventObject(event, event.contract.name))));
  return groupBy(events, ({ metadata }) => metadata.namespace ?? "");
}

/** The program fails unless each informer holds exactly its namespace's events. Each must then get a change. */
async function measure(bench: Bench, cluster: Cluster, endpoint: Endpoint, gateway?: Child): Promise<void> {
  const { server, events, token } = cluster;
  const name = gateway ? OURS : API_SERVER;
  const names = [...events.keys()];
  const namespaces = Array.from({ length: bench.sized(1_000) }, (_, index) => names[index % names.length]);
  const messages = Object.fromEntries(Array.from(events, ([namespace, own]) => [namespace, messagesOf(own)]));
  const changed = randomUUID();
  const plan = join(bench.directory, "informers.json");
  await writeFile(plan, JSON.stringify({ ...endpoint, ca: server.access.ca, token, namespaces, messages, changed }));

  const requests = async () => apiRequestsOf(await server.admin.request<string>("GET", "/metrics"));
  const cpuSeconds = (): number => cluster.cpuSeconds() + (gateway?.cpuSeconds ?? 0);
  const [before, cpuBefore] = [await requests(), cpuSeconds()];
  const informers = new Child("the informers", [cluster.program, plan]);
  try {
    const synced = await informers.logged<Record<"seconds" | "cpuSeconds" | "failures", number>>('"step":"synced"');
    bench.record("informersServerCpu", name, cpuSeconds() - cpuBefore);
    bench.record("informersSync", name, synced.seconds);
    bench.record("informersClientCpu", name, synced.cpuSeconds);
    bench.record("informersFailures", name, synced.failures);
    for (const own of events.values())
      own[0] = await server.admin.patchStatus(own[0] as Manifest, { message: changed });
    await informers.logged('"step":"changed"');
  } finally {
    await informers.stop();
  }
  const after = await requests();
  const [reviews, others] = [after.reviews - before.reviews, after.others - before.others];
  assert(gateway ? reviews > 0 : others >= namespaces.length, "the API server's counters miss requests");
  bench.record("informersReviews", name, reviews);
  bench.record("informersRequests", name, others);
}

function messagesOf(events: readonly Manifest[]): Record<string, string> {
  return Object.fromEntries(
    events.map(({ metadata, status }) => [metadata.name, (status as { message: string }).message]),
  );
}
