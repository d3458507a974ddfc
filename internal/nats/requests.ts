import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import { type Link, natsProblem, permissionViolation } from "./link.ts";

export interface Answer {
  /** Sent as JSON. */
  readonly body: unknown;
  readonly headers?: MsgHdrs;
}

/** A longer reply subject could take our own line past the server's limit, which drops the connection. */
const MAX_REPLY_LENGTH = 2_048;

/**
 * Answers the requests on `subject` until `signal` aborts; undefined leaves a request to another process.
 * The requester chooses the reply subject and the bus may publish anywhere, so only inboxes are answered.
 */
export function answerRequests(
  link: Link,
  subject: string,
  signal: AbortSignal,
  answer: (request: Msg) => Answer | undefined | Promise<Answer | undefined>,
  refused?: (refusal: Error) => void,
): void {
  const respond = async (request: Msg): Promise<void> => {
    const { reply } = request;
    if (!reply?.startsWith("_INBOX.") || reply.length > MAX_REPLY_LENGTH) return;
    const result = await answer(request);
    if (result) request.respond(JSON.stringify(result.body), { headers: result.headers });
  };
  const receive = (request: Msg): void => {
    respond(request).catch((error) => link.log.debug({ cause: natsProblem(error) }, "could not answer a request"));
  };
  listen(link, subject, signal, receive, refused);
}

/**
 * Undefined if they cannot be read. The client's getter throws on a stranger's malformed header, and a throw in any
 * callback makes it stop reading the whole connection.
 */
export function headersOf(message: { readonly headers?: MsgHdrs }): MsgHdrs | undefined {
  try {
    return message.headers;
  } catch {
    return undefined;
  }
}

/** A plain subscription that ends with `signal`. `refused` is told if NATS does not allow it, or has no room for it. */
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

/** Tells if NATS does not allow a publish on `subject`, which would otherwise look like silence. */
export function onDenied(link: Link, subject: string, signal: AbortSignal, denied: (refusal: Error) => void): void {
  link.onRefusal((error) => permissionViolation(error)?.subject === subject && denied(error), signal);
}
