import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { withoutBookkeeping } from "../../api/kubernetes.ts";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { isSameCluster } from "../../api/workspaces.ts";
import {
  anEvent,
  builtPackage,
  eventually,
  freshWorkspace,
  kubeconfigFile,
  proxiedCluster,
  runProgram,
  serviceAccount,
  sharedCluster,
  uniqueName,
} from "../support/index.ts";
import { follow, open } from "./follow.ts";

const CONFIG_MAPS = { group: "", version: "v1", plural: "configmaps", kind: "ConfigMap" };
const mayRead = (...verbs: string[]) => [{ apiGroups: [CONTRACT_EVENTS.group], resources: ["contractevents"], verbs }];
const identityOf = (kubeconfig: string) => open({ kubeconfig }).source.identify(new AbortController().signal);

describe.concurrent("a cluster", () => {
  test("gives each namespace in scope as a workspace, and serves no other", async () => {
    const [mine, other] = [await freshWorkspace(), await freshWorkspace()];
    const listed = await mine.admin.create(anEvent("listed"));
    const { source } = open({ kubeconfig: mine.kubeconfig, workspaces: [mine.workspace, mine.cluster.name] });
    const { becomes, state, history, held } = follow(source);
    await becomes("ready", mine.workspace);
    await other.admin.create(anEvent("unseen"));
    const live = await mine.admin.create(anEvent("live"));
    await mine.admin.delete(listed);
    await eventually(() => expect(history().join(" ")).toBe("listed live -listed"));
    expect([...held.values()]).toEqual([
      { workspace: mine.workspace, name: "live", uid: live.metadata.uid, body: withoutBookkeeping(live) },
    ]);
    expect([other.workspace, source.name, "elsewhere/a"].map(state)).toEqual(Array(3).fill("not-served"));
  });

  test("is itself the workspace of a cluster-scoped kind", async () => {
    const { kubeconfig, admin, name } = await sharedCluster("Cluster");
    const event = await admin.create(anEvent(uniqueName()));
    const { becomes, state, held } = follow(open({ kubeconfig }).source);
    await becomes("ready", name);
    expect(held.get(`${name} ${event.metadata.name}`)?.uid).toBe(event.metadata.uid);
    expect(state(`${name}/default`)).toBe("not-served");
    await admin.delete(event);
    const limited = follow(open({ kubeconfig, namespaces: ["default"] }).source);
    expect(await limited.becomes("not-served")).toMatch(/is cluster-scoped; drop the list of namespaces/);
  });

  test("gives a built-in kind with its type, and an object that loses the selected label as gone", async () => {
    const { kubeconfig, workspace, admin } = await freshWorkspace();
    const metadata = { name: "chosen", labels: { wanted: "yes" } };
    const chosen = await admin.create({ apiVersion: "v1", kind: "ConfigMap", metadata });
    await admin.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "other" } });
    const { source } = open({ kubeconfig, workspaces: [workspace] });
    const { becomes, batches, history } = follow(source, { resource: CONFIG_MAPS, labelSelector: "wanted=yes" });
    await becomes("ready");
    expect(batches[0][0].body).toEqual(withoutBookkeeping(chosen));
    await admin.patch(chosen, { metadata: { labels: null } });
    await eventually(() => expect(history()).toEqual(["chosen", "-chosen"]));
  });

  test("is waited for until a kind is installed", async () => {
    const { kubeconfig, admin } = await sharedCluster();
    const resource = { group: `${uniqueName()}.example.com`, version: "v1", plural: "things", kind: "Thing" };
    const { becomes, states } = follow(open({ kubeconfig }).source, { resource });
    expect(await becomes("not-installed")).toMatch(/things.* is not installed; waiting/);
    const versions = [{ name: "v1", served: true, storage: true, schema: { openAPIV3Schema: { type: "object" } } }];
    await admin.installCrd({
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `things.${resource.group}` },
      spec: { group: resource.group, scope: "Cluster", names: { plural: "things", kind: "Thing" }, versions },
    });
    await becomes("ready");
    expect(states[0]).toBe("not-installed");
  });

  test("names the verb that RBAC lacks, and is never ready without it", async () => {
    const account = await serviceAccount(await sharedCluster(), []);
    const { watch, becomes, states } = follow(open({ kubeconfig: account.kubeconfig, workspaces: ["*"] }).source);
    expect(await becomes("forbidden")).toMatch(/^may not list contractevents.socialweb.computer; grant/);
    await account.setRules(mayRead("list"));
    await eventually(() => expect(watch.health()).toMatchObject({ detail: expect.stringMatching(/^may not watch/) }));
    await account.setRules(mayRead("list", "watch"));
    await becomes("ready");
    expect(states).toEqual(["forbidden", "ready"]);
  });

  test("runs on namespaced RBAC alone, and a forbidden namespace holds up no other", async () => {
    const { cluster, namespace, workspace, admin } = await freshWorkspace();
    const { kubeconfig } = await serviceAccount(cluster, mayRead("list", "watch"), namespace);
    const { becomes, state, names } = follow(open({ kubeconfig, namespaces: [namespace, "default"] }).source);
    await becomes("forbidden", `${cluster.name}/default`);
    await becomes("ready", workspace);
    await admin.create(anEvent("live"));
    await eventually(() => expect(names()).toEqual(["live"]));
    expect([state(), state(`${cluster.name}/unlisted`)]).toEqual(["forbidden", "not-served"]);
  });

  test("stays ready through a cut and a silence, and is down through an outage until it has caught up", async () => {
    const { cluster, workspace, admin } = await freshWorkspace();
    const { proxy, kubeconfig } = await proxiedCluster(cluster);
    const { source } = open({ kubeconfig, workspaces: [workspace], watchTimeoutMs: 2000 });
    const { becomes, names, states } = follow(source);
    await becomes("ready");
    proxy.cut();
    const first = await admin.create(anEvent("first"));
    await eventually(() => expect(names()).toEqual(["first"]));
    proxy.stallOpen();
    await admin.create(anEvent("second"));
    await eventually(() => expect(names()).toEqual(["first", "second"]));
    expect(states).toEqual(["ready"]);

    proxy.refuse();
    await becomes("source-down");
    await admin.delete(first);
    proxy.restore();
    await becomes("ready");
    expect(names()).toEqual(["second"]);
  });

  test("has one identity however it is reached and whatever RBAC allows, and none while it is unreachable", async () => {
    const cluster = await sharedCluster();
    const { proxy, kubeconfig } = await proxiedCluster(cluster);
    const full = await identityOf(kubeconfig);
    const limited = await identityOf((await serviceAccount(cluster, [])).kubeconfig);
    const another = await identityOf((await sharedCluster("Cluster")).kubeconfig);
    expect(full).toMatch(/^uid:[0-9a-f-]{36},ca:[0-9a-f]{16}$/);
    expect(limited).toBe(full.split(",")[1]);
    expect([isSameCluster(full, another), isSameCluster(limited, another)]).toEqual([false, false]);
    proxy.refuse();
    await expect(identityOf(kubeconfig)).rejects.toThrow(/cannot reach the API server/);
    const unknown = await kubeconfigFile({ c: { ...cluster.access, token: "unknown" } });
    await expect(identityOf(unknown)).rejects.toMatchObject({ status: 401 });
  });

  test("gives a collection that cannot reach beyond its workspace", async () => {
    const { kubeconfig, workspace, cluster, admin } = await freshWorkspace();
    const event = await admin.create(anEvent("one"));
    const { source } = open({ kubeconfig });
    const collection = await source.collection(workspace, CONTRACT_EVENTS);
    expect(await collection?.request({ segments: ["one"] })).toEqual(event);
    await expect(collection?.request({ segments: ["two"] })).rejects.toMatchObject({ status: 404, reason: "NotFound" });
    for (const name of ["", "..", "one/status"]) {
      await expect(collection?.request({ segments: [name] })).rejects.toMatchObject({ status: 400 });
    }
    for (const other of [cluster.name, `${cluster.name}/`, `${workspace}/../default`, "elsewhere/default"]) {
      expect(await source.collection(other, CONTRACT_EVENTS)).toBeUndefined();
    }
  });

  test("once closed, keeps no process alive, whether it was watching, waiting or connecting", async () => {
    const cluster = await sharedCluster();
    const [refusing, silent] = [await proxiedCluster(cluster), await proxiedCluster(cluster)];
    refusing.proxy.refuse();
    silent.proxy.stall();
    const kubeconfig = await kubeconfigFile({ up: cluster.access, down: refusing.access, silent: silent.access });
    const built = await builtPackage();
    const program = `
      import { openSources } from ${JSON.stringify(join(built, "src/server/sources.js"))};
      import { Telemetry } from ${JSON.stringify(join(built, "internal/runtime/telemetry.js"))};
      const sources = openSources(${JSON.stringify({ kubeconfig, allContexts: true })}, new Telemetry());
      const query = ${JSON.stringify({ resource: CONFIG_MAPS })};
      const heard = sources.map((source) => new Promise((healthChanged) => source.watch(query, { changed() {}, healthChanged })));
      await Promise.all(heard.slice(0, 2));
      for (const source of sources) source.close();
      for (let turn = 0; turn < 10; turn++) await new Promise(setImmediate);
      console.log(process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind)).join());`;
    const { code, stdout } = await runProgram(process.execPath, ["--input-type=module", "--eval", program]);
    expect({ code, left: stdout.trim() }).toEqual({ code: 0, left: "" });
  });
});
