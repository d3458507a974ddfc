import { randomBytes } from "node:crypto";
import { context, ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { cleanUp } from "../support/index.ts";

// It is spelt out, because a change to the constant in api/ must fail here.
export const ANNOTATION = "tracing.k8s.io/traceparent";

export function aContext(): string {
  return `00-${randomBytes(16).toString("hex")}-${randomBytes(8).toString("hex")}-01`;
}

export function annotated(traceparent: string) {
  return { metadata: { annotations: { [ANNOTATION]: traceparent } } };
}

export function idsOf(traceparent: string) {
  const [, traceId, spanId] = traceparent.split("-");
  return { traceId, spanId };
}

/** Gives this process an SDK, as a worker's own program would. The result gives the spans that have ended. */
export function installSdk() {
  const exporter = new InMemorySpanExporter();
  trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  cleanUp(() => [trace.disable(), context.disable()]);
  return () => exporter.getFinishedSpans();
}

/** Runs `work` in a new trace, and gives its context. */
export function traced(work: () => Promise<unknown>): Promise<string> {
  return trace.getTracer("worker").startActiveSpan("work", {}, ROOT_CONTEXT, async (span) => {
    await work().finally(() => span.end());
    return `00-${span.spanContext().traceId}-${span.spanContext().spanId}-01`;
  });
}

/** An observer that keeps each change, and the span that it ran in. */
export async function observing(reader, options = {}) {
  const calls = [];
  const subscription = reader.observe((change) => calls.push({ change, span: trace.getActiveSpan() }), options);
  cleanUp(() => subscription.close());
  await subscription.synced;
  return { calls, contexts: () => calls.map(({ change }) => change.traceparent) };
}
