import { addUntil } from "../../async/index.ts";
import type { Metric, Sample, Telemetry } from "../../runtime/telemetry.ts";
import { Reflector, type ReflectorOptions, type Timing } from "./reflector.ts";

const WATCHES: Metric = {
  name: "contractbus_watches",
  help: "Watches of a source, by resource and state: ready, or the reason why not.",
};
const SILENCE: Metric = {
  name: "contractbus_watch_silence_seconds",
  help: "Time since the API server last answered a resource's quietest watch.",
};

/** The reflectors of one source. */
export class Reflectors {
  readonly timing: Timing;
  readonly #telemetry: Telemetry;
  readonly #running = new Set<Reflector>();
  readonly #closing = new AbortController();

  constructor(timing: Timing, telemetry: Telemetry) {
    this.timing = timing;
    this.#telemetry = telemetry;
    telemetry.gauge(WATCHES, () => this.#states(), this.#closing.signal);
    telemetry.gauge(SILENCE, () => this.#silences(), this.#closing.signal);
  }

  /** The sink is not called before this returns. */
  start(options: ReflectorOptions): Reflector {
    const reflector = new Reflector(options, this.timing, this.#telemetry);
    addUntil(reflector.signal, this.#running, reflector);
    if (this.#closing.signal.aborted) reflector.stop();
    return reflector;
  }

  close(): void {
    this.#closing.abort();
    for (const reflector of this.#running) reflector.stop();
  }

  *#states(): Iterable<Sample> {
    for (const { resource, health } of this.#running) {
      yield [{ resource, state: "ready" }, health.ready ? 1 : 0];
      if (!health.ready) yield [{ resource, state: health.reason }, 1];
    }
  }

  *#silences(): Iterable<Sample> {
    const now = performance.now();
    const oldest = new Map<string, number>();
    for (const { resource, heardAt } of this.#running) {
      oldest.set(resource, Math.min(heardAt, oldest.get(resource) ?? now));
    }
    for (const [resource, heardAt] of oldest) yield [{ resource }, (now - heardAt) / 1000];
  }
}
