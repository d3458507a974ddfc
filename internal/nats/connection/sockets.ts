// Opens a stream of bytes to one NATS server: TCP, then TLS and WebSocket where they apply.
import { once } from "node:events";
import { connect, isIP, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls, type SecureContext } from "node:tls";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { ConnectionError, codeOf } from "../../../api/errors.ts";
import { dialError, natsAt, RefusedError, serverError } from "./errors.ts";
import type { NatsServer } from "./server-urls.ts";

const MAX_GREETING_BYTES = 1024 * 1024;
/** The errors that OpenSSL gives when a server answers in plain text. */
const NOT_TLS = /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/;

const tlsOffer = z.object({ tls_required: z.boolean().optional(), tls_available: z.boolean().optional() });

export interface Route {
  readonly server: NatsServer;
  /** One of the addresses of the server's host. */
  readonly ip: string;
  readonly tls: { readonly required: boolean; readonly first: boolean; readonly context: SecureContext | undefined };
  /** When this aborts, every socket that was opened is destroyed. */
  readonly signal: AbortSignal;
}

export interface Greeted {
  readonly stream: Duplex;
  /** What was read from the stream already. It starts with the server's INFO. */
  readonly greeting: Buffer;
}

/** Resolves once the server has greeted and, if the server or the route asks for TLS, the handshake is done. */
export async function openSocket(route: Route): Promise<Greeted> {
  const socket = await openTcp(route);
  if (route.server.webSocketPath !== undefined) return overWebSocket(socket, route);
  return route.tls.first ? withTlsFirst(socket, route) : withGreetingFirst(socket, route);
}

async function withGreetingFirst(socket: Socket, route: Route): Promise<Greeted> {
  const { server, tls } = route;
  const silence =
    "check that it runs; if it has handshake_first, give --tls-first (tlsFirst); if this is its WebSocket port, use a ws:// or wss:// URL";
  const { greeting, offersTls } = await readGreeting(socket, route, silence);
  if (!offersTls) {
    if (tls.required) throw natsAt(server, "does not offer TLS: turn it on there, or do not require it", RefusedError);
    return { stream: socket, greeting };
  }
  const stream = await startTls(socket, route, () =>
    natsAt(server, "broke off the TLS handshake, as it does at its max_connections or connection_rate_limit"),
  );
  // Only the INFO is kept, since nothing else that came before the handshake can be trusted.
  return { stream, greeting: greeting.subarray(0, greeting.indexOf("\n") + 1) };
}

async function withTlsFirst(socket: Socket, route: Route): Promise<Greeted> {
  const stream = await startTls(socket, route, async () => {
    // A server that is full answers in plain text too. A second connection, which sends nothing, reads the reason.
    await readGreeting(await openTcp(route), route, "it may have been at its max_connections");
    const problem = "greets before TLS: leave out --tls-first (tlsFirst), or set handshake_first on the server";
    return natsAt(route.server, problem, RefusedError);
  });
  return { stream, ...(await readGreeting(stream, route, "if this is its WebSocket port, use a wss:// URL")) };
}

async function overWebSocket(socket: Socket, route: Route): Promise<Greeted> {
  const { server, tls } = route;
  const { WebSocket, createWebSocketStream } = await import("ws");
  const notTls = (): Error => natsAt(server, "answered without TLS: check the port, or use ws://", RefusedError);
  const carrier = tls.required ? await startTls(socket, route, notTls) : socket;
  const webSocket = new WebSocket(`${tls.required ? "wss" : "ws"}://${server.address}${server.webSocketPath}`, {
    createConnection: () => carrier,
    perMessageDeflate: false,
    // A frame holds any number of NATS messages, so it has no limit of its own.
    maxPayload: 0,
  });
  const stream = owned(createWebSocketStream(webSocket), route);
  let status: number | undefined;
  webSocket.on("unexpected-response", (_, response) => {
    status = response.statusCode;
    webSocket.terminate();
  });
  try {
    return { stream, ...(await readGreeting(stream, route, "check that this is its WebSocket port")) };
  } catch (error) {
    if (status !== undefined) {
      const suspects = status === 400 && !tls.required ? "whether it needs wss://" : "the URL's port and path";
      throw natsAt(server, `answered the WebSocket request with HTTP ${status}: check ${suspects}`);
    }
    if (!codeOf(error).startsWith("HPE_")) throw error;
    throw natsAt(server, "does not speak WebSocket on this port: give its WebSocket port, or use nats://");
  }
}

async function openTcp(route: Route): Promise<Socket> {
  const socket = owned(connect({ host: route.ip, port: route.server.port, noDelay: true }), route);
  await once(socket, "connect", { signal: route.signal });
  return socket;
}

async function startTls(socket: Socket, route: Route, ifPlainText: () => Error | Promise<Error>): Promise<Socket> {
  const { server, tls, signal } = route;
  const name = isIP(server.tlsName) ? { host: server.tlsName } : { servername: server.tlsName };
  const secured = owned(connectTls({ socket, ...name, secureContext: tls.context, rejectUnauthorized: true }), route);
  try {
    await once(secured, "secureConnect", { signal });
    return secured;
  } catch (error) {
    if (signal.aborted) throw error;
    throw NOT_TLS.test(codeOf(error)) ? await ifPlainText() : dialError(server, error, true);
  }
}

/** `ifSilent` is the advice for a server that says nothing. */
async function readGreeting(
  stream: Duplex,
  { server, signal }: Route,
  ifSilent: string,
): Promise<{ greeting: Buffer; offersTls: boolean }> {
  let greeting = Buffer.alloc(0);
  try {
    for await (const chunk of stream.iterator({ destroyOnReturn: false })) {
      greeting = Buffer.concat([greeting, chunk]);
      if (greeting.includes("\n") || greeting.length > MAX_GREETING_BYTES) break;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  if (greeting.length === 0) {
    throw new ConnectionError(`cannot reach NATS at ${server.address} (connected, but no greeting came): ${ifSilent}`);
  }
  const text = greeting.toString();
  const [, refusal] = /^-ERR (.*)/m.exec(text) ?? [];
  if (refusal !== undefined) throw serverError(server, refusal);
  const offer = readJson(tlsOffer, /^INFO\s+(.*)\r\n/i.exec(text)?.[1]);
  if (!offer) throw new ConnectionError(`the server at ${server.address} does not greet as NATS does: check the port`);
  return { greeting, offersTls: Boolean(offer.tls_required || offer.tls_available) };
}

/** Destroys the stream when the route's signal aborts. Its errors reach whoever reads it, and never crash the process. */
function owned<Stream extends Duplex>(stream: Stream, { signal }: Route): Stream {
  stream.on("error", () => {});
  if (signal.aborted) stream.destroy();
  else signal.addEventListener("abort", () => stream.destroy());
  return stream;
}
