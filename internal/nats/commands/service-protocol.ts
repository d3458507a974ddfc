// The discovery half of a NATS service (ADR-32), so that `nats micro` and the clients' service APIs can list it.
import { randomUUID } from "node:crypto";

export interface ServiceDescription {
  readonly name: string;
  readonly version: string;
  readonly description: string;
  readonly metadata: Readonly<Record<string, string>>;
  /** The subject of each endpoint, by its name. */
  readonly endpoints: Readonly<Record<string, string>>;
}

/** An endpoint's statistics, under the names that the protocol gives them. Times are in nanoseconds. */
const NO_STATS = { num_requests: 0, num_errors: 0, last_error: "", processing_time: 0, average_processing_time: 0 };

export class ServiceProtocol {
  readonly #service: ServiceDescription;
  readonly #id = randomUUID();
  readonly #started = new Date().toISOString();
  readonly #stats = new Map<string, typeof NO_STATS>();

  constructor(service: ServiceDescription) {
    this.#service = service;
  }

  /** Counts one answered request. */
  count(endpoint: string, elapsedMs: number, error?: string): void {
    const stats = this.#stats.get(endpoint) ?? { ...NO_STATS };
    this.#stats.set(endpoint, stats);
    stats.processing_time += Math.round(elapsedMs * 1e6);
    stats.average_processing_time = Math.round(stats.processing_time / ++stats.num_requests);
    if (error === undefined) return;
    stats.num_errors++;
    stats.last_error = error;
  }

  /** Each subject to listen on, with what to answer there. */
  *answers(): Iterable<[subject: string, answer: () => object]> {
    const { name, version, description, metadata } = this.#service;
    const bodies = {
      PING: () => ({}),
      INFO: () => ({ description, endpoints: this.#endpoints(() => ({})) }),
      STATS: () => ({
        started: this.#started,
        endpoints: this.#endpoints((name) => this.#stats.get(name) ?? NO_STATS),
      }),
    };
    for (const [verb, body] of Object.entries(bodies)) {
      const identity = {
        type: `io.nats.micro.v1.${verb.toLowerCase()}_response`,
        name,
        id: this.#id,
        version,
        metadata,
      };
      for (const scope of ["", `.${name}`, `.${name}.${this.#id}`]) {
        yield [`$SRV.${verb}${scope}`, () => ({ ...identity, ...body() })];
      }
    }
  }

  #endpoints(details: (name: string) => object): object[] {
    return Object.entries(this.#service.endpoints).map(([name, subject]) => ({ name, subject, ...details(name) }));
  }
}
