import { describe, expect, test } from "vitest";
import { cacheFormat } from "../../api/cache.ts";
import { allStored, record, setUp, startedBus, streamOf } from "../bus/harness.ts";
import { captureLogs, eventually, freshWorkspace } from "../support/index.ts";
import { backend, pod, replica, tenant } from "./builders.ts";
import { cacheCluster, INDEX, snapshotServer } from "./setup.ts";

const cluster = await cacheCluster();
const { admin } = cluster;

async function cacheBus(mode, options = {}) {
  const place = await freshWorkspace(cluster);
  return setUp(mode, { topics: ["cache"], workspaces: [cluster.name, place.workspace], ...options }, place);
}

async function pollingBus(mode, options = {}) {
  const server = await snapshotServer();
  const cacheSnapshotUrls = [server.url.replace("//", "//bus:hunter2@")];
  const ticks = (count) => {
    const target = server.requests.length + count;
    // A tick has ended once the next one scrapes.
    return eventually(() => server.requests.length > target);
  };
  return { server, ticks, ...(await cacheBus(mode, { cacheSnapshotUrls, cacheIntervalMs: 10, ...options })) };
}

/** By the API server's own count, which takes in writes that change nothing. */
async function writesSoFar() {
  const lines = (await admin.request("GET", "/metrics")).split("\n");
  const writes = /^apiserver_request_total\{.*group="inferencecache.io".*verb="(POST|PUT|PATCH|APPLY|DELETE)"/;
  return lines.filter((line) => writes.test(line)).reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}

describe.each(["embedded", "remote"])("%s", (mode) => {
  test("with the poller off, the topic carries what another controller writes, and no more of a spec", async () => {
    const { client, ws, namespace } = await cacheBus(mode);
    const [own, whole] = [record(ws.cache), record(client.workspace(cluster.name).cache)];
    await Promise.all([own.until("synced"), whole.until("synced")]);
    const chat = backend(namespace, "same", { app: "chat" });
    chat.metadata.annotations = { note: "private" };
    const unlimited = tenant(namespace, "same", "acme", 2 ** 62);
    await Promise.all([
      admin.create({ ...chat, status: { matchedEnginePods: 2 } }),
      admin.create(unlimited),
      admin.apply({ ...INDEX, status: { observedServer: mode } }),
    ]);

    await eventually(async () =>
      expect(await ws.cache.list()).toMatchObject([
        { kind: "CacheBackend", name: "same", object: { status: { matchedEnginePods: 2 } } },
        { kind: "CacheTenant", name: "same", object: { spec: unlimited.spec } },
      ]),
    );
    const { object } = await ws.cache.get("same");
    expect(object.spec).toEqual({ engineSelector: chat.spec.engineSelector });
    expect(Object.keys(object.metadata)).toEqual(["name", "namespace", "uid", "generation", "creationTimestamp"]);
    await eventually(() => whole.get(INDEX.metadata.name)?.object.status?.observedServer === mode);
    expect(whole.names()).toEqual([INDEX.metadata.name]);

    await admin.delete(chat);
    await eventually(() => expect(own.changes().at(-1)).toMatchObject({ kind: "CacheBackend", gone: true }));
    for (const change of [...own.changes(), ...whole.changes()]) cacheFormat.schema.parse(change);
  });

  test("a subscriber of a tenant's workspace sees QuotaExceeded turn on and off", async () => {
    const { ws, server, namespace } = await pollingBus(mode);
    const seen = record(ws.cache);
    await admin.create(tenant(namespace, "acme", "acme", 10));
    const verdicts = () => seen.changes().flatMap(({ object }) => object.status?.conditions[1].status ?? []);
    await eventually(() => verdicts().length === 1);
    server.serve({ tenants: [{ tenantId: "acme", indexEntries: 11 }] });
    await eventually(() => verdicts().length === 2);
    server.serve({ tenants: [{ tenantId: "acme", indexEntries: 10 }] });
    await eventually(() => verdicts().length === 3);
    expect(verdicts()).toEqual(["False", "True", "False"]);
  });
});

test("ten ticks on an unchanged snapshot send no write to the API server and no record to NATS", async () => {
  const { bus, client, server, ticks, nats, namespace } = await pollingBus("remote");
  await admin.create({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace } });
  const labels = { app: "chat" };
  for (const object of [
    pod(namespace, "eng-0", labels),
    backend(namespace, "chat", labels),
    tenant(namespace, "a", "a", 1),
  ]) {
    await admin.create(object);
  }
  const times = { lastUpdate: "2026-03-01T10:00:00.987654321+02:00", lastEventAt: "2026-03-01T10:00:00.123456789Z" };
  const numbers = { prefixCount: 4, hitRate: 0.8, t2HitTokens: 1, t2QueryTokens: 3 };
  server.serve({
    totalPrefixes: 4,
    replicas: [replica(namespace, "eng-0", { ...times, ...numbers })],
    tenants: [{ tenantId: "a", indexEntries: 4, hitRate: 0.8 }],
  });
  await eventually(async () =>
    expect((await client.workspaces("**").cache.list()).map(({ object }) => object.status)).toMatchObject([
      { prefixes: { summary: { total: 4 } }, observedServer: server.url },
      { indexParticipation: { prefixCount: 4, t2HitRate: "0.33333334" } },
      { indexEntries: 4 },
    ]),
  );
  await ticks(1);

  const stream = await streamOf(nats);
  await allStored(bus);
  const before = [await writesSoFar(), await stream.lastSequence()];
  expect(Math.min(...before)).toBeGreaterThan(2);
  await ticks(10);
  expect([await writesSoFar(), await stream.lastSequence()]).toEqual(before);
  expect(await bus.metrics()).toMatch(
    new RegExp(`^inferencecache_backend_t2_query_tokens_total\\{.*backend="${namespace}/chat".*\\} 0$`, "m"),
  );
});

test("a failing scrape shows in the status and metrics, with the bus ready and the topic synced", async () => {
  const logs = captureLogs();
  const { bus, server } = await pollingBus("remote", { logger: logs.logger });
  server.answer = (reply) => reply.writeHead(403).end();
  const problems = { "cache-snapshot": expect.stringMatching(/\(refused\).*403/) };
  const sources = [{ topics: [{ topic: "cache", state: "synced" }], problems }];
  await eventually(() => expect(bus.readiness()).toMatchObject({ ready: true, sources }));
  const metrics = await bus.metrics();
  expect(metrics).toMatch(/^contractbus_cache_scrape_failing\{.*cause="refused".*\} 1$/m);
  expect(logs.text() + metrics + JSON.stringify([bus.readiness(), await admin.get(INDEX)])).not.toContain("hunter2");

  server.serve({});
  await eventually(() => expect(bus.readiness().sources[0].problems).toEqual({}));
});

test("only the leader polls, and a standby takes over from it", async () => {
  const { bus, options, ticks } = await pollingBus("remote");
  const second = await snapshotServer();
  await startedBus({ ...options, cacheSnapshotUrls: [second.url] });
  await ticks(5);
  expect(second.requests).toEqual([]);
  await bus.close();
  await eventually(async () => (await admin.get(INDEX)).status.observedServer === second.url);
});
