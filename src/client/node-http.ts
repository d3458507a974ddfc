// Node's `fetch` takes no certificates, and cannot tell whether a failed request was sent.
import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import { codeOf, messageOf } from "../../api/errors.ts";
import { readTlsFiles } from "../../internal/nats/connection/credentials.ts";
import { TLS_FAILURE } from "../../internal/nats/connection/errors.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import { type HttpClient, type HttpResponse, NotConnectedError } from "../../internal/remote/http/exchange.ts";

/** An idle connection is closed before a server is likely to close it, which could happen under a request. */
const KEEP_ALIVE = { keepAlive: true, timeout: 4_000 };

/** Reads the files for each connection, so that a renewed file takes effect. A resumed session would skip them. */
class RenewingAgent extends https.Agent {
  readonly #tls: NatsOptions["tls"];

  constructor(tls: NatsOptions["tls"]) {
    super({ ...KEEP_ALIVE, ...(typeof tls === "object" && { maxCachedSessions: 0 }) });
    this.#tls = tls;
  }

  override createConnection(options: https.RequestOptions): Duplex | null | undefined {
    const secured = { ...options, secureContext: readTlsFiles({ tls: this.#tls }, "gateway's") };
    return super.createConnection(secured);
  }
}

/** Throws a UsageError if a TLS file cannot be used. */
export function nodeHttp(isSecure: boolean, tls: NatsOptions["tls"]): HttpClient {
  readTlsFiles({ tls }, "gateway's");
  const agent = isSecure ? new RenewingAgent(tls) : new http.Agent(KEEP_ALIVE);
  return {
    send(url, { body, signal, ...options }) {
      let isConnected = false;
      return new Promise<HttpResponse>((resolve, reject) => {
        const request = (isSecure ? https : http).request(url, { ...options, agent });
        let isComplete = (): boolean => false;
        // The `signal` option would also close the connection of a reply that is complete.
        signal.addEventListener("abort", () => isComplete() || request.destroy(signal.reason));
        request.on("socket", (socket) => {
          if (request.reusedSocket) isConnected = true;
          else socket.once(isSecure ? "secureConnect" : "connect", () => (isConnected = true));
        });
        request.on("response", (reply) => {
          isComplete = () => reply.readableEnded;
          const headers = { get: (name: string) => reply.headers[name.toLowerCase()]?.toString() ?? null };
          resolve({ status: reply.statusCode ?? 0, headers, body: reply });
        });
        request.on("error", reject).end(body);
      }).catch((cause: unknown) => {
        throw new (isConnected ? Error : NotConnectedError)(problemOf(cause), { cause });
      });
    },
    close: () => agent.destroy(),
  };
}

function problemOf(error: unknown): string {
  const code = codeOf(error);
  if (code === "ECONNREFUSED") return "connection refused";
  if (code === "EPROTO") return "TLS failed: check that it serves https://";
  if (!TLS_FAILURE.test(code)) return messageOf(error) || code;
  const detail = error instanceof Error && "reason" in error ? error.reason : messageOf(error);
  return `TLS failed, with ${JSON.stringify(detail)}: check the CA, the client certificate and the host name`;
}
