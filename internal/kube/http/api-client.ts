import { createHash } from "node:crypto";
import { ApiError } from "../api-error.ts";
import { parseReply } from "./json.ts";
import { readText } from "./reply-buffer.ts";
import { asksToWait, retrying } from "./retries.ts";
import type { Exchange, Reply, Transport } from "./transport.ts";

const SILENCE_MS = 15_000;
/** The client that `patient()` returns gives up on a request if a retry would come later than this. */
const PATIENCE_MS = 5_000;

/** Counts bytes. It is far more than any object needs, and far less than the longest string that V8 allows. */
export const MAX_REPLY_LENGTH = 64 * 1024 * 1024;

export interface ApiRequest {
  readonly method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** These follow the collection's path: an object's name, then perhaps a subresource. The client escapes each. */
  readonly segments?: readonly string[];
  readonly query?: Readonly<Record<string, string>>;
  /** Sent as JSON. */
  readonly body?: unknown;
  /** `application/json` by default. */
  readonly contentType?: string;
  readonly traceparent?: string | undefined;
  readonly signal?: AbortSignal;
}

/** The objects of one kind in one workspace. */
export interface Collection {
  /** Resolves with the parsed body of a 2xx reply, and rejects with an ApiError. It has a deadline and never retries. */
  request(request: ApiRequest): Promise<unknown>;
}

export type ClientRequest = ApiRequest & Partial<Pick<Exchange, "silenceMs" | "compressed" | "onSent">>;

/** Sends requests to one API server. Every failure is an ApiError. */
export class ApiClient {
  /** The server's URL, with any path prefix and with no trailing slash. */
  readonly server: string;
  readonly #transport: Transport;
  readonly #origin: string;
  readonly #prefix: string;
  #isPatient = false;

  constructor(transport: Transport, server: string = transport.credentials.target.cluster.server) {
    const url = new URL(server);
    this.#transport = transport;
    this.#origin = url.origin;
    this.#prefix = url.pathname.replace(/\/+$/, "");
    this.server = this.#origin + this.#prefix;
  }

  /** Each warning names something in the kubeconfig that has no effect. */
  get warnings(): readonly string[] {
    return this.#transport.credentials.target.warnings;
  }

  /** Returns a client for another URL. It shares the credentials and connections, and is closed when this client is. */
  at(server: string): ApiClient {
    return new ApiClient(this.#transport, server);
  }

  /** Returns a client that sends a request again, for a few seconds, when the server asks it to wait. */
  patient(): ApiClient {
    const client = this.at(this.server);
    client.#isPatient = true;
    return client;
  }

  /** Resolves with the parsed body of a 2xx reply. */
  async request(path: string, request: ClientRequest = {}): Promise<unknown> {
    return parseReply(await readText(await this.open(path, request), MAX_REPLY_LENGTH));
  }

  /** Resolves once a 2xx reply has begun. */
  async open(path: string, request: ClientRequest): Promise<Reply> {
    const { method = "GET", segments = [], body, contentType = "application/json", signal } = request;
    const query = new URLSearchParams(request.query).toString();
    const exchange = {
      origin: this.#origin,
      path: this.#prefix + path + segments.map(pathSegment).join("") + (query && `?${query}`),
      method,
      body: body === undefined ? undefined : { type: contentType, text: JSON.stringify(body) },
      silenceMs: request.silenceMs ?? SILENCE_MS,
      compressed: request.compressed,
      onSent: request.onSent,
      traceparent: request.traceparent,
      signal,
    };
    const send = () => this.#transport.open(exchange);
    if (!this.#isPatient) return await send();
    const deadline = performance.now() + PATIENCE_MS;
    return await retrying(
      send,
      this.#transport.closed,
      (error, ms) => asksToWait(error) && performance.now() + ms < deadline,
    );
  }

  collection(path: string): Collection {
    return { request: (request) => this.request(path, request) };
  }

  /** Identifies the cluster without a request, by a hash of its first certificate authority or else of its address. */
  trustMark(): string {
    const authority = this.#transport.credentials.ca?.match(/-----BEGIN CERTIFICATE-----([^-]+)/)?.[1];
    const [kind, content] = authority ? ["ca", Buffer.from(authority, "base64")] : ["url", this.server];
    return `${kind}:${createHash("sha256").update(content).digest("hex").slice(0, 16)}`;
  }

  /** Fails every request in flight, and leaves no socket, timer or plugin. */
  close(): void {
    this.#transport.close();
  }
}

/** An empty name, `.` or `..` would address the whole collection, or its parent. */
function pathSegment(name: string): string {
  if (/^\.{0,2}$/.test(name) || /[/\p{Cs}]/u.test(name)) {
    throw new ApiError(`${JSON.stringify(name)} cannot be an object's name`, { status: 400, reason: "BadRequest" });
  }
  return `/${encodeURIComponent(name)}`;
}
