import { contractCrds } from "../../api/crds.ts";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { type LocalApiServer, startApiServer } from "../../internal/local-servers/api-server.ts";
import type { Manifest } from "../../internal/local-servers/kube-admin.ts";
import { serviceAccount } from "../support/kubernetes.ts";
import { Child, cpuSecondsOf } from "./child.ts";
import { OURS } from "./contenders.ts";
import { groupBy, Input, SOURCE } from "./input.ts";
import { contractObject, eventObject } from "./objects.ts";
import type { Bench } from "./scenario.ts";
import { Stream } from "./stream.ts";

const READING = [
  { apiGroups: [CONTRACT_EVENTS.group], resources: [CONTRACT_EVENTS.plural], verbs: ["list", "watch"] },
  { apiGroups: ["contractbus"], resources: ["events"], verbs: ["list", "watch"] },
];

/** A real API server, and a bus that serves it. */
export interface RealCluster {
  readonly server: LocalApiServer;
  readonly natsUrl: string;
  /** By namespace, as the API server last gave them. */
  readonly events: Map<string, Manifest[]>;
  /** Of a service account that may list and watch the events, at the API server and at a gateway. */
  readonly token: string;
  /** The namespace of each of 1,000 readers. */
  readonly readers: readonly string[];
  /** Of etcd, kube-apiserver, nats-server and the leader together. */
  cpuSeconds(): number;
  /** Gives one event of each namespace this status.message. */
  changeOneEach(message: string): Promise<void>;
}

/** Runs `work` once contractbus is ready, and cleans up. */
export async function withRealCluster(bench: Bench, work: (cluster: RealCluster) => Promise<void>): Promise<void> {
  const input = new Input({ workspaces: 20, contracts: 5, events: 10 });
  const { namespaces } = input;
  const server = await startApiServer({ name: SOURCE });
  const stream = await Stream.start(bench.nats.program);
  const natsUrl = stream.server.url;
  let leader: Child | undefined;
  try {
    const events = await populate(server, input);
    const { token } = (await serviceAccount(server, READING)).access;
    leader = new Child(OURS, bench.ours.command(server.kubeconfig, natsUrl));
    await leader.logged('"ready"}');
    await work({
      server,
      natsUrl,
      events,
      token,
      readers: Array.from({ length: bench.sized(1_000) }, (_, at) => namespaces[at % namespaces.length] as string),
      cpuSeconds: () =>
        [server.etcd, server.process, stream.server.process].reduce(
          (sum, { pid }) => sum + cpuSecondsOf(pid),
          leader?.cpuSeconds ?? 0,
        ),
      async changeOneEach(message) {
        for (const own of events.values()) own[0] = await server.admin.patchStatus(own[0] as Manifest, { message });
      },
    });
  } finally {
    await leader?.stop("SIGTERM");
    await stream.close();
    await server.close();
  }
}

async function populate({ admin }: LocalApiServer, input: Input): Promise<RealCluster["events"]> {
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
