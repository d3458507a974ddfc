import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { Registry } from "prom-client";
import { messageOf } from "../../api/errors.ts";
import { sharedRun } from "../../internal/async/index.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import { addressText, DEFAULT_HTTP, type HttpAddress } from "../settings/addresses.ts";
import { limitClients } from "./http-limits.ts";
import { listen } from "./listen.ts";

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
  const bound = await listen(server, address ?? DEFAULT_HTTP, "--http").catch((error: unknown) => {
    if (address) throw error;
    return listen(server, { ...DEFAULT_HTTP, port: 0 }, "--http");
  });
  return {
    url: `http://${addressText(bound)}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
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
