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
  readonly #withdrawGauges: (() => void)[];
  #closed = false;

  constructor(timing: Timing, telemetry: Telemetry) {
    this.timing = timing;
    this.#telemetry = telemetry;
    this.#withdrawGauges = [
      telemetry.gauge(WATCHES, () => this.#states()),
      telemetry.gauge(SILENCE, () => this.#silences()),
    ];
  }

  /** The sink is not called before this returns. */
  start(options: ReflectorOptions): Reflector {
    const reflector = new Reflector(options, this.timing, this.#telemetry);
    this.#running.add(reflector);
    reflector.signal.addEventListener("abort", () => this.#running.delete(reflector));
    if (this.#closed) reflector.stop();
    return reflector;
  }

  close(): void {
    this.#closed = true;
    for (const reflector of this.#running) reflector.stop();
    for (const withdraw of this.#withdrawGauges.splice(0)) withdraw();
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
