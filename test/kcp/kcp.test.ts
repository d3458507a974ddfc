import { beforeAll, describe, expect, test } from "vitest";
import { createBus } from "../../src/index.ts";
import { record } from "../bus/harness.ts";
import { kcpBehaviours } from "../kube/kcp/behaviours.ts";
import { startStandIn } from "../kube/kcp/stand-in.ts";
import { boundWorkspace, busOn, PROVIDER, publishedBusOn } from "../kube/kcp/test-kcp.ts";
import { aContract, anEvent, closedAfter, eventually, uniqueName } from "../support/index.ts";
import { answersOf } from "./answers.ts";
import { deployed, PATIENCE_MS, type RealKcp, SLICE, startRealKcp } from "./real-kcp.ts";

let kcp: RealKcp;
beforeAll(async () => {
  kcp = await startRealKcp();
}, 3 * PATIENCE_MS);

// In order: the first needs an export that nobody binds, and the last grants the right to write.
describe("on a real kcp", { timeout: 3 * PATIENCE_MS }, () => {
  test("the stand-in gives the same answers", async () => {
    const answers = await answersOf(kcp);
    expect(await answersOf(await startStandIn())).toEqual(answers);
  });

  kcpBehaviours(() => kcp);

  test("a slice that is deleted, and that kcp makes again, deletes nothing", async () => {
    const path = await boundWorkspace(kcp, `root:${uniqueName()}`, anEvent("key"));
    const bus = await busOn(kcp);
    const seen = record(bus.workspace(path).events);
    await seen.subscription.synced;

    const admin = kcp.admin(PROVIDER);
    await admin.delete(SLICE);
    // A change to the export has kcp look at it now.
    const apiExport = { ...SLICE, apiVersion: "apis.kcp.io/v1alpha2", kind: "APIExport" };
    await admin.patch(apiExport, { metadata: { labels: { touched: uniqueName() } } });
    await eventually(async () => expect(await admin.get(SLICE)).toHaveProperty("status.endpoints"), PATIENCE_MS);
    await kcp.create(path, anEvent("offer"));
    await eventually(() => expect(seen.story()).toEqual(["+key", "synced", "+offer"]));
  });

  test("an export that the RBAC does not name is forbidden, and readiness says what to apply", async () => {
    const bus = closedAfter(createBus({ kubeconfig: kcp.kubeconfig, kcpExport: "another" }));
    await record(bus.workspace("root").events).until("stale", "forbidden");
    expect(bus.readiness().sources[0].topics[0].detail).toContain("rbac-read.yaml");
  });

  test("the right to read is not the right to write", async () => {
    const path = await boundWorkspace(kcp, `root:${uniqueName()}`);
    const { events } = (await busOn(kcp)).workspace(path);
    await expect(events.create({ name: "key", spec: {} })).rejects.toMatchObject({
      code: "forbidden",
      cause: { status: 403 },
    });
  });

  test.each(["embedded", "over NATS"])("with the RBAC for writes, each write works %s", async (mode) => {
    for (const manifest of await deployed("rbac-write.yaml")) await kcp.admin(PROVIDER).apply(manifest);
    const parent = await boundWorkspace(kcp, `root:${uniqueName()}`, anEvent("key"));
    const path = await boundWorkspace(kcp, `${parent}:prod`);
    const contract = (await kcp.create(path, aContract("render"))).metadata;
    const { bus, client } = await publishedBusOn(kcp, { allowWrites: true });
    const { events } = (mode === "embedded" ? bus : client).workspace(path);
    const stored = (name: string, workspace = path) => kcp.admin(workspace).get(anEvent(name));
    const spec = { contractRef: { name: "render" }, tag: "ssh" };

    // kcp caches its refusals for a while.
    const { uid } = (await eventually(() => events.create({ name: "key", spec }), PATIENCE_MS)).metadata;
    await expect(events.create({ name: "key", spec })).rejects.toMatchObject({ code: "already-exists" });
    await events.apply({ name: "key", labels: { a: "1" }, spec: { ...spec, tag: "web" } });
    await events.apply({ name: "key", labels: { b: "2" }, spec: { ...spec, tag: "web" } });
    await events.apply({ name: "offer", spec });
    await events.setOwner({ name: "key", uid }, { name: "render", uid: contract.uid });
    await events.setStatus({ name: "key", uid }, { phase: "Received" });
    const event = await stored("key");
    expect(event).toMatchObject({
      metadata: { uid, ownerReferences: [{ kind: "ComputeContract", uid: contract.uid }] },
      spec: { tag: "web" },
      status: { phase: "Received" },
    });
    expect(event.metadata.labels).toEqual({ b: "2" });
    await events.waitFor(({ event }) => event?.status?.phase === "Received");

    await events.delete({ name: "key", uid: contract.uid });
    await stored("key");
    await events.delete({ name: "key", uid });
    await events.delete({ name: "key", uid });
    await expect(stored("key")).rejects.toMatchObject({ status: 404 });
    await expect(events.setStatus({ name: "key" }, {})).rejects.toMatchObject({ code: "not-found" });
    expect((await stored("offer")).spec).toEqual(spec);
    expect((await stored("key", parent)).metadata.generation).toBe(1);
  });
});
