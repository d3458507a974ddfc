// A bus and a gateway with tokens, for the tests of what is particular to a client over HTTP.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { setUp } from "../bus/harness.ts";
import { anEvent, cleanUp, privateGateway, tempFile, uniqueName } from "../support/index.ts";

export const TOKENS = { writer: "writer-s3cr3t", reader: "reader-s3cr3t", stranger: "stranger-s3cr3t" };

export async function guardedBus(options = {}) {
  const place = await setUp("remote", { allowWrites: true });
  const entries = [
    { name: "writer", token: TOKENS.writer, workspaces: ["**"], writes: true, groups: true },
    { name: "reader", token: TOKENS.reader, workspaces: [place.workspace] },
    { name: "stranger", token: TOKENS.stranger, workspaces: ["elsewhere/*"] },
  ];
  const tokens = await tempFile("tokens.yaml", JSON.stringify(entries));
  const addGateway = (more = {}) =>
    privateGateway({ nats: { servers: place.nats.url }, auth: "tokens", tokens, ...options, ...more });
  /** An event that the leader has, with a contract of the same name. */
  async function addEvent(name = uniqueName(), parts = {}) {
    const event = await place.admin.create(anEvent(name, name, parts));
    await place.ws.events.waitFor((change) => change.name === name);
    return { name, event };
  }
  return { ...place, gateway: await addGateway(), addGateway, addEvent };
}

/** A server on loopback that keeps the requests that it gets. With `tls` it serves HTTPS. */
export async function serverOf(handle: http.RequestListener, tls?: https.ServerOptions) {
  const requests: http.IncomingMessage[] = [];
  const server = tls ? https.createServer(tls, handle) : http.createServer(handle);
  server.on("request", (request) => requests.push(request));
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close().closeAllConnections());
  return { server, requests, url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}` };
}

/** Passes the requests under `prefix` on to a port, as an ingress does. */
export function forwardTo(port: number, prefix = ""): http.RequestListener {
  return (request, response) => {
    if (!request.url.startsWith(`${prefix}/`)) return response.writeHead(404).end("not here");
    const { method, headers } = request;
    const path = request.url.slice(prefix.length);
    const passed = http.request({ host: "127.0.0.1", port, path, method, headers, agent: false }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    request.pipe(passed).on("error", () => response.destroy());
    response.on("close", () => passed.destroy());
  };
}
