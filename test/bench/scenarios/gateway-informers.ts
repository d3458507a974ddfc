import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { CONTRACT_EVENTS } from "../../../api/resources.ts";
import type { Manifest } from "../../../internal/local-servers/kube-admin.ts";
import { serviceAccount } from "../../support/kubernetes.ts";
import { apiRequestsOf } from "../api-requests.ts";
import { Child } from "../child.ts";
import { API_SERVER, buildWithGo, OURS } from "../contenders.ts";
import { withGateway } from "../gateway.ts";
import { SOURCE } from "../input.ts";
import { type RealCluster, withRealCluster } from "../real-cluster.ts";
import type { Bench, Scenario } from "../scenario.ts";

const REVIEWING = [
  { apiGroups: ["authentication.k8s.io"], resources: ["tokenreviews"], verbs: ["create"] },
  { apiGroups: ["authorization.k8s.io"], resources: ["subjectaccessreviews"], verbs: ["create"] },
];

interface Cluster extends RealCluster {
  /** The informers' program. */
  readonly program: string;
}

/** Where the informers read the events, and where an event's status.message is in what they get. */
interface Endpoint {
  readonly url: string;
  readonly resource: { readonly group: string; readonly version: string; readonly resource: string };
  readonly messagePath: readonly string[];
}

/**
 * 1,000 dynamic informers of client-go in one process, each on its own TLS connection, share 20 workspaces of 50
 * events. They list and then watch, are timed until all have synced, and must then each receive a change. Both servers
 * get the same token and show the same certificate. The gateway is new in each run, uses `--auth kubernetes`, and
 * serves each event joined with its contract. The API server has its cache filled, and counts the requests. The
 * servers' CPU time is that of etcd, kube-apiserver, nats-server, the leader and the gateway.
 */
export const gatewayInformers: Scenario = async (bench) => {
  const program = await buildWithGo("./informers", "go-informers");
  if (!program) return console.error("  not run, since it needs Go");
  await withRealCluster(bench, async (real) => {
    const { server, natsUrl } = real;
    const cluster = { ...real, program };
    // The gateway shows the API server's own certificate, so that a handshake costs both the same.
    const identity = join(dirname(server.kubeconfig), "apiserver");
    const flags = [
      ...["--auth", "kubernetes", "--kubeconfig", (await serviceAccount(server, REVIEWING)).kubeconfig],
      ...["--https-cert", `${identity}.crt`, "--https-key", `${identity}.key`],
    ];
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
  });
};

/** The program fails unless each informer holds exactly its namespace's events. Each must then get a change. */
async function measure(bench: Bench, cluster: Cluster, endpoint: Endpoint, gateway?: Child): Promise<void> {
  const { server, events, token, readers: namespaces } = cluster;
  const name = gateway ? OURS : API_SERVER;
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
    await cluster.changeOneEach(changed);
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
