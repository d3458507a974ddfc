import type { Health } from "../../runtime/source.ts";
import { FailureLog, type Logger } from "../../runtime/telemetry.ts";
import type { Unhealthy } from "../failures.ts";

/** A reflector's health and its log. An outage is logged when it begins, and a transient failure when it has passed. */
export class ReflectorHealth {
  readonly #log: Logger;
  readonly #failureLog: FailureLog;
  readonly #changed: () => void;
  readonly #stopped: AbortSignal;
  readonly #warnings = new Set<string>();
  #current: Health;
  #transient: string | undefined;
  #loggedTransient: string | undefined;

  constructor(initial: Health, log: Logger, changed: () => void, stopped: AbortSignal) {
    this.#current = initial;
    this.#log = log;
    this.#failureLog = new FailureLog(log, "watching");
    this.#changed = changed;
    this.#stopped = stopped;
  }

  get current(): Health {
    return this.#current;
  }

  /** Throws whatever the listener throws. */
  set(health: Health): void {
    if (this.#stopped.aborted || JSON.stringify(health) === JSON.stringify(this.#current)) return;
    this.#current = health;
    if (health.ready) this.#failureLog.clear();
    else this.#failureLog.report(health.detail);
    this.#changed();
  }

  fail(health: Unhealthy): void {
    this.#transient = undefined;
    try {
      this.set(health);
    } catch (err) {
      this.#log.error({ err }, "cannot pass on a change of health");
    }
  }

  /** Notes a failure that is too brief, so far, to change the health. It is ignored during an outage. */
  noteTransient({ detail }: Unhealthy): void {
    if (this.#failureLog.cause === undefined) this.#transient = detail;
  }

  warnOnce(message: string): void {
    if (!this.#warnings.has(message)) this.#log.warn({}, message);
    this.#warnings.add(message);
  }

  /** Call when a request has worked. */
  worked(): void {
    const cause = this.#transient;
    this.#transient = undefined;
    if (cause === undefined || cause === this.#loggedTransient) return;
    this.#loggedTransient = cause;
    this.#log.warn({ cause }, "a request failed, and worked when it was sent again");
  }
}
