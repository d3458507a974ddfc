// A user's program. It is compiled and run where the package is installed, with no types but those that it brings.
import { type Bus, createBus } from "contractbus";
import { connect as connectInBrowser } from "contractbus/browser";
import { type Change, connect, StaleError, UsageError, type Workspace } from "contractbus/client";
import { createTestBus } from "contractbus/testing";

async function contractsOfEvents(ws: Workspace): Promise<(string | undefined)[]> {
  const changes: readonly Change<"events">[] = await ws.events.list();
  return changes.map((change) => (change.gone || change.truncated ? undefined : change.contract?.spec?.vmName));
}

export async function run(kubeconfig: string, servers: string, workspace: string): Promise<object> {
  const embedded: Bus = createBus({ kubeconfig, workspaces: [workspace], nats: { servers } });
  await embedded.start();
  const remote = await connect({ servers });
  const inMemory = createTestBus();
  const played = inMemory.workspace(workspace);
  played.put({ kind: "ComputeContract", metadata: { name: "played" }, spec: { vmName: "played" } });
  await played.events.create({ name: "key", spec: { contractRef: { name: "played" } } });
  await played.events.waitFor(({ name }) => name === "key");

  const seen = {
    embedded: await contractsOfEvents(embedded.workspace(workspace)),
    remote: await contractsOfEvents(remote.workspace(workspace)),
    inMemory: await contractsOfEvents(played),
    browser: await connectInBrowser({ servers }).catch((error: unknown) => error instanceof UsageError),
    errorsAreShared: await embedded
      .workspace(workspace)
      .workers.list()
      .catch((error: unknown) => error instanceof StaleError),
  };
  await Promise.all([inMemory.close(), remote.close(), embedded.close()]);
  return seen;
}

// @ts-expect-error The options are typed, and have not silently become `any`.
export const mistaken: Parameters<typeof createBus>[0] = { topics: ["no-such-topic"] };

interface OwnStatus {
  phase: string;
  conditions: { type: string; status: string }[];
  attempts: number;
}

/** Only compiled: options may be undefined, a user's interface fits a write, and what is inferred can be exported. */
export async function everydayTypes(variables: Record<string, string | undefined>, status: OwnStatus) {
  const nats = { servers: variables.NATS, token: variables.TOKEN };
  const ws = (await connect(nats)).workspace("eu-1/team-a");
  await connect({
    servers: "https://bus.example",
    token: async () => variables.TOKEN ?? "",
    tls: { caFile: variables.CA },
  });
  ws.events.observe(() => {}, { contract: variables.CONTRACT, group: variables.GROUP });
  await ws.events.setStatus({ name: "key" }, status);
  await ws.events.create({ name: "key", spec: { tag: "ssh", own: 1 } });
  // @ts-expect-error A known field keeps its type.
  await ws.events.create({ name: "key", spec: { tag: 22 } });
  // @ts-expect-error So do labels.
  await ws.events.create({ name: "key", labels: { port: 22 }, spec: {} });
  return { ...ws, bus: createBus({ kubeconfig: variables.KUBECONFIG, nats }), models: ws.workers.models() };
}
