import { type JetStreamClient, type JetStreamManager, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { createInbox, type NatsConnection, PermissionViolationError } from "@nats-io/transport-node";
import { messageOf } from "../../api/errors.ts";
import type { Subjects } from "../../api/subjects.ts";
import { settledWithin } from "../runtime/backoff.ts";
import type { Logger } from "../runtime/telemetry.ts";
import type { NatsOptions } from "./connection-options.ts";

export const API_TIMEOUT_MS = 5_000;
const FLUSH_TIMEOUT_MS = 1_000;

type LinkOptions = Pick<NatsOptions, "inboxPrefix" | "jsDomain">;

/** One connection to one bus. */
export class Link {
  readonly connection: NatsConnection;
  readonly subjects: Subjects;
  readonly log: Logger;
  readonly jetstream: JetStreamClient;
  readonly manager: Promise<JetStreamManager>;
  readonly #listeners = new Set<(connected: boolean) => void>();
  readonly #inboxPrefix: string | undefined;
  #connected = true;
  #attempts = 0;

  constructor(
    connection: NatsConnection,
    subjects: Subjects,
    log: Logger,
    { inboxPrefix, jsDomain }: LinkOptions = {},
  ) {
    this.#inboxPrefix = inboxPrefix;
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

  newInbox(): string {
    return createInbox(this.#inboxPrefix);
  }

  /** Numbers the attempts to reconnect, from 1 in each outage. */
  nextAttempt(): number {
    return ++this.#attempts;
  }

  /** Tells of each loss and return of the connection, until `signal` aborts. */
  onConnectivity(listener: (connected: boolean) => void, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#listeners.add(listener);
    signal.addEventListener("abort", () => this.#listeners.delete(listener));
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
      if (!logged.has(cause)) this.log.warn({ cause }, "NATS reported an error");
      if (logged.size < 100) logged.add(cause);
    }
    this.#connected = false;
  }

  #setConnected(connected: boolean): void {
    if (connected === this.#connected) return;
    this.#connected = connected;
    this.#attempts = 0;
    if (connected) this.log.info({}, "reconnected to NATS");
    else this.log.warn({}, "lost the connection to NATS; reconnecting");
    for (const listener of [...this.#listeners]) listener(connected);
  }
}

/** The violation behind an error, if NATS permissions caused it. */
export function permissionViolation(error: unknown): PermissionViolationError | undefined {
  if (error instanceof PermissionViolationError) return error;
  return error instanceof Error ? permissionViolation(error.cause) : undefined;
}

/** An error's text without the random names in it, so that one fault reads the same at each retry. */
export function natsProblem(error: unknown): string {
  const denied = permissionViolation(error);
  const text = denied
    ? `NATS does not permit this ${denied.operation} on ${denied.subject}: ${remedyFor(denied)}`
    : messageOf(error);
  return text.replace(/\b[0-9a-f]{32}\b|\b[0-9A-Za-z]{22}\b/g, "*");
}

function remedyFor({ operation, subject }: PermissionViolationError): string {
  return operation === "subscription" && subject.startsWith("_INBOX.")
    ? "give the inbox prefix (--inbox-prefix) that `contractbus permissions` printed for this user"
    : "see `contractbus permissions`";
}
