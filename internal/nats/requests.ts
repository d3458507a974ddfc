import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import { type Link, natsProblem } from "./link.ts";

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
): void {
  const respond = async (request: Msg): Promise<void> => {
    const { reply } = request;
    if (!reply?.startsWith("_INBOX.") || reply.length > MAX_REPLY_LENGTH) return;
    const result = await answer(request);
    if (result) request.respond(JSON.stringify(result.body), { headers: result.headers });
  };
  listen(link, subject, signal, (request) => {
    respond(request).catch((error) => link.log.debug({ cause: natsProblem(error) }, "could not answer a request"));
  });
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

/** A plain subscription that ends with `signal`. */
export function listen(link: Link, subject: string, signal: AbortSignal, receive: (message: Msg) => void): void {
  if (signal.aborted) return;
  const subscription = link.connection.subscribe(subject, {
    callback: (error, message) => void (error || receive(message)),
  });
  signal.addEventListener("abort", () => subscription.unsubscribe());
}
