import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import { orUndefined } from "../../../api/errors.ts";
import { type Link, permissionViolation } from "./link.ts";
import { headerBytesOf } from "./nats-internals.ts";

/** nats.js takes time in proportion to the square of the number of headers. */
export const MAX_HEADER_BYTES = 8 * 1024;

/**
 * Returns undefined if the headers are too long or cannot be read. The getter of nats.js throws on a malformed header,
 * which any publisher can send, and a throw in a callback makes nats.js stop reading the whole connection.
 */
export function headersOf(message: Msg): MsgHdrs | undefined {
  return headerBytesOf(message) > MAX_HEADER_BYTES ? undefined : orUndefined(() => message.headers);
}

/** The text of some bytes, as a string that keeps nothing else in memory. */
export function textOf(bytes: Uint8Array, encoding: "latin1" | "utf8", start: number, end: number): string {
  const buffer = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  return buffer.toString(encoding, start, end);
}

/** Subscribes until `signal` aborts. Calls `refused` if NATS denies the subscription, or is at its limit of subscriptions. */
export function listen(
  link: Link,
  subject: string,
  signal: AbortSignal,
  receive: (message: Msg) => void,
  refused?: (refusal: Error) => void,
): void {
  if (signal.aborted) return;
  const subscription = link.connection.subscribe(subject, {
    callback: (error, message) => (error ? refused?.(error) : receive(message)),
  });
  signal.addEventListener("abort", () => subscription.unsubscribe());
}

/** Calls `denied` if NATS does not allow a publish on `subject`, which would otherwise look like silence. */
export function onDenied(link: Link, subject: string, signal: AbortSignal, denied: (refusal: Error) => void): void {
  link.onRefusal((error) => permissionViolation(error)?.subject === subject && denied(error), signal);
}
