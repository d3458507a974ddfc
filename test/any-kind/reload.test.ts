import { mkdir, rename, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { encodeToken } from "../../api/subjects.ts";
import { connect } from "../../src/index.ts";
import { record, streamOf } from "../bus/harness.ts";
import { aConfigMap, aWorkload } from "../declared/example.ts";
import { closedAfter, eventually, freshWorkspace, privateNats, tempDirectory, uniqueName } from "../support/index.ts";
import { served } from "./harness.ts";

/** A file that changes as the kubelet changes a mounted ConfigMap: by the swap of a link to its folder. */
async function mountedFile() {
  const directory = await tempDirectory();
  const path = join(directory, "settings.yaml");
  await symlink("..data/settings.yaml", path);
  async function swap(content: object | string): Promise<void> {
    const folder = uniqueName("..version");
    await mkdir(join(directory, folder));
    await writeFile(
      join(directory, folder, "settings.yaml"),
      typeof content === "string" ? content : stringify(content),
    );
    await symlink(folder, join(directory, "..next"));
    await rename(join(directory, "..next"), join(directory, "..data"));
  }
  return { path, swap };
}

test("a changed file adds, changes and drops topics, publishes only the difference, and a bad one changes nothing", async () => {
  const [{ admin, workspace, namespace, kubeconfig, cluster }, nats, file] = await Promise.all([
    freshWorkspace(),
    privateNats(),
    mountedFile(),
  ]);
  for (const size of ["s", "m", "l"]) await admin.create(aConfigMap(size, { size }));
  await admin.create(aWorkload("Deployment", "web"));
  const maps = (where: string) => ({ declare: { maps: { from: "cm", where } } });
  await file.swap(maps("self.data.size != 'l'"));
  const { serve, run, metrics } = await served(kubeconfig, nats, ["--config", file.path, "--namespaces", namespace]);
  const shop = closedAfter(await connect({ servers: nats.url })).workspace(workspace);
  const { manager } = await streamOf(nats);
  const written = async () => (await manager.streams.info("CONTRACTBUS")).state.last_seq;
  const [seen, member, deployments] = [
    record(shop.topic("maps")),
    record(shop.topic("maps"), { group: "g" }),
    record(shop.topic("deployments")),
  ];
  await Promise.all([seen.subscription.synced, member.subscription.synced, deployments.until("stale", "not-served")]);
  const before = await written();

  await file.swap({ ...maps("self.data.size != 's'"), kind: "deploy", leaseTtl: "1m" });
  for (const each of [seen, member]) await eventually(() => expect(each.names()).toEqual(["l", "m"]));
  await eventually(() => expect(deployments.names()).toEqual(["web"]));
  await eventually(async () => expect(await written()).toBe(before + 3));
  expect(
    seen
      .story()
      .filter((step) => /^[+-]/.test(step))
      .sort(),
  ).toEqual(["+l", "+m", "+s", "-s"]);
  await serve.printed(/"settings":\["leaseTtl"\].*need a restart/);

  await file.swap("kind: deploy\ndeclare:\n  maps:\n    from: cm\n    where: self.data.size !=\n");
  await serve.printed(/line 5: declare.maps.where is wrong.*refused the settings file/);
  expect(await metrics()).toMatch(/^contractbus_settings_refused 1/m);
  expect((await run("status")).stdout).toContain("line 5");
  await admin.create(aConfigMap("xl", { size: "xl" }));
  await eventually(() => expect(seen.names()).toEqual(["l", "m", "xl"]));

  await file.swap("");
  await serve.printed(/is empty; to drop every topic/);

  await file.swap({ kind: "deploy" });
  await eventually(() => expect(seen.subscription.status).toMatchObject({ reason: "not-served" }));
  expect(await metrics()).toMatch(/^contractbus_settings_refused 0/m);
  expect((await run("status")).stdout).toContain("maps: 3 records no longer served");
  expect(await written()).toBe(before + 4);

  await admin.delete(aConfigMap("m"));
  await file.swap({ ...maps("self.data.size != 's'"), kind: "deploy" });
  for (const each of [seen, member]) await eventually(() => expect(each.names()).toEqual(["l", "xl"]));
  await eventually(async () => expect(await written()).toBe(before + 5));

  await file.swap({ declare: { maps: { from: "deploy" } } });
  for (const each of [seen, member]) await eventually(() => expect(each.names()).toEqual(["web"]));
  expect((await run("forget", cluster.name, "--topic", "deployments")).stdout).toContain(
    "Forgot 1 record of 1 workspace",
  );
  await eventually(() => expect(deployments.names()).toEqual([]));

  const reloads = () => serve.output.stderr.match(/reloaded the declared topics/g).length;
  expect(reloads()).toBe(4);
  serve.child.kill("SIGHUP");
  await eventually(() => expect(reloads()).toBe(5));
  expect(await serve.stop()).toMatchObject({ code: 0 });
});

test.each(["reload", "restart"])(
  "after a %s, an unreadable object's record loses what is no longer declared",
  async (how) => {
    const [{ admin, workspace, namespace, kubeconfig }, nats, file] = await Promise.all([
      freshWorkspace(),
      privateNats(),
      mountedFile(),
    ]);
    await admin.create(aConfigMap("map", { other: "other", private: "main" }));
    await admin.create(aConfigMap("other", { open: "yes", private: "joined" }));
    const other = { from: "cm", name: "data.other" };
    await file.swap({ declare: { maps: { from: "cm", join: { cut: other, dropped: other } } } });
    const start = () => served(kubeconfig, nats, ["--config", file.path, "--namespaces", namespace]);
    const { serve } = await start();
    const maps = closedAfter(await connect({ servers: nats.url }))
      .workspace(workspace)
      .topic("maps");
    const { manager } = await streamOf(nats);
    const last_by_subj = `contractbus.state.${encodeToken(workspace)}.maps.map`;
    const stored = async () => (await manager.streams.getMessage("CONTRACTBUS", { last_by_subj })).string();
    await eventually(async () => expect(await stored()).toContain('"private":"joined"'));

    if (how === "restart") await serve.stop();
    const join = { cut: { ...other, fields: ["data.open"] } };
    await file.swap({
      declare: { maps: { from: "cm", where: "self.data.absent == ''", fields: ["data.other"], join } },
    });
    if (how === "restart") await start();
    await eventually(async () => expect(await stored()).not.toContain("private"));
    const { object, joined } = await maps.get("map");
    expect([object.data, Object.keys(joined), joined.cut.data]).toEqual([{ other: "other" }, ["cut"], { open: "yes" }]);
  },
);
