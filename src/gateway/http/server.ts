import cors from "@fastify/cors";
import { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest, fastify } from "fastify";
import { messageOf } from "../../../api/errors.ts";
import { GATEWAY_LIMITS } from "../../../api/gateway.ts";
import { STATUS_HEADERS } from "../../../api/status.ts";
import { MAX_WORKSPACE_TOKEN_LENGTH } from "../../../api/subjects.ts";
import type { Metric, Telemetry } from "../../../internal/runtime/telemetry.ts";
import { isKubernetesPath, statusObjectOf } from "../kubernetes/status.ts";
import type { Certificate } from "./certificate.ts";
import { guardAgainstPages, limitLargeBodies } from "./guards.ts";
import { Refusal } from "./refusal.ts";
import { traceRequests } from "./spans.ts";

const RESPONSES: Metric = {
  name: "contractbus_gateway_responses_total",
  help: "Responses that have ended, by status.",
};

const NO_ROUTE = "no such route; /v1/openapi.json lists them, and a workspace's / is written %2F";

export interface ServerSettings {
  readonly certificate: Certificate | undefined;
  readonly corsOrigins: readonly string[];
  /** `loopback` and `network` say where a gateway listens that asks for no token. */
  readonly openTo: "loopback" | "network" | undefined;
}

/** An HTTP server with the gateway's limits, guards and errors, and no routes yet. */
export async function createServer(settings: ServerSettings, telemetry: Telemetry): Promise<FastifyInstance> {
  const { certificate, corsOrigins, openTo } = settings;
  const { requestMs, stalledMs, connections } = GATEWAY_LIMITS;
  const node = { headersTimeout: requestMs, connectionsCheckingInterval: requestMs / 5, keepAlive: true };
  const refuse = (error: unknown, request: FastifyRequest, reply: FastifyReply): void => {
    const refusal = Refusal.of(error) ?? frameworkRefusal(error);
    // The route is the pattern, since the URL is the caller's text.
    if (!refusal) telemetry.log.error({ route: request.routeOptions.url, cause: messageOf(error) }, "a request failed");
    send(refusal ?? new Refusal("unavailable", "the gateway failed; its log says why", { status: 500 }), reply);
  };
  const app = fastify({
    ...(certificate ? { https: { ...node, ...certificate, handshakeTimeout: requestMs } } : { http: node }),
    requestTimeout: requestMs,
    connectionTimeout: stalledMs,
    exposeHeadRoutes: false,
    routerOptions: { maxParamLength: 3 * MAX_WORKSPACE_TOKEN_LENGTH, ignoreTrailingSlash: true },
    frameworkErrors: refuse,
  }) as FastifyInstance;
  app.server.maxConnections = connections;
  app.server.on("request", (_, response) =>
    response.once("close", () => telemetry.counter(RESPONSES, { status: String(response.statusCode) })()),
  );

  traceRequests(app);

  // A body is passed on as it came, whatever its type: curl calls JSON a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (_, body, done) => done(null, body));
  app.addHook("onRequest", async (request, reply) => {
    reply.headers({ "cache-control": "no-store", "x-content-type-options": "nosniff" });
    if (openTo) guardAgainstPages(request, corsOrigins, openTo);
  });
  limitLargeBodies(app);
  if (corsOrigins.length > 0) {
    const exposedHeaders = Object.values(STATUS_HEADERS);
    await app.register(cors, { origin: [...corsOrigins], methods: ["GET", "POST"], exposedHeaders, maxAge: 600 });
  }
  app.setErrorHandler(refuse);
  app.setNotFoundHandler((_, reply) => send(new Refusal("not-found", NO_ROUTE), reply));
  return app;
}

function send(refusal: Refusal, reply: FastifyReply): void {
  if (reply.sent) return void reply.raw.destroy();
  if (refusal.status === 401) reply.header("www-authenticate", "Bearer");
  if (refusal.status === 429) reply.header("retry-after", "1");
  void reply.code(refusal.status).send(isKubernetesPath(reply.request.url) ? statusObjectOf(refusal) : refusal.body);
}

/** Fastify's own messages may quote the URL. */
function frameworkRefusal(error: unknown): Refusal | undefined {
  const { statusCode = 500, code }: Partial<FastifyError> = Object(error);
  if (statusCode === 413) return new Refusal("too-large", "the request's body is past this route's limit");
  const message = code === "FST_ERR_BAD_URL" ? "the URL's percent-encoding is wrong" : "the request is malformed";
  return statusCode < 500 ? new Refusal("invalid", message, { status: statusCode }) : undefined;
}
