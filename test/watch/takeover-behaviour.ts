import { describe, expect, it } from "vitest";
import { record, setUp, startedBus } from "../bus/harness.ts";
import { anEvent, eventually, freshWorkspace, runCli } from "../support/index.ts";

const gold = { metadata: { labels: { tier: "gold" } } };

/** What a subscriber makes of the changes that no leader saw. */
export function outlastsItsLeaders(mode: "remote" | "gateway") {
  it("tells what moved, what stopped matching and what was deleted while there was no leader", async () => {
    const { ws, admin, bus, options } = await setUp(mode);
    const made = {};
    for (const name of ["deleted", "kept", "moved", "unmatched"])
      made[name] = await admin.create(anEvent(name, "c", gold));
    const seen = record(ws.events, { contract: "c", labels: "tier=gold" });
    await eventually(() => expect(seen.names()).toHaveLength(4));
    await bus.close();
    await seen.until("stale");
    await admin.delete(made.deleted);
    await admin.patch(made.moved, { spec: { contractRef: { name: "d" } } });
    await admin.patch(made.unmatched, { metadata: { labels: { tier: "tin" } } });
    await startedBus(options);
    await seen.until("synced");
    const later = seen.changes().slice(4);
    expect(later.map(({ name, gone, movedTo, unmatched }) => [name, gone, movedTo, unmatched]).sort()).toEqual([
      ["deleted", true, undefined, undefined],
      ["moved", true, "d", undefined],
      ["unmatched", true, undefined, true],
    ]);
  });

  describe("a glob keeps the records of a workspace that is no longer served", () => {
    async function narrowed() {
      const [place, other] = await Promise.all([freshWorkspace(), freshWorkspace()]);
      await place.admin.create(anEvent("served"));
      const unserved = await other.admin.create(anEvent("unserved"));
      const set = await setUp(mode, { workspaces: [place.workspace, other.workspace] }, place);
      const { proxy, client } = await set.proxied();
      const seen = record(client.workspaces("**").events);
      await seen.until("synced");
      await set.bus.close();
      await seen.until("stale");
      const bus = await startedBus({ ...set.options, workspaces: [place.workspace] });
      await seen.until("synced");
      expect(seen.names()).toEqual(["served", "unserved"]);
      return { ...set, bus, other, unserved, seen, proxy };
    }

    it("until it is served again, and has none", async () => {
      const { bus, options, other, unserved, seen } = await narrowed();
      await other.admin.delete(unserved);
      await bus.close();
      await startedBus(options);
      await eventually(() => expect(seen.names()).toEqual(["served"]));
    });

    it("until it is forgotten, even while the subscriber is away", async () => {
      const { nats, cluster, other, seen, proxy } = await narrowed();
      proxy.refuse();
      await seen.until("stale");
      const forgotten = await runCli(["forget", cluster.name, "--workspace", other.workspace, "--nats", nats.url]);
      expect(forgotten).toMatchObject({ code: 0 });
      proxy.restore();
      await seen.until("synced");
      expect(seen.names()).toEqual(["served"]);
    });
  });
}
