// Records that are in the stream, but that no leader keeps up to date.
import { headers } from "@nats-io/transport-node";
import { describe, expect, it } from "vitest";
import { forget } from "../../internal/nats/admin/forget.ts";
import { CLIENTS, record, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, freshWorkspace, privateNats, runCli } from "../support/index.ts";
import { linkTo, placeOn } from "./harness.ts";

async function served(mode: keyof typeof CLIENTS, overrides = {}) {
  const nats = await privateNats();
  const place = await placeOn(nats, overrides);
  const bus = place.newBus();
  await bus.start();
  const client = closedAfter(await CLIENTS[mode]({ servers: nats.url }));
  return { ...place, nats, bus, client, all: client.workspaces("**").events, stream: await streamOf(nats) };
}

/** Stores a copy of the event `a` as the event `planted` of another workspace. */
async function plant({ stream, workspace }, elsewhere: string, hasHeaders: boolean) {
  const genuine = await stream.message(subjects.state({ workspace, topic: "events", category: "c", name: "a" }));
  const copied = headers();
  for (const [name, [value]] of genuine.header) if (hasHeaders && !name.startsWith("Nats-")) copied.set(name, value);
  const body = { ...genuine.json(), data: { ...genuine.json().data, workspace: elsewhere, name: "planted" } };
  const subject = subjects.state({ workspace: elsewhere, topic: "events", category: "c", name: "planted" });
  await stream.connection.request(subject, JSON.stringify(body), { headers: hasHeaders ? copied : undefined });
}

describe.concurrent("a record that another program stores", () => {
  it.each([
    ["out of scope", "shared/elsewhere", true, ["shared", "--workspace", "shared/elsewhere"]],
    ["out of scope, with no headers", "shared/elsewhere", false, ["shared", "--workspace", "shared/elsewhere"]],
    ["that no source claims", "nobody/ns", true, ["shared", "--workspace", "nobody/ns"]],
    ["that no source claims, with no headers", "nobody/ns", false, ["nobody/ns"]],
  ])(
    "in a workspace %s reaches nobody, is named by status, and can be forgotten",
    async (_, elsewhere, hasHeaders, forgetting) => {
      const place = await served("stream");
      const { admin, all, nats, newBus, bus } = place;
      const watched = closedAfter(await CLIENTS.remote({ servers: nats.url })).workspaces("**").events;
      const early = [
        record(all),
        record(watched),
        record(all, { group: "early" }),
        record(watched, { group: "early-led" }),
      ];
      await Promise.all(early.map(({ subscription }) => subscription.synced));
      await plant(place, elsewhere, hasHeaders);
      await admin.create(anEvent("marker"));
      const status = async () => (await runCli(["status", "--nats", nats.url])).stdout;
      await eventually(async () =>
        expect(await status()).toMatch(new RegExp(`^! .*1 record.*\\(in ${elsewhere}\\)`, "m")),
      );

      await bus.close();
      await newBus().start();
      const late = [record(all), record(all, { group: "late" }), record(watched, { group: "late-led" })];
      for (const watcher of [...early, ...late]) {
        await eventually(() => watcher.names().includes("marker") && watcher.subscription.status.type === "synced");
        expect(watcher.story()).not.toContain("+planted");
      }
      expect(await runCli(["forget", ...forgetting, "--nats", nats.url])).toMatchObject({
        stdout: expect.stringContaining("Forgot 1 record"),
      });
      await eventually(async () => expect(await status()).not.toContain(elsewhere));
    },
  );

  it("does not reach a subscriber of that very workspace, once a leader says that it is not served", async () => {
    const place = await served("stream");
    await plant(place, "shared/elsewhere", true);
    const { events } = place.client.workspace("shared/elsewhere");
    const watchers = [record(events), record(events, { group: "g" })];
    await eventually(async () => {
      const consumers = await place.stream.manager.consumers.list(subjects.stream).next();
      const readers = consumers.filter(({ config }) => config.filter_subject.includes("elsewhere"));
      // The group has given it back, which takes far longer than the other subscriber's one delivery.
      return (
        readers.filter(({ delivered }) => delivered.consumer_seq > 0).length === 2 &&
        readers.some(({ num_redelivered }) => num_redelivered > 0)
      );
    });
    const remote = closedAfter(await CLIENTS.remote({ servers: place.nats.url }));
    const led = record(remote.workspace("shared/elsewhere").events, { group: "led" });
    await eventually(() => led.story().length > 0);
    for (const watcher of [...watchers, led]) expect(watcher.story()).toEqual(["stale:not-served"]);
  });
});

it.each(["remote", "stream"])("a workspace out of scope is kept, and is served once it is back (%s)", async (mode) => {
  const other = await freshWorkspace();
  await other.admin.create(anEvent("theirs"));
  const { workspace, bus, newBus, all } = await served(mode);
  await bus.close();
  const both = { workspaces: [workspace, other.workspace] };
  const wide = newBus(both);
  await wide.start();
  const early = record(all);
  await early.subscription.synced;
  await wide.close();

  const narrow = newBus();
  await narrow.start();
  const late = [record(all), record(all, { group: "g" })];
  await Promise.all(late.map(({ subscription }) => subscription.synced));
  for (const watcher of late) expect(watcher.names()).toEqual(["a"]);
  await narrow.close();
  await newBus(both).start();
  for (const watcher of late) await eventually(() => expect(watcher.names()).toEqual(["a", "theirs"]));
  expect(
    early
      .changes()
      .map(({ name, gone }) => [name, gone])
      .sort(),
  ).toEqual([
    ["a", false],
    ["theirs", false],
  ]);
});

it("the gones of a forgotten source are swept by the leader of another", async () => {
  const { newBus, namespace, nats, stream } = await served("stream", { goneTtlMs: 1_000 });
  const old = newBus({ clusterName: "old", workspaces: [`old/${namespace}`] });
  await old.start();
  await old.close();
  const stored = async () => (await stream.subjects()).filter((subject) => subject.includes("old/"));
  expect(await stored()).toHaveLength(1);
  expect(await forget(await linkTo({ servers: nats.url }), "old", {}, 86_400_000)).toEqual({
    records: 1,
    workspaces: 1,
  });
  await eventually(async () => expect(await stored()).toEqual([]));
  expect(await stream.subjects()).toHaveLength(1);
});
