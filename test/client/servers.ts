// What the tests of the connection set their servers up with.
import { once } from "node:events";
import { createServer } from "node:net";
import { nkeys } from "@nats-io/transport-node";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { selfSigned } from "../kube/scripted-server.ts";
import { captureLogs, cleanUp, closedAfter, eventually, tempFile } from "../support/index.ts";

const UNLIMITED = { subs: -1, data: -1, payload: -1 };

export const seedOf = (pair) => Buffer.from(pair.getSeed()).toString();
export const nowInSeconds = () => Math.floor(Date.now() / 1_000);

/** `nats` holds the claims of that name, and `standard` any others. */
export function jwt(issuer, sub: string, nats: object, standard: object = {}) {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const body = { iss: issuer.getPublicKey(), sub, iat: nowInSeconds(), ...standard, nats: { version: 2, ...nats } };
  const signed = `${part({ typ: "JWT", alg: "ed25519-nkey" })}.${part(body)}`;
  return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString("base64url")}`;
}

export const userJwt = (issuer, sub: string, nats = {}, standard = {}) =>
  jwt(issuer, sub, { type: "user", ...UNLIMITED, ...nats }, standard);

/** An operator with a system account and one other, as a hosted service has. */
export class Operator {
  readonly key = nkeys.createOperator();
  readonly system = nkeys.createAccount();
  readonly account = nkeys.createAccount();

  accountJwt({ limits = {}, ...claims } = {}) {
    const jetstream = { mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 };
    const all = { ...UNLIMITED, conn: -1, wildcards: true, ...jetstream, ...limits };
    return jwt(this.key, this.account.getPublicKey(), { type: "account", limits: all, ...claims });
  }

  config(accountClaims = {}) {
    const system = this.system.getPublicKey();
    return `operator: ${jwt(this.key, this.key.getPublicKey(), { type: "operator" })}
      system_account: ${system}
      resolver: MEMORY
      resolver_preload {
        ${system}: ${jwt(this.key, system, { type: "account", limits: { ...UNLIMITED, conn: -1, wildcards: true } })}
        ${this.account.getPublicKey()}: ${this.accountJwt(accountClaims)}
      }`;
  }

  /** The text of a credentials file, as saved on Windows. */
  creds({ user = nkeys.createUser(), issuer = this.account, nats = {}, ...standard } = {}) {
    const block = (title, text) => `-----BEGIN ${title}-----\r\n${text}\r\n------END ${title}------\r\n\r\n`;
    return (
      block("NATS USER JWT", userJwt(issuer, user.getPublicKey(), nats, standard)) +
      block("USER NKEY SEED", seedOf(user))
    );
  }
}

export async function certificateFiles(name: string) {
  const { cert, key } = selfSigned(name);
  return { certFile: await tempFile("cert.pem", cert), keyFile: await tempFile("key.pem", key) };
}

/** A server's `tls` block, which asks for a client certificate, and the option that satisfies it. */
export async function mutualTls(more = "") {
  const [server, client] = [await certificateFiles("server"), await certificateFiles("client")];
  const block = `tls { cert_file: "${server.certFile}", key_file: "${server.keyFile}", ca_file: "${client.certFile}"
    verify: true, timeout: 10, ${more} }`;
  return { block, tls: { caFile: server.certFile, ...client } };
}

/** The address of a server that is not NATS, and does only what `greet` does with each connection. */
export async function impostor(greet) {
  const server = createServer((socket) => greet(socket.on("error", () => {}).resume())).listen(0, "127.0.0.1");
  await once(server, "listening");
  cleanUp(() => server.close());
  return `127.0.0.1:${server.address().port}`;
}

/** A connection with a service on it, so that `works` proves the subscriptions as well as the socket. */
export async function linked(options) {
  const logs = captureLogs();
  const link = closedAfter(await openConnection(options, logs.logger));
  const subject = link.newInbox();
  link.connection.subscribe(subject, { callback: (error, message) => void (error || message.respond(message.data)) });
  const works = () => eventually(() => link.connection.request(subject, "ping", { timeout: 500 }));
  const logged = (pattern: RegExp) => eventually(() => logs.matching(pattern).length > 0);
  await works();
  return { link, logs, logged, works, subject };
}
