import { once } from "node:events";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { stringify } from "yaml";
import { CONTRACT_API_VERSION } from "../../api/resources.ts";
import { closedAfter, tempFile } from "../support/index.ts";
import { selfSigned } from "./certificates.ts";

export { selfSigned };

export interface Call {
  readonly verb: "discover" | "list" | "probe" | "watch" | "get";
  readonly path: string;
  readonly query: Record<string, string>;
  readonly headers: IncomingHttpHeaders;
  /** The common name of the client's certificate. */
  readonly client: unknown;
  readonly response: ServerResponse;
}

export function object(name: string, resourceVersion: number, metadata: object = {}) {
  return { metadata: { name, namespace: "a", uid: `uid-${name}`, resourceVersion: `${resourceVersion}`, ...metadata } };
}

export function answer({ response }: Call, status: number, body: unknown = { code: status }, headers = {}): void {
  response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
}

export const line = (type: string, object: unknown) => `${JSON.stringify({ type, object })}\n`;

/** An API server of ContractEvents, for the faults that a real one cannot be made to show on demand. */
export class ScriptedServer {
  readonly certificate = selfSigned("server");
  readonly calls: Call[] = [];
  readonly watches = new Set<ServerResponse>();
  readonly sockets = new Set<Socket>();
  objects: object[] = [];
  version = "10";
  namespaced = true;
  pageSize = Number.POSITIVE_INFINITY;
  /** Answers in the server's place, unless it returns false. */
  script: (call: Call) => unknown = () => false;
  readonly #once: { verb: Call["verb"]; handle(call: Call): void }[] = [];
  readonly #server = createServer({ ...this.certificate, requestCert: true, rejectUnauthorized: false });

  static async start(): Promise<ScriptedServer> {
    const scripted = closedAfter(new ScriptedServer());
    scripted.#server.on("request", (request, response) => scripted.#handle(request, response));
    scripted.#server.on("connection", (socket: Socket) => {
      scripted.sockets.add(socket.on("close", () => scripted.sockets.delete(socket)));
    });
    await once(scripted.#server.listen(0, "127.0.0.1"), "listening");
    return scripted;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  get url(): string {
    return `https://127.0.0.1:${this.port}`;
  }

  kubeconfigText(user: object = { token: "secret" }, cluster: object = {}): string {
    const trust = { "certificate-authority-data": Buffer.from(this.certificate.cert).toString("base64") };
    return stringify({
      contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
      clusters: [{ name: "c", cluster: { server: this.url, ...trust, ...cluster } }],
      users: [{ name: "u", user }],
    });
  }

  kubeconfig(user?: object, cluster?: object): Promise<string> {
    return tempFile("kubeconfig", this.kubeconfigText(user, cluster));
  }

  /** Answers the next call with this verb. */
  next(verb: Call["verb"], handle: (call: Call) => void): void {
    this.#once.push({ verb, handle });
  }

  called(verb: Call["verb"]): Call[] {
    return this.calls.filter((call) => call.verb === verb);
  }

  /** Writes to every watch. The server's version moves on to the last one in the text. */
  send(text: string | Buffer): void {
    this.version = [...`${text}`.matchAll(/"resourceVersion":"(\d+)"/g)].at(-1)?.[1] ?? this.version;
    for (const watch of this.watches) watch.write(text);
  }

  cut(): void {
    for (const watch of this.watches) watch.destroy();
    this.watches.clear();
  }

  close(): void {
    this.#server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  #handle(request: IncomingMessage, response: ServerResponse): void {
    const { pathname: path, searchParams } = new URL(request.url ?? "", this.url);
    const query = Object.fromEntries(searchParams);
    const listing = query.limit === "1" ? "probe" : query.limit ? "list" : "get";
    const verb = path.endsWith(CONTRACT_API_VERSION) ? "discover" : query.watch ? "watch" : listing;
    const client = (request.socket as TLSSocket).getPeerCertificate().subject?.CN;
    const call: Call = { verb, path, query, headers: request.headers, client, response };
    this.calls.push(call);
    const index = this.#once.findIndex((step) => step.verb === verb);
    if (index >= 0) this.#once.splice(index, 1)[0].handle(call);
    else if (this.script(call) === false) this.serve(call);
  }

  /** The usual answer. */
  serve(call: Call): void {
    const { verb, query, response } = call;
    if (call.path === "/apis") answer(call, 200, { kind: "APIGroupList", groups: [] });
    else if (verb === "get") answer(call, 404);
    else if (verb === "discover") {
      const resources = [{ name: "contractevents", namespaced: this.namespaced }];
      answer(call, 200, { kind: "APIResourceList", resources });
    } else if (verb === "watch") {
      const timer = setTimeout(() => this.watches.delete(response.end()), Number(query.timeoutSeconds) * 1000);
      response.on("close", () => {
        clearTimeout(timer);
        this.watches.delete(response);
      });
      this.watches.add(response);
      response.flushHeaders();
    } else {
      const start = Number(query.continue ?? 0);
      const end = start + Math.min(this.pageSize, Number(query.limit));
      const metadata = { resourceVersion: this.version, continue: end < this.objects.length ? `${end}` : "" };
      answer(call, 200, { metadata, items: this.objects.slice(start, end) });
    }
  }
}
