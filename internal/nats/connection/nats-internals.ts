// The only file that relies on what nats.js does not make public. package.json pins the version of nats.js, and
// test/client/nats-internals.test.ts fails when anything that this file relies on changes.
import { finished } from "node:stream";
import {
  type Deferred,
  deferred,
  Empty,
  type Msg,
  type MsgImpl,
  type NatsConnection,
  NatsConnectionImpl,
  PermissionViolationError,
  ProtocolHandler,
  type SubscriptionImpl,
  type Transport,
} from "@nats-io/transport-node";
import { VERSION } from "@nats-io/transport-node/lib/node_transport.js";
import { z } from "zod";
import { ClosedError } from "../../../api/errors.ts";
import { jitter } from "../../async/index.ts";
import type { Login } from "./credentials.ts";
import { natsAt, serverError } from "./errors.ts";
import { advertisedServers, type NatsServer } from "./server-urls.ts";
import type { Greeted } from "./sockets.ts";

/** Two unanswered pings end a connection, so a silent connection is replaced within 15 s. */
const PING_INTERVAL_MS = 5_000;
const RESUBSCRIBE_MS = 1_000;
/** The most that is gathered for one write to the socket. Fewer writes save time, but glibc maps each block of 128 KiB anew. */
const SEND_BYTES = 120 * 1024;
/** nats.js passes this to a callback together with an error. */
const NO_MESSAGE = {} as Msg;
const PING = Buffer.from("PING\r\n");

const clusterInfo = z.object({ connect_urls: z.array(z.string()).nullish(), ldm: z.boolean().optional() });

/** The size of a message as the server counts it against a pull's `max_bytes`. */
export function sizeOf(message: Msg): number {
  return (message as Msg & { size(): number }).size();
}

export function headerBytesOf(message: Msg): number {
  return Math.max(0, (message as MsgImpl)._msg.hdr);
}

/** The bytes that a message came as. Read them only in its subscription's callback. The payload begins with the headers. */
export function rawPartsOf(message: Msg): Record<"subject" | "reply" | "payload", Uint8Array> {
  const { _msg: line, _rdata: payload } = message as MsgImpl;
  return { subject: line.subject, reply: line.reply ?? Empty, payload };
}

/** Gives a message its own copy of its bytes. Otherwise a message that is kept keeps all that was read along with it. */
export function detach(message: Msg): void {
  const own = message as MsgImpl;
  // These getters keep the text that they decode.
  void [own.subject, own.reply];
  own._msg = { ...own._msg, subject: Empty, reply: Empty };
  own._rdata = new Uint8Array(own._rdata);
}

/** Like `detach`, for a message that is kept only to be answered. */
export function discardBody(message: Msg): void {
  (message as MsgImpl)._rdata = Empty;
  detach(message);
}

/** The JetStream domain of the connected server. */
export function serverDomain({ info }: NatsConnection): string | undefined {
  return (info as { domain?: string } | undefined)?.domain;
}

/** nats.js throws this error, whose class it does not export, when nothing listens for a JetStream request or write. */
export function isNotEnabledError(error: unknown): boolean {
  return error instanceof Error && (error.name === "JetStreamNotEnabled" || isNotEnabledError(error.cause));
}

/** Sends bytes of the NATS protocol at once, unchecked. They must not be altered afterwards. */
export function sendRaw(connection: NatsConnection, bytes: Uint8Array): void {
  const protocol: Pick<ProtocolHandler, "sendCommand"> & { flushPending(): void } = Object(connection).protocol;
  // With nothing else in its buffer, nats.js makes no copy.
  protocol.flushPending();
  protocol.sendCommand(bytes);
  protocol.flushPending();
}

/** The use of one socket, from the server's greeting until the socket ends. */
interface Session {
  readonly server: NatsServer;
  readonly login: Login;
  /** The server's last `-ERR`, which explains a hang-up that follows. A PONG clears it. */
  lastError?: Error | undefined;
  isLameDuck?: boolean;
  end(cause: Error): void;
}

/**
 * A nats.js connection that speaks over sockets that we open, and outlives them. The `connect` of nats.js is not used:
 * it keeps the transport in a process-wide variable, cannot be cancelled, and hides why a reconnect fails.
 */
export class ProtocolClient extends ProtocolHandler {
  readonly connection: NatsConnection;
  /** The servers that the cluster last advertised. */
  advertised: readonly NatsServer[] = [];
  readonly #onClose: () => void;
  /** The subscription that each PING follows. The server does not name a subscription that it refuses, but it answers in order. */
  readonly #subscribing = new Map<Deferred<void> | undefined, SubscriptionImpl>();
  readonly #refused = new Map<SubscriptionImpl, Error>();
  #resubscribing: NodeJS.Timeout | undefined;
  #session: Session | undefined;

  constructor(inboxPrefix: string | undefined, onClose: () => void) {
    const connection: NatsConnectionImpl = Reflect.construct(NatsConnectionImpl, [
      {
        name: "contractbus",
        inboxPrefix,
        pingInterval: PING_INTERVAL_MS,
        pendingLimit: SEND_BYTES,
        noAsyncTraces: true,
        ignoreClusterUpdates: true,
        resolve: false,
      },
    ]);
    super(connection.options, connection);
    connection.protocol = this;
    this.connection = connection;
    this.#onClose = onClose;
  }

  /** Set while the server refuses a subscription. */
  get refusal(): Error | undefined {
    return this.#refused.values().next().value;
  }

  /** Logs in over the stream, and restores the subscriptions. `lost` then resolves with why the stream ended. */
  async attach({ stream, greeting }: Greeted, server: NatsServer, login: Login): Promise<{ lost: Promise<Error> }> {
    const ended = deferred<Error>();
    const session: Session = {
      server,
      login,
      end: (cause) => {
        if (this.#session !== session) return;
        this.#detach();
        stream.destroy();
        ended.resolve(cause);
      },
    };
    const receive = (bytes: Buffer): void => {
      try {
        if (this.#session === session) this.parser.parse(bytes);
      } catch (cause) {
        session.end(natsAt(server, `sent something that could not be handled (${Object(cause).name})`));
      }
    };
    this.#session = session;
    this.options.authenticator = login.authenticator;
    this.servers.setServers([server.address]);
    this.server = this.servers.getCurrentServer();
    this.transport = transportOver((bytes) => stream.write(bytes));
    finished(stream, { writable: false }, (error) => session.end(session.lastError ?? this.#hangUp(session, error)));

    // nats.js answers the greeting with CONNECT and a PING. The account's own max_payload follows the first PONG, so we
    // await a second PONG. All of this is one write, since a second write to a server that has refused would lose its -ERR.
    const accepted = pong();
    this.pongs.unshift(pong(), accepted);
    stream.cork();
    receive(greeting);
    stream.write(PING);
    stream.uncork();
    stream.on("data", receive).resume();
    await accepted.catch(() => {});
    if (this.#session !== session) throw await ended;
    this.#resume();
    return { lost: ended };
  }

  /** Drops what was buffered since the last attempt to connect, so that the buffer does not grow during an outage. */
  dropUnsent(): void {
    this.resetOutbound();
  }

  /** The subscriptions go first, so that the replies to requests made meanwhile have somewhere to arrive. */
  #resume(): void {
    const [unsent, pongs] = [this.outbound.drain(), this.pongs.splice(0)];
    this.connected = true;
    for (const subscription of this.subscriptions.all()) this._sub(subscription);
    this.pongs.push(...pongs);
    if (unsent.length > 0) this.sendCommand(unsent);
    this.heartbeats.start();
    if (this.connectedOnce) this.dispatchStatus({ type: "reconnect", server: this.server.listen });
    this.connectedOnce = true;
  }

  #detach(): void {
    if (this.connected) this.dispatchStatus({ type: "disconnect", server: this.server.listen });
    this.connected = false;
    this.#session = undefined;
    this.#subscribing.clear();
    this.#refused.clear();
    clearTimeout(this.#resubscribing);
    this.#resubscribing = undefined;
    this.heartbeats.cancel();
    this.resetOutbound();
  }

  #hangUp({ server, isLameDuck }: Session, error: Error | null | undefined): Error {
    if (isLameDuck) return natsAt(server, "is shutting down (lame duck mode)");
    if (!this.connected) return error ?? natsAt(server, "hung up before it answered the login: see its log");
    return natsAt(server, "hung up without a reason: it stopped, the network broke, or it dropped a slow consumer");
  }

  override processInfo(bytes: Uint8Array): void {
    if (!this.#session) return;
    super.processInfo(bytes);
    const { connect_urls: addresses, ldm } = clusterInfo.parse(this.info);
    if (addresses?.length) this.advertised = advertisedServers(this.#session.server, addresses);
    if (ldm) this.#session.isLameDuck = true;
  }

  override processPong(): void {
    if (this.#session) this.#session.lastError = undefined;
    const accepted = this.#takeSubscribing();
    if (accepted) this.#refused.delete(accepted);
    super.processPong();
  }

  override processError(bytes: Uint8Array): void {
    const session = this.#session;
    if (!session) return;
    const said = Buffer.from(bytes).toString();
    const error = serverError(session.server, said, session.login.expires);
    if (ProtocolHandler.toError(said) instanceof PermissionViolationError) super.processError(bytes);
    else if (!this.connected) session.end(error);
    else {
      session.lastError = error;
      this.dispatchStatus({ type: "error", error });
      if (/maximum subscriptions/i.test(said)) this.#refuseSubscription(error);
    }
  }

  override _sub(subscription: SubscriptionImpl): void {
    if (!this.connected) return;
    super._sub(subscription);
    const answer = pong();
    this.#subscribing.set(answer, subscription);
    this.pongs.push(answer);
    this.sendCommand(PING);
  }

  /** Takes the subscription that the server is answering just now, if there is such a subscription. */
  #takeSubscribing(): SubscriptionImpl | undefined {
    const subscription = this.#subscribing.get(this.pongs[0]);
    this.#subscribing.delete(this.pongs[0]);
    return subscription;
  }

  /** Tells the subscription's owner, and subscribes again until the owner closes the subscription. */
  #refuseSubscription(error: Error): void {
    const subscription = this.#takeSubscribing();
    if (!subscription || subscription.isClosed()) return;
    this.#refused.set(subscription, error);
    this.#resubscribing ??= setTimeout(() => this.#resubscribe(), jitter(RESUBSCRIBE_MS));
    if (subscription !== this.subscriptions.getMux()) subscription.callback(error, NO_MESSAGE);
    else for (const request of this.muxSubscriptions.all()) request.resolver(error, NO_MESSAGE);
  }

  #resubscribe(): void {
    this.#resubscribing = undefined;
    for (const subscription of this.#refused.keys()) {
      if (subscription.isClosed()) this.#refused.delete(subscription);
      else this._subunsub(subscription);
    }
  }

  /** nats.js calls this when pings go unanswered. */
  override disconnect(): void {
    this.#session?.end(natsAt(this.#session.server, "stopped answering pings: check the network and the server"));
  }

  override async close(error?: Error): Promise<void> {
    this.connected = false;
    this.#onClose();
    this.#session?.end(new ClosedError("the connection to NATS was closed"));
    this.resetOutbound();
    await super.close(error);
  }
}

/** A PONG to wait for. nats.js rejects the PONGs that are outstanding when a stream ends. */
function pong(): Deferred<void> {
  const answer = deferred<void>();
  answer.catch(() => {});
  return answer;
}

/** Makes the part of a transport that nats.js uses when it does not dial. */
function transportOver(send: Transport["send"]): Transport {
  return { lang: "nats.js", version: VERSION, send, isEncrypted: () => false, close: async () => {} } as Transport;
}
