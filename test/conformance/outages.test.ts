// All clients go through each outage together, so that it is waited for once.
import { expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { allStored } from "../bus/harness.ts";
import { anEvent, closedAfter, privateGateway, proxiedCluster, proxyTo, runCli } from "../support/index.ts";
import { forAll, type Subscription } from "./driver.ts";
import { LANGUAGES } from "./languages.ts";
import { SOURCE, startWorld, WAYS } from "./world.ts";

const NAMES = Array.from({ length: 80 }, (_, index) => `e${index}`).sort();

/** A workspace of several pages, which each client watches and observes. */
async function followed(overrides = {}) {
  const world = await startWorld(overrides);
  const place = await world.newWorkspace();
  await forAll(NAMES, (name) => place.admin.create(anEvent(name, "render")));
  const [leader, drivers] = await Promise.all([world.startLeader(), world.connectAll()]);
  const subscriptions = drivers.flatMap((driver) => [driver.watch(place.events), driver.observe(place.events)]);
  const all = (step: (subscription: Subscription) => unknown) => forAll(subscriptions, step);
  await all((one) => one.until(() => one.status()?.type === "synced" && one.held().length === NAMES.length));

  /** Once each is synced again and has a later change, it has been told just these since its replay. */
  async function expectToldOnly(...expected: string[]) {
    await all((one) => one.synced());
    await place.admin.create(anEvent("marker"));
    await all(async (one) => {
      await one.until(() => [...expected, "+marker"].every((word) => one.told().slice(NAMES.length).includes(word)));
      expect(one.told().slice(NAMES.length).sort(), one.label).toEqual([...expected, "+marker"].sort());
    });
  }
  return { ...place, world, leader, drivers, all, expectToldOnly };
}

test.concurrent("a takeover is reported as stale, and delivers nothing again", async () => {
  const { world, leader, all, expectToldOnly } = await followed();
  await leader.close();
  await all((one) => one.stale());
  await world.startLeader();
  await expectToldOnly();
});

test.concurrent("what changed while there was no leader arrives, a deletion too, and nothing else", async () => {
  const { world, admin, events, leader, drivers, all, expectToldOnly } = await followed();
  await leader.close();
  await all((one) => one.stale());
  const { metadata } = await admin.get(anEvent("e1"));
  await admin.delete(anEvent("e1"));
  await admin.patch(anEvent("e2"), { spec: { tag: "changed" } });
  await admin.create(anEvent("new"));
  await admin.delete(await admin.create(anEvent("unseen")));
  await forAll(drivers, async (driver) => {
    await expect(driver.call("list", { ...events, timeoutMs: 500 })).rejects.toMatchObject({ kind: "stale" });
  });

  await world.startLeader();
  await expectToldOnly("-e1", "+e2", "+new");
  await all((one) => {
    const gone = one.changes().find((change) => change.gone);
    expect(gone, one.label).toMatchObject({ workspace: events.workspace, name: "e1", uid: metadata.uid });
  });
});

test.concurrent("NATS restarts, and a deletion meanwhile arrives", async () => {
  const { world, admin, all, expectToldOnly } = await followed();
  await world.nats.process.stop();
  await all((one) => one.stale());
  await admin.delete(anEvent("e1"));
  await world.nats.process.start();
  await all((one) => one.until(() => one.told().includes("-e1")));
  await expectToldOnly("-e1");
});

test.concurrent("a deletion whose reply is lost on a silent network arrives afterwards", async () => {
  const { world, admin, workspace, all, expectToldOnly } = await followed();
  const witness = closedAfter(await connect({ servers: world.nats.url })).workspace(workspace);
  for (const proxy of world.proxies) proxy.stall();
  await admin.delete(anEvent("e1"));
  await all((one) => one.stale("unanswered"));
  expect(await witness.events.get("e1")).toBeUndefined();
  for (const proxy of world.proxies) {
    proxy.cut();
    proxy.restore();
  }
  await expectToldOnly("-e1");
});

test.concurrent("a glob has a status for each source, finds one that starts later, and lists no part of the whole", async () => {
  const world = await startWorld();
  const { admin, namespace } = await world.newWorkspace();
  await admin.create(anEvent("first"));
  const [drivers] = await Promise.all([world.connectAll(), world.startLeader()]);
  const glob = { workspaces: `*/${namespace}`, topic: "events" };
  const watches = drivers.map((driver) => driver.watch(glob));
  await forAll(watches, (watch) => watch.until(() => watch.status(SOURCE)?.type === "synced"));

  const { proxy, kubeconfig } = await proxiedCluster(world.cluster);
  await world.startLeader({ kubeconfig, clusterName: "later" });
  await forAll(watches, (watch) => watch.until(() => watch.status("later")?.type === "synced"));
  proxy.refuse();
  await forAll(watches, (watch) => watch.until(() => watch.status("later").reason === "source-down"));
  await admin.create(anEvent("second"));

  await forAll(watches, async (watch, index) => {
    await watch.until(() => watch.held().length === 3);
    expect(watch.names(), watch.label).toEqual(["first", "first", "second"]);
    expect(watch.status(SOURCE).type, watch.label).toBe("synced");
    const partial = drivers[index].call("list", { ...glob, timeoutMs: 1_000 });
    await expect(partial).rejects.toMatchObject({ kind: "stale" });
  });
});

test.concurrent("a client with several gateways moves to the next, and loses no deletion", async () => {
  const world = await startWorld();
  const { admin, events } = await world.newWorkspace();
  await admin.create(anEvent("doomed"));
  const [second] = await Promise.all([privateGateway(world.gatewayOptions), world.startLeader()]);
  const proxies = [world.proxies[1], await proxyTo(second.port)];
  const servers = proxies.map(({ port }) => `http://127.0.0.1:${port}`);
  proxies[1].refuse();
  const ways = WAYS.filter(({ transport }) => transport === "the gateway");
  const watches = await forAll(ways, async (way) => (await world.connect(way, { servers })).watch(events));
  expect(watches).toHaveLength(LANGUAGES.length);
  await forAll(watches, (watch) => watch.synced());

  proxies[0].refuse();
  await admin.delete(anEvent("doomed"));
  proxies[1].restore();
  await forAll(watches, async (watch) => {
    await watch.until(() => watch.held().length === 0 && watch.status().type === "synced");
    expect(watch.told(), watch.label).toEqual(["+doomed", "-doomed"]);
  });
});

test.concurrent("the records of a workspace that is no longer served are kept, until it is forgotten", async () => {
  const world = await startWorld();
  const { admin, workspace, events } = await world.newWorkspace();
  await admin.create(anEvent("kept"));
  const overNats = WAYS.filter(({ transport }) => transport === "NATS");
  const [drivers, leader] = await Promise.all([forAll(overNats, (way) => world.connect(way)), world.startLeader()]);
  const watches = drivers.map((driver) => driver.watch(events));
  await forAll(watches, (watch) => watch.synced());
  await allStored(leader);

  await leader.close();
  await world.startLeader({ workspaces: [`${SOURCE}/another`] });
  await forAll(watches, (watch) => watch.stale("not-served"));
  for (const watch of watches) expect(watch.names(), watch.label).toEqual(["kept"]);

  const forgetting = await runCli(["forget", SOURCE, "--workspace", workspace, "--nats", world.nats.url]);
  expect(forgetting).toMatchObject({ code: 0 });
  await forAll(watches, (watch) => watch.until(() => watch.held().length === 0));
});
