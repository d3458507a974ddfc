// Reads the standard OTEL_* variables as far as is needed to decide whether to load the SDK, which reads the rest.
import { validateHeaderName, validateHeaderValue } from "node:http";
import { orUndefined } from "../../../api/errors.ts";

const PROTOCOLS = ["http/protobuf", "http/json"] as const;
export type Protocol = (typeof PROTOCOLS)[number];

const OF_EXPORTER = "ENDPOINT|PROTOCOL|HEADERS|TIMEOUT|COMPRESSION|CERTIFICATE|CLIENT_CERTIFICATE|CLIENT_KEY";
const HONOURED = [
  /^OTEL_(SDK_DISABLED|SERVICE_NAME|RESOURCE_ATTRIBUTES|TRACES_(EXPORTER|SAMPLER|SAMPLER_ARG))$/,
  new RegExp(`^OTEL_EXPORTER_OTLP_(TRACES_)?(${OF_EXPORTER})$`),
  /^OTEL_BSP_(SCHEDULE_DELAY|EXPORT_TIMEOUT|MAX_QUEUE_SIZE|MAX_EXPORT_BATCH_SIZE)$/,
  /^OTEL_(SPAN_)?ATTRIBUTE_(COUNT|VALUE_LENGTH)_LIMIT$/,
  /^OTEL_SPAN_(EVENT|LINK|ATTRIBUTE_PER_EVENT|ATTRIBUTE_PER_LINK)_COUNT_LIMIT$/,
];
/** With these values, a variable asks for what is so anyway. */
const AS_IT_IS: Readonly<Record<string, string>> = {
  OTEL_METRICS_EXPORTER: "none",
  OTEL_LOGS_EXPORTER: "none",
  OTEL_PROPAGATORS: "tracecontext",
};

/** It names variables and quotes no value, since headers and endpoints may hold secrets. */
export interface TracingPlan {
  /** Set if spans are to be exported. */
  readonly protocol?: Protocol;
  /** Why they are not, although that was asked for. */
  readonly problem?: string;
  /** The variables that have no effect. */
  readonly ignored: readonly string[];
}

export function tracingPlan(env: NodeJS.ProcessEnv): TracingPlan {
  const set = Object.keys(env).filter((name) => name.startsWith("OTEL_") && env[name]?.trim());
  const word = (name: string): string | undefined => env[name]?.trim().toLowerCase() || undefined;
  /** Both variables of one of the exporter's settings, if they are set. The first one counts. */
  const namesOf = (setting: string): string[] =>
    [`OTEL_EXPORTER_OTLP_TRACES_${setting}`, `OTEL_EXPORTER_OTLP_${setting}`].filter((name) => set.includes(name));
  const refused = (problem: string): TracingPlan => ({ problem, ignored: [] });

  const [disabled = "false", exporter] = [word("OTEL_SDK_DISABLED"), word("OTEL_TRACES_EXPORTER")];
  if (disabled === "true" || exporter === "none") return { ignored: [] };
  const idle = set.filter((name) => word(name) !== AS_IT_IS[name]);
  if (exporter === undefined && namesOf("ENDPOINT").length === 0) return { ignored: idle };
  if ((exporter ?? "otlp") !== "otlp") return refused("OTEL_TRACES_EXPORTER must be otlp or none");

  const [protocolName = ""] = namesOf("PROTOCOL");
  const protocol = PROTOCOLS.find((each) => each === (word(protocolName) ?? PROTOCOLS[0]));
  if (!protocol) return refused(`${protocolName} must be ${PROTOCOLS.join(" or ")}, as a rule on port 4318`);
  // The SDK would send to its default address in place of a malformed one, and leave a malformed header out.
  const [endpoint] = namesOf("ENDPOINT");
  if (endpoint && !isHttpUrl(env[endpoint])) return refused(`${endpoint} must be an http:// or https:// URL`);
  const headers = namesOf("HEADERS").find((name) => !areHeaders(env[name]));
  if (headers) return refused(`${headers} must be name=value pairs with commas between, each value percent-encoded`);

  const ignored = idle.filter((name) => !HONOURED.some((pattern) => pattern.test(name)));
  return { protocol, ignored: disabled === "false" ? ignored : [...ignored, "OTEL_SDK_DISABLED"] };
}

function isHttpUrl(text = ""): boolean {
  return URL.canParse(text) && ["http:", "https:"].includes(new URL(text).protocol);
}

function areHeaders(text = ""): boolean {
  const isHeader = (pair: string): boolean => {
    const [, name = "", value = ""] = /^([^=]+)=([^;]+)$/.exec(pair.trim()) ?? [];
    validateHeaderName(decodeURIComponent(name.trim()));
    validateHeaderValue(name, decodeURIComponent(value.trim()));
    return true;
  };
  return text.split(",").every((pair) => pair.trim() === "" || orUndefined(() => isHeader(pair)));
}
