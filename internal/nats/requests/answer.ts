import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import { type Link, natsProblem } from "../connection/link.ts";
import { listen } from "../connection/messages.ts";
import { Endpoint, type Reply, type Request, type Service } from "./endpoint.ts";

export interface Answer {
  /** Sent as JSON. */
  readonly body: unknown;
  readonly headers?: MsgHdrs;
}

/** A service that gives each request one answer in JSON, or none. */
export interface Answerer extends Pick<Service, "limits" | "lease" | "laneOf"> {
  /** Returns undefined to leave the request to another process. */
  answer(request: Msg, lane: string, arrivedAt: number): Answer | undefined | Promise<Answer | undefined>;
  /** The answer to a request that is past the limits. By default there is none. */
  refusal?(cause: string, request: Msg): Answer | undefined;
}

/** Answers the requests on `subject` until `signal` aborts. `refused` is told if NATS denies the subscription. */
export function answerRequests(
  link: Link,
  subject: string,
  signal: AbortSignal,
  answerer: Answerer,
  refused?: (refusal: Error) => void,
): void {
  listen(link, subject, signal, endpointOf(link, answerer).hear, refused);
}

/** Also answers the requests that are on their way when `signal` aborts, and resolves once all are answered. */
export async function answerAndDrain(
  link: Link,
  subject: string,
  signal: AbortSignal,
  answerer: Answerer,
): Promise<void> {
  if (signal.aborted) return;
  const endpoint = endpointOf(link, answerer);
  const subscription = link.connection.subscribe(subject, {
    callback: (error, request) => void (error || endpoint.hear(request)),
  });
  // The drain starts in the abort listener, since the server must get the unsubscribe before the lease is released.
  await new Promise((drained) => signal.addEventListener("abort", () => subscription.drain().then(drained, drained)));
  await endpoint.idle();
}

function endpointOf(link: Link, { limits, lease, laneOf, answer, refusal }: Answerer): Endpoint {
  async function replyTo({ message, lane, arrivedAt }: Request): Promise<Reply | undefined> {
    try {
      return replyOf(await answer(message, lane, arrivedAt));
    } catch (error) {
      link.log.debug({ cause: natsProblem(error) }, "could not answer a request");
      return undefined;
    }
  }
  return new Endpoint(link, {
    limits,
    lease,
    laneOf,
    handle: (request) => void replyTo(request).then(request.end),
    refusal: (cause, message) => replyOf(refusal?.(cause, message)),
  });
}

function replyOf(answer: Answer | undefined): Reply | undefined {
  return answer && { data: Buffer.from(JSON.stringify(answer.body)), headers: answer.headers };
}
