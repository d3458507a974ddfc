import { expect, it } from "vitest";
import { subjects } from "../bus/harness.ts";
import { anEvent } from "../support/index.ts";
import { type Start, tenantOfABus } from "./tenant.ts";

/** The example prints a line for each reply: the state, then any reason, then `name@version` for each held record. */
function parseLine(text: string) {
  const words = text.split(" ");
  const held = words.flatMap((word) => (/^[\w-]+@\d+$/.test(word) ? [word.split("@")] : []));
  return { text, state: words[0], names: held.map(([name]) => name).sort(), versions: Object.fromEntries(held) };
}

async function tenantOf(start: Start) {
  const tenant = await tenantOfABus();
  const subject = subjects.watch(tenant.workspace, "events");

  function subscribe(to = subject) {
    const env = { CONTRACTBUS_NATS: tenant.url.replace("//", "//tenant:tenant@") };
    const { output } = start([to, tenant.inboxPrefix], { env });
    const lines = () => output.stdout.split("\n").slice(0, -1).map(parseLine);
    const last = () => lines().at(-1);
    const until = (line: object) => expect.poll(() => ({ ...output, line: last() })).toMatchObject({ line });
    return { output, lines, last, until };
  }

  return { ...tenant, subject, subscribe };
}

/** What each short subscriber of docs/protocol.md must do. */
export function followsTheWatch(start: Start): void {
  const names = Array.from({ length: 60 }, (_, index) => `e${index}`).sort();

  it("is stale until there is a leader, then gets a replay of several pages, a change and a deletion", async () => {
    const { admin, startBus, subscribe } = await tenantOf(start);
    const [first, second] = await Promise.all(names.map((name) => admin.create(anEvent(name, "render"))));
    const { until, lines, last, output } = subscribe();
    await until({ state: "stale" });

    await startBus();
    await until({ state: "synced", names });
    expect(lines().map(({ state }) => state)).toContain("replaying");
    expect(lines().find(({ state }) => state === "synced").names).toEqual(names);

    const before = last().versions;
    await admin.patch(first, { spec: { contractRef: { name: "other" } } });
    await admin.delete(second);
    await until({ state: "synced", names: names.filter((name) => name !== "e1") });
    expect(last().names.filter((name) => BigInt(last().versions[name]) > BigInt(before[name]))).toEqual(["e0"]);
    expect(output.stderr).toBe("");
  });

  it("keeps its cursor through a takeover, and its records until a reset shows which were deleted", async () => {
    const { admin, startBus, subscribe } = await tenantOf(start);
    const [missed] = await Promise.all(names.map((name) => admin.create(anEvent(name, "render"))));
    const first = await startBus();
    const { until, lines, last } = subscribe();
    await until({ state: "synced", names });
    const [{ versions }, told] = [last(), lines().length];

    await first.close();
    await until({ state: "stale" });
    const second = await startBus();
    // A record that was sent again would have a version of the new term.
    await until({ state: "synced", versions });

    await second.close();
    await until({ state: "stale" });
    await admin.delete(missed);
    await startBus();
    await until({ state: "synced", names: names.slice(1) });
    const replaying = lines()
      .slice(told)
      .filter(({ state }) => state === "replaying");
    expect(new Set(replaying.map((line) => line.names.join()))).toEqual(new Set([names.join()]));
  });

  it("times out on a reply that is lost, and then gets the deletion that it held", async () => {
    const { admin, proxy, startBus, subscribe, deleteAndStore } = await tenantOf(start);
    const [, lost] = [await admin.create(anEvent("kept")), await admin.create(anEvent("lost"))];
    await startBus();
    const { until } = subscribe();
    await until({ state: "synced", names: ["kept", "lost"] });

    proxy.stall();
    await deleteAndStore(lost);
    await until({ state: "stale" });
    proxy.cut();
    proxy.restore();

    await until({ state: "synced", names: ["kept"] });
  });

  it("reports an error reply, and asks again with the same cursor", async () => {
    const { subject, subscribe, connectAdmin } = await tenantOf(start);
    const change = { key: "eu-1 kept", name: "kept", version: "7", gone: false };
    const replies = [
      { cursor: "first", reset: true, state: "synced", changes: [change] },
      { error: { code: "rate-limited", message: "ask again" } },
      { cursor: "second", reset: false, state: "stale", reason: "source-down", changes: [] },
    ];
    const cursors = [];
    const leader = await connectAdmin();
    leader.subscribe(subject, {
      max: replies.length,
      callback(_, request) {
        request.respond(JSON.stringify(replies[cursors.length]));
        cursors.push(request.json().cursor);
      },
    });
    await leader.flush();

    const { lines } = subscribe();
    await expect
      .poll(() => lines().slice(0, 3))
      .toMatchObject([
        { state: "synced", names: ["kept"] },
        { text: expect.stringMatching(/^stale .*rate-limited.*ask again/) },
        { text: "stale source-down kept@7" },
      ]);
    expect(cursors.slice(1)).toEqual(["first", "first"]);
  });
}
