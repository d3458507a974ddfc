import { SpanKind, SpanStatusCode } from "@opentelemetry/api";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { TRACE_HEADER, validTraceparent } from "../../../api/traces.ts";
import { startSpan } from "../../../internal/runtime/spans.ts";

/** Clients, probes and the console repeat the requests of these routes all the time, so their spans would bury all others. */
const REPEATED = /\/(healthz|readyz|watch|work|status|caller|report|groups)(\/|$)/;

export function callersTraceparent({ headers }: FastifyRequest): string | undefined {
  return validTraceparent(headers[TRACE_HEADER]);
}

/** A span names the route's pattern, and not the URL, which is the caller's text. */
export function traceRequests(app: FastifyInstance): void {
  app.addHook("onRequest", (request, { raw: response }, done) => {
    const {
      method,
      routeOptions: { url: route },
    } = request;
    if (route === undefined || REPEATED.test(route)) return done();
    const attributes = { "http.request.method": method, "http.route": route, "url.scheme": request.protocol };
    const span = startSpan(`${method} ${route}`, callersTraceparent(request), { kind: SpanKind.SERVER, attributes });
    if (!span.isRecording()) return done();
    response.once("close", () => {
      if (response.headersSent) span.setAttribute("http.response.status_code", response.statusCode);
      if (response.statusCode >= 500) span.setStatus({ code: SpanStatusCode.ERROR });
      span.end();
    });
    done();
  });
}
