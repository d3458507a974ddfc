import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import net, { type Socket } from "node:net";
import tls from "node:tls";
import { messageOf, UsageError } from "../../../api/errors.ts";

const DEFAULT_PORTS: Readonly<Record<string, number>> = {
  "http:": 80,
  "https:": 443,
  "socks5:": 1080,
  "socks5h:": 1080,
};
const TUNNEL_TIMEOUT_MS = 10_000;

/** Returns the proxy that kubectl would use for a server: the kubeconfig's, or else the environment's. */
export function proxyFor(server: URL, configured: string | undefined, env = process.env): URL | undefined {
  if (configured) return parseProxy(configured, "proxy-url");
  const variable = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const proxy = env[variable] || env[variable.toLowerCase()];
  const exceptions = `localhost,127.0.0.0/8,::1,${env.NO_PROXY || env.no_proxy || ""}`.toLowerCase().split(/[\s,]+/);
  return proxy && !exceptions.some((entry) => covers(entry, server)) ? parseProxy(proxy, variable) : undefined;
}

/** Opens a connection to `server` through `proxy`. `signal` can end the attempt, but not the open connection. */
export async function tunnel(
  proxy: URL,
  server: URL,
  trust: tls.ConnectionOptions,
  signal: AbortSignal,
): Promise<Socket> {
  const [host, port] = [hostOf(proxy), portOf(proxy)];
  const socket =
    proxy.protocol === "https:"
      ? tls.connect({ ...trust, host, port, servername: net.isIP(host) ? undefined : host })
      : net.connect({ host, port });
  socket.setNoDelay().on("error", () => {});
  const giveUp = () => socket.destroy(new Error("it did not answer"));
  const timer = setTimeout(giveUp, TUNNEL_TIMEOUT_MS);
  signal.addEventListener("abort", giveUp);
  try {
    await once(socket, socket instanceof tls.TLSSocket ? "secureConnect" : "connect");
    await (proxy.protocol.startsWith("socks") ? askSocks : askHttp)(socket, proxy, server);
    return socket;
  } catch (error) {
    socket.destroy();
    throw new Error(`the proxy ${proxy.host} failed (${messageOf(error)}); check proxy-url or HTTPS_PROXY`);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", giveUp);
  }
}

async function askHttp(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const host = `${server.hostname}:${portOf(server)}`;
  const login = Buffer.from(loginOf(proxy).join(":")).toString("base64");
  const headers = {
    host,
    connection: "keep-alive",
    ...(proxy.username && { "proxy-authorization": `Basic ${login}` }),
  };
  const request = http.request({ method: "CONNECT", path: host, headers, createConnection: () => socket });
  const [{ statusCode }] = (await once(request.end(), "connect")) as [IncomingMessage];
  if (statusCode !== 200) throw new Error(`it answered ${statusCode}`);
}

async function askSocks(socket: Socket, proxy: URL, server: URL): Promise<void> {
  const { SocksClient } = await import("socks");
  if (socket.destroyed) throw new Error("it closed the connection");
  const [userId, password] = loginOf(proxy);
  await SocksClient.createConnection({
    command: "connect",
    proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), userId, password },
    destination: { host: hostOf(server), port: portOf(server) },
    existing_socket: socket,
  });
}

/** The URL may hold a password, so the error does not quote it. */
function parseProxy(text: string, setting: string): URL {
  const url = URL.parse(text.includes("://") ? text : `http://${text}`);
  if (url?.hostname && url.protocol in DEFAULT_PORTS) return url;
  throw new UsageError(`${setting} is not a usable URL. Give one that starts with http://, https:// or socks5://.`);
}

/** An entry of NO_PROXY is `*`, a CIDR block, or a host or domain with an optional port. */
function covers(entry: string, server: URL): boolean {
  const host = hostOf(server);
  if (entry === "*" || entry === host) return true;
  const [, network = "", bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  if (bits) return inBlock(host, network, Number(bits));
  const [, name = "", port] = /^\*?(.*?)(?::(\d+))?$/.exec(entry) ?? [];
  if (name === "" || (port && Number(port) !== portOf(server))) return false;
  return server.hostname === name || (!net.isIP(host) && host.endsWith(name.startsWith(".") ? name : `.${name}`));
}

function inBlock(host: string, network: string, bits: number): boolean {
  const version = net.isIP(host);
  if (version === 0 || net.isIP(network) !== version || bits > (version === 4 ? 32 : 128)) return false;
  const family = version === 4 ? "ipv4" : "ipv6";
  const block = new net.BlockList();
  block.addSubnet(network, bits, family);
  return block.check(host, family);
}

function loginOf({ username, password }: URL): string[] {
  return [username, password].map(decodeURIComponent);
}

function hostOf({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}

function portOf({ port, protocol }: URL): number {
  return Number(port || DEFAULT_PORTS[protocol]);
}
