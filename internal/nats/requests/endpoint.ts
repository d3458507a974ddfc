import type { Msg, MsgHdrs } from "@nats-io/transport-node";
import { RateLimit } from "../../async/index.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { detach, sizeOf } from "../connection/nats-internals.ts";
import { type Pausable, RequestQueue } from "./request-queue.ts";
import type { Requester, RequestLimits, Shares } from "./shares.ts";

/** A longer reply subject could take our own line past the server's limit, which drops the connection. */
const MAX_REPLY_LENGTH = 2_048;
/** A reply of this size counts against its workspace until NATS has it, so that replies cannot pile up on a slow link. */
const LARGE_REPLY_BYTES = 4_096;
/** A refusal costs time too. A lane that is refused more often than this gets no reply. */
export const REFUSALS = { burst: 2_000, perSecond: 1_000 };

export interface Reply {
  readonly data: Uint8Array;
  readonly headers?: MsgHdrs | undefined;
}

/** A request that has been admitted. It counts against its workspace until `end` is called. */
export interface Request {
  readonly message: Msg;
  readonly lane: string;
  /** By `performance.now()`. It may have waited since, for its turn or for a paused lease. */
  readonly arrivedAt: number;
  /** Sends the reply, if there is one. Call it once. */
  end(reply?: Reply): void;
}

/** What is served on one subject. */
export interface Service {
  readonly limits: RequestLimits;
  /** While it is paused, requests and replies wait. They are dropped if it ends so, since another process may lead. */
  readonly lease?: Pausable | undefined;
  /** Whose request this is. Undefined leaves it to another process. It is asked about every message, so it must be cheap. */
  laneOf(message: Msg): string | undefined;
  /** Called in the lane's turn. It must not throw, and must end the request sooner or later. */
  handle(request: Request): void;
  /** The reply to a request that is past the limits. */
  refusal(cause: string, message: Msg): Reply | undefined;
}

/** Admits the requests of one subject to the process's queue, or refuses them. */
export class Endpoint {
  readonly #link: Pick<Link, "connection" | "log">;
  readonly #service: Service;
  readonly #queue: RequestQueue;
  readonly #shares: Shares;
  readonly #refusals = new RateLimit(REFUSALS);
  #unended = 0;
  #onIdle: (() => void) | undefined;

  constructor(link: Pick<Link, "connection" | "log">, service: Service) {
    this.#link = link;
    this.#service = service;
    this.#queue = RequestQueue.of(link);
    this.#shares = this.#queue.sharesOf(service.limits);
  }

  readonly hear = (message: Msg): void => {
    const { reply } = message;
    if (!isReplySubject(reply)) return;
    // NATS draws the reply subject of a request from another account out of 62^6, and does not check that it is free.
    // If it is not, it now leads to the new requester, who may be another tenant, so the earlier request gets no answer.
    // Another source's endpoint on the same subject may only have heard this very request first.
    const { byReply } = this.#queue;
    for (const earlier of byReply.get(reply))
      if (earlier.endpoint === this || earlier.subject !== message.subject) byReply.delete(reply, earlier);
    const lane = this.#service.laneOf(message);
    if (lane === undefined) return;
    const requester = { lane, name: `${lane} ${message.subject.split(".", 3)[2]}` };
    const cause = this.#shares.refusalOf(requester);
    if (cause === undefined) this.#admit(message, reply, requester);
    else if (!this.#service.lease?.isPaused() && this.#refusals.admits(lane))
      this.#send(reply, this.#service.refusal(cause, message));
  };

  /** Resolves once every admitted request has ended. It is for one caller. */
  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      if (this.#unended === 0) resolve();
    });
  }

  #admit(message: Msg, subject: string, requester: Requester): void {
    const { lane } = requester;
    const bytes = sizeOf(message);
    const arrivedAt = performance.now();
    detach(message);
    this.#shares.add(requester, { requests: 1, bytes });
    this.#unended++;
    const { byReply } = this.#queue;
    const foreign = isFromOtherAccount(subject) ? { endpoint: this, subject: message.subject } : undefined;
    if (foreign) byReply.add(subject, foreign);
    const finish = (reply?: Reply): void => {
      this.#shares.add(requester, { requests: -1, bytes: -bytes });
      if (!foreign || byReply.get(subject).has(foreign)) {
        if (foreign) byReply.delete(subject, foreign);
        this.#send(subject, reply);
        if (reply && reply.data.length >= LARGE_REPLY_BYTES)
          void this.#countUntilConfirmed(requester, reply.data.length);
      }
      if (--this.#unended === 0) this.#onIdle?.();
    };
    const { lease } = this.#service;
    const end = (reply?: Reply): void => {
      if (reply && lease?.isPaused()) void lease.resumed().then(() => finish(lease.isPaused() ? undefined : reply));
      else finish(reply);
    };
    const run = (): void => {
      if (!lease?.isPaused()) this.#service.handle({ message, lane, arrivedAt, end });
      else void lease.resumed().then(() => (lease.isPaused() ? finish() : this.#queue.push({ lane, run })));
    };
    this.#queue.push({ lane, run });
  }

  #send(subject: string, reply: Reply | undefined): void {
    try {
      if (reply) this.#link.connection.publish(subject, reply.data, { headers: reply.headers });
    } catch (error) {
      this.#link.log.debug({ cause: natsProblem(error) }, "could not answer a request");
    }
  }

  async #countUntilConfirmed(requester: Requester, bytes: number): Promise<void> {
    this.#shares.add(requester, { requests: 0, bytes });
    await this.#queue.confirm();
    this.#shares.add(requester, { requests: 0, bytes: -bytes });
  }
}

/** The requester chooses the reply subject and the bus may publish anywhere, so only inboxes are answered. */
function isReplySubject(reply: string | undefined): reply is string {
  return reply !== undefined && /^(?:_INBOX|_R_)\./.test(reply) && reply.length <= MAX_REPLY_LENGTH;
}

/** NATS puts a subject under `_R_` in place of the inbox of a requester in another account. */
function isFromOtherAccount(reply: string): boolean {
  return reply.startsWith("_R_.");
}
