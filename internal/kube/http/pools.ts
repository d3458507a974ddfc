import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import tls from "node:tls";
import { childController } from "../../async/index.ts";
import { proxyTrust, type Tls } from "../auth/trust.ts";
import { proxyFor, tunnel } from "./proxies.ts";

/** `timeout` ends idle connections before the usual load balancers do, so a request rarely takes a dead connection. */
const POOL = { keepAlive: true, keepAliveMsecs: 15_000, timeout: 20_000, maxFreeSockets: 16, noDelay: true };

/** Keeps one pool of connections for each server. A connection is reused only with the certificates that it was made with. */
export class Pools {
  readonly #proxyUrl: string | undefined;
  readonly #agents = new Map<string, http.Agent>();
  readonly #closed = childController();

  constructor(proxyUrl: string | undefined) {
    this.#proxyUrl = proxyUrl;
  }

  agentFor(origin: string): http.Agent {
    let agent = this.#agents.get(origin);
    if (!agent) {
      agent = this.#newAgent(new URL(origin));
      this.#agents.set(origin, agent);
    }
    return agent;
  }

  dropIdle(origin: string): void {
    for (const socket of Object.values(this.#agents.get(origin)?.freeSockets ?? {}).flat()) socket?.destroy();
  }

  close(): void {
    this.#closed.abort();
    for (const agent of this.#agents.values()) agent.destroy();
  }

  #newAgent(server: URL): http.Agent {
    const secure = server.protocol === "https:";
    const agent = secure ? new https.Agent(POOL) : new http.Agent(POOL);
    const proxy = proxyFor(server, this.#proxyUrl);
    if (!proxy) return agent;
    let trust: tls.ConnectionOptions = {};
    const createConnection = (options: Partial<Tls>, done: (error: unknown, socket?: Duplex) => void): void => {
      if (proxy.protocol === "https:" && !trust.secureContext) trust = proxyTrust(options);
      tunnel(proxy, server, trust, this.#closed.signal)
        .then((socket) => (secure ? tls.connect({ ...options, socket }) : socket))
        .then((socket) => done(null, socket), done);
    };
    return Object.assign(agent, { createConnection });
  }
}
