import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { apiVersionOf, type Resource } from "../../api/kubernetes.ts";
import { COMPUTE_CONTRACTS, CONTRACT_EVENTS } from "../../api/resources.ts";
import { groupPath } from "../../internal/kube/paths.ts";
import { LOOPBACK } from "../../internal/local-servers/ports.ts";
import { SOURCE } from "./input.ts";

export type Served = Resource & { readonly isNamespaced: boolean };

const CONTRACT_KINDS = [COMPUTE_CONTRACTS, CONTRACT_EVENTS].map((resource) => ({ ...resource, isNamespaced: true }));
const EVENT_PATH = new RegExp(
  `^${groupPath(CONTRACT_EVENTS)}/namespaces/([^/]+)/${CONTRACT_EVENTS.plural}(?:/([^/]+))?$`,
);

/** By path. The kinds must all be of one group and version. */
function documentsOf(kinds: readonly Served[]): Record<string, object> {
  const [first] = kinds as [Served];
  const version = { groupVersion: apiVersionOf(first), version: first.version };
  const groups = first.group ? [{ name: first.group, versions: [version], preferredVersion: version }] : [];
  const resources = kinds.map(({ plural, kind, isNamespaced }) => ({
    name: plural,
    singularName: kind.toLowerCase(),
    namespaced: isNamespaced,
    kind,
    verbs: ["get", "list", "watch"],
  }));
  return {
    "/api": { kind: "APIVersions", versions: ["v1"] },
    "/apis": { kind: "APIGroupList", apiVersion: "v1", groups },
    [groupPath(first)]: { kind: "APIResourceList", apiVersion: "v1", groupVersion: version.groupVersion, resources },
    "/api/v1/namespaces/kube-system": {
      kind: "Namespace",
      apiVersion: "v1",
      metadata: { name: "kube-system", uid: "b5497aa8-29e7-4f2e-8e51-36f9f6a32a3a" },
    },
  };
}

export interface ListPage {
  /** Joined by commas. */
  readonly items: Buffer | string;
  readonly version: number;
  /** How many items follow this page. */
  readonly remaining: number;
}

/** A request for one event, or without a name for the events of a namespace. */
export interface EventRequest {
  readonly method: string;
  readonly namespace: string;
  readonly name: string | undefined;
  readonly body: string;
}

/** The objects that a playback serves. */
export interface Contents {
  page(plural: string, first: number, limit: number): ListPage;
  /** The chunks that a watch from this version has missed, or undefined if they are no longer kept. */
  since?(plural: string, version: number): Buffer[] | undefined;
  answer?(request: EventRequest): { readonly code: number; readonly body: object };
}

/** Stands in for kube-apiserver, which takes too few writes a second to load a bridge. It only copies ready bytes. */
export class Playback {
  /** Leaves out each watch that has run until its timeout, so renewing one adds nothing. */
  requests = 0;
  readonly #contents: Contents;
  readonly #server = createServer({ noDelay: true }, (request, response) => this.#answer(request, response));
  readonly #watches = new Map<ServerResponse, string>();

  readonly #kinds: readonly Served[];
  readonly #documents: Record<string, object>;

  private constructor(contents: Contents, kinds: readonly Served[]) {
    this.#kinds = kinds;
    this.#documents = documentsOf(kinds);
    this.#contents = contents;
  }

  static async start(contents: Contents, kinds: readonly Served[] = CONTRACT_KINDS): Promise<Playback> {
    const playback = new Playback(contents, kinds);
    await once(playback.#server.listen(0, LOOPBACK), "listening");
    return playback;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  get kubeconfig(): string {
    return kubeconfigFor([{ name: SOURCE, playback: this }]);
  }

  get isWatched(): boolean {
    return new Set(this.#watches.values()).size === this.#kinds.length;
  }

  play({ plural, chunks }: { plural: string; chunks: Buffer }): void {
    for (const [response, watched] of this.#watches) if (watched === plural) response.socket?.write(chunks);
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  #answer(request: IncomingMessage, response: ServerResponse): void {
    this.requests++;
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://playback");
    const resource = this.#kinds.find((kind) => pathname === `${groupPath(kind)}/${kind.plural}`);
    response.setHeader("content-type", "application/json");
    const [, namespace, name] = EVENT_PATH.exec(pathname) ?? [];
    if (namespace && this.#contents.answer) {
      this.#answerForEvent(request, { namespace, name }, response).catch(() => response.destroy());
    } else if (!resource) {
      response.statusCode = pathname in this.#documents ? 200 : 404;
      response.end(JSON.stringify(this.#documents[pathname] ?? failure(404, "NotFound")));
    } else if (query.has("sendInitialEvents")) {
      // As the real server does when it cannot stream a list. client-go then lists in the usual way, at once.
      response.end(errorLine(500, "InternalError"));
    } else if (query.has("watch")) {
      this.#watch(resource.plural, query, response);
    } else {
      this.#list(resource, query, response);
    }
  }

  async #answerForEvent(
    request: IncomingMessage,
    target: Pick<EventRequest, "namespace" | "name">,
    response: ServerResponse,
  ): Promise<void> {
    const reply = this.#contents.answer?.({ ...target, method: request.method ?? "", body: await text(request) });
    response.writeHead(reply?.code ?? 404).end(JSON.stringify(reply?.body));
  }

  #watch(plural: string, query: URLSearchParams, response: ServerResponse): void {
    const missed = this.#contents.since ? this.#contents.since(plural, Number(query.get("resourceVersion"))) : [];
    if (!missed) return void response.end(errorLine(410, "Expired"));
    this.#watches.set(response, plural);
    response.on("close", () => this.#watches.delete(response)).flushHeaders();
    for (const chunks of missed) response.socket?.write(chunks);
    if (query.has("timeoutSeconds")) this.#endAfter(Number(query.get("timeoutSeconds")), response);
  }

  /** As the real server does. A client takes a watch that outlasts its timeout for a dead connection. */
  #endAfter(seconds: number, watch: ServerResponse): void {
    const timer = setTimeout(() => {
      this.#watches.delete(watch);
      this.requests--;
      watch.end();
    }, seconds * 1_000);
    watch.on("close", () => clearTimeout(timer));
  }

  #list(resource: Resource, query: URLSearchParams, response: ServerResponse): void {
    const { plural, kind } = resource;
    // The real server answers version 0 from its cache, whole, whatever the limit.
    const limit = (query.get("resourceVersion") !== "0" && Number(query.get("limit"))) || Number.POSITIVE_INFINITY;
    const first = Number(query.get("continue"));
    const { items, version, remaining } = this.#contents.page(plural, first, limit);
    const more = remaining > 0 ? { continue: String(first + limit), remainingItemCount: remaining } : { continue: "" };
    const metadata = { ...more, resourceVersion: String(version) };
    response.write(`{"apiVersion":"${apiVersionOf(resource)}","items":[`);
    response.write(items);
    response.end(`],"kind":"${kind}List","metadata":${JSON.stringify(metadata)}}\n`);
  }
}

/** A context for each playback. The first is the current one. */
export function kubeconfigFor(sources: readonly { readonly name: string; readonly playback: Playback }[]): string {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": sources[0]?.name,
    contexts: sources.map(({ name }) => ({ name, context: { cluster: name, user: SOURCE } })),
    // The Node client refuses plain HTTP without the second setting.
    clusters: sources.map(({ name, playback }) => ({
      name,
      cluster: { server: `http://${LOOPBACK}:${playback.port}`, "insecure-skip-tls-verify": true },
    })),
    users: [{ name: SOURCE, user: {} }],
  });
}

function errorLine(code: number, reason: string): string {
  return `${JSON.stringify({ type: "ERROR", object: failure(code, reason) })}\n`;
}

export function failure(code: number, reason: string): object {
  return { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", message: reason, reason, code };
}
