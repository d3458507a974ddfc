import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { Registry } from "prom-client";
import { ContractBusError, codeOf, messageOf, UsageError } from "../../api/errors.ts";
import { sharedRun } from "../../internal/async/index.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import { DEFAULT_HTTP, type HttpAddress } from "../settings/schema.ts";
import { limitClients } from "./http-limits.ts";

export interface Probes {
  /** Sent whole, as the body of /readyz. */
  readiness(): { readonly ready: boolean };
  metrics(): Promise<string>;
}

interface HttpServer {
  readonly url: string;
  close(): Promise<void>;
}

interface Reply {
  readonly status: number;
  readonly body: string | Buffer;
  readonly type?: string;
}

const LISTEN_PROBLEMS: Readonly<Record<string, string>> = {
  EADDRINUSE: "the port is in use",
  EACCES: "this user may not use that port",
  EADDRNOTAVAIL: "this machine has no such address",
  ENOTFOUND: "this machine has no such address",
};

/**
 * Answers /healthz, /readyz and /metrics. With no address it takes the default one, or any free port if that is
 * taken, so that a second bus on one machine needs no setting.
 */
export async function serveHttp(address: HttpAddress | undefined, probes: Probes, log: Logger): Promise<HttpServer> {
  const shared = {
    readiness: oncePerTurn(() => readinessReply(probes.readiness())),
    metrics: oncePerTurn(async () => metricsReply(await probes.metrics())),
  };
  const server = createServer({ requestTimeout: 10_000, headersTimeout: 10_000 }, async (request, response) => {
    if (request.socket.destroyed) return;
    const reply = await answer(request, shared).catch((error: unknown): Reply => {
      log.error({ cause: messageOf(error) }, "cannot answer an HTTP request");
      return { status: 500, body: "failed; see the log\n" };
    });
    response.writeHead(reply.status, {
      "content-type": reply.type ?? "text/plain; charset=utf-8",
      "cache-control": "no-store",
      allow: "GET, HEAD",
    });
    response.end(reply.body);
  });
  limitClients(server);
  if (address) await listen(server, address);
  else await listen(server, DEFAULT_HTTP).catch(() => listen(server, { ...DEFAULT_HTTP, port: 0 }));

  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

async function listen(server: Server, { host, port }: HttpAddress): Promise<void> {
  try {
    await once(server.listen(port, host), "listening");
  } catch (cause) {
    const code = codeOf(cause);
    const problem = LISTEN_PROBLEMS[code] ?? messageOf(cause);
    const Failure = code === "EADDRINUSE" ? ContractBusError : UsageError;
    throw new Failure(`cannot listen on ${host ?? ""}:${port}: ${problem}; choose another with --http`, { cause });
  }
}

/** However many ask, the reply is made once in each pass of the event loop, and all of them are sent the same bytes. */
function oncePerTurn(make: () => Reply | Promise<Reply>): () => Promise<Reply> {
  return sharedRun(() => yieldToEventLoop().then(make));
}

function readinessReply(readiness: ReturnType<Probes["readiness"]>): Reply {
  const body = Buffer.from(`${JSON.stringify(readiness)}\n`);
  return { status: readiness.ready ? 200 : 503, body, type: "application/json" };
}

function metricsReply(text: string): Reply {
  return { status: 200, body: Buffer.from(text), type: Registry.PROMETHEUS_CONTENT_TYPE };
}

async function answer(
  { method, url = "" }: IncomingMessage,
  replies: Record<keyof Probes, () => Promise<Reply>>,
): Promise<Reply> {
  if (method !== "GET" && method !== "HEAD") return { status: 405, body: "use GET\n" };
  switch (url.split("?")[0]) {
    case "/healthz":
      return { status: 200, body: "ok\n" };
    case "/readyz":
      return replies.readiness();
    case "/metrics":
      return replies.metrics();
    default:
      return { status: 404, body: "try /healthz, /readyz or /metrics\n" };
  }
}
