import { isIP, isIPv6 } from "node:net";
import { UsageError } from "../../../api/errors.ts";
import { NATS_OPTIONS, type NatsOptions } from "./options.ts";

const DEFAULT_PORTS: Readonly<Record<string, number>> = { "nats:": 4222, "tls:": 4222, "ws:": 80, "wss:": 443 };
/** A `/`, `?` or `#` in a login ends the host early, and would make a host of the login's first part. */
const UNESCAPED_LOGIN = /(?<!:\/?)[/?#].*@/;
const URL_FORM = "a NATS URL must look like nats://HOST:PORT, or start with tls://, ws:// or wss://";

/** One server that can be dialled. */
export interface NatsServer {
  /** `HOST:PORT`, which is the only part of a URL that an error or a log may repeat. */
  readonly address: string;
  /** A name or an IP address, without brackets. */
  readonly host: string;
  readonly port: number;
  /** The name that its certificate must have. */
  readonly tlsName: string;
  /** Whether its URL asks for TLS. */
  readonly secure: boolean;
  /** The path and query to request. Undefined unless this is a WebSocket server. */
  readonly webSocketPath: string | undefined;
  readonly login: { readonly name: string; readonly password: string } | undefined;
}

/** A URL with no login takes the first login in the list. Throws a UsageError that repeats no secret. */
export function parseServers(urls: NatsOptions["servers"] = NATS_OPTIONS.servers.byDefault): NatsServer[] {
  const texts = [urls].flat().flatMap((list) => list.split(",").flatMap((url) => url.trim() || []));
  if (texts.length === 0) throw new UsageError(URL_FORM);
  const servers = texts.map(parseServer);
  if (new Set(servers.map(({ webSocketPath }) => webSocketPath === undefined)).size > 1) {
    throw new UsageError("the NATS URLs mix WebSocket (ws://, wss://) and plain (nats://, tls://): give one kind");
  }
  const shared = servers.find(({ login }) => login)?.login;
  return servers.map((server) => ({ ...server, login: server.login ?? shared }));
}

/** The servers that `by` advertises. They take its scheme and login, and an IP address takes its TLS name too. */
export function advertisedServers(by: NatsServer, addresses: readonly string[]): NatsServer[] {
  return addresses.flatMap((text) => {
    const url = URL.parse(`nats://${text}`);
    if (!url?.port) return [];
    const place = placeOf(url);
    return { ...by, ...place, tlsName: isIP(place.host) ? by.tlsName : place.host };
  });
}

function parseServer(text: string): NatsServer {
  const url = URL.parse(text.includes("://") ? text : `nats://${isIPv6(text) ? `[${text}]` : text}`);
  if (!url?.hostname) throw new UsageError(`${URL_FORM}${hintFor(text)}`);
  if (!(url.protocol in DEFAULT_PORTS)) throw new UsageError(`${URL_FORM}, not ${url.protocol}//`);
  const isWebSocket = url.protocol.startsWith("ws");
  const hasExtras = url.hash !== "" || (!isWebSocket && (url.pathname.length > 1 || url.search !== ""));
  if (hasExtras || UNESCAPED_LOGIN.test(text)) {
    const hint = hintFor(text) || "; only a WebSocket URL has a path or a query, and none has a #";
    throw new UsageError(URL_FORM + hint);
  }
  const place = placeOf(url);
  return {
    ...place,
    tlsName: place.host,
    secure: url.protocol === "tls:" || url.protocol === "wss:",
    webSocketPath: isWebSocket ? url.pathname + url.search : undefined,
    login: loginOf(url),
  };
}

function hintFor(text: string): string {
  if (UNESCAPED_LOGIN.test(text)) return "; in a user or password, write / ? # as %2F %3F %23, and in a path @ as %40";
  if (/\s/.test(text)) return "; separate several with commas";
  return /^[^[]*::/.test(text) ? "; put an IPv6 address in brackets, as in nats://[::1]:4222" : "";
}

function placeOf({ protocol, hostname, port: written }: URL): Pick<NatsServer, "address" | "host" | "port"> {
  const port = Number(written || DEFAULT_PORTS[protocol]);
  return { address: `${hostname}:${port}`, host: hostname.replace(/^\[|\]$/g, ""), port };
}

function loginOf({ username, password }: URL): NatsServer["login"] {
  if (!username && password) throw new UsageError("a password in a NATS URL needs a user before it");
  try {
    return username ? { name: decodeURIComponent(username), password: decodeURIComponent(password) } : undefined;
  } catch {
    throw new UsageError("write a % in a NATS URL's user or password as %25");
  }
}
