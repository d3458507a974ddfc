import { writeFile } from "node:fs/promises";
import { beforeEach, describe, expect, test } from "vitest";
import { cleanUp, eventually, freshWorkspace, rejectionOf, serviceAccount } from "../support/index.ts";
import { backend, pod, replica, snapshotBody, tenant } from "./builders.ts";
import { pollerOn } from "./poller-rig.ts";
import { cacheCluster, cacheCrd, INDEX } from "./setup.ts";

const cluster = await cacheCluster();
const { admin } = cluster;
const CHAT = { app: "chat" };
const HIT_RATE = "inferencecache_backend_t2_hit_rate";
const apiGroups = ["inferencecache.io"];
const KINDS = ["cacheindices", "cachebackends", "cachetenants"];
const WRITE_RULES = [
  { apiGroups, resources: ["cacheindices"], verbs: ["get", "create"] },
  { apiGroups, resources: KINDS.map((plural) => `${plural}/status`), verbs: ["patch"] },
];
const watchRule = (...resources) => ({ apiGroups, resources, verbs: ["get", "list", "watch"] });
const POD_RULE = { apiGroups: [""], resources: ["pods"], verbs: ["get"] };
const LEAST_RULES = [...WRITE_RULES, watchRule("cachebackends", "cachetenants"), POD_RULE];

const statusOf = async (object) => (await admin.get(object)).status;
const prefixCountOf = async (object) => (await statusOf(object))?.indexParticipation?.prefixCount;

beforeEach(() => admin.delete(INDEX).catch(() => {}));

/** A namespace with a backend, its pod and a tenant, and the snapshot in which they hold so many prefixes. */
async function shop() {
  const { namespace, workspace } = await freshWorkspace(cluster);
  await admin.create({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace } });
  const [chat, acme, engine] = await Promise.all(
    [backend(namespace, "chat", CHAT), tenant(namespace, "acme", namespace, 10), pod(namespace, "eng-0", CHAT)].map(
      (object) => admin.create(object),
    ),
  );
  const busy = { lastEventAt: "2026-03-01T10:00:00.123456789Z", t2HitTokens: 750, t2QueryTokens: 1000 };
  const holding = (count) => ({
    totalPrefixes: count,
    replicas: [replica(namespace, "eng-0", { prefixCount: count, ...busy })],
    tenants: [{ tenantId: namespace, indexEntries: count, hitRate: 0, memoryUsed: 9 }],
  });
  return { namespace, workspace, chat, acme, engine, holding };
}

const pollerOver = (shops, kubeconfig = cluster.kubeconfig) =>
  pollerOn({ kubeconfig, workspaces: [cluster.name, ...shops.map(({ workspace }) => workspace)] });

describe("the CacheIndex", () => {
  test("is created while the server is down, stores an empty index's zeros, and is rewritten only on change", async () => {
    const { tick, server, problems } = await pollerOver([]);
    server.answer = (reply) => reply.destroy();
    expect(await tick()).toEqual(["POST CacheIndex"]);
    expect(await statusOf(INDEX)).toBeUndefined();
    expect(problems["cache-snapshot"]).toContain("(unreachable)");

    server.serve({});
    expect(await tick()).toEqual(["PATCH CacheIndex cluster-default"]);
    const empty = { observedServer: server.url, lastUpdated: expect.any(String) };
    expect(await statusOf(INDEX)).toEqual({ ...empty, prefixes: { summary: { total: 0, hot: 0 } } });
    expect(await tick()).toEqual([]);
    expect(problems).toEqual({});
  });

  test("loses unknown spec fields and a status given at creation, which the poller then fills in", async () => {
    const made = { ...INDEX, spec: { novel: 1 }, status: { observedServer: "made up" } };
    const stored = await admin.request("POST", "/apis/inferencecache.io/v1alpha1/cacheindices", made);
    expect([stored.spec, stored.status]).toEqual([{}, undefined]);
    const { tick, server } = await pollerOver([]);
    expect(await tick()).toEqual(["PATCH CacheIndex cluster-default"]);
    expect((await statusOf(INDEX)).observedServer).toBe(server.url);
  });

  test("is left alone where the cluster's own workspace is out of scope", async () => {
    const { namespace } = await shop();
    const { tick, problems } = await pollerOn({ kubeconfig: cluster.kubeconfig, namespaces: [namespace] });
    expect(await tick()).toEqual(["PATCH CacheBackend chat", "PATCH CacheTenant acme"]);
    expect(problems).toEqual({});
  });
});

describe("a tick", () => {
  test("writes all three statuses with the documented RBAC, and a drain clears only the poller's fields", async () => {
    const own = await shop();
    await admin.patchStatus(own.chat, { matchedEnginePods: 1 });
    const { tick, server, meter } = await pollerOver([own], (await serviceAccount(cluster, LEAST_RULES)).kubeconfig);
    server.serve(own.holding(4));
    await tick();
    const participation = { prefixCount: 4, lastEventAt: "2026-03-01T10:00:00Z", t2HitRate: "0.75" };
    expect(await statusOf(own.chat)).toEqual({ matchedEnginePods: 1, indexParticipation: participation });
    expect(await statusOf(own.acme)).toMatchObject({ indexEntries: 4, observedGeneration: 1 });
    expect((await statusOf(INDEX)).tenants).toEqual([{ id: own.namespace, indexEntries: 4, memoryUsed: 0 }]);
    expect(meter.read(HIT_RATE)).toEqual({ [`${own.namespace}/chat`]: 0.75 });

    server.serve({});
    await tick();
    expect(await statusOf(own.chat)).toEqual({ matchedEnginePods: 1, indexParticipation: { prefixCount: 0 } });
    expect(Object.keys(await statusOf(INDEX)).sort()).toEqual(["lastUpdated", "observedServer", "prefixes"]);
    expect(meter.read(HIT_RATE)).toEqual({});
  });

  test("keeps backends of one name in two namespaces apart, and counts nothing for what is no pod", async () => {
    const [a, b] = await Promise.all([shop(), shop()]);
    const { tick, server, problems } = await pollerOver([a, b]);
    const strays = ["deleted", "..", "eng-0/log", ""].map((name) => replica(a.namespace, name, { prefixCount: 100 }));
    server.serve({ replicas: [...a.holding(1).replicas, ...b.holding(2).replicas, ...strays] });
    await tick();
    expect([await prefixCountOf(a.chat), await prefixCountOf(b.chat)]).toEqual([1, 2]);
    expect(problems).toEqual({});
  });

  test("drops the series of the last backend once it is deleted", async () => {
    const own = await shop();
    const { tick, server, meter } = await pollerOver([own]);
    server.serve(own.holding(4));
    await tick();
    expect(Object.keys(meter.read(HIT_RATE))).toHaveLength(1);
    await admin.delete(own.chat);
    await eventually(async () => (await tick()) && Object.keys(meter.read(HIT_RATE)).length === 0);
  });

  test("does not write twice while its watches lag its own writes", async () => {
    const own = await shop();
    const { tick, server, tap } = await pollerOver([own]);
    tap.isLagging = true;
    server.serve(own.holding(4));
    expect(await tick()).toHaveLength(4);
    expect(await tick()).toEqual([]);
  });

  test("keeps a condition that another writer adds just before its own write", async () => {
    const own = await shop();
    const { tick, tap, meter } = await pollerOver([own]);
    const lastTransitionTime = "2026-03-01T00:00:00Z";
    const conditions = [{ type: "Billed", status: "True", reason: "Paid", message: "", lastTransitionTime }];
    const race = [() => admin.patchStatus(own.acme, { conditions })];
    tap.beforeWrite = (write) => write === "PATCH CacheTenant acme" && race.pop()?.();
    await tick();
    expect((await statusOf(own.acme)).conditions.map(({ type }) => type)).toEqual(["Billed", "Ready", "QuotaExceeded"]);
    expect(meter.read("contractbus_cache_status_writes_total")).toEqual({ ok: 3, conflict: 1 });
  });

  test("writes nothing once the lease has run out, even before the poller is stopped", async () => {
    const { tick, tap } = await pollerOver([await shop()]);
    tap.isLeading = false;
    expect(await tick()).toEqual([]);
  });

  test("never starts while another is under way, and none starts after the term", async () => {
    const { poller, server, term, meter } = await pollerOver([]);
    const open = new Set();
    let most = 0;
    server.answer = (reply) => {
      most = Math.max(most, open.add(reply).size);
      setTimeout(() => open.delete(reply) && reply.end(snapshotBody()), 30);
    };
    const running = poller.run(1);
    await eventually(() => server.requests.length >= 4);
    term.abort();
    await running;
    expect(most).toBe(1);
    expect(meter.read("contractbus_cache_scrape_failing")).toEqual({});
  });
});

describe("a failure", () => {
  test("of the scrape leaves every status, version and series alone, until a good token is back", async () => {
    const own = await shop();
    const { tick, server, meter, problems, tokenFile } = await pollerOver([own]);
    server.serve(own.holding(4));
    await tick();
    const everything = () => Promise.all([INDEX, own.chat, own.acme].map((object) => admin.get(object)));
    const before = await everything();

    const statuses = { "Bearer good": 200, "Bearer other-account": 403 };
    server.answer = (reply, { headers }) =>
      reply.writeHead(statuses[headers.authorization] ?? 401).end(snapshotBody(own.holding(5)));
    for (const token of ["other-account", "other-audience", ""]) {
      await writeFile(tokenFile, token);
      expect(await tick()).toEqual([]);
      expect(problems["cache-snapshot"]).toMatch(token === "other-account" ? /refused.*403/ : /refused.*401/);
    }
    expect(await everything()).toEqual(before);
    expect(Object.values(meter.read(HIT_RATE))).toEqual([0.75]);

    await writeFile(tokenFile, "good");
    expect(await tick()).toHaveLength(3);
    expect(problems).toEqual({});
  });

  test("to read one namespace's pods keeps its backends' status and series, and holds up no other", async () => {
    const [dark, lit] = await Promise.all([shop(), shop()]);
    await admin.create(pod(lit.namespace, "eng-1", CHAT));
    const account = await serviceAccount(cluster, LEAST_RULES);
    const { tick, server, meter, problems } = await pollerOver([dark, lit], account.kubeconfig);
    server.serve(dark.holding(4));
    await tick();

    await account.setRules([...LEAST_RULES.slice(0, -1), { ...POD_RULE, resourceNames: ["eng-1"] }]);
    server.serve({ replicas: [replica(dark.namespace, "eng-0"), replica(lit.namespace, "eng-1", { prefixCount: 7 })] });
    await tick();
    expect([await prefixCountOf(dark.chat), await prefixCountOf(lit.chat)]).toEqual([4, 7]);
    expect(meter.read(HIT_RATE)).toEqual({ [`${dark.namespace}/chat`]: 0.75 });
    expect(problems["cache-statuses"]).toContain(`cannot read the pods of ${dark.workspace}`);
  });

  test("of one object's write stops no other, be it the index, a backend or a tenant", async () => {
    const own = await shop();
    await Promise.all(
      [backend(own.namespace, "a", CHAT), tenant(own.namespace, "a", "a")].map((it) => admin.create(it)),
    );
    const [indexRule, patchRule, ...others] = LEAST_RULES;
    const account = await serviceAccount(cluster, [
      indexRule,
      { ...patchRule, resourceNames: ["chat", "acme"] },
      ...others,
    ]);
    const { tick, problems, meter } = await pollerOver([own], account.kubeconfig);
    await tick();
    expect([await prefixCountOf(own.chat), (await statusOf(own.acme)).indexEntries]).toEqual([0, 0]);
    expect(problems["cache-statuses"]).toMatch(/^cannot write CacheBackend a in .*forbidden.*\(and 2 more\)$/);
    expect(meter.read("contractbus_cache_status_problems")).toEqual({ "": 3 });
  });

  test("to list one namespace writes no tenant anywhere, since the owner of its tenantID may be there", async () => {
    const [seen, unseen] = await Promise.all([shop(), shop()]);
    const { kubeconfig } = await serviceAccount(cluster, LEAST_RULES, seen.namespace);
    const { tick, problems } = await pollerOn({ kubeconfig, namespaces: [seen.namespace, unseen.namespace] });
    await eventually(async () => expect(await tick()).toEqual(["PATCH CacheBackend chat"]));
    expect(await statusOf(seen.acme)).toBeUndefined();
    expect(problems["cache-statuses"]).toMatch(/^cannot list CacheBackends.*\(and 1 more\)$/);
  });
});

test("the CacheTenant CRD need not be installed", async () => {
  const own = await shop();
  const crd = await cacheCrd("cachetenants");
  await admin.delete(crd);
  cleanUp(() => admin.installCrd(crd));
  await eventually(async () => expect((await rejectionOf(admin.get(crd))).message).toContain("404"));
  const { tick, problems } = await pollerOver([own]);
  expect(await tick()).toEqual(["PATCH CacheBackend chat", "PATCH CacheIndex cluster-default", "POST CacheIndex"]);
  expect(problems).toEqual({});
});
