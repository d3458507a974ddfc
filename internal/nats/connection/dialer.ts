import { lookup } from "node:dns/promises";
import type { NatsConnection } from "@nats-io/transport-node";
import { ConnectionError, messageOf, UsageError } from "../../../api/errors.ts";
import { aborted, type BackoffPolicy, childController, onAbort, pause, retry } from "../../async/index.ts";
import { FailureLog, type Logger } from "../../runtime/telemetry.ts";
import { type Login, readLogin, readTlsFiles } from "./credentials.ts";
import { combinedError, dialError, RefusedError, TurnedAwayError } from "./errors.ts";
import { ProtocolClient } from "./nats-internals.ts";
import type { NatsOptions } from "./options.ts";
import { type NatsServer, parseServers } from "./server-urls.ts";
import { openSocket, type Route } from "./sockets.ts";

const DIAL_TIMEOUT_MS = 5_000;
const REDIAL_BACKOFF: BackoffPolicy = { initialMs: 100, maxMs: 1_000 };

interface Attached {
  readonly server: NatsServer;
  readonly lost: Promise<Error>;
}

/** Makes one connection to NATS, and makes it again after each loss until it is closed. */
export class Dialer {
  readonly #options: NatsOptions;
  readonly #servers: readonly NatsServer[];
  readonly #log: Logger;
  readonly #failureLog: FailureLog;
  readonly #closing = childController();
  readonly #client: ProtocolClient;
  #loss: Error | undefined;
  #refusal: string | undefined;

  constructor(options: NatsOptions, log: Logger) {
    this.#options = options;
    this.#servers = parseServers(options.servers);
    this.#log = log;
    this.#failureLog = new FailureLog(log, "reconnecting to NATS");
    this.#client = new ProtocolClient(options.inboxPrefix, () => this.#closing.abort());
  }

  /** Why the connection is down, or what NATS keeps refusing on it. */
  get problem(): string | undefined {
    return this.#failureLog.cause ?? (this.#loss ?? this.#client.refusal)?.message;
  }

  /** Why the latest attempt to reconnect failed, unless that was only because no server could be reached. */
  get refusal(): string | undefined {
    return this.#refusal;
  }

  /** Tries each server once. `signal` cancels these first attempts, and has no effect afterwards. */
  async connect(signal?: AbortSignal): Promise<NatsConnection> {
    const dialling = childController();
    if (signal) onAbort(signal, () => this.#closing.abort(signal.reason), dialling.signal);
    try {
      this.#stayConnected(await this.#tryEachServer()).catch(() => {});
      return this.#client.connection;
    } finally {
      dialling.abort();
    }
  }

  /** Rejects once the connection is closed. */
  async #stayConnected(attached: Attached): Promise<void> {
    const { signal } = this.#closing;
    const redial = { signal, backoff: REDIAL_BACKOFF, onFailure: (error: unknown) => this.#redialFailed(error) };
    while (true) {
      const since = performance.now();
      const loss = await attached.lost;
      signal.throwIfAborted();
      this.#loss = loss;
      this.#log.warn({ cause: loss.message }, "lost the connection to NATS; reconnecting");
      // A server that drops each connection at once must not be dialled in a tight loop.
      await pause(Math.max(0, since + REDIAL_BACKOFF.initialMs - performance.now()), signal);
      attached = await retry(() => this.#tryEachServer(attached.server), redial);
      this.#loss = undefined;
      this.#refusal = undefined;
      this.#failureLog.clear();
    }
  }

  #redialFailed(error: unknown): void {
    const isRefusal = [RefusedError, TurnedAwayError, UsageError].some((kind) => error instanceof kind);
    this.#refusal = isRefusal ? messageOf(error) : undefined;
    if (!this.#closing.signal.aborted) this.#failureLog.report(messageOf(error));
  }

  /** The order is random, which spreads clients over a cluster, except that the server that was just lost comes last. */
  async #tryEachServer(previous?: NatsServer): Promise<Attached> {
    const options = this.#options;
    const isNew = ({ address }: NatsServer): boolean => !this.#servers.some((known) => known.address === address);
    const isPrevious = ({ address }: NatsServer): number => Number(address === previous?.address);
    const servers = shuffled([...this.#servers, ...this.#client.advertised.filter(isNew)]);
    const required = Boolean(options.tls || options.tlsFirst) || servers.some(({ secure }) => secure);
    const failures: Error[] = [];
    this.#client.dropUnsent();
    for (const server of servers.sort((one, other) => isPrevious(one) - isPrevious(other))) {
      const login = readLogin(options, server);
      const tls = { required, first: options.tlsFirst ?? false, context: readTlsFiles(options) };
      const fail = (error: unknown): undefined => void failures.push(dialError(server, error, required));
      for (const ip of (await this.#resolve(server).catch(fail)) ?? []) {
        const attached = await this.#attempt({ server, ip, tls }, login).catch(fail);
        if (attached) return attached;
      }
      this.#closing.signal.throwIfAborted();
    }
    throw combinedError(failures);
  }

  /** A lookup cannot be cancelled, so closing only stops the wait for it. */
  async #resolve({ host }: NatsServer): Promise<string[]> {
    const waiting = childController(this.#closing.signal);
    try {
      const found = await Promise.race([lookup(host, { all: true }), aborted(waiting.signal)]);
      return shuffled(found ?? []).map(({ address }) => address);
    } finally {
      waiting.abort();
    }
  }

  async #attempt(route: Omit<Route, "signal">, login: Login): Promise<Attached> {
    this.#closing.signal.throwIfAborted();
    const { server } = route;
    const sockets = childController(this.#closing.signal);
    const timer = setTimeout(() => sockets.abort(), DIAL_TIMEOUT_MS);
    try {
      const greeted = await openSocket({ ...route, signal: sockets.signal });
      const { lost } = await this.#client.attach(greeted, server, login);
      return { server, lost: lost.finally(() => sockets.abort()) };
    } catch (error) {
      const timedOut = sockets.signal.aborted && !(error instanceof ConnectionError);
      sockets.abort();
      throw timedOut ? new Error(`no answer in ${DIAL_TIMEOUT_MS / 1_000} s`) : error;
    } finally {
      clearTimeout(timer);
    }
  }
}

function shuffled<Item>(items: readonly Item[]): Item[] {
  const ranked = items.map((item) => ({ item, rank: Math.random() }));
  return ranked.sort((one, other) => one.rank - other.rank).map(({ item }) => item);
}
