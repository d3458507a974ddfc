import { readJson } from "../../../api/check.ts";
import { ConnectionError, messageOf } from "../../../api/errors.ts";
import { namesSchema } from "../../../api/gateway.ts";
import { TRACE_HEADER } from "../../../api/traces.ts";
import type { Glob } from "../../../api/workspaces.ts";
import { childController, deferred, settledWithin } from "../../async/index.ts";
import type { Logger } from "../../runtime/telemetry.ts";
import {
  hasFailedAs,
  type Reply,
  RequestFailure,
  type RequestOptions,
  type Route,
  type Staleness,
  type Transport,
} from "../transport.ts";
import { textOf } from "../watch/page.ts";
import { checkStatus, gatewayAt, type HttpClient, networkFailure, readBody } from "./exchange.ts";
import { authorization, type Token } from "./token.ts";
import { pathOf, sourcesPath } from "./urls.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const PING_TIMEOUT_MS = 3_000;
/** The gateway may have to review the token, and to ask JetStream. */
const SOURCES_TIMEOUT_MS = 10_000;
/** `close` waits this long for writes, and for the last requests of a group's members. */
const CLOSE_MS = 1_000;
/** The default of NATS, which is behind the gateway. */
const MAX_PAYLOAD = 2 ** 20;

const HEALTH = { to: "health", path: "/healthz" } as const;
const CLOSED = "the connection to the gateway is closed";

interface Call extends RequestOptions {
  readonly path: string;
  /** Undefined for a GET, which may be sent again however it has failed. */
  readonly body?: string;
  readonly to: Route["to"] | "sources" | "health";
  readonly traceparent?: string | undefined;
}

interface Gateway {
  readonly url: string;
  /** The requests that fail if it hangs. A write cannot be sent again, so that waits out its own time. */
  readonly open: Set<AbortController>;
  ping?: Promise<void> | undefined;
}

/**
 * Reaches the leaders through a gateway. It stays with one for as long as that answers, and then takes the next. There is
 * no connection to lose, so it knows no outage: each request fails by itself, and says why.
 */
export class HttpTransport implements Transport {
  readonly log: Logger;
  readonly maxPayload = MAX_PAYLOAD;
  readonly #gateways: readonly Gateway[];
  readonly #client: HttpClient;
  readonly #token: Token | undefined;
  readonly #closing = childController();
  /** The bodies that have begun to arrive. */
  readonly #arriving = new Set<Promise<unknown>>();
  /** The requests that change something. */
  readonly #changing = new Set<Promise<unknown>>();
  #current = 0;

  private constructor(urls: readonly string[], token: Token | undefined, client: HttpClient, log: Logger) {
    this.#gateways = urls.map((url) => ({ url, open: new Set() }));
    this.#token = token;
    this.#client = client;
    this.log = log;
  }

  /** Rejects with a ConnectionError unless one of the gateways answers. The token is not tried. */
  static async open(
    ...parts: [urls: readonly string[], Token | undefined, HttpClient, Logger]
  ): Promise<HttpTransport> {
    const transport = new HttpTransport(...parts);
    try {
      await transport.#call({ ...HEALTH, timeoutMs: CONNECT_TIMEOUT_MS });
      return transport;
    } catch (cause) {
      // A proxy in front may want the token for every path.
      if (hasFailedAs("denied", cause)) return transport;
      await transport.close();
      throw new ConnectionError(messageOf(cause), { cause });
    }
  }

  get mostHeld(): number | undefined {
    return this.#client.mostHeld;
  }

  get outage(): Staleness | undefined {
    return this.#closing.signal.aborted ? { reason: "unanswered", detail: CLOSED, permanent: true } : undefined;
  }

  onConnectivity(): void {}

  async request(route: Route, body: string, options: RequestOptions): Promise<Reply> {
    const traceparent = route.to === "write" ? route.traceparent : undefined;
    const reply = this.#call({ ...options, to: route.to, path: pathOf(route), body, traceparent });
    return route.to === "write" || route.to === "work" ? keptIn(this.#changing, reply) : reply;
  }

  async flush(): Promise<void> {
    await Promise.all(this.#gateways.filter(({ open }) => open.size > 0).map((gateway) => this.#ping(gateway)));
    await Promise.allSettled(this.#arriving);
  }

  async listSources(glob: Glob): Promise<string[]> {
    const { data } = await this.#call({ to: "sources", path: sourcesPath(glob), timeoutMs: SOURCES_TIMEOUT_MS });
    const names = readJson(namesSchema, textOf(data));
    if (!names) throw new RequestFailure("lost", "the list of sources cannot be read: check the gateway's URL");
    return names.items;
  }

  /** Aborts every request, and leaves no socket open. */
  async close(): Promise<void> {
    await settledWithin(CLOSE_MS, Promise.allSettled(this.#changing));
    this.#closing.abort(new RequestFailure("lost", CLOSED));
    this.#client.close?.();
  }

  /** Tries each gateway once, for as long as the request is safe to send again. */
  async #call(call: Call): Promise<Reply> {
    const failures: RequestFailure[] = [];
    const gateways = [...this.#gateways.slice(this.#current), ...this.#gateways.slice(0, this.#current)];
    for (const gateway of gateways) {
      try {
        return await this.#exchange(gateway, call);
      } catch (error) {
        if (!(error instanceof RequestFailure) || error.kind === "denied" || this.outage) throw error;
        // Silence is more often the leader's than the gateway's.
        if (error.kind === "timeout" && call.to !== "health") void this.#ping(gateway);
        else this.#passOver(gateway);
        if (error.kind !== "unsent" && call.body !== undefined) throw error;
        failures.push(error);
      }
    }
    const message = [...new Set(failures.map(messageOf))].sort().join("; ");
    throw failures.find(({ isExplained }) => !isExplained) ?? new RequestFailure("unsent", message);
  }

  async #exchange({ url, open }: Gateway, { to, path, body, timeoutMs, until, traceparent }: Call): Promise<Reply> {
    const exchange = childController(this.#closing.signal);
    const { signal } = exchange;
    signal.throwIfAborted();
    const ended = deferred<never>();
    signal.addEventListener("abort", () => ended.reject(signal.reason));
    const abandon = (): void => exchange.abort();
    const giveUp = (): void =>
      exchange.abort(
        new RequestFailure("timeout", gatewayAt(url, "did not answer in time"), { isExplained: body === undefined }),
      );
    until?.then(abandon, abandon);
    const timer = setTimeout(giveUp, timeoutMs);
    if (to !== "write") open.add(exchange);
    try {
      const login = to === "health" ? {} : await Promise.race([authorization(this.#token), ended.promise]);
      const headers = body
        ? { ...login, "content-type": "application/json", ...(traceparent && { [TRACE_HEADER]: traceparent }) }
        : login;
      const method = body === undefined ? "GET" : "POST";
      const failed = (cause: unknown): never => {
        throw signal.aborted ? signal.reason : networkFailure(url, cause);
      };
      const response = await this.#client.send(url + path, { method, headers, body, signal }).catch(failed);
      const data = await keptIn(this.#arriving, readBody(response, giveUp)).catch(failed);
      checkStatus(url, response.status, data, to === "write");
      return { data, headers: response.headers };
    } finally {
      clearTimeout(timer);
      open.delete(exchange);
      abandon();
    }
  }

  /** A gateway that hangs closes no connection, so the requests that it holds are failed here. */
  #ping(gateway: Gateway): Promise<void> {
    gateway.ping ??= this.#exchange(gateway, { ...HEALTH, timeoutMs: PING_TIMEOUT_MS })
      .then(
        () => {},
        (error: unknown) => {
          // On a slow network, the ping may only be waiting behind the replies.
          if (!hasFailedAs("timeout", error) || this.#arriving.size > 0) return;
          this.#passOver(gateway);
          for (const exchange of gateway.open) exchange.abort(new RequestFailure("lost", error.message));
        },
      )
      .finally(() => (gateway.ping = undefined));
    return gateway.ping;
  }

  #passOver(gateway: Gateway): void {
    if (this.#gateways[this.#current] === gateway) this.#current = (this.#current + 1) % this.#gateways.length;
  }
}

/** Keeps a promise in a set until it has settled. */
function keptIn<Value>(set: Set<Promise<unknown>>, promise: Promise<Value>): Promise<Value> {
  set.add(promise);
  return promise.finally(() => set.delete(promise));
}
