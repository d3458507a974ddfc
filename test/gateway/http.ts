// A bus with a gateway, and the calls that curl would make.
import { type IncomingMessage, type RequestOptions, request } from "node:http";
import { request as secureRequest } from "node:https";
import { text } from "node:stream/consumers";
import { createBus } from "../../src/index.ts";
import { cleanUp, closedAfter, eventually, freshWorkspace, privateNats } from "../support/index.ts";

/** Two workspaces of one cluster, which one bus serves. */
export async function twoTenants() {
  const [own, other, nats] = await Promise.all([freshWorkspace(), freshWorkspace(), privateNats()]);
  const startBus = async () => {
    const workspaces = [own.workspace, other.workspace];
    const settings = { kubeconfig: own.kubeconfig, workspaces, nats: { servers: nats.url }, allowWrites: true };
    const bus = closedAfter(createBus({ ...settings, leaseTtlMs: 120_000 }));
    await bus.start();
    return bus;
  };
  return { own, other, nats, startBus, bus: await startBus(), cluster: own.cluster.name };
}

export function recordsPath(workspace: string, rest = "events"): string {
  return `/v1/workspaces/${encodeURIComponent(workspace)}/${rest}`;
}

export interface Call extends RequestOptions {
  token?: string;
  body?: unknown;
}

/** Resolves once the response has begun. */
export function begin(url: string, { token, body, headers, ...options }: Call = {}): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const method = body === undefined ? "GET" : "POST";
    const all = { ...(token && { authorization: `Bearer ${token}` }), ...headers };
    const send = url.startsWith("https") ? secureRequest : request;
    const outgoing = send(url, { method, agent: false, headers: all, ...options }, resolve).on("error", reject);
    outgoing.end(typeof body === "object" ? JSON.stringify(body) : body);
    cleanUp(() => outgoing.destroy());
  });
}

export async function call(url: string, options?: Call) {
  const response = await begin(url, options);
  const body = await text(response);
  const isJson = response.headers["content-type"]?.includes("application/json");
  return { status: response.statusCode, headers: response.headers, text: body, json: isJson && JSON.parse(body) };
}

/** Reads lines of JSON, or server-sent events. */
export async function follow(url: string, options?: Call) {
  const response = await begin(url, options);
  const stream = {
    response,
    items: [],
    lastId: "",
    hasEnded: false,
    /** Each item as a word or two. */
    get summary() {
      return stream.items.map(({ type, change, reason }) => {
        if (type !== "change") return [type, reason].filter(Boolean).join(" ");
        return `${change.name}${change.unmatched ? " unmatched" : change.gone ? " gone" : ""}`;
      });
    },
    until: (summary: string) => eventually(() => stream.summary.at(-1) === summary),
  };
  let rest = "";
  response.setEncoding("utf8").on("data", (piece) => {
    const lines = (rest + piece).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("id: ")) stream.lastId = line.slice(4);
      else if (line.includes("{")) stream.items.push(JSON.parse(line.replace(/^data: /, "")));
    }
  });
  response.on("error", () => {}).on("close", () => (stream.hasEnded = true));
  return stream;
}

export async function metricOf(service: { metrics(): Promise<string> }, name: string): Promise<number> {
  const samples = (await service.metrics()).split("\n").filter((line) => line.startsWith(name));
  return samples.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}
