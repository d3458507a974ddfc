// The only file that loads the OpenTelemetry SDK. It sets no context manager, since on Node 20 that slows every promise.
import { type Attributes, DiagLogLevel, diag, trace } from "@opentelemetry/api";
import { ExportResultCode, setGlobalErrorHandler } from "@opentelemetry/core";
import {
  defaultResource,
  detectResources,
  envDetector,
  type Resource,
  resourceFromAttributes,
} from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";
import { messageOf } from "../../../api/errors.ts";
import { RateLimit } from "../../../internal/async/index.ts";
import { FailureLog, type Logger } from "../../../internal/runtime/telemetry.ts";
import type { Protocol } from "./variables.ts";

const WARNING_RATE = { burst: 10, perSecond: 1 / 60 };

const EXPORTERS = {
  "http/protobuf": () => import("@opentelemetry/exporter-trace-otlp-proto"),
  "http/json": () => import("@opentelemetry/exporter-trace-otlp-http"),
};

/** Returns a function that exports what is left. It never rejects. */
export async function exportSpans(protocol: Protocol, defaults: Attributes, log: Logger): Promise<() => Promise<void>> {
  const failureLog = new FailureLog(log, "exporting spans");
  const failed = (error: unknown): void => failureLog.report(causeOf(error));
  setGlobalErrorHandler(failed);
  logWarnings(log);
  const { OTLPTraceExporter } = await EXPORTERS[protocol]();
  const otlp = new OTLPTraceExporter();
  const exporter: SpanExporter = {
    export: (spans, done) =>
      otlp.export(spans, (result) => {
        if (result.code === ExportResultCode.SUCCESS) failureLog.clear();
        done(result);
      }),
    shutdown: () => otlp.shutdown(),
  };
  const provider = new BasicTracerProvider({
    resource: resourceOf(defaults, log),
    spanProcessors: [new BatchSpanProcessor(exporter)],
  });
  if (trace.setGlobalTracerProvider(provider)) log.info({ protocol }, "exporting spans");
  else log.info({}, "spans go to the OpenTelemetry SDK that this process has already");
  return () => provider.shutdown().catch(failed);
}

function resourceOf(defaults: Attributes, log: Logger): Resource {
  const given = detectResources({ detectors: [envDetector] });
  const pairs = process.env.OTEL_RESOURCE_ATTRIBUTES?.split(",").filter((pair) => pair.trim()) ?? [];
  const names = new Set(pairs.map((pair) => pair.split("=")[0]?.trim()));
  // The SDK drops the whole variable in silence if any pair is malformed.
  if ([...names].some((name = "") => !(name in given.attributes) && !name.includes("%"))) {
    log.warn(
      {},
      "ignoring OTEL_RESOURCE_ATTRIBUTES: it must be name=value pairs with commas between, each percent-encoded",
    );
  }
  return defaultResource().merge(resourceFromAttributes(defaults)).merge(given);
}

/** The SDK warns of a value that it cannot use, and of dropped spans. Its further arguments may quote a reply. */
function logWarnings(log: Logger): void {
  const rate = new RateLimit(WARNING_RATE);
  const warn = (cause: string): void => void (rate.admits("") && log.warn({ cause }, "the OpenTelemetry SDK warns"));
  const ignore = (): void => {};
  const logger = { error: warn, warn, info: ignore, debug: ignore, verbose: ignore };
  diag.setLogger(logger, { logLevel: DiagLogLevel.WARN, suppressOverrideMessage: true });
}

/** A refusal is told by its status alone, since the collector's own words may repeat a header. */
function causeOf(error: unknown): string {
  const { code }: { code?: unknown } = Object(error);
  return typeof code === "number" ? `the collector answered ${code}` : messageOf(error) || String(code);
}
