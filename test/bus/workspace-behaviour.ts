import { expect, test } from "vitest";
import { ClosedError, StaleError, TerminalError, UsageError } from "../../src/index.ts";
import {
  aContract,
  anEvent,
  captureLogs,
  eventually,
  freshWorkspace,
  proxiedCluster,
  serviceAccount,
  sharedCluster,
  uniqueName,
} from "../support/index.ts";
import { makeUnreadable, record, setUp } from "./harness.ts";

/** What reading does, however the client reaches the bus. */
export function behavesAsAWorkspace(mode: "embedded" | "remote" | "gateway") {
  test("replays what exists, says synced, and then passes on every change", async () => {
    const { admin, ws } = await setUp(mode);
    await admin.create(aContract("render", { status: { phase: "Held" } }));
    const old = await admin.create(anEvent("old", "render"));
    await admin.delete(await admin.create(anEvent("deleted-before", "render")));
    await admin.create(anEvent("last", "render"));
    await ws.events.waitFor((change) => change.name === "last" && change.contract?.status?.phase === "Held");

    const seen = record(ws.events);
    await seen.subscription.synced;
    expect(seen.story().toSorted()).toEqual(["+last", "+old", "synced"]);
    expect(seen.story().at(-1)).toBe("synced");
    expect(seen.get("old")).toMatchObject({
      workspace: ws.name,
      uid: old.metadata.uid,
      gone: false,
      contractName: "render",
      event: { spec: old.spec },
      contract: { status: { phase: "Held" } },
    });

    await admin.patchStatus(old, { phase: "Received" });
    await eventually(() => seen.get("old").event.status?.phase === "Received");
    await admin.delete(old);
    await eventually(() => seen.story().at(-1) === "-old");
    expect(seen.changes().at(-1)).toEqual({
      key: seen.changes().find(({ name }) => name === "old").key,
      workspace: ws.name,
      name: "old",
      uid: old.metadata.uid,
      gone: true,
      contractName: "render",
    });
  });

  test("says synced for an empty workspace, and a replay reaches nobody else", async () => {
    const { admin, ws } = await setUp(mode);
    const first = record(ws.events);
    await first.subscription.synced;
    expect(await ws.events.list()).toEqual([]);
    await admin.create(anEvent("a", "c"));
    await ws.events.waitFor(({ name }) => name === "a");
    await record(ws.events).subscription.synced;
    await admin.create(anEvent("b", "c"));
    await eventually(() => first.get("b") !== undefined);
    expect(first.story()).toEqual(["synced", "+a", "+b"]);
  });

  test("redelivers exactly its own events when a contract appears, changes or goes", async () => {
    const { admin, ws } = await setUp(mode);
    const seen = record(ws.events);
    await seen.subscription.synced;
    await admin.create(anEvent("mine", " render "));
    await admin.create(anEvent("other", "elsewhere"));
    await admin.create(anEvent("nameless"));
    await eventually(() => seen.names().length === 3);
    expect(seen.get("mine")).toMatchObject({ contractName: "render", contract: null });
    expect(seen.get("nameless")).toMatchObject({ contractName: "", contract: null });

    const contract = await admin.create(aContract("render"));
    await eventually(() => seen.get("mine").contract !== null);
    await admin.patchStatus(contract, { message: "not on the allow-list" });
    await admin.patchStatus(contract, { phase: "Held" });
    await eventually(() => seen.get("mine").contract.status?.phase === "Held");
    await admin.delete(contract);
    await eventually(() => seen.get("mine").contract === null);
    expect(seen.story().slice(4)).toEqual(["+mine", "+mine", "+mine"]);
  });

  test("shows an event that moves as gone only to those who follow its old contract", async () => {
    const { admin, ws } = await setUp(mode);
    const [all, from, to] = [undefined, "a", "b"].map((contract) => record(ws.events, { contract }));
    await Promise.all([all, from, to].map(({ subscription }) => subscription.synced));
    const event = await admin.create(anEvent("e", "a"));
    await eventually(() => all.names().length === 1 && from.names().length === 1);
    await admin.patch(event, { spec: { contractRef: { name: "b" } } });
    await eventually(() => from.names().length === 0 && to.names().length === 1);
    await admin.create(anEvent("marker", "c"));
    await eventually(() => all.names().length === 2);

    expect(all.story()).toEqual(["synced", "+e", "+e", "+marker"]);
    expect(from.changes().at(-1)).toMatchObject({ gone: true, contractName: "a", movedTo: "b" });
    expect((await ws.events.list()).map(({ contractName }) => contractName)).toEqual(["b", "c"]);
    expect(await ws.events.get("e")).toMatchObject({ contractName: "b" });
    expect(await ws.events.get("e", { contract: "a" })).toBeUndefined();
  });

  test("keeps hostile names as text, inside their own workspace", async () => {
    const { admin, ws } = await setUp(mode);
    const refs = ["*", ">", "a b", "x\r\nPUB y 0", "\u001b[2J", "é".repeat(5_000), "A.B"];
    for (const [index, ref] of refs.entries()) await admin.create(anEvent(`e.${index}`, ref));
    await admin.create(anEvent("dotted", "a.b"));
    await ws.events.waitFor(({ name }) => name === "dotted");
    expect((await ws.events.list({ contract: "" })).map(({ contractName }) => contractName)).toEqual(refs);
    expect((await ws.events.list({ contract: "a.b" })).map(({ name }) => name)).toEqual(["dotted"]);
    expect(await ws.events.get("e.1")).toMatchObject({ name: "e.1" });
    expect(await ws.events.get("*")).toBeUndefined();
    for (const contract of [...refs, null]) await expect(ws.events.list({ contract })).rejects.toThrow(UsageError);
  });

  test("refuses the slips that would otherwise give a wrong answer", async () => {
    const { admin, ws, bus } = await setUp(mode);
    await admin.create(anEvent("e"));
    await expect(ws.events.waitFor(async () => false)).rejects.toThrow("must not be async");
    await expect(ws.events.get({ name: "e" })).rejects.toThrow(UsageError);
    await bus.close();
    await expect(bus.start()).rejects.toThrow(ClosedError);
  });

  test("holds only allowed contract fields, and never the API server's bookkeeping", async () => {
    const { admin, ws } = await setUp(mode, { contractFields: ["status.contract.vmAddress"] });
    const metadata = { annotations: { "kubectl.kubernetes.io/last-applied-configuration": "secret", kept: "yes" } };
    const tunnels = [{ tag: "ssh", port: 22, server: "secret" }];
    const status = { contract: { vmAddress: "ticket", sandbox: { stdout: "secret" } } };
    await admin.create(aContract("c", { metadata, spec: { userData: "secret", tunnels }, status }));
    await admin.create(anEvent("e", "c", { metadata, spec: { brandNew: { field: 1 }, direction: "sideways" } }));

    const change = await ws.events.waitFor((change) => change.contract?.status !== undefined);
    expect(JSON.stringify(change)).not.toMatch(/secret|managedFields/);
    expect(change.contract.spec.tunnels).toEqual([{ tag: "ssh", port: 22 }]);
    expect(change.contract.status).toEqual({ contract: { vmAddress: "ticket" } });
    expect(change.event).toMatchObject({
      metadata: { annotations: { kept: "yes" } },
      spec: { brandNew: { field: 1 } },
    });
    expect((await ws.contracts.waitFor(({ contract }) => contract?.status !== undefined)).contract).toEqual(
      change.contract,
    );
  });

  test("retries a throw, honours requeueAfterMs and gives up on a TerminalError, for gones too", async () => {
    const { admin, ws } = await setUp(mode);
    const runs = [];
    const errors = [];
    const subscription = ws.events.observe(
      ({ name, gone }) => {
        const run = `${gone ? "-" : "+"}${name}`;
        const isFirst = !runs.includes(run);
        runs.push(run);
        if (name === "terminal") throw new TerminalError("no");
        if (name === "throws" && isFirst) throw new Error("not yet");
        return isFirst ? { requeueAfterMs: 10 } : undefined;
      },
      { onError: (error, change) => errors.push(`${change.name}: ${error.message}`) },
    );
    await subscription.synced;
    const count = (run) => runs.filter((each) => each === run).length;
    await admin.create(anEvent("terminal"));
    await admin.create(anEvent("requeues"));
    const throws = await admin.create(anEvent("throws"));
    await eventually(() => count("+throws") === 2);
    await admin.delete(throws);
    await eventually(() => count("-throws") === 2);
    expect([count("+terminal"), count("+requeues")]).toEqual([1, 2]);
    expect(errors).toEqual(["terminal: no", "throws: not yet", "throws: not yet"]);
  });

  test("lets no stuck, failing or meddling observer affect another, and gives a slow one the latest state", async () => {
    const { admin, ws } = await setUp(mode);
    let release;
    const stuck = new Promise((resolve) => (release = resolve));
    const slowSaw = [];
    ws.events.observe(async ({ name, event }) => void (slowSaw.push(`${name} ${event?.spec.key}`) && (await stuck)), {
      concurrency: 1,
    });
    ws.events.observe(
      (change) => {
        change.event.spec.nsid = "meddled";
        throw new Error("always");
      },
      { onStatus: () => Promise.reject(new Error("even here")) },
    );
    const seen = record(ws.events);
    const event = await admin.create(anEvent("e", "c", { spec: { key: "0" } }));
    await eventually(() => slowSaw.length === 1);
    await admin.delete(await admin.create(anEvent("fleeting")));
    for (let key = 1; key <= 20; key++) await admin.patch(event, { spec: { key: String(key) } });
    await eventually(() => seen.get("e")?.event.spec.key === "20");
    expect(JSON.stringify(seen.items)).not.toContain("meddled");

    await ws.events.list();
    release();
    await eventually(() => expect(slowSaw).toEqual(["e 0", "e 20"]));
  });

  test("is stale, not empty, while the API server is away, and then delivers the deletions that it missed", async () => {
    const place = await freshWorkspace();
    const proxied = await proxiedCluster(place.cluster);
    const { admin, ws } = await setUp(mode, { kubeconfig: proxied.kubeconfig }, place);
    const seen = record(ws.events);
    const doomed = await admin.create(anEvent("doomed"));
    await admin.create(anEvent("kept"));
    await eventually(() => seen.names().length === 2);

    proxied.proxy.refuse();
    await seen.until("stale", "source-down");
    await admin.delete(doomed);
    const late = record(ws.events);
    await eventually(() => late.names().length === 2);
    expect(late.story()).toContain("stale:source-down");
    expect(late.story()).not.toContain("synced");
    await expect(ws.events.list({ timeoutMs: 1_500 })).rejects.toBeInstanceOf(StaleError);
    expect(seen.names()).toEqual(["doomed", "kept"]);

    proxied.proxy.restore();
    for (const each of [seen, late]) {
      await each.until("synced");
      expect(each.story().slice(-2)).toEqual(["-doomed", "synced"]);
    }
  });

  test("lets a forbidden topic hold up no other, and never joins with contracts that it could not list", async () => {
    const place = await freshWorkspace();
    const rule = (resource) => ({ apiGroups: ["socialweb.computer"], resources: [resource], verbs: ["list", "watch"] });
    const account = await serviceAccount(place.cluster, [rule("computecontracts")]);
    await place.admin.create(aContract("c"));
    await place.admin.create(anEvent("e", "c"));
    const { ws } = await setUp(mode, { kubeconfig: account.kubeconfig, clusterName: place.cluster.name }, place);
    const seen = record(ws.events);
    await seen.until("stale", "forbidden");
    expect(await ws.contracts.list()).toHaveLength(1);

    await account.setRules([rule("computecontracts"), rule("contractevents")]);
    await seen.subscription.synced;
    expect(seen.changes().map(({ contract }) => contract?.metadata.name)).toEqual(["c"]);
  });

  test("keeps the last good record of an object that turns unreadable, and says so once", async () => {
    const logs = captureLogs();
    const place = await setUp(mode, { logger: logs.logger });
    const { admin, ws, bus } = place;
    const seen = record(ws.events);
    const event = await admin.create(anEvent("e", "c"));
    await eventually(() => seen.names().length === 1);
    for (const depth of [150, 151]) await makeUnreadable(place, event, depth);
    await admin.create(anEvent("next"));
    await eventually(() => seen.names().length === 2);

    expect(seen.get("e").event.spec.deep).toBeUndefined();
    expect(logs.matching(/cannot read an object/)).toMatchObject([{ name: "e" }]);
    expect(await bus.metrics()).toMatch(/^contractbus_rejected_objects_total\{.*topic="events"\} 1$/m);
    await admin.delete(event);
    await eventually(() => seen.story().at(-1) === "-e");
  });

  test("serves cluster-scoped objects in the cluster's own workspace, and refuses the wrong scope at once", async () => {
    const cluster = await sharedCluster("Cluster");
    const { client, ws, admin } = await setUp(mode, { workspaces: undefined }, { ...cluster, workspace: cluster.name });
    const name = uniqueName();
    await admin.create(aContract(name));
    await admin.create(anEvent(name, name));
    expect(await ws.events.waitFor(({ contract }) => contract !== null, { contract: name })).toMatchObject({
      name,
      workspace: cluster.name,
    });
    for (const reader of [client.workspace(`${cluster.name}/default`).events, ws.workers]) {
      await expect(reader.list({ timeoutMs: 600_000 })).rejects.toMatchObject({
        name: "StaleError",
        reason: "not-served",
      });
    }
  });

  test("observes many workspaces with one subscription, and joins nothing across them", async () => {
    const [one, two, outside] = [await freshWorkspace(), await freshWorkspace(), await freshWorkspace()];
    const { client } = await setUp(mode, { workspaces: [one.workspace, two.workspace] }, one);
    const all = client.workspaces(`${one.cluster.name}/*`);
    const seen = record(all.events);
    await seen.subscription.synced;
    expect(seen.items).toEqual([{ type: "synced", source: one.cluster.name }]);
    await one.admin.create(aContract("c"));
    for (const { admin } of [outside, two, one]) await admin.create(anEvent("e", "c"));
    await all.events.waitFor((change) => change.workspace === one.workspace && change.contract !== null);
    await eventually(() => seen.names().length === 2);

    expect((await all.events.list()).find(({ workspace }) => workspace === two.workspace).contract).toBeNull();
    expect(await all.names()).toEqual([one.workspace, two.workspace].sort());
  });

  test("watches as an iterator, which ends on break, on abort and on close", async () => {
    const { admin, ws, client } = await setUp(mode);
    await admin.create(anEvent("a"));
    await ws.events.waitFor(() => true);
    const story = [];
    for await (const item of ws.events.watch()) {
      story.push(item.change?.name ?? item.type);
      if (item.type === "synced") await admin.create(anEvent("b"));
      if (item.change?.name === "b") break;
    }
    expect(story).toEqual(["a", "synced", "b"]);

    const stop = new AbortController();
    const drain = async (items) => {
      for await (const _ of items);
    };
    const aborted = drain(ws.events.watch({ signal: stop.signal }));
    const waiting = expect(ws.events.waitFor(() => false, { signal: stop.signal })).rejects.toThrow("enough");
    stop.abort(new Error("enough"));
    await Promise.all([aborted, waiting]);
    const closed = [
      drain(ws.events.watch()),
      expect(ws.events.waitFor(() => false)).rejects.toBeInstanceOf(ClosedError),
    ];
    await Promise.all([client.close(), ...closed]);
    expect(() => ws.events.observe(() => {})).toThrow(ClosedError);
  });

  test("refuses wrong arguments at once", async () => {
    const { ws, client } = await setUp(mode);
    expect(() => client.workspace("")).toThrow(UsageError);
    expect(() => client.workspace("x".repeat(5_000))).toThrow(UsageError);
    expect(() => ws.events.observe(() => {}, { concurrency: 0 })).toThrow(UsageError);
    expect(() => ws.contracts.watch({ contract: "c" })).toThrow(UsageError);
  });
}
