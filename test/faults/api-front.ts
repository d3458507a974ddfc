import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request, type Server } from "node:https";
import { dirname, join } from "node:path";
import type { LocalApiServer } from "../../internal/local-servers/api-server.ts";
import { freePort, LOOPBACK } from "../../internal/local-servers/ports.ts";

/** Stands before the API server, with its certificate, and spoils requests and replies. */
export class ApiFront {
  /** While set, each request is answered with this status. */
  refusal: number | undefined;
  /** While set, each watch asks for a version that the API server no longer has. */
  forgetsHistory = false;
  /** While set, each reply that has a body ends halfway through a line. */
  cutsMidLine = false;
  /** How many replies were refused, expired or cut. */
  spoilt = 0;
  port = 0;
  readonly #api: LocalApiServer;
  readonly #agent: Agent;
  readonly #server: Server;

  private constructor(api: LocalApiServer) {
    const key = readFileSync(join(dirname(api.kubeconfig), "apiserver.key"));
    this.#api = api;
    this.#agent = new Agent({ keepAlive: true, ca: api.access.ca });
    this.#server = createServer({ cert: api.access.ca, key }, (asked, reply) => this.#answer(asked, reply));
  }

  static async start(api: LocalApiServer): Promise<ApiFront> {
    const front = new ApiFront(api);
    front.port = await freePort();
    await once(front.#server.listen(front.port, LOOPBACK), "listening");
    return front;
  }

  /** Makes the client ask again. */
  dropConnections(): void {
    this.#server.closeAllConnections();
  }

  close(): void {
    this.#server.close().closeAllConnections();
    this.#agent.destroy();
  }

  #answer(asked: IncomingMessage, reply: ServerResponse): void {
    if (this.refusal) {
      this.spoilt++;
      reply.writeHead(this.refusal, this.refusal === 429 ? { "retry-after": "1" } : {});
      reply.end(JSON.stringify({ kind: "Status", status: "Failure", code: this.refusal }));
      return;
    }
    const url = new URL(asked.url ?? "", this.#api.access.url);
    if (this.forgetsHistory && url.searchParams.has("watch")) url.searchParams.set("resourceVersion", "1");
    const forwarded = request(url, { method: asked.method, headers: asked.headers, agent: this.#agent }, (answer) => {
      reply.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      answer.on("data", (bytes: Buffer) => this.#pass(bytes, reply, answer));
      answer.on("end", () => reply.end()).on("error", () => reply.destroy());
    });
    forwarded.on("error", () => reply.destroy());
    reply.on("close", () => reply.writableEnded || forwarded.destroy());
    asked.pipe(forwarded);
  }

  #pass(bytes: Buffer, reply: ServerResponse, answer: IncomingMessage): void {
    if (this.cutsMidLine || bytes.includes('"code":410')) this.spoilt++;
    if (!this.cutsMidLine) return void reply.write(bytes);
    answer.removeAllListeners("data").removeAllListeners("end");
    reply.write(bytes.subarray(0, bytes.length >> 1), () => reply.destroy());
  }
}
