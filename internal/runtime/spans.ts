// Spans, through the OpenTelemetry API alone. Where the process has no SDK, nothing is recorded.
import {
  context,
  ROOT_CONTEXT,
  type Span,
  type SpanContext,
  type SpanOptions,
  SpanStatusCode,
  trace,
} from "@opentelemetry/api";
import { CommandError } from "../../api/errors.ts";
import { validTraceparent } from "../../api/traces.ts";

/** Undefined if there is no span, or it has no valid context. */
export function traceparentOfSpan(span: Span | undefined): string | undefined {
  if (!span) return undefined;
  const { traceId, spanId, traceFlags } = span.spanContext();
  return validTraceparent(`00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`);
}

export function activeTraceparent(): string | undefined {
  return traceparentOfSpan(trace.getActiveSpan());
}

/** The context must be valid. */
export function spanContextOf(traceparent: string): SpanContext {
  const [, traceId = "", spanId = "", flags = ""] = traceparent.split("-");
  return { traceId, spanId, traceFlags: Number.parseInt(flags, 16), isRemote: true };
}

/** Starts a child of `parent`, or else a new trace. The active context plays no part. */
export function startSpan(name: string, parent: string | undefined, options: SpanOptions): Span {
  const around = parent === undefined ? ROOT_CONTEXT : trace.setSpanContext(ROOT_CONTEXT, spanContextOf(parent));
  // The tracer is not kept, since an SDK may be registered later, through another copy of the API.
  return trace.getTracer("contractbus").startSpan(name, options, around);
}

/** Runs `work` with the span active, and then ends the span. A failure's message is left out, as it may quote a record. */
export async function inSpan<Result>(span: Span, work: () => Result | PromiseLike<Result>): Promise<Result> {
  try {
    return await context.with(trace.setSpan(ROOT_CONTEXT, span), work);
  } catch (error) {
    const type = error instanceof CommandError ? error.code : error instanceof Error ? error.name : "_OTHER";
    span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR });
    throw error;
  } finally {
    span.end();
  }
}

export function recordAttributes(workspace: string, topic: string, name: string): Record<string, string> {
  return { "contractbus.workspace": workspace, "contractbus.topic": topic, "contractbus.name": name };
}
