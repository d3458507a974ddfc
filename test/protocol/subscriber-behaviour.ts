import { expect, it } from "vitest";
import { subjects } from "../bus/harness.ts";
import { aContract, anEvent } from "../support/index.ts";
import { type Start, tenantOfABus } from "./tenant.ts";

async function tenantOf(start: Start) {
  const tenant = await tenantOfABus("--writes");
  const { workspace, url, inboxPrefix } = tenant;

  function subscribe(...args: string[]) {
    const env = {
      CONTRACTBUS_NATS: url,
      CONTRACTBUS_USER: "tenant",
      CONTRACTBUS_PASSWORD: "tenant",
      CONTRACTBUS_INBOX_PREFIX: inboxPrefix,
    };
    const { jsonLines, output } = start([workspace, ...args], { env });
    const story = () =>
      jsonLines().map(({ type, change }) => (change ? (change.gone ? "-" : "+") + change.name : type));
    return {
      output,
      items: jsonLines,
      story,
      changes: () => story().filter((step) => /^[+-]/.test(step)),
      last: (name: string) => jsonLines().findLast(({ change }) => change?.name === name)?.change,
      until: (...ending: string[]) =>
        expect.poll(() => ({ ...output, ending: story().slice(-ending.length) })).toMatchObject({ ending }),
    };
  }

  return { ...tenant, subscribe };
}

/** What every subscriber that is written from docs/stream.md must do. */
export function behavesAsASubscriber(start: Start): void {
  it("gets a replay without old deletions, then synced, then live changes and the reply to a command", async () => {
    const { admin, workspace, startBus, subscribe, deleteAndStore } = await tenantOf(start);
    const names = Array.from({ length: 60 }, (_, index) => `e${index}`);
    const [first, second] = await Promise.all(names.map((name) => admin.create(anEvent(name, "render"))));
    await admin.create(aContract("render", { status: { phase: "Held" } }));
    const old = await admin.create(anEvent("old"));
    await startBus();
    await deleteAndStore(old);

    const { story, until, items, last, output } = subscribe("hello");
    await expect.poll(() => story().slice(names.length).sort()).toEqual(["+hello", "reply", "synced"]);
    expect(story().slice(0, names.length).sort()).toEqual(names.map((name) => `+${name}`).sort());
    expect(story()[names.length]).toBe("synced");
    expect(last("e0")).toMatchObject({ workspace, uid: first.metadata.uid, contract: { status: { phase: "Held" } } });
    expect(items().find(({ reply }) => reply).reply.event.metadata.uid).toBe(last("hello").uid);

    await admin.patch(first, { spec: { contractRef: { name: "other" } } });
    await until("+e0");
    await admin.delete(second);
    await until("+e0", "-e1");
    expect(last("e0")).toMatchObject({ contractName: "other", contract: null });
    expect(output.stderr).toBe("");
  });

  it("gets a deletion that it missed while the bus was away and the stream was lost, and no repeat", async () => {
    const { admin, nats, startBus, subscribe } = await tenantOf(start);
    const [, missed] = [await admin.create(anEvent("kept")), await admin.create(anEvent("missed", "render"))];
    const bus = await startBus();
    const { until, changes, last } = subscribe();
    await until("synced");

    await bus.close();
    await until("stale");
    await admin.delete(missed);
    await nats.restart({ wipe: true });
    await startBus();

    await until("stale", "-missed", "synced");
    expect(changes().sort()).toEqual(["+kept", "+missed", "-missed"]);
    expect(last("missed")).toMatchObject({ uid: missed.metadata.uid, contractName: "render" });
    expect(last("missed")).not.toHaveProperty("event");
  });

  it("gets a deletion that was lost on its way", async () => {
    const { admin, proxy, startBus, subscribe, deleteAndStore } = await tenantOf(start);
    const lost = await admin.create(anEvent("lost"));
    await startBus();
    const { until, changes } = subscribe();
    await until("synced");

    proxy.stall();
    await deleteAndStore(lost);
    proxy.cut();
    proxy.restore();

    await expect.poll(changes).toEqual(["+lost", "-lost"]);
  });

  it("is never given what a deposed leader or a stranger wrote", async () => {
    const { admin, workspace, startBus, subscribe, connectAdmin } = await tenantOf(start);
    await admin.create(anEvent("key", "render"));
    await startBus();
    const { until, changes, story, last } = subscribe();
    await until("synced");
    const connection = await connectAdmin();

    const subjectOf = (name: string) => subjects.state({ workspace, topic: "events", category: "render", name });
    const data = { ...last("key"), name: "late" };
    for (const [subject, body] of [
      [subjectOf("late"), JSON.stringify({ term: "1", digest: "late", data })],
      [`${subjectOf("key")}.junk`, "not JSON"],
    ]) {
      const told = story().length;
      await connection.request(subject, body);
      await expect.poll(() => story().slice(told).at(-1)).toBe("synced");
    }
    expect(changes()).toEqual(["+key"]);
  });
}
