import {
  JetStreamApiError,
  type JetStreamClient,
  type JetStreamManager,
  jetstream,
  jetstreamManager,
} from "@nats-io/jetstream";
import { createInbox, type MsgHdrs, type NatsConnection, PermissionViolationError } from "@nats-io/transport-node";
import { z } from "zod";
import { messageOf } from "../../../api/errors.ts";
import { apiPrefixOf, type Subjects } from "../../../api/subjects.ts";
import { addUntil, settledWithin } from "../../async/index.ts";
import type { Logger } from "../../runtime/telemetry.ts";
import type { Dialer } from "./dialer.ts";
import { causeOf } from "./errors.ts";
import { apiErrorSchema, jetStreamRefusal } from "./jetstream-errors.ts";
import { serverDomain } from "./nats-internals.ts";
import type { NatsOptions } from "./options.ts";

export const API_TIMEOUT_MS = 5_000;
const FLUSH_TIMEOUT_MS = 1_000;

const replySchema = z.looseObject({ error: apiErrorSchema });

/** One connection to one bus. */
export class Link {
  readonly connection: NatsConnection;
  readonly subjects: Subjects;
  readonly log: Logger;
  readonly jetstream: JetStreamClient;
  readonly manager: Promise<JetStreamManager>;
  readonly jsDomain: string | undefined;
  readonly #listeners = new Set<(connected: boolean) => void>();
  readonly #refusalListeners = new Set<(refusal: Error) => void>();
  readonly #dialer: Dialer;
  readonly #inboxPrefix: string | undefined;
  #connected = true;
  #closedBecause: string | undefined;

  constructor(connection: NatsConnection, subjects: Subjects, log: Logger, options: NatsOptions, dialer: Dialer) {
    const { inboxPrefix, jsDomain } = options;
    this.#inboxPrefix = inboxPrefix;
    this.#dialer = dialer;
    this.jsDomain = jsDomain;
    this.connection = connection;
    this.subjects = subjects;
    this.log = log;
    this.jetstream = jetstream(connection, { timeout: API_TIMEOUT_MS, domain: jsDomain });
    this.manager = jetstreamManager(connection, { timeout: API_TIMEOUT_MS, domain: jsDomain, checkAPI: false });
    void this.#followStatus();
  }

  get connected(): boolean {
    return this.#connected;
  }

  /** The largest message that the server takes. */
  get maxPayload(): number {
    return this.connection.info?.max_payload ?? 2 ** 20;
  }

  /** Why the connection is down, or what NATS keeps refusing on it. */
  connectionProblem(): string | undefined {
    return this.#dialer.problem;
  }

  /** Set while the connection is down because NATS refuses it, or because a credentials or TLS file cannot be used. */
  get refusedBecause(): string | undefined {
    return this.#dialer.refusal;
  }

  /** Set once the connection has closed, and will not be made again. */
  get closedBecause(): string | undefined {
    return this.#closedBecause;
  }

  /** Whether the stream is on the connected server, or in that server's cluster. */
  get isInDomain(): boolean {
    return this.jsDomain === undefined || this.jsDomain === serverDomain(this.connection);
  }

  /** The subject of a call of JetStream's API, such as `STREAM.INFO.NAME`. */
  api(call: string): string {
    return `${apiPrefixOf(this.jsDomain)}.${call}`;
  }

  /** Calls JetStream's API directly. The JetStream client cannot add headers to a call, and leaves out parts of some replies. */
  async call(call: string, body: object, headers?: MsgHdrs): Promise<unknown> {
    const message = await this.connection.request(this.api(call), JSON.stringify(body), {
      headers,
      timeout: API_TIMEOUT_MS,
    });
    const reply = replySchema.parse(message.json());
    if (reply.error) throw new JetStreamApiError(reply.error);
    return reply;
  }

  newInbox(): string {
    return createInbox(this.#inboxPrefix);
  }

  /** Calls `listener` at each loss and return of the connection, until `signal` aborts. */
  onConnectivity(listener: (connected: boolean) => void, signal: AbortSignal): void {
    addUntil(signal, this.#listeners, listener);
  }

  /** Calls `listener` with each error that answers no request, such as a denied publish, until `signal` aborts. */
  onRefusal(listener: (refusal: Error) => void, signal: AbortSignal): void {
    addUntil(signal, this.#refusalListeners, listener);
  }

  /** Sends what is still buffered, if it can, and closes. */
  async close(): Promise<void> {
    if (this.connection.isClosed()) return;
    if (this.#connected) await settledWithin(FLUSH_TIMEOUT_MS, this.connection.flush());
    await this.connection.close();
  }

  async #followStatus(): Promise<void> {
    const logged = new Set<string>();
    for await (const status of this.connection.status()) {
      if (status.type === "disconnect" || status.type === "reconnect") this.#setConnected(status.type === "reconnect");
      if (status.type !== "error") continue;
      const cause = natsProblem(status.error);
      // A subscriber that may not ask the leader reads the stream, and says so itself if that fails too.
      const isExpected = this.subjects.hasFallback(permissionViolation(status.error)?.subject ?? "");
      if (!logged.has(cause) && !isExpected) this.log.warn({ cause }, "NATS reported an error");
      if (logged.size < 100) logged.add(cause);
      for (const listener of [...this.#refusalListeners]) listener(status.error);
    }
    const error = await this.connection.closed();
    this.#connected = false;
    this.#closedBecause = `the connection to NATS is closed for good${error ? ` (${natsProblem(error)})` : ""}: connect again`;
    if (!error) return;
    this.log.error({ cause: natsProblem(error) }, "the connection to NATS is closed for good");
    for (const listener of [...this.#listeners]) listener(false);
  }

  #setConnected(connected: boolean): void {
    if (connected === this.#connected) return;
    this.#connected = connected;
    if (connected) this.log.info({}, "reconnected to NATS");
    for (const listener of [...this.#listeners]) listener(connected);
  }
}

/** The violation behind an error, if NATS permissions caused it. */
export function permissionViolation(error: unknown): PermissionViolationError | undefined {
  return causeOf(error, PermissionViolationError);
}

/** An error's text without the random names in it, so that one fault reads the same at each retry. */
export function natsProblem(error: unknown): string {
  const denied = permissionViolation(error);
  const text = denied
    ? `NATS does not permit this ${denied.operation} on ${denied.subject}: ${remedyFor(denied)}`
    : (jetStreamRefusal(error) ?? messageOf(error));
  return text.replace(/\b[0-9a-f]{32}\b|\b[0-9A-Za-z]{22}\b|(?<= _R_\.)[\w.]+/g, "*");
}

function remedyFor({ operation, subject }: PermissionViolationError): string {
  if (subject.startsWith("_R_.")) {
    return "to answer tenants in other accounts, print this user's grants again, with `contractbus permissions --serve`";
  }
  if (/^(?:\$JS\.ACK|[^.]+(?:\.sources\.[^.]+)?\.work)\./.test(subject)) {
    return "a group needs the grants of `contractbus permissions --groups`";
  }
  return operation === "subscription" && subject.startsWith("_INBOX.")
    ? "give the inbox prefix (--inbox-prefix) that `contractbus permissions` printed for this user"
    : "see `contractbus permissions`";
}
