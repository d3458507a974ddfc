import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { record, streamOf } from "../bus/harness.ts";
import { aConfigMap } from "../declared/example.ts";
import { aContract, anEvent, eventually, freshWorkspace, privateNats, tempFile } from "../support/index.ts";
import { releasedBuild, settingsFile, todaysBuild } from "./builds.ts";

test("going back to 0.1.0 on a stream with declared topics harms no built-in topic, and going forward again loses nothing", async () => {
  const [released, today, place, nats] = await Promise.all([
    releasedBuild("0.1.0"),
    todaysBuild(),
    freshWorkspace(),
    privateNats(),
  ]);
  const { admin, workspace } = place;
  for (const object of [aContract("render"), anEvent("key", "render"), aConfigMap("kept"), aConfigMap("deleted")])
    await admin.create(object);
  const plain = await settingsFile([place], nats);
  const declared = await tempFile("declared.yaml", `${await readFile(plain, "utf8")}kind: configmaps\n`);
  const { manager } = await streamOf(nats);
  const stored = async () => {
    const { created, state } = await manager.streams.info("CONTRACTBUS");
    const epoch = (await manager.streams.getMessage("CONTRACTBUS", { last_by_subj: "contractbus.epoch" })).string();
    return { created, epoch, messages: state.messages, last: state.last_seq };
  };

  const first = await today.serve(declared);
  const client = (await today.connect({ servers: nats.url })).workspace(workspace);
  const member = record(client.topic("configmaps"), { group: "audit" });
  await member.subscription.synced;
  const events = await client.events.list();
  expect(await first.stop()).toMatchObject({ code: 0 });
  const before = await stored();

  const old = await released.serve(plain);
  const oldClient = (await released.connect({ servers: nats.url })).workspace(workspace);
  expect(await oldClient.events.list()).toEqual(events);
  expect(await stored()).toEqual(before);
  await admin.create(anEvent("later", "render"));
  await oldClient.events.waitFor(({ name }) => name === "later");
  await admin.delete(aConfigMap("deleted"));
  await released.run("status", "--nats", nats.url);
  expect(await old.stop()).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/"level":"error"|repair/) });

  await today.serve(declared);
  await eventually(() => expect(member.names()).toEqual(["kept"]));
  expect(await stored()).toEqual({ ...before, messages: before.messages + 1, last: before.last + 2 });
  await released.run("status", "--nats", nats.url);
});
