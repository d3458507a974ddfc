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

interface Counters {
  requests: number;
  errors: number;
  lastError: string;
  nanoseconds: number;
}

export class ServiceProtocol {
  readonly #service: ServiceDescription;
  readonly #id = randomUUID();
  readonly #started = new Date().toISOString();
  readonly #counters = new Map<string, Counters>();

  constructor(service: ServiceDescription) {
    this.#service = service;
  }

  /** Counts one answered request. */
  count(endpoint: string, elapsedMs: number, error?: string): void {
    const counters = this.#countersOf(endpoint);
    counters.requests++;
    counters.nanoseconds += Math.round(elapsedMs * 1e6);
    if (error === undefined) return;
    counters.errors++;
    counters.lastError = error;
  }

  /** Each subject to listen on, with what to answer there. */
  *answers(): Iterable<[subject: string, answer: () => object]> {
    const { name, version, description, metadata } = this.#service;
    const bodies = {
      PING: () => ({}),
      INFO: () => ({ description, endpoints: this.#endpoints(() => ({})) }),
      STATS: () => ({ started: this.#started, endpoints: this.#endpoints((endpoint) => this.#stats(endpoint)) }),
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

  #stats(endpoint: string): object {
    const { requests, errors, lastError, nanoseconds } = this.#countersOf(endpoint);
    return {
      num_requests: requests,
      num_errors: errors,
      last_error: lastError,
      processing_time: nanoseconds,
      average_processing_time: Math.round(nanoseconds / Math.max(1, requests)),
    };
  }

  #countersOf(endpoint: string): Counters {
    const counters = this.#counters.get(endpoint) ?? { requests: 0, errors: 0, lastError: "", nanoseconds: 0 };
    this.#counters.set(endpoint, counters);
    return counters;
  }
}
