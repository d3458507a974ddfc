// Puts into words why a connection to NATS failed or ended. No message holds a secret.
import { ConnectionError, codeOf, messageOf } from "../../../api/errors.ts";
import type { NatsServer } from "./server-urls.ts";

/** NATS was reached and refused the login or the TLS settings, so waiting is unlikely to help. */
export class RefusedError extends ConnectionError {}

/** NATS was reached, and turned the client away for a reason that may pass, such as a limit. */
export class TurnedAwayError extends ConnectionError {}

export const TLS_FAILURE = /CERT|TLS|SSL|SIGNATURE|ISSUER|INVALID_CA|INVALID_PURPOSE/;
const HUNG_UP = /ECONNRESET|EPIPE|PREMATURE_CLOSE/;
const CHECK_LOGIN = "check the credentials file, nkey, token, or user and password";

/** What each `-ERR` of nats-server means. Each of these faults can end by itself, except a refused login. */
const SERVER_ERRORS: readonly (readonly [said: RegExp, meaning: string, Failure?: typeof RefusedError])[] = [
  [/authorization violation/i, `refused the login: ${CHECK_LOGIN}`, RefusedError],
  [/user authentication expired/i, "says that the user's login has expired: renew the credentials", RefusedError],
  [/authentication revoked/i, "says that the user's JWT is revoked: renew the credentials", RefusedError],
  [/account authentication expired/i, "says that the account has expired: renew the account's JWT", RefusedError],
  [/authentication timeout/i, "gave up waiting for the login: check its authorization timeout, and any auth callout"],
  [/maximum connections/i, "has as many connections as it allows: close some, or raise its max_connections"],
  [/maximum account active/i, "allows this account no more connections: close some, or raise the account's limit"],
  [
    /maximum subscriptions/i,
    "allows this connection no more subscriptions: raise max_subscriptions, or the account's or user's limit",
  ],
  [/maximum payload/i, "refused a message as too large: raise max_payload, or the account's or user's limit"],
  [/maximum control line/i, "refused a line as too long, such as a login with a large JWT: raise its max_control_line"],
  [/slow consumer/i, "dropped this client as a slow consumer: check the network, its max_pending and write_deadline"],
  [/stale connection/i, "got no answer to its pings: check the network, and whether this process was paused"],
  [/throttling/i, "is throttling new TLS connections: wait, or raise its connection_rate_limit"],
];

/** Finds an error of this class among `error` and its causes. nats.js wraps what the server reports in errors of its own. */
export function causeOf<Cause>(error: unknown, Kind: new (...args: never[]) => Cause): Cause | undefined {
  if (error instanceof Kind) return error;
  return error instanceof Error ? causeOf(error.cause, Kind) : undefined;
}

export function natsAt({ address }: NatsServer, problem: string, Failure = ConnectionError): ConnectionError {
  return new Failure(`NATS at ${address} ${problem}`);
}

/** `said` is the text of the server's `-ERR`. It is the same for an expired JWT and a wrong JWT, so `expires` decides. */
export function serverError(server: NatsServer, said: string, expires?: Date): ConnectionError {
  const text = said.trim().replace(/^'|'$/g, "").slice(0, 200);
  const [, meaning, Failure = TurnedAwayError] = SERVER_ERRORS.find(([pattern]) => pattern.test(text)) ?? [];
  if (meaning?.endsWith(CHECK_LOGIN) && expires && expires <= new Date()) {
    const problem = `refused the login, whose JWT expired at ${expires.toISOString()}: renew the credentials file`;
    return natsAt(server, problem, RefusedError);
  }
  return natsAt(server, `${meaning ?? "reported an error: see its log"} (it said ${JSON.stringify(text)})`, Failure);
}

/** Explains what a socket threw before the login was accepted. */
export function dialError(server: NatsServer, error: unknown, usesTls: boolean): ConnectionError {
  if (error instanceof ConnectionError) return error;
  const code = codeOf(error);
  if (error instanceof Error && TLS_FAILURE.test(code)) {
    const detail = "reason" in error ? error.reason : error.message;
    return new RefusedError(
      `TLS with NATS at ${server.address} failed (${detail}): check the CA, the client certificate and the host name`,
    );
  }
  const cause = code === "ECONNREFUSED" ? "connection refused" : messageOf(error);
  if (HUNG_UP.test(code)) {
    // The reset that follows a refused certificate can overtake the TLS alert. A server that stops sends the same reset.
    const suspects = usesTls ? "the CA, the client certificate, its connection limit," : "its log,";
    return natsAt(server, `hung up (${cause}): check ${suspects} and that nats-server runs`);
  }
  return new ConnectionError(
    `cannot reach NATS at ${server.address} (${cause}): check the URL, and that nats-server runs`,
  );
}

/** Makes one error of the failures of all servers. Its text does not depend on the order of the attempts. */
export function combinedError(failures: readonly Error[]): ConnectionError {
  const kinds = [RefusedError, TurnedAwayError];
  const Failure = kinds.find((kind) => failures.some((failure) => failure instanceof kind)) ?? ConnectionError;
  return new Failure([...new Set(failures.map(messageOf))].sort().join("; "));
}
