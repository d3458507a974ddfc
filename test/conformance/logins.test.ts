import { describe, expect, test } from "vitest";
import { startedBus } from "../bus/harness.ts";
import { LOGINS as COMMON_LOGINS, SECRET } from "../client/logins.ts";
import { certificateFiles } from "../client/servers.ts";
import { printedUser } from "../permissions/printed.ts";
import { anEvent, freePort, freshWorkspace, privateGateway, privateNats, tempFile } from "../support/index.ts";
import { connected, forAll, namesOf, startDriver } from "./driver.ts";
import { LANGUAGES } from "./languages.ts";

const TOKEN = `${SECRET}-6f1c0e5d9b7a`;
const SECRETS = new RegExp(`${SECRET}|SU[A-Z2-7]{56}`);

const { admin, kubeconfig, workspace } = await freshWorkspace();
await admin.create(anEvent("e"));
const events = { workspace, topic: "events" };
const startBus = (nats: object) =>
  startedBus({ kubeconfig, workspaces: [workspace], topics: ["events"], allowWrites: true, nats });

const LOGINS = {
  ...COMMON_LOGINS,
  async "a user and password"() {
    const login = await COMMON_LOGINS["a user and password"]();
    return { ...login, right: { ...login.right, bus: "second" } };
  },
  async "a login in the URL"() {
    const port = await freePort();
    const as = (user: string) => ({ servers: [`ws://${user}:p%40${SECRET}@127.0.0.1:${port}`] });
    const websocket = `websocket { listen: "127.0.0.1:${port}", no_tls: true }`;
    return {
      config: `${websocket}\nauthorization { user: bus, password: "p@${SECRET}" }`,
      right: as("bus"),
      wrong: as("other"),
    };
  },
};

describe.concurrent("over NATS", () => {
  test.each(Object.keys(LOGINS))(
    "each client logs in with %s, and is refused without showing a secret",
    async (way) => {
      const { config, right, wrong, alsoWrong = {} } = await LOGINS[way]();
      const servers = [(await privateNats({ config })).url];
      await startBus({ servers, ...right });
      await forAll(LANGUAGES, async (language) => {
        const driver = startDriver(language);
        for (const login of [wrong, alsoWrong]) {
          await expect(driver.call("connect", { options: { servers, ...login } })).rejects.toMatchObject({
            kind: "connection",
          });
        }
        await driver.call("connect", { options: { servers, ...right } });
        expect(namesOf(await driver.call("list", events)), language).toEqual(["e"]);
        const { stdout, stderr } = await driver.exit();
        expect(stdout + stderr, language).not.toMatch(SECRETS);
      });
    },
  );

  test("a tenant with no right on the stream reads, writes and joins a group, and is told what it may not", async () => {
    const tenant = await printedUser("tenant", "--workspace", workspace, "--no-stream", "--writes", "--groups");
    const config = `authorization { users: [{ user: bus, password: bus }, ${tenant.entry}] }`;
    const servers = [(await privateNats({ config })).url];
    await startBus({ servers, user: "bus", password: "bus" });
    await forAll(LANGUAGES, async (language) => {
      const driver = await connected(language, { servers, ...tenant.login });
      const member = driver.observe({ ...events, group: language });
      await member.until(() => member.names().includes("e"));
      await driver.call("write", { workspace, verb: "set-status", body: { name: "e", status: { phase: "Pending" } } });

      const other = { workspace: "shared/other", topic: "events" };
      await expect(driver.call("list", other)).rejects.toMatchObject({ kind: "stale", reason: "forbidden" });
      const write = driver.call("write", { workspace: other.workspace, verb: "delete", body: { name: "e" } });
      await expect(write).rejects.toMatchObject({ kind: "command", code: "forbidden" });
      expect(namesOf(await driver.call("list", events)), language).toEqual(["e"]);
    });
  });
});

test.concurrent("over the gateway, each client checks its certificate and sends its token", async () => {
  const nats = { servers: (await privateNats()).url };
  const { certFile, keyFile } = await certificateFiles("gateway");
  const tokens = await tempFile(
    "tokens.yaml",
    JSON.stringify([{ name: "reader", token: TOKEN, workspaces: [workspace] }]),
  );
  const [{ url }] = await Promise.all([
    privateGateway({ nats, auth: "tokens", tokens, httpsCert: certFile, httpsKey: keyFile }),
    startBus(nats),
  ]);
  const trusting = { servers: [url], tls: { caFile: certFile } };

  await forAll(LANGUAGES, async (language) => {
    const driver = startDriver(language);
    const connect = (options: object) => driver.call("connect", { options });
    await expect(connect({ servers: [url], token: TOKEN })).rejects.toMatchObject({ kind: "connection" });
    await expect(connect({ ...trusting, user: "bus", password: SECRET })).rejects.toMatchObject({ kind: "usage" });
    await connect({ ...trusting, token: TOKEN });
    expect(namesOf(await driver.call("list", events)), language).toEqual(["e"]);
    const write = driver.call("write", { workspace, verb: "delete", body: { name: "e" } });
    await expect(write).rejects.toMatchObject({ kind: "command", code: "forbidden" });

    const stranger = await connected(language, { ...trusting, token: `${TOKEN}!` });
    await stranger.watch(events).stale("forbidden");
    for (const { output } of [driver, stranger]) expect(output.stdout + output.stderr, language).not.toMatch(SECRETS);
  });
});
