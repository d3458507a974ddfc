import { shortError } from "../../api/work.ts";
import { emitWarning } from "../async/index.ts";

type LogMethod = (fields: object, message: string) => void;

/** The part of a pino logger that the library uses. Users' text goes in the fields, never in the message. */
export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  child(fields: Record<string, string>): Logger;
}

/** A metric is declared beside the code that feeds it. */
export interface Metric {
  readonly name: string;
  readonly help: string;
}

/** No label's values may grow with the number of objects or workspaces. */
export type Labels = Readonly<Record<string, string>>;
export type Sample = readonly [labels: Labels, value: number];

type Reading = () => number | Iterable<Sample>;

export interface Meter {
  /** Returns a function that adds to the series, which exists from this call on. */
  counter(metric: Metric, labels: Labels): (amount?: number) => void;
  /** Returns a function that records one duration, in seconds. */
  histogram(metric: Metric, labels: Labels): (seconds: number) => void;
  /** Calls `read` at each scrape, until `signal` aborts. */
  collect(metric: Metric, type: "gauge" | "counter", read: () => Iterable<Sample>, signal?: AbortSignal): void;
}

const ignore = (): void => {};
/** The loggers that stand for no logger at all, until each has given its one process warning. */
const unwarned = new WeakSet<Logger>();
const UNMETERED: Meter = { counter: () => ignore, histogram: () => ignore, collect: ignore };

function silentLogger(): Logger {
  const log: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore, child: () => log };
  unwarned.add(log);
  return log;
}

/** Logs that a user's function has thrown. Without a logger, a bus or connection gives one process warning for the first. */
export function logThrow(log: Logger, level: "warn" | "error", fields: Record<string, string>, message: string): void {
  log[level](fields, message);
  if (!unwarned.delete(log)) return;
  const quoted = Object.entries(fields).map(([name, text]) => `${name} ${JSON.stringify(shortError(text))}`);
  emitWarning(`${message}: ${quoted.join(", ")}`, {
    code: "CONTRACTBUS_OBSERVER_FAILED",
    detail: "Give `onError` or `logger` to hear of every failure. This warning comes only once.",
  });
}

/** Logs and metrics, under the labels of the part that holds it. */
export class Telemetry {
  readonly log: Logger;
  readonly #meter: Meter;
  readonly #labels: Labels;

  constructor(log: Logger = silentLogger(), meter: Meter = UNMETERED, labels: Labels = {}) {
    this.log = log;
    this.#meter = meter;
    this.#labels = labels;
  }

  with(labels: Labels): Telemetry {
    return new Telemetry(this.log.child(labels), this.#meter, { ...this.#labels, ...labels });
  }

  counter(metric: Metric, labels?: Labels): (amount?: number) => void {
    return this.#meter.counter(metric, { ...this.#labels, ...labels });
  }

  histogram(metric: Metric, labels?: Labels): (seconds: number) => void {
    return this.#meter.histogram(metric, { ...this.#labels, ...labels });
  }

  /** Samples with equal labels add up. They are withdrawn when `signal` aborts. */
  gauge(metric: Metric, read: Reading, signal?: AbortSignal): void {
    this.collect(metric, "gauge", read, signal);
  }

  collect(metric: Metric, type: "gauge" | "counter", read: Reading, signal?: AbortSignal): void {
    const labelled = (): Sample[] => {
      const samples = read();
      if (typeof samples === "number") return [[this.#labels, samples]];
      return Array.from(samples, ([labels, value]) => [{ ...this.#labels, ...labels }, value]);
    };
    this.#meter.collect(metric, type, labelled, signal);
  }
}

/** Logs a failure when it starts or changes, and its end, but not each retry. */
export class FailureLog {
  readonly #log: Logger;
  readonly #activity: string;
  #cause: string | undefined;

  constructor(log: Logger, activity: string) {
    this.#log = log;
    this.#activity = activity;
  }

  /** Undefined while all is well. */
  get cause(): string | undefined {
    return this.#cause;
  }

  report(cause: string): void {
    if (cause !== this.#cause) this.#log.warn({ cause }, `${this.#activity} failed; retrying`);
    this.#cause = cause;
  }

  clear(): void {
    if (this.#cause !== undefined) this.#log.info({}, `${this.#activity} works again`);
    this.#cause = undefined;
  }
}
