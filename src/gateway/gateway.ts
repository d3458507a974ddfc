import type { Server as TlsServer } from "node:tls";
import type { FastifyInstance } from "fastify";
import { ClosedError, messageOf } from "../../api/errors.ts";
import { GATEWAY_LIMITS } from "../../api/gateway.ts";
import { childController, deferred, retry, settledWithin } from "../../internal/async/index.ts";
import { RefusedError } from "../../internal/nats/connection/errors.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { checkNatsOptions, openConnection } from "../../internal/nats/connection/open.ts";
import { FailureLog, type Metric, Telemetry } from "../../internal/runtime/telemetry.ts";
import { listen } from "../server/listen.ts";
import { PrometheusMeter } from "../server/metrics.ts";
import { addressText, DEFAULT_GATEWAY, isLoopback } from "../settings/addresses.ts";
import type { Auth } from "./auth/access.ts";
import { Admission } from "./auth/admission.ts";
import { ANYBODY } from "./auth/anybody.ts";
import { tokensAuth } from "./auth/tokens.ts";
import { serveConsole } from "./console.ts";
import { type Certificate, followCertificate, readCertificate } from "./http/certificate.ts";
import { createServer } from "./http/server.ts";
import { serveKubernetesApi } from "./kubernetes/api.ts";
import { Leaders } from "./leaders.ts";
import { Mirrors } from "./mirror/mirrors.ts";
import { checkGatewayOptions, type GatewayOptions, gatewayWarnings } from "./options.ts";
import type { Parts } from "./parts.ts";
import { serveCaller } from "./v1/caller.ts";
import { serveNames } from "./v1/names.ts";
import { serveOpenApi } from "./v1/openapi.ts";
import { serveRecords } from "./v1/records.ts";
import { serveRelayed } from "./v1/relay.ts";
import { serveReports } from "./v1/reports.ts";

const CONNECTED: Metric = {
  name: "contractbus_gateway_nats_connected",
  help: "1 while the gateway's connection to NATS is up.",
};
/** How long a closing gateway waits for its last responses to be sent. */
const DRAIN_MS = 2_000;

const ROUTES = [
  serveNames,
  serveRecords,
  serveRelayed,
  serveReports,
  serveCaller,
  serveOpenApi,
  serveKubernetesApi,
  serveConsole,
];

export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const gateway = new Gateway(options);
  await gateway.start();
  return gateway;
}

/** Serves the bus over HTTP. It is a client of the watch, and holds nothing that it could not read again. */
export class Gateway {
  /** Both are set once it has started. */
  url = "";
  port = 0;
  readonly #options: GatewayOptions;
  readonly #meter = new PrometheusMeter();
  readonly #telemetry: Telemetry;
  readonly #joinFailures: FailureLog;
  readonly #stopping = childController();
  readonly #closed = deferred<void>();
  #auth: Auth | undefined;
  #link: Link | undefined;
  #app: FastifyInstance | undefined;
  #starting: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;

  /** Throws a UsageError if the options do not fit together. */
  constructor(options: GatewayOptions) {
    checkGatewayOptions(options);
    checkNatsOptions(options.nats);
    this.#options = options;
    this.#telemetry = new Telemetry(options.logger, this.#meter);
    this.#joinFailures = new FailureLog(this.#telemetry.log, "connecting the gateway to NATS");
    this.#telemetry.gauge(CONNECTED, () => Number(this.#link?.connected ?? false));
  }

  /** Resolves after `close`, and rejects if the gateway stopped by itself. */
  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  /** Resolves once it listens. It waits for NATS, and rejects, closed, on what waiting cannot mend. */
  async start(): Promise<void> {
    this.#starting ??= this.#start();
    await this.#starting.catch(async (error: unknown) => {
      await this.#stop(error);
      throw error;
    });
  }

  /** A gateway is ready whatever the sources' state, so that its callers are told that state. */
  readiness(): { ready: boolean; nats: "connected" | "disconnected"; natsDetail?: string | undefined } {
    const isConnected = this.#link?.connected ?? false;
    const ready = isConnected && this.port > 0 && !this.#stopping.signal.aborted;
    const natsDetail = this.#link ? this.#link.connectionProblem() : this.#joinFailures.cause;
    return { ready, nats: isConnected ? "connected" : "disconnected", natsDetail };
  }

  metrics(): Promise<string> {
    return this.#meter.text();
  }

  close(): Promise<void> {
    return this.#stop();
  }

  async #start(): Promise<void> {
    const { listen: address = DEFAULT_GATEWAY, auth: kind = "none", corsOrigins = [] } = this.#options;
    const { httpsCert: cert, httpsKey: key, maxStreams = GATEWAY_LIMITS.streams } = this.#options;
    const [telemetry, { signal }] = [this.#telemetry, this.#stopping];
    const paths: Certificate | undefined = cert && key ? { cert, key } : undefined;
    const certificate = paths && readCertificate(paths);
    this.#auth = await this.#openAuth();
    for (const warning of gatewayWarnings(this.#options)) telemetry.log.warn({}, warning);
    const link = await this.#connect();
    this.#link = link;
    void link.connection.closed().then((error) => error && this.#stop(error));

    const openTo = kind !== "none" ? undefined : isLoopback(address.host) ? "loopback" : "network";
    const app = await createServer({ certificate, corsOrigins, openTo }, telemetry);
    this.#app = app;
    const leaders = new Leaders(link);
    const parts: Parts = {
      leaders,
      admission: new Admission(this.#auth, maxStreams, telemetry, signal),
      mirrors: new Mirrors(leaders.transport, telemetry, signal),
    };
    for (const serve of ROUTES) serve(app, parts);
    // These need no token, so they give no cause. The address of --http does.
    app.get("/healthz", async () => "ok\n");
    app.get("/readyz", (_, reply) =>
      this.readiness().ready ? reply.send("ok\n") : reply.code(503).send("not ready\n"),
    );
    await app.ready();
    if (paths) followCertificate(app.server as unknown as TlsServer, paths, telemetry.log, signal);

    const bound = await listen(app.server, address, this.#options.listenFlag ?? "--listen");
    this.port = bound.port;
    this.url = `${paths ? "https" : "http"}://${addressText(bound)}`;
    telemetry.log.info({ url: this.url, auth: kind }, "the gateway is listening");
  }

  async #openAuth(): Promise<Auth> {
    const { auth, tokens, tokenAudience, sources = {} } = this.#options;
    if (tokens !== undefined) return tokensAuth(tokens, this.#telemetry, this.#stopping.signal);
    if (auth !== "kubernetes") return ANYBODY;
    const { kubernetesAuth } = await import("./auth/kubernetes/auth.ts");
    return kubernetesAuth(sources, tokenAudience, this.#telemetry);
  }

  async #connect(): Promise<Link> {
    const { signal } = this.#stopping;
    const onFailure = (error: unknown): void => {
      if (error instanceof RefusedError) throw error;
      this.#joinFailures.report(messageOf(error));
    };
    const link = await retry(() => openConnection(this.#options.nats, this.#telemetry.log, signal), {
      signal,
      onFailure,
    });
    this.#joinFailures.clear();
    return link;
  }

  #stop(failure?: unknown): Promise<void> {
    this.#stopped ??= (async () => {
      this.#stopping.abort(new ClosedError("the gateway was closed"));
      await this.#starting?.catch(() => {});
      const server = this.#app?.server;
      if (server?.listening) await drain(server);
      this.#auth?.close?.();
      await this.#link?.close();
      if (failure === undefined) this.#closed.resolve();
      else this.#closed.reject(failure);
    })();
    return this.#stopped;
  }
}

/** A connection whose response has ended stays open for another request, so the idle ones are closed again and again. */
async function drain(server: FastifyInstance["server"]): Promise<void> {
  const closed = new Promise((resolve) => server.close(resolve));
  const timer = setInterval(() => server.closeIdleConnections(), DRAIN_MS / 100);
  await settledWithin(DRAIN_MS, closed);
  clearInterval(timer);
  server.closeAllConnections();
}
