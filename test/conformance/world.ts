import { startedBus } from "../bus/harness.ts";
import { privateGateway, privateNats, proxyTo, sharedCluster, tempFile, uniqueName } from "../support/index.ts";
import { connected } from "./driver.ts";
import { LANGUAGES } from "./languages.ts";

export const WAYS = LANGUAGES.flatMap((language) =>
  ["NATS", "the gateway"].map((transport) => ({ language, transport, label: `${language} over ${transport}` })),
);

/** With a dot and an at sign, so that nothing works unless the workspace is encoded. */
export const SOURCE = "admin@eu.1";
const TOKEN = "conformance-6f1c0e5d9b7a4c38";

/** NATS and a gateway, each behind a proxy, and the means to start leaders and clients and to make workspaces. */
export async function startWorld(overrides = {}) {
  const cluster = await sharedCluster();
  const prefix = uniqueName("c");
  // With so small a payload, a few dozen records take several pages.
  const nats = await privateNats({ config: "max_payload: 65536" });
  const tokens = [{ name: "worker", token: TOKEN, workspaces: ["**"], writes: true, groups: true }];
  const gatewayOptions = {
    nats: { servers: nats.url },
    auth: "tokens",
    tokens: await tempFile("tokens.yaml", JSON.stringify(tokens)),
  };
  const gateway = await privateGateway(gatewayOptions);
  const proxies = await Promise.all([nats, gateway].map(({ port }) => proxyTo(port)));
  const options = {
    NATS: { servers: [`nats://127.0.0.1:${proxies[0].port}`] },
    "the gateway": { servers: [`http://127.0.0.1:${proxies[1].port}`], token: TOKEN },
  };
  const connect = ({ language, transport, label }, more = {}) =>
    connected(language, { ...options[transport], ...more }, label);

  return {
    cluster,
    nats,
    gateway,
    gatewayOptions,
    proxies,
    connect,
    connectAll: () => Promise.all(WAYS.map((way) => connect(way))),
    startLeader: (more = {}) =>
      startedBus({
        kubeconfig: cluster.kubeconfig,
        clusterName: SOURCE,
        workspaces: [`*/${prefix}-*`],
        nats: { servers: nats.url },
        allowWrites: true,
        topics: ["events", "contracts"],
        ...overrides,
        ...more,
      }),
    /** `events` says what a reading call is to read. */
    async newWorkspace(name = uniqueName("ws")) {
      const namespace = `${prefix}-${name}`;
      const workspace = `${SOURCE}/${namespace}`;
      const admin = await cluster.admin.createNamespace(namespace);
      return { admin, namespace, workspace, events: { workspace, topic: "events" } };
    },
  };
}
