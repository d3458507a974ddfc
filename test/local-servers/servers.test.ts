import { existsSync } from "node:fs";
import { chmod } from "node:fs/promises";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { expect, onTestFinished, test, vi } from "vitest";
import { KubeAdmin } from "../../internal/local-servers/kube-admin.ts";
import {
  anEvent,
  builtPackage,
  closedAfter,
  eventually,
  freePort,
  freshWorkspace,
  privateNats,
  privateNatsCluster,
  proxiedNats,
  runProgram,
  serviceAccount,
  startProgram,
  tempFile,
} from "../support/index.ts";

async function managerOf(servers: string | string[]) {
  return jetstreamManager(closedAfter(await connect({ servers, reconnect: false })));
}

test("nats-server restarts on its port, with its data or without", async () => {
  const nats = await privateNats();
  const streams = async () => (await managerOf(nats.url)).streams.names().next();
  await (await managerOf(nats.url)).streams.add({ name: "KEPT" });
  await nats.restart();
  expect(await streams()).toEqual(["KEPT"]);
  await nats.restart({ wipe: true });
  expect(await streams()).toEqual([]);
});

test("a nats-server that panics is reported and started again, unless it is being stopped", async () => {
  const printed = vi.spyOn(console, "error").mockImplementation(() => {});
  onTestFinished(() => printed.mockRestore());
  const { url, process: server } = await privateNats();
  await (await managerOf(url)).streams.add({ name: "KEPT" });
  server.signal("SIGABRT");
  await eventually(() => expect(printed).toHaveBeenCalledWith(expect.stringMatching(/SIGABRT: abort.*goroutine/s)));
  expect(await eventually(async () => (await managerOf(url)).streams.names().next())).toEqual(["KEPT"]);

  await server.stop("SIGABRT");
  expect(printed).toHaveBeenCalledTimes(2);
  expect(server.pid).toBeUndefined();
});

test("a nats-server that keeps panicking is left down", async () => {
  const program = await tempFile("nats-server", "#!/bin/sh\necho 'panic: again' >&2\nexit 2\n");
  await chmod(program, 0o700);
  const onPanic = vi.fn();
  await expect(privateNats({ program, onPanic })).rejects.toThrow("stopped while starting:\npanic: again");
  expect(onPanic).toHaveBeenCalledTimes(6);
});

test("a cluster of three can hold a replicated stream", async () => {
  const manager = await managerOf((await privateNatsCluster()).urls);
  const stream = await eventually(() => manager.streams.add({ name: "COPIED", num_replicas: 3 }));
  expect(stream.cluster?.replicas).toHaveLength(2);
});

test("a server that cannot start is reported in its own words", async () => {
  await expect(privateNats({ config: "no_such_setting: 1" })).rejects.toThrow(
    /stopped while starting:\n.*no_such_setting/,
  );
});

test("a server and its data go even when the process that started it is killed", async () => {
  const script = `
    const { startNatsServer } = await import(${JSON.stringify(`${await builtPackage()}/internal/local-servers/nats-server.js`)});
    const { process: { pid }, storeDirectory } = await startNatsServer();
    console.log(JSON.stringify({ pid, storeDirectory }));`;
  const parent = startProgram(process.execPath, ["--input-type=module", "--eval", script]);
  await parent.printed(/storeDirectory.*\n/);
  const [{ pid, storeDirectory }] = parent.jsonLines();
  expect(existsSync(storeDirectory)).toBe(true);
  await parent.stop("SIGKILL");
  await eventually(() => expect(() => process.kill(pid, 0)).toThrow("ESRCH"));
  await eventually(() => !existsSync(storeDirectory));
});

test("two processes are never given the same port", async () => {
  const count = 400;
  const ours = await Promise.all(Array.from({ length: count }, freePort));
  const script = `
    const { freePort } = await import(${JSON.stringify(`${await builtPackage()}/internal/local-servers/ports.js`)});
    console.log(JSON.stringify(await Promise.all(Array.from({ length: ${count} }, freePort))));`;
  const { stdout } = await runProgram(process.execPath, ["--input-type=module", "--eval", script]);
  expect(new Set([...ours, ...JSON.parse(stdout)]).size).toBe(2 * count);
});

test("a service account may do what its rules say, and no more", async () => {
  const { cluster, namespace } = await freshWorkspace();
  const rules = [{ apiGroups: ["socialweb.computer"], resources: ["contractevents"], verbs: ["list"] }];
  const account = await serviceAccount(cluster, rules, namespace);
  const client = new KubeAdmin(account.access, namespace);
  expect(await client.list(anEvent("any"))).toEqual([]);
  await expect(client.in("default").list(anEvent("any"))).rejects.toMatchObject({ status: 403 });
  await account.setRules([]);
  await expect(client.list(anEvent("any"))).rejects.toMatchObject({ status: 403 });
});

test("the proxy stalls, restores and refuses connections", async () => {
  const { proxy, url } = await proxiedNats(await privateNats());
  const connection = await connect({ servers: url, reconnect: false });
  proxy.stall();
  await expect(connection.request("nobody", "", { timeout: 100 })).rejects.toThrow("timeout");
  proxy.restore();
  await expect(connection.request("nobody", "", { timeout: 30_000 })).rejects.toThrow("no responders");
  expect(proxy.open).toBe(1);
  proxy.refuse();
  await connection.closed();
  await expect(connect({ servers: url })).rejects.toThrow();
  expect(proxy).toMatchObject({ accepted: 2, open: 0 });
});
