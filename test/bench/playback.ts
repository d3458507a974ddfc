import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { COMPUTE_CONTRACTS, CONTRACT_API_VERSION, CONTRACT_EVENTS } from "../../api/resources.ts";
import { LOOPBACK } from "../../internal/local-servers/ports.ts";
import { type Input, type Plural, SOURCE, type Step } from "./input.ts";

const RESOURCES = [COMPUTE_CONTRACTS, CONTRACT_EVENTS];
const ROOT = `/apis/${CONTRACT_API_VERSION}`;
const VERSION = { groupVersion: CONTRACT_API_VERSION, version: CONTRACT_EVENTS.version };

const DOCUMENTS: Record<string, object> = {
  "/api": { kind: "APIVersions", versions: ["v1"] },
  "/apis": {
    kind: "APIGroupList",
    apiVersion: "v1",
    groups: [{ name: CONTRACT_EVENTS.group, versions: [VERSION], preferredVersion: VERSION }],
  },
  [ROOT]: {
    kind: "APIResourceList",
    apiVersion: "v1",
    groupVersion: CONTRACT_API_VERSION,
    resources: RESOURCES.map(({ plural, kind }) => ({
      name: plural,
      singularName: kind.toLowerCase(),
      namespaced: true,
      kind,
      verbs: ["get", "list", "watch"],
    })),
  },
  "/api/v1/namespaces/kube-system": {
    kind: "Namespace",
    apiVersion: "v1",
    metadata: { name: "kube-system", uid: "b5497aa8-29e7-4f2e-8e51-36f9f6a32a3a" },
  },
};

/** Stands in for kube-apiserver, which takes too few writes a second to load a bridge. It only copies ready bytes. */
export class Playback {
  /** Leaves out each watch that has run until its timeout, so renewing one adds nothing. */
  requests = 0;
  readonly #listed: Input["listed"];
  readonly #server = createServer({ noDelay: true }, (request, response) => this.#answer(request, response));
  readonly #watches = new Map<ServerResponse, Plural>();

  private constructor(input: Input) {
    this.#listed = input.listed;
  }

  static async start(input: Input): Promise<Playback> {
    const playback = new Playback(input);
    await once(playback.#server.listen(0, LOOPBACK), "listening");
    return playback;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  get kubeconfig(): string {
    // The Node client refuses plain HTTP without the second setting.
    const cluster = { server: `http://${LOOPBACK}:${this.port}`, "insecure-skip-tls-verify": true };
    return JSON.stringify({
      apiVersion: "v1",
      kind: "Config",
      "current-context": SOURCE,
      contexts: [{ name: SOURCE, context: { cluster: SOURCE, user: SOURCE } }],
      clusters: [{ name: SOURCE, cluster }],
      users: [{ name: SOURCE, user: {} }],
    });
  }

  get isWatched(): boolean {
    return new Set(this.#watches.values()).size === RESOURCES.length;
  }

  play({ plural, chunks }: Step): void {
    for (const [response, watched] of this.#watches) if (watched === plural) response.socket?.write(chunks);
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  #answer(request: IncomingMessage, response: ServerResponse): void {
    this.requests++;
    const { pathname, searchParams: query } = new URL(request.url ?? "", "http://playback");
    const resource = RESOURCES.find(({ plural }) => pathname === `${ROOT}/${plural}`);
    response.setHeader("content-type", "application/json");
    if (!resource) {
      response.statusCode = pathname in DOCUMENTS ? 200 : 404;
      response.end(JSON.stringify(DOCUMENTS[pathname] ?? failure(404, "NotFound")));
    } else if (query.has("sendInitialEvents")) {
      // As the real server does when it cannot stream a list. client-go then lists in the usual way, at once.
      response.end(`${JSON.stringify({ type: "ERROR", object: failure(500, "InternalError") })}\n`);
    } else if (query.has("watch")) {
      this.#watches.set(response, resource.plural as Plural);
      response.on("close", () => this.#watches.delete(response)).flushHeaders();
      if (query.has("timeoutSeconds")) this.#endAfter(Number(query.get("timeoutSeconds")), response);
    } else {
      this.#list(resource.plural as Plural, resource.kind, query, response);
    }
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

  #list(plural: Plural, kind: string, query: URLSearchParams, response: ServerResponse): void {
    const { bytes, offsets } = this.#listed.listings[plural];
    const count = offsets.length - 1;
    // The real server answers version 0 from its cache, whole, whatever the limit.
    const limit = (query.get("resourceVersion") !== "0" && Number(query.get("limit"))) || count;
    const first = Number(query.get("continue"));
    const end = Math.min(first + limit, count);
    const more = end < count ? { continue: String(end), remainingItemCount: count - end } : { continue: "" };
    const metadata = { ...more, resourceVersion: String(this.#listed.version) };
    response.write(`{"apiVersion":"${CONTRACT_API_VERSION}","items":[`);
    response.write(bytes.subarray(offsets[first], (offsets[end] ?? 0) - 1));
    response.end(`],"kind":"${kind}List","metadata":${JSON.stringify(metadata)}}\n`);
  }
}

function failure(code: number, reason: string): object {
  return { kind: "Status", apiVersion: "v1", metadata: {}, status: "Failure", message: reason, reason, code };
}
