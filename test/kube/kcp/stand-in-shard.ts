import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { LOOPBACK } from "../../../internal/local-servers/ports.ts";

export class Refusal extends Error {
  readonly code: number;

  constructor(code: 403 | 404) {
    super(code === 403 ? "Forbidden" : "NotFound");
    this.code = code;
  }
}

/** What a request asks for: a whole reply, or a collection to list or watch. */
export type Answer = { reply: object } | { collection: Collection; name?: string };
export type Route = (method: string, url: URL, body: unknown) => Answer;

/** The objects of one kind on one shard, with the history that a watch resumes from. */
export class Collection {
  readonly objects = new Map();
  readonly #history = [];
  readonly #watchers = new Set<() => void>();
  #visible = Number.POSITIVE_INFINITY;

  get version(): string {
    return String(this.#history.length + 1);
  }

  put(cluster: string, object) {
    const key = keyOf(cluster, object);
    const before = this.objects.get(key);
    const { uid = randomUUID(), creationTimestamp = new Date().toISOString() } = before?.metadata ?? {};
    const annotations = { ...object.metadata.annotations, "kcp.io/cluster": cluster };
    const metadata = { uid, creationTimestamp, ...object.metadata, annotations };
    const stored = this.#log(before ? "MODIFIED" : "ADDED", { ...object, metadata });
    this.objects.set(key, stored);
    return stored;
  }

  get(cluster: string, object) {
    return this.objects.get(keyOf(cluster, object));
  }

  delete(cluster: string, object): void {
    const stored = this.get(cluster, object);
    if (this.objects.delete(keyOf(cluster, object))) this.#log("DELETED", stored);
  }

  deleteAll(cluster: string): void {
    for (const [key, object] of this.objects) if (key.startsWith(`${cluster}/`)) this.delete(cluster, object);
  }

  /** Keeps further changes from watches, as a stream that lags does. Lists still see them. Returns the release. */
  lag(): () => void {
    this.#visible = this.#history.length;
    return () => {
      this.#visible = Number.POSITIVE_INFINITY;
      for (const send of this.#watchers) send();
    };
  }

  list(query: URLSearchParams, name: string | undefined) {
    const all = [...this.objects.values()].filter((object) => (name ?? object.metadata.name) === object.metadata.name);
    const start = Number(query.get("continue"));
    const end = start + Number(query.get("limit") ?? all.length);
    const metadata = { continue: end < all.length ? String(end) : "", resourceVersion: this.version };
    return { items: all.slice(start, end), metadata };
  }

  watch(query: URLSearchParams, response: ServerResponse): void {
    let sent = Number(query.get("resourceVersion") ?? 1) - 1;
    const send = () => {
      for (; sent < Math.min(this.#history.length, this.#visible); sent++) response.write(this.#history[sent]);
    };
    const end = () => {
      clearTimeout(timer);
      this.#watchers.delete(send);
      response.end();
    };
    const timer = setTimeout(end, Number(query.get("timeoutSeconds") ?? 60) * 1000);
    response.on("close", end).writeHead(200, { "content-type": "application/json" }).flushHeaders();
    this.#watchers.add(send);
    send();
  }

  #log(type: string, before) {
    const object = { ...before, metadata: { ...before.metadata, resourceVersion: String(this.#history.length + 2) } };
    this.#history.push(`${JSON.stringify({ type, object })}\n`);
    for (const send of this.#watchers) send();
    return object;
  }
}

function keyOf(cluster: string, { metadata }): string {
  return `${cluster}/${metadata.namespace ?? ""}/${metadata.name}`;
}

/** One server, which keeps its data and its port while it is stopped. */
export class StandInShard {
  readonly bindings = new Collection();
  readonly kinds = { contractevents: new Collection(), computecontracts: new Collection() };
  /** Such as `GET /path?query`. */
  readonly requests: string[] = [];
  readonly port: number;
  readonly url: string;
  openWatches = 0;
  connections = 0;
  readonly #route: Route;
  readonly #server = createServer((request, response) => void this.#serve(request, response));

  constructor(port: number, route: Route) {
    this.port = port;
    this.url = `http://${LOOPBACK}:${port}`;
    this.#route = route;
    this.#server.on("connection", () => this.connections++);
  }

  async start(): Promise<void> {
    await once(this.#server.listen(this.port, LOOPBACK), "listening");
  }

  async stop(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    await closed;
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = "GET", url = "" } = request;
    const send = (code: number, body: object) =>
      void response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));
    const address = new URL(url, this.url);
    const query = address.searchParams;
    this.requests.push(`${method} ${url}`);
    try {
      const answer = this.#route(method, address, method === "POST" ? await json(request) : undefined);
      if ("reply" in answer) return send(method === "POST" ? 201 : 200, answer.reply);
      if (!query.has("watch")) return send(200, answer.collection.list(query, answer.name));
      this.openWatches++;
      response.on("close", () => this.openWatches--);
      answer.collection.watch(query, response);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      const { code, message } = error;
      send(code, { kind: "Status", apiVersion: "v1", status: "Failure", reason: message, message, code });
    }
  }
}
