import { expect, test } from "vitest";
import { record, streamOf } from "../../bus/harness.ts";
import { aContract, anEvent, eventually, uniqueName } from "../../support/index.ts";
import { boundWorkspace, busOn, placesIn, publishedBusOn, type TestKcp } from "./test-kcp.ts";

/** What holds on any kcp. These run against the stand-in, and against a real one, where they share a server. */
export function kcpBehaviours(open: () => TestKcp | Promise<TestKcp>): void {
  test("an export that nobody binds is healthy, and a binding made after start is followed", async () => {
    const kcp = await open();
    const bus = await busOn(kcp);
    const path = `root:${uniqueName()}`;
    const seen = record(bus.workspace(path).events);
    await seen.subscription.synced;
    expect(seen.names()).toEqual([]);

    await boundWorkspace(kcp, path, aContract("render"), anEvent("key", "render"));
    await eventually(() => expect(seen.get("key")).toMatchObject({ workspace: path, contract: { spec: { cpus: 2 } } }));
    await kcp.patchStatus(path, anEvent("key"), { phase: "Received" });
    await eventually(() => expect(seen.get("key").event.status).toEqual({ phase: "Received" }));
    await kcp.delete(path, anEvent("key"));
    await eventually(() => expect(seen.names()).toEqual([]));
    await kcp.unbind(path);
  });

  test("unbinding ends every record of the workspace, and binding again starts empty", async () => {
    const kcp = await open();
    const path = await boundWorkspace(kcp, `root:${uniqueName()}`, aContract("render"), anEvent("key", "render"));
    const { bus, client } = await publishedBusOn(kcp);
    const views = [bus, client].flatMap((side) => [side.workspace(path).events, side.workspace(path).contracts]);
    const seen = views.map((view) => record(view));
    await eventually(() => expect(seen.flatMap(({ names }) => names())).toEqual(["key", "render", "key", "render"]));

    await kcp.unbind(path);
    await eventually(() => expect(seen.flatMap(({ names }) => names())).toEqual([]));
    await kcp.bind(path);
    await kcp.create(path, anEvent("offer", "render"));
    await eventually(() => expect(seen.flatMap(({ names }) => names())).toEqual(["offer", "offer"]));
  });

  test("nested workspaces go by their paths, and the same names in two of them never meet", async () => {
    const kcp = await open();
    const parent = await boundWorkspace(kcp, `root:${uniqueName()}`, aContract("render"), anEvent("key", "render"));
    const child = await boundWorkspace(kcp, `${parent}:prod`, anEvent("key", "render", { spec: { tag: "child" } }));
    const { bus, client } = await publishedBusOn(kcp);

    for (const side of [bus, client]) {
      expect(await side.workspace(parent).events.list()).toMatchObject([
        { contract: { metadata: { name: "render" } } },
      ]);
      expect(await side.workspace(child).events.list()).toMatchObject([
        { contract: null, event: { spec: { tag: "child" } } },
      ]);
      expect(await placesIn(side.workspaces(`${parent}**`).events)).toEqual([`${parent} key`, `${child} key`]);
      expect(await side.workspaces("root:**").names()).toEqual(expect.arrayContaining([parent, child]));
      expect(await side.workspaces("root:*").names()).not.toContain(child);
    }

    const seen = record(client.workspaces("root:**").events);
    await seen.subscription.synced;
    await kcp.delete(parent, anEvent("key"));
    await eventually(() => expect(seen.changes().filter(({ gone }) => gone)).toMatchObject([{ workspace: parent }]));
    expect(await placesIn(client.workspace(child).events)).toEqual([`${child} key`]);
  });

  test("a workspace that is deleted and made again at the same path starts clean", async () => {
    const kcp = await open();
    const objects = [aContract("render"), anEvent("key", "render"), anEvent("old", "render")];
    const path = await boundWorkspace(kcp, `root:${uniqueName()}`, ...objects);
    const { client } = await publishedBusOn(kcp);
    const seen = record(client.workspace(path).events);
    await seen.subscription.synced;
    expect(seen.names()).toEqual(["key", "old"]);

    await kcp.deleteWorkspace(path);
    await eventually(() => expect(seen.names()).toEqual([]));
    await boundWorkspace(kcp, path);
    const { metadata } = await kcp.create(path, anEvent("key", "render"));
    await eventually(() => expect(seen.get("key")).toMatchObject({ uid: metadata.uid, contract: null }));
    expect(seen.names()).toEqual(["key"]);
  });

  test("a restart of kcp makes workspaces stale, publishes nothing, and leaves its identity as it was", async () => {
    const kcp = await open();
    const path = await boundWorkspace(kcp, `root:${uniqueName()}`, aContract("render"), anEvent("key", "render"));
    const { nats, bus, client, start } = await publishedBusOn(kcp);
    const stream = await streamOf(nats);
    const seen = record(client.workspace(path).events);
    await seen.subscription.synced;
    const sequence = await stream.lastSequence();

    await kcp.stop();
    await seen.until("stale", "source-down");
    await kcp.start();
    await eventually(() => bus.readiness().sources[0].topics.every(({ state }) => state === "synced"), 120_000);
    await bus.close();
    await start();
    expect(await stream.lastSequence()).toBe(sequence);

    await kcp.create(path, anEvent("later", "render"));
    await eventually(() => expect(seen.names()).toEqual(["key", "later"]));
    expect(seen.changes()).toHaveLength(2);
  });
}
