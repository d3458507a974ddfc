import { connect } from "@nats-io/transport-node";
import { startedBus, subjects } from "../bus/harness.ts";
import {
  closedAfter,
  freshWorkspace,
  privateNats,
  proxiedNats,
  type RunOptions,
  runCli,
  type startProgram,
} from "../support/index.ts";

export type Start = (args: string[], options: RunOptions) => ReturnType<typeof startProgram>;

/** With a dot and an at sign, so that nothing works unless the workspace is encoded. */
const CLUSTER_NAME = "admin@eu.1";
const ADMIN = { user: "admin", password: "admin" };

/** A bus, and a way to its NATS through a proxy, with just what `contractbus permissions` grants a tenant. */
export async function tenantOfABus(...flags: string[]) {
  const { admin, kubeconfig, namespace } = await freshWorkspace();
  const workspace = `${CLUSTER_NAME}/${namespace}`;
  const grants = JSON.parse((await runCli(["permissions", "--workspace", workspace, "--json", ...flags])).stdout);
  const users = [ADMIN, { user: "tenant", password: "tenant", permissions: grants.permissions }];
  // With so small a payload, a few dozen records take several pages.
  const nats = await privateNats({ config: `max_payload: 16384\nauthorization ${JSON.stringify({ users })}` });
  const { proxy, url } = await proxiedNats(nats);
  const options = { kubeconfig, clusterName: CLUSTER_NAME, workspaces: [workspace], allowWrites: true };
  const startBus = () => startedBus({ ...options, nats: { servers: nats.url, ...ADMIN } });

  const connectAdmin = async () => closedAfter(await connect({ servers: nats.url, user: "admin", pass: "admin" }));

  async function deleteAndStore(event): Promise<void> {
    const connection = await connectAdmin();
    const tap = connection.subscribe(subjects.stateFilter({ topic: "events", name: event.metadata.name }));
    await connection.flush();
    await admin.delete(event);
    for await (const message of tap) if (message.json().data.gone) return;
  }

  return {
    admin,
    workspace,
    nats,
    proxy,
    url,
    inboxPrefix: grants.inboxPrefix,
    startBus,
    connectAdmin,
    deleteAndStore,
  };
}
