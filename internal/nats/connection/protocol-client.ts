// The only file that reaches into nats.js. Its own `connect` keeps the transport in a variable of the whole process,
// cannot be cancelled, and hides why a reconnect fails. So here nats.js speaks the protocol over streams that we open.
// package.json pins its version, and test/client/nats-internals.test.ts fails when what this file relies on changes.
import { finished } from "node:stream";
import {
  type Deferred,
  deferred,
  type Msg,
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
import { jitter } from "../../async/backoff.ts";
import type { Login } from "./credentials.ts";
import { natsAt, serverError } from "./errors.ts";
import { advertisedServers, type NatsServer } from "./server-urls.ts";
import type { Greeted } from "./sockets.ts";

/** Two pings unanswered end a connection, so a silent one is replaced within 15 s. */
const PING_INTERVAL_MS = 5_000;
const RESUBSCRIBE_MS = 1_000;
/** nats.js passes this beside an error. */
const NO_MESSAGE = {} as Msg;
const PING = Buffer.from("PING\r\n");

const clusterNews = z.object({ connect_urls: z.array(z.string()).nullish(), ldm: z.boolean().optional() });

/** One stream's time with the client. */
interface Session {
  readonly server: NatsServer;
  readonly login: Login;
  /** The server's last `-ERR`, until a PONG shows that it was not the server's last word. */
  lastError?: Error | undefined;
  isLameDuck?: boolean;
  end(cause: Error): void;
}

/** A nats.js connection that outlives its streams, and never dials by itself. */
export class ProtocolClient extends ProtocolHandler {
  readonly connection: NatsConnection;
  /** The servers that the cluster last advertised. */
  advertised: readonly NatsServer[] = [];
  readonly #onClose: () => void;
  /** The subscription that each PING follows. The server does not say which one it refuses, but it answers in order. */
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

    // nats.js answers the greeting with CONNECT and a PING. The account's own max_payload follows the first PONG, so
    // a second is awaited. All go out in one write, since a second write to a server that has refused would lose its -ERR.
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

  /** Drops what was sent since the last attempt, so that an outage does not pile it up. */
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
    const { connect_urls: addresses, ldm } = clusterNews.parse(this.info);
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

  /** Takes the subscription that the server is answering just now, if it is answering one. */
  #takeSubscribing(): SubscriptionImpl | undefined {
    const subscription = this.#subscribing.get(this.pongs[0]);
    this.#subscribing.delete(this.pongs[0]);
    return subscription;
  }

  /** Tells the subscription's owner, and asks again for as long as the owner keeps it. */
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

  /** The heartbeat calls this. */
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

/** A PONG to wait for. nats.js rejects those that are outstanding when a stream ends. */
function pong(): Deferred<void> {
  const answer = deferred<void>();
  answer.catch(() => {});
  return answer;
}

/** As much of a transport as nats.js uses when it does not dial. */
function transportOver(send: Transport["send"]): Transport {
  const transport: Partial<Transport> = {
    lang: "nats.js",
    version: VERSION,
    send,
    isEncrypted: () => false,
    close: async () => {},
  };
  return transport as Transport;
}
