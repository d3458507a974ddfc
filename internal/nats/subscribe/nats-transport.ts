import { headers, type MsgHdrs, NoRespondersError, TimeoutError } from "@nats-io/transport-node";
import type { Subjects } from "../../../api/subjects.ts";
import { TRACE_HEADER } from "../../../api/traces.ts";
import { Glob } from "../../../api/workspaces.ts";
import {
  type Reply,
  RequestFailure,
  type RequestOptions,
  type Route,
  type Staleness,
  type Transport,
} from "../../remote/transport.ts";
import type { Selector } from "../../runtime/feed.ts";
import type { Logger } from "../../runtime/telemetry.ts";
import { causeOf, TurnedAwayError } from "../connection/errors.ts";
import { jetStreamRefusal } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../connection/link.ts";
import { listen } from "../connection/messages.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";

/** More than the block of headers that holds a trace context. */
const TRACE_HEADER_BYTES = 128;

/** Reaches the leaders over a NATS connection, which it does not own. It holds no state. */
export class NatsTransport implements Transport {
  readonly log: Logger;
  readonly #link: Link;

  constructor(link: Link) {
    this.#link = link;
    this.log = link.log;
  }

  get maxPayload(): number {
    return this.#link.maxPayload;
  }

  get outage(): Staleness | undefined {
    return this.#link.connected ? undefined : disconnection(this.#link);
  }

  onConnectivity(listener: (outage: Staleness | undefined) => void, signal: AbortSignal): void {
    this.#link.onConnectivity(() => listener(this.outage), signal);
  }

  request(route: Route, body: string, { timeoutMs }: RequestOptions): Promise<Reply> {
    const { connection, connected, subjects } = this.#link;
    // nats.js would keep the write, and send it whenever the connection returns.
    if (route.to === "write" && !connected && !connection.isClosed()) {
      return Promise.reject(new RequestFailure("unsent", "the connection to NATS is down"));
    }
    const options = { timeout: timeoutMs, headers: traceHeaders(route, body, this.maxPayload) };
    return connection.request(subjectOf(subjects, route), body, options).catch((error: unknown) => {
      throw failureOf(error, route);
    });
  }

  /** A request that no subscriber makes, and that so has no route. It rejects as `request` does. */
  requestOn(subject: string, body: string, { timeoutMs }: RequestOptions): Promise<Reply> {
    return this.#link.connection.request(subject, body, { timeout: timeoutMs }).catch((error: unknown) => {
      throw failureOf(error);
    });
  }

  flush(): Promise<void> {
    return this.#link.connection.flush();
  }

  async listSources(glob: Glob): Promise<string[]> {
    const leases = await this.#withLeases((bucket) => bucket.list());
    return leases.filter(({ claim }) => glob.reaches(claim)).map(({ source }) => source);
  }

  isForgotten(source: string): Promise<boolean> {
    return this.#withLeases((bucket) => bucket.isDeleted(source));
  }

  onForgotten({ workspace, topic }: Selector, listener: (workspace: string) => void, signal: AbortSignal): void {
    const { subjects } = this.#link;
    const filter = subjects.forgotten(workspace instanceof Glob ? undefined : workspace, topic);
    listen(this.#link, filter, signal, ({ subject }) => {
      const forgotten = subjects.addressee(subject);
      if (forgotten !== undefined) listener(forgotten);
    });
  }

  async #withLeases<Value>(read: (bucket: LeaseBucket) => Promise<Value>): Promise<Value> {
    if (!this.#link.connected) throw new RequestFailure("unsent", "the connection to NATS was lost");
    return read(new LeaseBucket(this.#link)).catch((cause: unknown) => {
      const isRefused = !permissionViolation(cause) && jetStreamRefusal(cause) !== undefined;
      throw isRefused ? new RequestFailure("lost", natsProblem(cause), { cause }) : failureOf(cause);
    });
  }
}

export function disconnection({ closedBecause, refusedBecause }: Link): Staleness {
  if (closedBecause) return { reason: "unanswered", detail: closedBecause, permanent: true };
  return { reason: "unanswered", detail: refusedBecause };
}

/** NATS counts headers as payload, so a write that only just fits goes without its context. */
function traceHeaders(route: Route, body: string, maxPayload: number): MsgHdrs | undefined {
  if (route.to !== "write" || route.traceparent === undefined) return undefined;
  if (Buffer.byteLength(body) + TRACE_HEADER_BYTES > maxPayload) return undefined;
  const traced = headers();
  traced.set(TRACE_HEADER, route.traceparent);
  return traced;
}

function subjectOf(subjects: Subjects, route: Route): string {
  if (route.to === "write") return subjects.command(route.workspace, route.verb);
  if (route.to === "explain") return subjects.explain(route.workspace, route.topic);
  const { workspace, source } = route;
  if (typeof workspace === "string") {
    return route.to === "topics" ? subjects.topics(workspace) : subjects[route.to](workspace, route.topic);
  }
  return route.to === "topics" ? subjects.sourceTopics(source) : subjects[OF_SOURCE[route.to]](source, route.topic);
}

const OF_SOURCE = { watch: "sourceWatch", work: "sourceWork", status: "sourceStatus" } as const;

function failureOf(cause: unknown, route?: Route): RequestFailure {
  if (permissionViolation(cause)) {
    const message =
      route?.to === "write"
        ? `this NATS user may not write to workspace ${JSON.stringify(route.workspace)}; see \`contractbus permissions --writes\``
        : natsProblem(cause);
    return new RequestFailure("denied", message, { cause });
  }
  const kind = causeOf(cause, NoRespondersError) ? "unsent" : causeOf(cause, TimeoutError) ? "timeout" : "lost";
  const isExplained = causeOf(cause, TurnedAwayError) !== undefined;
  return new RequestFailure(kind, natsProblem(cause), { cause, isExplained });
}
