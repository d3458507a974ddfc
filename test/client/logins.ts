import { nkeys } from "@nats-io/transport-node";
import { tempFile } from "../support/index.ts";
import { mutualTls, Operator, seedOf } from "./servers.ts";

export const SECRET = "s3cr3t-w0rd";

async function operatorMode() {
  const [hosted, stranger] = [new Operator(), new Operator()];
  const [right, wrong] = await Promise.all([hosted, stranger].map((one) => tempFile("user.creds", one.creds())));
  return { config: hosted.config(), right: { creds: right }, wrong: { creds: wrong } };
}

async function clientCertificate() {
  const { block, tls } = await mutualTls();
  const { caFile, ...client } = tls;
  return { config: block, right: { tls }, wrong: { tls: client }, alsoWrong: { tls: { caFile } } };
}

/** Each gives the server's configuration, options that log in, and options that do not. */
export const LOGINS = {
  "a token": async () => ({
    config: `authorization { token: "${SECRET}" }`,
    right: { token: SECRET },
    wrong: { token: `${SECRET}!` },
  }),
  "a user and password": async () => ({
    config: `authorization { user: bus, password: "${SECRET}" }`,
    right: { user: "bus", password: SECRET },
    wrong: { user: "other", password: SECRET },
  }),
  "an nkey": async (user = nkeys.createUser()) => ({
    config: `authorization { users: [{ nkey: ${user.getPublicKey()} }] }`,
    right: { nkey: await tempFile("user.nk", `${seedOf(user)}\n`) },
    wrong: { nkey: seedOf(nkeys.createUser()) },
  }),
  "a credentials file": operatorMode,
  "a client certificate": clientCertificate,
};
