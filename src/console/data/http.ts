// Every request of the tab passes through here, so that it never has more than two connections.
import PQueue from "p-queue";
import { aborted, childController, pause } from "../../../internal/async/index.ts";
import {
  type HttpClient,
  type HttpRequest,
  type HttpResponse,
  NotConnectedError,
} from "../../../internal/remote/http/exchange.ts";
import { FETCH_CLIENT } from "../../browser/fetch-client.ts";

/** Changes gather for so long before the watch is asked again, or a busy topic would cost a request for each. */
const GATHER_MS = 50;
/** Well below the 2 s after which the library takes silence for an outage. */
const PATIENCE_MS = 500;
const DISPLACED = Symbol("displaced");

/**
 * The library judges the leader by its `watch` requests and the gateway by its `ping`. So one that has waited too long
 * takes the connection of a request of a lower rank. The console only reads, so that request can be sent again.
 */
const RANKS = { held: 0, other: 1, watch: 2, ping: 3 };
type Kind = keyof typeof RANKS;

const connections = new PQueue({ concurrency: 2 });
/** The requests that have a connection and no answer yet, oldest first. */
const unanswered = new Map<AbortController, Kind>();

/** A request keeps its connection until its signal aborts, which its sender must see to once the body is read. */
export const TWO_CONNECTIONS: HttpClient = {
  /** All tabs share a browser's six connections to a host, so a hidden one polls. */
  get mostHeld() {
    return document.hidden ? 0 : 1;
  },
  async send(url, request) {
    const body = JSON.parse(request.body ?? "{}");
    const kind = url.endsWith("/healthz") ? "ping" : body.waitMs > 0 ? "held" : body.waitMs === 0 ? "watch" : "other";
    if (kind === "held") await pause(GATHER_MS, request.signal);
    const attempt = childController(request.signal);
    try {
      return await exchange(url, request, kind, attempt);
    } catch (cause) {
      if (attempt.signal.reason !== DISPLACED) throw new NotConnectedError("the connection failed", { cause });
      // A second wait would end after the library's time for the first.
      return this.send(url, kind === "held" ? { ...request, body: JSON.stringify({ ...body, waitMs: 0 }) } : request);
    }
  },
};

function exchange(url: string, request: HttpRequest, kind: Kind, attempt: AbortController): Promise<HttpResponse> {
  const { signal } = attempt;
  const priority = RANKS[kind === "held" ? "watch" : kind];
  const timer = kind === "other" ? undefined : setTimeout(() => displaceBelow(priority), PATIENCE_MS);
  return new Promise<HttpResponse>((resolve, reject) => {
    const run = (): Promise<void> => {
      clearTimeout(timer);
      unanswered.set(attempt, kind);
      FETCH_CLIENT.send(url, { ...request, signal }).then(resolve, reject);
      return aborted(signal);
    };
    connections.add(run, { signal, priority }).catch(reject);
  }).finally(() => {
    clearTimeout(timer);
    unanswered.delete(attempt);
  });
}

/** Of two of one rank, the newer has less to lose. */
function displaceBelow(rank: number): void {
  const [lowest] = [...unanswered].reverse().sort(([, a], [, b]) => RANKS[a] - RANKS[b]);
  if (lowest && RANKS[lowest[1]] < rank) lowest[0].abort(DISPLACED);
}
