import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { codeOf, messageOf } from "../../../api/errors.ts";
import { childController } from "../../async/index.ts";
import { ApiError, cancelled, statusOf } from "../api-error.ts";
import type { Credential, Credentials } from "../auth/credentials.ts";
import { connectionFailure } from "../failures.ts";
import { Pools } from "./pools.ts";
import { type Route, redirected } from "./redirects.ts";
import { cutShort, isWebPage, refusalOf } from "./refusals.ts";
import { readText } from "./reply-buffer.ts";

const MAX_FAILURE_LENGTH = 64 * 1024;
/** A 422 for a patch with an unknown field quotes the whole object twice. */
const MAX_INVALID_LENGTH = 8 * 1024 * 1024;
/** With zlib's default of 16 KiB, handing a chunk to the thread pool costs more than inflating the chunk. */
const INFLATED_CHUNK_BYTES = 256 * 1024;

export interface Exchange extends Route {
  readonly body?: { readonly type: string; readonly text: string };
  /** The longest wait for the reply to begin, and then for each chunk of the reply. */
  readonly silenceMs: number;
  /** Asks for gzip, unless the kubeconfig sets `disable-compression`. */
  readonly compressed?: boolean;
  readonly traceparent?: string | undefined;
  readonly signal?: AbortSignal;
  /** Called once the request has gone out on an open connection. */
  readonly onSent?: () => void;
}

/** Yields the bytes of a 2xx reply as it arrives, or throws an ApiError. The caller must begin to read it, but may stop early. */
export type Reply = AsyncIterable<Buffer>;

/** Sends the requests of one source, and owns its connections and credentials. */
export class Transport {
  readonly credentials: Credentials;
  readonly #pools: Pools;
  readonly #requests = new Set<http.ClientRequest>();
  readonly #closed = childController();

  constructor(credentials: Credentials) {
    this.credentials = credentials;
    this.#pools = new Pools(credentials.target.cluster["proxy-url"]);
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Rejects with an ApiError. After a 401 the request is sent once more, if there are new credentials to send. */
  async open(exchange: Exchange): Promise<Reply> {
    const credential = await this.#credential(exchange);
    try {
      return await this.#send(exchange, credential);
    } catch (error) {
      if (statusOf(error) !== 401) throw error;
      this.credentials.discard(credential);
      const renewed = await this.#credential(exchange);
      const isSame =
        renewed.headers.authorization === credential.headers.authorization &&
        renewed.tls?.cert === credential.tls?.cert;
      if (isSame) throw this.#unauthenticated(renewed);
      return await this.#send(exchange, renewed);
    }
  }

  close(): void {
    this.#closed.abort();
    this.credentials.close();
    for (const request of this.#requests) request.destroy();
    this.#pools.close();
  }

  /** A failure to get credentials counts as a 401. A slow authenticator keeps running, so a later request can use its result. */
  #credential({ origin, signal, silenceMs }: Exchange): Promise<Credential> {
    let timer: NodeJS.Timeout | undefined;
    let cancel = () => {};
    return new Promise<Credential>((resolve, reject) => {
      cancel = () => reject(cancelled(signal));
      if (this.closed.aborted || signal?.aborted) return cancel();
      signal?.addEventListener("abort", cancel);
      timer = setTimeout(() => reject(new ApiError(this.credentials.delay, {})), silenceMs);
      this.credentials
        .current(origin.startsWith("https:"))
        .then(resolve, (cause) => reject(new ApiError(messageOf(cause), { status: 401, cause })));
    }).finally(() => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", cancel);
    });
  }

  async #send(exchange: Exchange, credential: Credential): Promise<Reply> {
    const { response, deadline } = await this.#begin(exchange, credential).catch((error: unknown) => {
      throw this.#failure(exchange, error);
    });
    const reply = this.#read(exchange, response, deadline);
    const { statusCode: status = 0, headers } = response;
    if (status >= 200 && status < 300 && !isWebPage(headers)) return reply;
    const text = await readText(reply, status === 422 ? MAX_INVALID_LENGTH : MAX_FAILURE_LENGTH).catch(() => "");
    const next = redirected(exchange, status, headers.location);
    if (next)
      return await this.#send(next, next.origin === exchange.origin ? credential : await this.#credential(next));
    if (status === 401) throw this.#unauthenticated(credential);
    // A proxy's error page may quote the request.
    const authorization = credential.headers.authorization?.split(" ")[1];
    throw refusalOf(status, headers, authorization ? text.replaceAll(authorization, "…") : text);
  }

  #unauthenticated(credential: Credential): ApiError {
    const remedy = this.credentials.remedyFor(credential);
    return new ApiError("the API server does not accept the credentials", { status: 401, remedy });
  }

  #begin(exchange: Exchange, credential: Credential): Promise<{ response: IncomingMessage; deadline: NodeJS.Timeout }> {
    const { origin, path, method, body, silenceMs, traceparent, signal } = exchange;
    return new Promise((resolve, reject) => {
      if (this.closed.aborted) throw new Error("the source is closed");
      signal?.throwIfAborted();
      const gzip = exchange.compressed && !this.credentials.target.cluster["disable-compression"];
      const request = (credential.tls ? https : http).request(origin, {
        ...credential.tls,
        agent: this.#pools.agentFor(origin),
        path,
        method,
        headers: {
          ...credential.headers,
          ...(gzip && { "accept-encoding": "gzip" }),
          ...(body && { "content-type": body.type, "content-length": Buffer.byteLength(body.text) }),
          ...(traceparent && { traceparent }),
          accept: "application/json",
          "user-agent": "contractbus",
        },
      });
      let response: IncomingMessage | undefined;
      let isEnded = false;
      const end = (why: string) => {
        isEnded = true;
        const error = new Error(why);
        reject(error);
        (response ?? request).destroy(error);
      };
      const cancel = () => end("the request was cancelled");
      const deadline = setTimeout(end, silenceMs, `it sent nothing for ${Math.round(silenceMs / 1000)} s`);
      const release = () => {
        clearTimeout(deadline);
        signal?.removeEventListener("abort", cancel);
        this.#requests.delete(request);
      };
      this.#requests.add(request);
      signal?.addEventListener("abort", cancel);
      request.on("close", release);
      request.on("finish", () => exchange.onSent?.());
      request.on("response", (begun) => {
        response = begun.on("error", () => {});
        resolve({ response, deadline: deadline.refresh() });
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        // The server closed a pooled connection just as it was taken. Only a read is sure to be safe to repeat.
        const raced = !response && request.reusedSocket && error.code === "ECONNRESET" && method === "GET";
        if (raced && !isEnded) resolve(this.#begin(exchange, credential));
        else reject(error);
      });
      // The body goes as a Buffer, since Node would otherwise encode the headers as UTF-8 along with it.
      request.end(body && Buffer.from(body.text));
    });
  }

  async *#read(exchange: Exchange, response: IncomingMessage, deadline: NodeJS.Timeout): Reply {
    try {
      for await (const chunk of inflated(response)) {
        if (!response.complete) deadline.refresh();
        yield chunk;
      }
    } catch (error) {
      throw this.#failure(exchange, error);
    }
  }

  /** Drops the idle connections too, since whatever broke this connection has probably broken them without a sign. */
  #failure({ origin, signal }: Exchange, error: unknown): ApiError {
    if (!signal?.aborted) this.#pools.dropIdle(origin);
    if (codeOf(error).startsWith("Z_")) return cutShort();
    return connectionFailure(origin, error, this.credentials.ca !== undefined);
  }
}

/** A reply is inflated only as far as it is read, so a limit on its size also bounds the work. */
function inflated(response: IncomingMessage): Readable {
  if (response.headers["content-encoding"] !== "gzip") return response;
  return pipeline(response, createGunzip({ chunkSize: INFLATED_CHUNK_BYTES }), () => {});
}
