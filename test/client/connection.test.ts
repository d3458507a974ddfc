import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { ConnectionError, connect, createBus, UsageError } from "../../src/index.ts";
import { startedBus } from "../bus/harness.ts";
import {
  anEvent,
  builtPackage,
  captureLogs,
  closedAfter,
  eventually,
  freePort,
  freshWorkspace,
  privateNats,
  runProgram,
  tempFile,
} from "../support/index.ts";
import { LOGINS, SECRET } from "./logins.ts";
import { impostor } from "./servers.ts";

test.each(Object.keys(LOGINS))(
  "the bus and the client log in with %s, and say what to check when refused",
  async (way) => {
    const { config, right, wrong, alsoWrong = {} } = await LOGINS[way]();
    const { url: servers } = await privateNats({ config });
    const { admin, kubeconfig, workspace } = await freshWorkspace();
    const { logger, text } = captureLogs();
    await admin.create(anEvent("e"));
    await startedBus({ kubeconfig, workspaces: [workspace], nats: { servers, ...right }, logger });
    expect(
      await closedAfter(await connect({ servers, ...right }))
        .workspace(workspace)
        .events.list(),
    ).toHaveLength(1);

    for (const login of [wrong, alsoWrong]) {
      for (const attempt of [
        () => connect({ servers, ...login }),
        () => createBus({ kubeconfig, nats: { servers, ...login }, logger }).start(),
      ]) {
        const error = await attempt().catch((error) => error);
        expect(error).toBeInstanceOf(ConnectionError);
        expect(error.message).toMatch(/check the (credentials file|CA)/);
        expect(error.message + text()).not.toMatch(new RegExp(`${SECRET}|SU[A-Z2-7]{56}`));
      }
    }
  },
);

test("a reset in place of a TLS alert still points at the certificate", async () => {
  const address = await impostor((socket) => {
    socket.write('INFO {"tls_required":true}\r\n');
    socket.once("data", () => socket.resetAndDestroy());
  });
  await expect(connect({ servers: `tls://${address}` })).rejects.toThrow(/hung up.*the client certificate/);
});

test("a login in the URL is used, and never repeated", async () => {
  const { port } = await privateNats({ config: `authorization { user: bus, password: "p@${SECRET}" }` });
  closedAfter(await connect({ servers: `nats://bus:p%40${SECRET}@127.0.0.1:${port}` }));
  const closedPort = await freePort();
  await expect(connect({ servers: `nats://bus:${SECRET}@127.0.0.1:${closedPort}` })).rejects.toThrow(
    new ConnectionError(
      `cannot reach NATS at 127.0.0.1:${closedPort} (connection refused): check the URL, and that nats-server runs`,
    ),
  );
});

test.each([
  [{ servers: `ftp://bus:${SECRET}@127.0.0.1` }, /must look like nats:/],
  [{ servers: [] }, /options.servers must name a server/],
  [{ token: SECRET, user: "bus" }, /not token and user/],
  [{ password: SECRET }, /needs a user/],
  [{ nkey: SECRET }, /cannot read that file/],
  [{ creds: "no-such.creds" }, /cannot read "no-such.creds".*ENOENT/],
  [{ creds: "package.json" }, /must hold a user JWT/],
  [{ tls: { certFile: "package.json" } }, /given together/],
  [{ tls: { caFile: "package.json" } }, /not in PEM format/],
  [{ tls: { caFile: `-----BEGIN PRIVATE KEY----- ${SECRET}` } }, /cannot read that file/],
  [{ tls: { caFile: `${btoa("-----BEGIN ")}${SECRET}` } }, /cannot read that file/],
  [{ inboxPrefix: "replies" }, /must be _INBOX/],
  [{ bus: "My.Bus" }, /options.bus must be a lower-case letter/],
  [{ user: "bus", pass: SECRET }, /unknown key "pass": did you mean password/],
  [{ tls: { ca: SECRET } }, /options.tls has the unknown key "ca": the keys are caFile/],
  [{ servers: [4222] }, /options.servers\[0\] must be text/],
  [{ creds: `eyJ0eXAiOiJKV1Qi.${SECRET}` }, /cannot read that file/],
])("%j is refused before any connection", async (options, message) => {
  const error = await connect({ servers: `127.0.0.1:${await freePort()}`, ...options }).catch((error) => error);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain(SECRET);
});

test("a URL in place of the options is refused, and never taken for the default server", async () => {
  await expect(connect(`nats://127.0.0.1:${await freePort()}`)).rejects.toThrow("options must be a mapping");
});

test("a bus waits for a NATS server that is not up yet, and says so once", async () => {
  const nats = await privateNats();
  await nats.process.stop();
  const { kubeconfig, workspace } = await freshWorkspace();
  const logs = captureLogs();
  const bus = closedAfter(
    createBus({ kubeconfig, workspaces: [workspace], nats: { servers: nats.url }, logger: logs.logger }),
  );
  const started = bus.start();
  await eventually(() => logs.matching(/cannot reach NATS/).length > 0);
  expect(bus.readiness()).toMatchObject({ ready: false, nats: "disconnected" });
  await nats.process.start();
  await started;
  expect(logs.matching(/cannot reach NATS/)).toHaveLength(1);
});

describe("the built package", () => {
  async function run(program: (entry: (path: string) => string) => string) {
    const dist = await builtPackage();
    const source = program((path) => JSON.stringify(pathToFileURL(`${dist}/src/${path}`)));
    const { code, stdout, stderr } = await runProgram(process.execPath, [await tempFile("program.mjs", source)]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    return stdout;
  }

  test("loads no Kubernetes module for the client, as it does for the bus", async () => {
    const hook = `import { writeSync } from "node:fs";
      export const load = (url, context, next) => (writeSync(1, url + "\\n"), next(url, context));`;
    const hookUrl = JSON.stringify(pathToFileURL(await tempFile("hook.mjs", hook)));
    const loadedBy = (path) =>
      run((entry) => `(await import("node:module")).register(${hookUrl}); await import(${entry(path)});`);
    const kubernetes = /@kubernetes\/|\/internal\/kube\/|\/src\/server\//;
    expect(await loadedBy("index.js")).toMatch(kubernetes);
    expect(await loadedBy("client/index.js")).not.toMatch(kubernetes);
  });

  test("lets the process end after close(), with retries, watches and groups under way", async () => {
    const { admin, kubeconfig, workspace } = await freshWorkspace();
    const nats = { servers: (await privateNats()).url };
    await admin.create(anEvent("e"));
    await run(
      (entry) => `import { connect, createBus } from ${entry("index.js")};
        const bus = createBus(${JSON.stringify({ kubeconfig, workspaces: [workspace], nats })});
        await bus.start();
        const client = await connect(${JSON.stringify(nats)});
        for (const [index, { events }] of [bus.workspace("${workspace}"), client.workspace("${workspace}"), client.workspaces("**")].entries()) {
          await events.observe(() => ({ requeueAfterMs: 3_600_000 })).synced;
          await events.observe(() => {}, { group: "group " + index }).synced;
          await events.watch().next();
        }
        await client.close();
        await bus.close();`,
    );
  });

  test.each([
    ["never spoken", () => {}],
    ["hung up after its greeting", (socket) => socket.end('INFO {"proto":1,"version":"2.9.10"}\r\n')],
  ])("lets the process end after a server has accepted the connection and %s", async (_, greet) => {
    const attempt = `connect({ servers: "${await impostor(greet)}" })`;
    const printed = await run(
      (entry) =>
        `import { connect } from ${entry("client/index.js")}; await ${attempt}.catch(({ name }) => console.log(name));`,
    );
    expect(printed).toBe("ConnectionError\n");
  });
});
