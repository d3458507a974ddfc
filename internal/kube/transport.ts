import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { z } from "zod";
import { messageOf } from "../../api/errors.ts";
import { ApiError } from "./api-error.ts";
import type { Credential, Credentials } from "./credentials.ts";
import { connectionFailure, printable } from "./failures.ts";
import { Pools } from "./pools.ts";

const MAX_FAILURE_LENGTH = 64 * 1024;
const MAX_RETRY_AFTER_MS = 300_000;

const statusSchema = z.object({
  code: z.number().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  details: z.object({ retryAfterSeconds: z.number().optional() }).optional(),
});

export interface Exchange {
  /** The server's scheme, host and port. */
  readonly origin: string;
  /** With its query. Sent as it is, never normalised. */
  readonly path: string;
  readonly method: string;
  readonly body?: { readonly type: string; readonly text: string };
  /** The longest wait for the reply to begin, and then for each part of it. */
  readonly silenceMs: number;
  readonly signal?: AbortSignal;
}

/** The text of a 2xx reply, as it arrives. It must be read, to its end or not. Reading fails with an ApiError. */
export type Reply = AsyncIterable<string>;

/** The connections and credentials of one source. */
export class Transport {
  readonly credentials: Credentials;
  readonly #pools: Pools;
  readonly #requests = new Set<http.ClientRequest>();
  #closed = false;

  constructor(credentials: Credentials) {
    this.credentials = credentials;
    this.#pools = new Pools(credentials.target.cluster["proxy-url"]);
  }

  /** Rejects with an ApiError. A request that is refused as unauthenticated is sent once more, if credentials change. */
  async open(exchange: Exchange): Promise<Reply> {
    const credential = await this.#credential(exchange);
    try {
      return await this.#send(exchange, credential);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 401)) throw error;
      this.credentials.discard();
      const renewed = await this.#credential(exchange);
      if (JSON.stringify(renewed) === JSON.stringify(credential)) throw error;
      return await this.#send(exchange, renewed);
    }
  }

  close(): void {
    this.#closed = true;
    this.credentials.close();
    for (const request of this.#requests) request.destroy();
    this.#pools.close();
  }

  /** Having no credentials to send counts as a 401. A slow plugin runs on, for the next request. */
  #credential({ signal, silenceMs }: Exchange): Promise<Credential> {
    let timer: NodeJS.Timeout | undefined;
    let cancel = () => {};
    return new Promise<Credential>((resolve, reject) => {
      cancel = () => reject(new ApiError("the request was cancelled", { cause: signal?.reason }));
      if (this.#closed || signal?.aborted) return cancel();
      signal?.addEventListener("abort", cancel);
      timer = setTimeout(() => reject(new ApiError("the credential plugin is still running", {})), silenceMs);
      this.credentials
        .current()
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
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return reply;
    const body: unknown = await readWhole(reply, MAX_FAILURE_LENGTH)
      .then(JSON.parse)
      .catch(() => undefined);
    throw refusal(body, status, response.headers["retry-after"]);
  }

  #begin(exchange: Exchange, credential: Credential): Promise<{ response: IncomingMessage; deadline: NodeJS.Timeout }> {
    const { origin, path, method, body, silenceMs, signal } = exchange;
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new Error("the source is closed");
      signal?.throwIfAborted();
      const secure = origin.startsWith("https:");
      const request = (secure ? https : http).request(origin, {
        ...credential.tls,
        agent: this.#pools.agentFor(origin),
        path,
        method,
        headers: {
          // Like kubectl, send no credentials in the clear.
          ...(secure && credential.headers),
          ...(body && { "content-type": body.type, "content-length": Buffer.byteLength(body.text) }),
          accept: "application/json",
          "user-agent": "contractbus",
        },
      });
      let response: IncomingMessage | undefined;
      const end = (why: string) => {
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
      request.on("response", (begun) => {
        response = begun.on("error", () => {});
        resolve({ response, deadline: deadline.refresh() });
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        // The server closed a pooled connection just as it was taken. Only a read is sure to be safe to repeat.
        const raced = !response && request.reusedSocket && error.code === "ECONNRESET" && method === "GET";
        if (raced) resolve(this.#begin(exchange, credential));
        else reject(error);
      });
      request.end(body?.text);
    });
  }

  async *#read(exchange: Exchange, response: IncomingMessage, deadline: NodeJS.Timeout): Reply {
    try {
      for await (const text of response.setEncoding("utf8")) {
        if (!response.complete) deadline.refresh();
        yield text;
      }
    } catch (error) {
      throw this.#failure(exchange, error);
    }
  }

  /** What broke one connection has probably broken those in the pool, and silently. */
  #failure({ origin, signal }: Exchange, error: unknown): ApiError {
    if (!signal?.aborted) this.#pools.dropIdle(origin);
    return connectionFailure(origin, error);
  }
}

export const REPLY_TOO_LARGE = "ReplyTooLarge";

export async function readWhole(reply: Reply, maxLength: number): Promise<string> {
  let whole = "";
  for await (const text of reply) {
    whole += text;
    if (whole.length > maxLength) throw new ApiError("the reply is too large", { reason: REPLY_TOO_LARGE });
  }
  return whole;
}

/** The error for a Status object, which is the body of a failed request or the object of a watch's ERROR event. */
export function refusal(body: unknown, httpStatus?: number, retryAfter?: string): ApiError {
  const { code, reason, message, details } = statusSchema.safeParse(body).data ?? {};
  const status = httpStatus ?? code ?? 500;
  const waitMs = retryAfter === undefined ? (details?.retryAfterSeconds ?? 0) * 1000 : parseRetryAfter(retryAfter);
  const said = message ? printable(message) : `the API server answered ${status} ${http.STATUS_CODES[status] ?? ""}`;
  return new ApiError(status === 401 ? "the API server does not accept the credentials; renew them" : said, {
    status,
    reason,
    retryAfterMs: waitMs > 0 ? Math.min(waitMs, MAX_RETRY_AFTER_MS) : undefined,
  });
}

/** Seconds, or a date. */
function parseRetryAfter(header: string): number {
  return /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
}
