import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import { orUndefined } from "../../../api/errors.ts";
import { type Link, natsProblem, permissionViolation } from "./link.ts";

export interface Answer {
  /** Sent as JSON. */
  readonly body: unknown;
  readonly headers?: MsgHdrs;
}

/** A longer reply subject could take our own line past the server's limit, which drops the connection. */
const MAX_REPLY_LENGTH = 2_048;

/** Returns undefined to leave the request to another process. */
type Answerer = (request: Msg) => Answer | undefined | Promise<Answer | undefined>;

/** Answers the requests on `subject` until `signal` aborts. */
export function answerRequests(
  link: Link,
  subject: string,
  signal: AbortSignal,
  answer: Answerer,
  refused?: (refusal: Error) => void,
): void {
  listen(link, subject, signal, (request) => void respond(link, request, answer), refused);
}

/** Also answers the requests that are on their way when `signal` aborts, and resolves once all are answered. */
export async function answerAndDrain(
  link: Link,
  subject: string,
  signal: AbortSignal,
  answer: Answerer,
): Promise<void> {
  if (signal.aborted) return;
  const underWay = new Set<Promise<unknown>>();
  const subscription = link.connection.subscribe(subject, {
    callback(error, request) {
      if (error) return;
      const responding = respond(link, request, answer).finally(() => underWay.delete(responding));
      underWay.add(responding);
    },
  });
  // The drain starts in the abort listener, since the server must get the unsubscribe before the lease is released.
  await new Promise((drained) => signal.addEventListener("abort", () => subscription.drain().then(drained, drained)));
  await Promise.all(underWay);
}

/**
 * The requester chooses the reply subject and the bus may publish anywhere, so only inboxes are answered. NATS puts a
 * subject under `_R_` in place of the inbox of a requester in another account.
 */
export function isReplySubject(reply: string | undefined): reply is string {
  return reply !== undefined && /^(?:_INBOX|_R_)\./.test(reply) && reply.length <= MAX_REPLY_LENGTH;
}

export function isFromOtherAccount(reply: string): boolean {
  return reply.startsWith("_R_.");
}

async function respond(link: Link, request: Msg, answer: Answerer): Promise<void> {
  if (!isReplySubject(request.reply)) return;
  try {
    const result = await answer(request);
    if (result) request.respond(JSON.stringify(result.body), { headers: result.headers });
  } catch (error) {
    link.log.debug({ cause: natsProblem(error) }, "could not answer a request");
  }
}

/**
 * Returns undefined if the headers cannot be read. The getter of nats.js throws on a malformed header, which any
 * publisher can send, and a throw in a callback makes nats.js stop reading the whole connection.
 */
export function headersOf(message: { readonly headers?: MsgHdrs }): MsgHdrs | undefined {
  return orUndefined(() => message.headers);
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
