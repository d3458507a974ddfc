// Needs nats-server 2.10.4 or later in NATS_SERVER_BIN.
import { nkeys } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import { startedBus } from "../bus/harness.ts";
import { jwt, linked, mutualTls, nowInSeconds, Operator, seedOf, userJwt } from "../client/servers.ts";
import { anEvent, closedAfter, freshWorkspace, privateNats, runCli, tempFile } from "../support/index.ts";

async function expectBusAndClientToWork(nats) {
  const { admin, kubeconfig, workspace } = await freshWorkspace();
  await admin.create(anEvent("e"));
  await startedBus({ kubeconfig, workspaces: [workspace], nats });
  const { events } = closedAfter(await connect(nats)).workspace(workspace);
  expect(await events.list()).toHaveLength(1);
  return workspace;
}

/** Answers the server's auth callout. `grant` gives a user JWT for the request's claims, or nothing to refuse. */
async function serveCallout(login, issuer, grant) {
  const { connection } = (await linked(login)).link;
  connection.subscribe("$SYS.REQ.USER.AUTH", {
    callback(_, request) {
      const { nats: asked } = JSON.parse(Buffer.from(request.string().split(".")[1], "base64url").toString());
      const granted = grant(asked);
      const answer = { type: "authorization_response", ...(granted ? { jwt: granted } : { error: "no" }) };
      request.respond(jwt(issuer, asked.user_nkey, answer, { aud: asked.server_id.id }));
    },
  });
  await connection.flush();
}

test("TLS-first works for the bus, the client and the command line, and across a restart", async () => {
  const { block, tls } = await mutualTls("handshake_first: true");
  const server = await privateNats({ config: block });
  const nats = { servers: server.url, tls, tlsFirst: true };
  const workspace = await expectBusAndClientToWork(nats);
  const files = ["--tls-ca", tls.caFile, "--tls-cert", tls.certFile, "--tls-key", tls.keyFile];
  expect(await runCli(["get", workspace, "--nats", server.url, "--tls-first", ...files])).toMatchObject({ code: 0 });
  const { works, logged } = await linked(nats);
  await server.restart();
  await logged(/reconnected/);
  await works();
});

test("a missing --tls-first is named, and so is one that the server does not expect", async () => {
  const [first, usual] = [await mutualTls("handshake_first: true"), await mutualTls()];
  const server = await privateNats({ config: first.block });
  await expect(connect({ servers: server.url, tls: first.tls })).rejects.toThrow(/give --tls-first/);
  await server.restart({ config: usual.block });
  await expect(connect({ servers: server.url, tls: usual.tls, tlsFirst: true })).rejects.toThrow(
    /leave out --tls-first/,
  );
});

test("a server that falls back from TLS-first takes clients of both kinds", async () => {
  const { block, tls } = await mutualTls('handshake_first: "2s"');
  const { url } = await privateNats({ config: block });
  for (const tlsFirst of [true, false]) await linked({ servers: url, tls, tlsFirst });
});

test("a full TLS-first server is not taken for one without TLS-first", async () => {
  const { block, tls } = await mutualTls("handshake_first: true");
  const nats = { servers: (await privateNats({ config: `max_connections: 1\n${block}` })).url, tls, tlsFirst: true };
  await linked(nats);
  await expect(connect(nats)).rejects.toThrow(/max_connections|connection limit/);
});

test("an operator's auth callout gets the token or the password that goes with the credentials", async () => {
  const operator = new Operator();
  const [gate, service] = [nkeys.createAccount(), nkeys.createUser()];
  const authorization = { auth_users: [service.getPublicKey()], allowed_accounts: [operator.account.getPublicKey()] };
  const limits = { subs: -1, data: -1, payload: -1, conn: -1, wildcards: true };
  const gateJwt = jwt(operator.key, gate.getPublicKey(), { type: "account", limits, authorization });
  const config = operator.config().replace("resolver_preload {", `$&\n${gate.getPublicKey()}: ${gateJwt}`);
  const { url: servers } = await privateNats({ config });
  const serviceCreds = await tempFile("service.creds", operator.creds({ issuer: gate, user: service }));
  await serveCallout(
    { servers, creds: serviceCreds },
    gate,
    ({ connect_opts: { auth_token, user, pass }, user_nkey }) => {
      return (auth_token === "right" || (user === "me" && pass === "right")) && userJwt(operator.account, user_nkey);
    },
  );

  const creds = await tempFile("sentinel.creds", operator.creds({ issuer: gate }));
  await expectBusAndClientToWork({ servers, creds, token: "right" });
  await linked({ servers, creds, user: "me", password: "right" });
  await linked({ servers: servers.replace("//", "//right@"), creds });
  await expect(connect({ servers, creds, token: "wrong" })).rejects.toThrow(/refused the login/);
  await expect(connect({ servers, creds })).rejects.toThrow(/refused the login/);
});

test("a server's own auth callout gets an nkey with a token, and is asked again when its grant expires", async () => {
  const [issuer, user] = [nkeys.createAccount(), nkeys.createUser()];
  const { url: servers } = await privateNats({
    config: `accounts { AUTH { users: [{ user: auth, password: auth }] }, APP {} }
      authorization { timeout: 5, auth_callout { issuer: ${issuer.getPublicKey()}, account: AUTH, auth_users: [auth] } }`,
  });
  let lifetime = 3;
  await serveCallout({ servers, user: "auth", password: "auth" }, issuer, ({ connect_opts, user_nkey }) => {
    const isRight = connect_opts.nkey === user.getPublicKey() && connect_opts.auth_token === "right";
    return isRight && userJwt(issuer, user_nkey, {}, { aud: "APP", exp: nowInSeconds() + lifetime });
  });

  const { works, logged } = await linked({ servers, nkey: seedOf(user), token: "right" });
  lifetime = 3_600;
  await logged(/login has expired/);
  await logged(/reconnected/);
  await works();
  await expect(connect({ servers, nkey: seedOf(user) })).rejects.toThrow(/refused the login/);
});
