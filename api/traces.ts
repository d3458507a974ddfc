// The W3C trace context, as writes, objects and changes carry it.
import * as z from "zod";

/** The context of an object's last traced write. */
export const TRACE_ANNOTATION = "tracing.k8s.io/traceparent";
/** The context of a write request, over NATS and over HTTP. A bus of release 0.1.0 ignores it. */
export const TRACE_HEADER = "traceparent";

/** Any text passes, since a reader ignores an invalid context. */
export const traceparentSchema = z
  .string()
  .optional()
  .describe("The W3C trace context of the write that caused this change. It is outside the digest.");

export interface Traced {
  /** The W3C trace context of the write that caused this change. A replay's records have none. */
  traceparent?: string | undefined;
}

const TRACEPARENT = /^(?!ff)([\da-f]{2})-(?!0{32})([\da-f]{32})-(?!0{16})([\da-f]{16})-([\da-f]{2})(-.{0,200})?$/;

/** Undefined unless the value is a valid context. The result is of version 00, and needs no escaping in JSON or a header. */
export function validTraceparent(value: unknown): string | undefined {
  if (typeof value !== "string") return undefined;
  const [whole, version, traceId, spanId, flags = "", more] = TRACEPARENT.exec(value) ?? [];
  if (version === "00") return more === undefined ? whole : undefined;
  // Of a later version's flags, only `sampled` is known.
  return version && `00-${traceId}-${spanId}-0${Number.parseInt(flags, 16) & 1}`;
}

/** The valid context in an unchecked object's annotation. */
export function traceparentOf(object: unknown): string | undefined {
  return validTraceparent(Object(object).metadata?.annotations?.[TRACE_ANNOTATION]);
}

/** A valid context as a further member of a JSON object, or nothing. */
export function traceMember(traceparent: string | undefined): string {
  return traceparent === undefined ? "" : `,"traceparent":"${traceparent}"`;
}
