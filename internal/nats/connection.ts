import { readFileSync } from "node:fs";
import {
  type Authenticator,
  AuthorizationError,
  credsAuthenticator,
  type NodeConnectionOptions,
  nkeyAuthenticator,
  UserAuthenticationExpiredError,
} from "@nats-io/transport-node";
import { ConnectionError, messageOf, UsageError } from "../../api/errors.ts";
import { Subjects } from "../../api/subjects.ts";
import { backoffMs, SERVER_BACKOFF } from "../runtime/backoff.ts";
import type { Logger } from "../runtime/telemetry.ts";
import type { NatsOptions } from "./connection-options.ts";
import { dial } from "./dial.ts";
import { Link } from "./link.ts";

const DEFAULT_SERVER = "nats://127.0.0.1:4222";
const DIAL_TIMEOUT_MS = 5_000;
/** Two pings unanswered end a connection, so a silent one is replaced within 15 s. */
const PING_INTERVAL_MS = 5_000;
/** A file's whole text, an nkey seed or a JWT. */
const LOOKS_SECRET = /\n|\bS[A-Z2-7]{40}|\beyJ[\w-]{10}/;
const TLS_FAILURE = /CERT|TLS|SSL|SIGNATURE|ISSUER/i;
const HUNG_UP = /ECONNRESET|EPIPE/;

/** NATS was reached and would not have us, so waiting is unlikely to help. */
export class RefusedError extends ConnectionError {}

/**
 * Makes one attempt to connect. Once made, the connection is remade without limit, reading its files again each time.
 * Throws a UsageError or a ConnectionError, whose message holds no secret.
 */
export async function openConnection(options: NatsOptions, log: Logger): Promise<Link> {
  const subjects = new Subjects(options.bus);
  const settings = connectionSettings(options);
  let link: Link | undefined;
  try {
    const reconnectDelayHandler = (): number =>
      backoffMs({ ...SERVER_BACKOFF, maxMs: 1_000 }, link?.nextAttempt() ?? 1);
    link = new Link(await dial({ ...settings, reconnectDelayHandler }), subjects, log, options);
    return link;
  } catch (error) {
    throw explained(error, settings);
  }
}

/** Checks the options, and the files that they name, without connecting. */
export function checkNatsOptions(options: NatsOptions): void {
  void new Subjects(options.bus);
  connectionSettings(options);
}

function connectionSettings(options: NatsOptions): NodeConnectionOptions {
  const urls = [options.servers ?? DEFAULT_SERVER].flat().flatMap((list) => list.split(",").map(parseUrl));
  return {
    servers: urls.map(({ host }) => host),
    name: "contractbus",
    timeout: DIAL_TIMEOUT_MS,
    pingInterval: PING_INTERVAL_MS,
    maxReconnectAttempts: -1,
    reconnectTimeWait: SERVER_BACKOFF.initialMs,
    ignoreAuthErrorAbort: true,
    noAsyncTraces: true,
    inboxPrefix: options.inboxPrefix,
    ...tlsSettings(
      options.tls || options.tlsFirst || urls.some(({ protocol }) => protocol === "tls:"),
      options.tlsFirst,
    ),
    ...loginSettings({ ...loginOf(urls[0]), ...withoutBlanks(options) }),
  };
}

/** The message never repeats the text, which may hold a password. */
function parseUrl(text: string): URL {
  const spelt = text.includes("://") ? text.trim() : `nats://${text.trim()}`;
  const url = URL.canParse(spelt) ? new URL(spelt) : undefined;
  if (url?.hostname && ["nats:", "tls:"].includes(url.protocol) && url.pathname.length <= 1) return url;
  throw new UsageError("a NATS URL must look like nats://HOST:PORT or tls://HOST:PORT");
}

function loginOf(url: URL | undefined): NatsOptions {
  if (!url?.username) return {};
  try {
    const [user, password] = [url.username, url.password].map(decodeURIComponent);
    return password ? { user, password } : { token: user };
  } catch {
    throw new UsageError("write a % in a NATS URL's user or password as %25");
  }
}

function withoutBlanks(options: NatsOptions): NatsOptions {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined && value !== ""));
}

function loginSettings({ creds, nkey, token, user, password }: NatsOptions): NodeConnectionOptions {
  const given = Object.entries({ creds, nkey, token, user }).filter(([, value]) => value !== undefined);
  if (given.length > 1) {
    throw new UsageError(`give one way to log in to NATS, not ${given.map(([name]) => name).join(" and ")}`);
  }
  if (password !== undefined && user === undefined) throw new UsageError("a NATS password needs a user");
  if (creds !== undefined) {
    const authenticator = credsAuthenticator(() => Buffer.from(readText(creds, "credentials")));
    return { authenticator: tried(authenticator, "the NATS credentials file must hold a user JWT and an nkey seed") };
  }
  if (nkey !== undefined) {
    const seed = (): string => (/^S[A-Z2-7]{20,}$/.test(nkey.trim()) ? nkey : readText(nkey, "nkey", "that file"));
    const authenticator = nkeyAuthenticator(() => Buffer.from(/\bSU[A-Z2-7]{56}\b/.exec(seed())?.[0] ?? "none"));
    return {
      authenticator: tried(authenticator, "the NATS nkey must be a user seed (SU...), or a file that holds one"),
    };
  }
  return { token, user, pass: password };
}

function tried(authenticator: Authenticator, remedy: string): Authenticator {
  try {
    authenticator("nonce");
    return authenticator;
  } catch (error) {
    throw error instanceof UsageError ? error : new UsageError(remedy);
  }
}

function tlsSettings(tls: NatsOptions["tls"], handshakeFirst = false): NodeConnectionOptions {
  if (!tls) return {};
  const files = tls === true ? {} : tls;
  if ((files.certFile === undefined) !== (files.keyFile === undefined)) {
    throw new UsageError("a NATS client certificate and its key must be given together");
  }
  for (const path of Object.values(files)) {
    if (path !== undefined && !readText(path, "TLS").includes("-----BEGIN ")) {
      throw new UsageError(`the NATS TLS file ${JSON.stringify(path)} is not in PEM format`);
    }
  }
  return { tls: { ...files, handshakeFirst } };
}

/** People put a secret itself where its path belongs, so only what looks like a path is repeated. */
function readText(
  path: string,
  kind: string,
  shown = LOOKS_SECRET.test(path) ? "that file" : JSON.stringify(path),
): string {
  try {
    return readFileSync(path, "utf8").replaceAll("\r\n", "\n");
  } catch (error) {
    const code = error instanceof Error && "code" in error ? error.code : "unreadable";
    throw new UsageError(`cannot read ${shown} for the NATS ${kind} (${code}): check its path and permissions`);
  }
}

function explained(error: unknown, settings: NodeConnectionOptions): ConnectionError {
  const servers = [settings.servers].flat().join(", ");
  if (error instanceof AuthorizationError || error instanceof UserAuthenticationExpiredError) {
    return new RefusedError(
      `NATS at ${servers} refused the login: check the credentials file, nkey, token, or user and password`,
    );
  }
  const cause = messageOf(error);
  const tlsFailure = [error, error instanceof Error && error.cause].find(isTlsFailure);
  if (tlsFailure) {
    const detail = "reason" in tlsFailure ? tlsFailure.reason : tlsFailure.message;
    return new RefusedError(
      `TLS with NATS at ${servers} failed (${detail}): check the CA, the client certificate and the host name`,
    );
  }
  // The reset that follows a refused certificate can overtake the TLS alert. A server that stops sends the same reset.
  if (settings.tls && HUNG_UP.test(cause)) {
    return new ConnectionError(
      `NATS at ${servers} hung up (${cause}): check the CA, the client certificate, and that nats-server runs`,
    );
  }
  return new ConnectionError(`cannot reach NATS at ${servers} (${cause}): check the URL, and that nats-server runs`);
}

function isTlsFailure(error: unknown): error is Error {
  return error instanceof Error && TLS_FAILURE.test("code" in error ? String(error.code) : error.message);
}
