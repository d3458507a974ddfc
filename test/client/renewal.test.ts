import { readFile, rm, writeFile } from "node:fs/promises";
import { nkeys } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { connect, createBus } from "../../src/index.ts";
import {
  captureLogs,
  closedAfter,
  eventually,
  freshWorkspace,
  privateNats,
  proxiedNats,
  tempFile,
} from "../support/index.ts";
import { linked, mutualTls, nowInSeconds, Operator, seedOf, userJwt } from "./servers.ts";

async function hosted() {
  const operator = new Operator();
  return { operator, nats: await privateNats({ config: operator.config() }) };
}

/** Each gives a server's configuration, the options that log in to it, and the file that is renewed. */
const FILES = {
  async credentials(operator = new Operator()) {
    const creds = await tempFile("user.creds", operator.creds());
    return { config: operator.config(), options: { creds }, path: creds, half: /has no whole JWT/ };
  },
  async nkey(user = nkeys.createUser()) {
    const nkey = await tempFile("user.nk", seedOf(user));
    const config = `authorization { users: [{ nkey: ${user.getPublicKey()} }] }`;
    return { config, options: { nkey }, path: nkey, half: /must be a user seed/ };
  },
  async CA() {
    const { block, tls } = await mutualTls();
    return { config: block, options: { tls }, path: tls.caFile, half: /cut short/ };
  },
  async key() {
    const { block, tls } = await mutualTls();
    return { config: block, options: { tls }, path: tls.keyFile, half: /must be a pair, whole/ };
  },
};

test.concurrent.each(Object.keys(FILES))("an empty, missing or half-written %s file is waited for", async (kind) => {
  const { config, options, path, half } = await FILES[kind]();
  const { proxy, url } = await proxiedNats(await privateNats({ config }));
  const { link, works, logged, logs } = await linked({ servers: url, ...options });
  const whole = await readFile(path, "utf8");
  await writeFile(path, "");
  proxy.cut();
  await logged(/it is empty/);
  await rm(path);
  await logged(/ENOENT/);
  await writeFile(path, whole.slice(0, whole.length / 2));
  await logged(half);
  expect(link.connectionProblem()).toMatch(half);
  await writeFile(path, whole);
  await works();
  expect(link.connectionProblem()).toBeUndefined();
  expect(logs.text()).not.toMatch(/SU[A-Z2-7]{20}|eyJ/);
});

test("a bus outlives an empty credentials file, at its start and later, and its readiness says why it waits", async () => {
  const { operator, nats } = await hosted();
  const { proxy, url } = await proxiedNats(nats);
  const creds = await tempFile("bus.creds", operator.creds());
  const { kubeconfig, workspace } = await freshWorkspace();
  const { logger } = captureLogs();
  const bus = closedAfter(createBus({ kubeconfig, workspaces: [workspace], nats: { servers: url, creds }, logger }));
  for (const connectAgain of [() => void bus.start().catch(() => {}), () => proxy.cut()]) {
    await writeFile(creds, "");
    connectAgain();
    await expect
      .poll(() => bus.readiness())
      .toMatchObject({ ready: false, nats: "disconnected", natsDetail: expect.stringMatching(/bus.creds.*is empty/) });
    await writeFile(creds, operator.creds());
    await expect.poll(() => bus.readiness().ready).toBe(true);
    expect(bus.readiness()).not.toHaveProperty("natsDetail");
  }
});

test("a JWT that expires is named, and the renewed file is used", async () => {
  const { operator, nats } = await hosted();
  const creds = await tempFile("user.creds", "");
  // On a busy machine a JWT can expire before its first use.
  const { logged, works } = await eventually(async () => {
    await writeFile(creds, operator.creds({ exp: nowInSeconds() + 2 }));
    return linked({ servers: nats.url, creds });
  });
  await logged(/login has expired/);
  await logged(/JWT expired at 20.*renew the credentials file/);
  await writeFile(creds, operator.creds());
  await works();
});

test("a JWT that is revoked is named, and the renewed file is used", async () => {
  const { operator, nats } = await hosted();
  const user = nkeys.createUser();
  const creds = await tempFile("user.creds", operator.creds({ user }));
  const { logged, works } = await linked({ servers: nats.url, creds });
  const admin = await tempFile("system.creds", operator.creds({ issuer: operator.system }));
  const { link } = await linked({ servers: nats.url, creds: admin });
  const revoking = operator.accountJwt({ revocations: { [user.getPublicKey()]: nowInSeconds() + 60 } });
  link.connection.publish(`$SYS.REQ.ACCOUNT.${operator.account.getPublicKey()}.CLAIMS.UPDATE`, revoking);
  await logged(/JWT is revoked/);
  await logged(/refused the login/);
  await writeFile(creds, operator.creds());
  await works();
});

test("a bearer JWT needs no seed, another takes it from nkey, and a token may go with either", async () => {
  const { operator, nats } = await hosted();
  const user = nkeys.createUser();
  const fileOf = (claims) => tempFile("user.jwt", userJwt(operator.account, user.getPublicKey(), claims));
  const [servers, bearer, plain] = [nats.url, await fileOf({ bearer_token: true }), await fileOf({})];
  await linked({ servers, creds: bearer });
  await linked({ servers, creds: plain, nkey: seedOf(user), token: "for the callout" });
  await expect(connect({ servers, creds: plain })).rejects.toThrow(/has no whole seed/);
  const creds = await tempFile("user.creds", operator.creds());
  await expect(connect({ servers, creds, nkey: seedOf(user) })).rejects.toThrow(/has a seed of its own/);
});
