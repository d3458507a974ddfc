// Many readers that list a namespace's events on the API server and then watch them, each on a TLS connection of its own.
import assert from "node:assert/strict";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { Agent, get } from "node:https";
import { createInterface } from "node:readline";
import { setTimeout as delay } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import { CONTRACT_API_VERSION } from "../../../api/resources.ts";
import type { Change } from "../../../api/topics.ts";
import type { KubeAccess } from "../../../internal/local-servers/kube-admin.ts";
import { offer } from "../child.ts";
import { type Holding, hold } from "../holding.ts";
import { workspaceOf } from "../input.ts";

let holdings: Holding[] = [];

/** Waits out a 429 for as long as the server says, as client-go does. */
async function open(url: string, agent: Agent, token: string): Promise<IncomingMessage> {
  const [response] = await once(get(url, { agent, headers: { authorization: `Bearer ${token}` } }), "response");
  if (response.statusCode === 200) return response;
  assert.equal(response.statusCode, 429, `${url} answered ${response.statusCode}`);
  response.resume();
  await delay(Number(response.headers["retry-after"]) * 1_000);
  return open(url, agent, token);
}

async function listAndWatch({ url, token }: KubeAccess, agent: Agent, namespace: string): Promise<Holding> {
  const holding: Holding = {};
  const workspace = workspaceOf(namespace);
  const take = (event: { metadata: { name: string } }): void =>
    hold(holding, { workspace, name: event.metadata.name, event } as Change<"events">);
  const collection = `${url}/apis/${CONTRACT_API_VERSION}/namespaces/${namespace}/contractevents`;

  // Version 0 is answered from the server's cache, which is its fastest way and what an informer asks for.
  const listing = await open(`${collection}?resourceVersion=0`, agent, token);
  const chunks: Buffer[] = [];
  await once(
    listing.on("data", (chunk) => chunks.push(chunk)),
    "end",
  );
  const { items, metadata } = JSON.parse(Buffer.concat(chunks.splice(0)).toString());
  for (const item of items) take(item);

  const watch = await open(`${collection}?watch=true&resourceVersion=${metadata.resourceVersion}`, agent, token);
  createInterface(watch)
    .on("line", (line) => take(JSON.parse(line).object))
    .on("close", () => assert.fail("the API server ended a watch"));
  return holding;
}

offer({
  /** Opens every connection at once. Gives the seconds until each reader has its list and an open watch. */
  async listAndWatch(access: KubeAccess, namespaces: string[]) {
    // Without this, Node would parse the authority's certificate again for each connection.
    const secureContext = createSecureContext({ ca: access.ca });
    const startedAt = performance.now();
    holdings = await Promise.all(
      namespaces.map((namespace) =>
        listAndWatch(access, new Agent({ secureContext, keepAlive: true, maxSockets: 1 }), namespace),
      ),
    );
    return (performance.now() - startedAt) / 1_000;
  },

  holdings: () => holdings,
});
