import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parse } from "yaml";
import { startedBus, streamOf } from "../bus/harness.ts";
import { backend } from "../cache/builders.ts";
import { cacheCrd } from "../cache/setup.ts";
import { aSlice, aVllmPod, workerMetadata } from "../discovery/builders.ts";
import { aContract, anEvent, eventually, privateCluster, privateNats, ROOT } from "../support/index.ts";

export const WORKSPACE = "eu-1/team-a";
const MAX_PAYLOAD = 16_384;

/** Runs a real bus through the story that docs/stream.md shows, and gives what its stream then holds. */
export async function realMessages() {
  const [cluster, nats] = await Promise.all([
    privateCluster({ name: "eu-1" }),
    privateNats({ config: `max_payload: ${MAX_PAYLOAD}` }),
  ]);
  const workersCrd = parse(await readFile(join(ROOT, "deploy/stand-ins/dynamoworkermetadatas.yaml"), "utf8"));
  const cacheCrds = await Promise.all(["cacheindices", "cachebackends", "cachetenants"].map(cacheCrd));
  await Promise.all([workersCrd, ...cacheCrds].map((crd) => cluster.admin.installCrd(crd)));
  const admin = await cluster.admin.createNamespace("team-a");

  await admin.create(aContract("render-07", { status: { phase: "Held" } }));
  await admin.create(anEvent("guest-key", "render-07", { spec: { key: "age1example" } }));
  await admin.create(anEvent("big", undefined, { spec: { ciphertext: "x".repeat(MAX_PAYLOAD) } }));
  const deleted = await admin.create(anEvent("offer-1", "render-07"));
  const moved = await admin.create(anEvent("offer-2", "render-07"));
  const { uid } = (await admin.create(aVllmPod("decode-0", "192.0.2.7"))).metadata;
  await admin.create(workerMetadata("decode-0", { owner: uid }));
  await admin.create(aSlice("decode", [{ name: "decode-0", uid, ready: true }]));
  await admin.create({ ...backend("team-a", "chat"), status: { indexParticipation: { prefixCount: 12 } } });

  await startedBus({
    kubeconfig: cluster.kubeconfig,
    topics: ["events", "contracts", "workers", "engines", "cache"],
    nats: { servers: nats.url },
    allowWrites: true,
    // The bus shares its event loop with tests that compile large schemas.
    leaseTtlMs: 120_000,
  });
  const stream = await streamOf(nats);
  await eventually(async () => (await stream.subjects()).length === 8);
  await admin.delete(deleted);
  await admin.patch(moved, { spec: { contractRef: { name: "render-08" } } });

  let messages = [];
  await eventually(async () => {
    const stored = await Promise.all((await stream.subjects()).map(stream.message));
    messages = stored.map((each) => ({ subject: each.subject, headers: headersOf(each.header), body: each.json() }));
    return messages.length === 9 && messages.filter(({ body }) => body.data.gone).length === 2;
  });

  async function request(subject: string, body = "") {
    // A pulled message keeps its own subject, so it is only found on an inbox that no other request shares.
    const reply = await stream.connection.request(subject, body, { timeout: 15_000, noMux: true });
    return { headers: headersOf(reply.headers), body: reply.json() };
  }
  return { admin, url: nats.url, messages, request };
}

function headersOf(headers) {
  return Object.fromEntries(headers?.keys().map((name) => [name, headers.get(name)]) ?? []);
}
