import { once } from "node:events";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { type Cluster, cleanUp } from "../support/index.ts";
import { type Issued, selfSigned } from "./certificates.ts";

export interface FrontOptions {
  /** With `null`, it speaks plain HTTP. */
  readonly tls?: (Issued & https.ServerOptions) | null;
  /** Sends a reply's headers only with its first bytes, as nginx does by default. */
  readonly holdsHeaders?: boolean;
  /** Answers in the API server's place, unless it returns false. It may change the request. */
  intercept?(request: IncomingMessage, response: ServerResponse): unknown;
}

/** A reverse proxy on loopback, before a real API server. `access` is an administrator's, by way of it. */
export async function frontOf({ access }: Cluster, options: FrontOptions = {}) {
  const { tls = selfSigned("front"), holdsHeaders, intercept = () => false } = options;
  const agent = new https.Agent({ keepAlive: true, ca: access.ca });
  const replies: { url: string; status?: number; encoding?: string }[] = [];
  const server = tls ? https.createServer(tls) : http.createServer();
  server.on("request", (request: IncomingMessage, response: ServerResponse) => {
    if (intercept(request, response) !== false) return;
    const { method, url = "", headers } = request;
    const forwarded = https.request(access.url, { method, path: url, headers, agent, servername: "" }, (reply) => {
      replies.push({ url, status: reply.statusCode, encoding: reply.headers["content-encoding"] });
      response.writeHead(reply.statusCode ?? 502, reply.headers);
      if (!holdsHeaders) response.flushHeaders();
      reply.on("error", () => response.destroy()).pipe(response);
    });
    response.on("close", () => response.writableEnded || forwarded.destroy());
    request.pipe(forwarded.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => {
    server.close().closeAllConnections();
    agent.destroy();
  });
  const { port } = server.address() as AddressInfo;
  const url = `${tls ? "https" : "http"}://127.0.0.1:${port}`;
  return { url, port, replies, access: { ...access, url, ca: tls?.cert ?? "" } };
}
