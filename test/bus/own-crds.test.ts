// Clusters whose CRDs are not the ones in deploy/.
import { beforeAll, describe, expect, test } from "vitest";
import { contractCrds } from "../../api/crds.ts";
import { readCacheTenant } from "../../internal/topics/cache/projection.ts";
import { createBus } from "../../src/index.ts";
import {
  aContract,
  anEvent,
  captureLogs,
  closedAfter,
  eventually,
  freshWorkspace,
  privateCluster,
  sharedCluster,
} from "../support/index.ts";
import { setUp, startedBus } from "./harness.ts";

describe("with schemaless CRDs that have no status subresource", () => {
  let cluster;
  let admin;
  let ws;
  const logs = captureLogs();
  beforeAll(async () => {
    cluster = await privateCluster({ crds: "none" });
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const versions = [{ name: "v1alpha1", served: true, storage: true, schema }];
    await Promise.all(
      contractCrds("Namespaced").map((crd) => cluster.admin.installCrd({ ...crd, spec: { ...crd.spec, versions } })),
    );
    ({ admin, ws } = await setUp("remote", { allowWrites: true, logger: logs.logger }, await freshWorkspace(cluster)));
  });
  const arrival = (topic, name) => ws[topic].waitFor((change) => change.name === name);

  test("a known field that is null is left out, and an unknown one is kept", async () => {
    await admin.create({ ...anEvent("nulls"), spec: { contractRef: null, tag: null, own: null }, status: null });
    const { event } = await arrival("events", "nulls");
    expect([event.spec, event.status]).toEqual([{ own: null }, undefined]);
  });

  test("a contract is read whatever its hidden fields hold, and with any int64", async () => {
    const spec = { userData: { not: "text" }, sshAuthorizedKeys: [1], ttlSecondsAfterFinished: 2 ** 62 };
    await admin.create({ ...aContract("odd"), spec, status: { phase: "Held", conditions: null } });
    const { contract } = await arrival("contracts", "odd");
    expect([contract.spec, contract.status]).toEqual([{ ttlSecondsAfterFinished: 2 ** 62 }, { phase: "Held" }]);
  });

  test("an unreadable contract is logged once, though two topics read it", async () => {
    await admin.create(aContract("wrong", { spec: { cpus: "many" } }));
    await admin.create(anEvent("of-wrong", "wrong"));
    await ws.events.waitFor(({ contract }) => Boolean(contract), { contract: "wrong" });
    expect(logs.matching(/cannot read an object/).filter(({ name }) => name === "wrong")).toHaveLength(1);
  });

  test("a null in a write counts as left out", async () => {
    const event = await ws.events.create({ name: "sparse", labels: null, spec: { tag: null, key: "k" } });
    expect(event.spec).toEqual({ key: "k" });
  });

  test("setStatus writes the status of the event itself, and still knows a missing one", async () => {
    const { metadata } = await ws.events.create({ name: "plain", spec: { tag: "ssh" } });
    const written = await ws.events.setStatus(metadata, { phase: "Received" });
    expect([written.spec, written.status]).toEqual([{ tag: "ssh" }, { phase: "Received" }]);
    await ws.events.delete(metadata);
    await expect(ws.events.setStatus(metadata, { phase: "Failed" })).rejects.toMatchObject({ code: "not-found" });
  });

  test("create writes the status with the event itself", async () => {
    const created = await ws.events.create({ name: "whole", spec: {}, status: { phase: "Received" } });
    expect([created.status, created.metadata.generation]).toEqual([{ phase: "Received" }, 1]);
    expect((await arrival("events", "whole")).event).toEqual(created);
  });

  test("an unreadable event holds its name, and can be mended", async () => {
    const { metadata } = await admin.create({ ...anEvent("broken"), spec: { tag: 22 } });
    const mended = { name: "broken", spec: { tag: "22" } };
    const { code, event } = await ws.events.create(mended).catch((error) => error);
    expect([code, event.metadata.uid, event.spec]).toEqual(["already-exists", metadata.uid, undefined]);
    await ws.events.apply(mended);
    await eventually(async () => (await ws.events.get("broken"))?.event.spec.tag === "22");
  });

  // Last, since it replaces a CRD.
  test("kinds of two scopes are logged and not served, and never pass for empty", async () => {
    const [contracts] = contractCrds("Cluster");
    await cluster.admin.delete(contracts);
    await eventually(() => cluster.admin.create(contracts));
    const { logger, text } = captureLogs();
    const bus = await startedBus({ kubeconfig: cluster.kubeconfig, logger });
    await expect(bus.workspaces("**").events.list()).rejects.toMatchObject({ reason: "not-served" });
    expect(bus.readiness().sources[0].topics).toMatchObject([{ state: "not-served" }, { state: "synced" }]);
    expect(text()).toContain("give their CRDs one scope");
  });
});

test("a cluster that is taken for kcp is logged as no kcp, and not as a CRD to wait for", async () => {
  const { logger, text } = captureLogs();
  const { kubeconfig } = await sharedCluster();
  closedAfter(createBus({ kubeconfig, kcpExport: "contracts", logger }))
    .start()
    .catch(() => {});
  await eventually(() => text().includes("is not a kcp workspace"));
  expect(text()).not.toContain("waiting for its CRD");
});

test("a null in a cache object is left out too", () => {
  const identity = { apiVersion: "inferencecache.io/v1alpha1", kind: "CacheTenant", metadata: { name: "t", uid: "u" } };
  const tenant = readCacheTenant({ ...identity, spec: { tenantID: "t", quota: null }, status: { conditions: null } });
  expect([tenant.spec, tenant.status]).toEqual([{ tenantID: "t" }, {}]);
});
