import { CommandError } from "../../../api/errors.ts";
import { type BackoffPolicy, backoffMs, childController, every, Wakeup } from "../../async/index.ts";
import { leaderlessBackoff, POLLING } from "../polling.ts";
import { STATUS_TIMEOUT_MS } from "../questions.ts";
import { hasFailedAs, type Staleness, type Transport } from "../transport.ts";

/** A reader whose requests are refused for their rate is stale after this long. */
const REFUSED_MS = 2 * STATUS_TIMEOUT_MS;

interface Reader {
  /** Repeats the watch's request until one fails, or `signal` aborts. */
  read(signal: AbortSignal): Promise<void>;
  disconnected(outage: Staleness): void;
  failed(error: unknown): void;
  /** Undefined leaves the backoff to the kind of failure. */
  backoff?(): BackoffPolicy | undefined;
}

/** Starts a reader of the watch again after each failure: with a backoff, or at once when an outage ends. */
export class Attempts {
  readonly #wakeup = new Wakeup();
  #current: AbortController | undefined;
  #failures = 0;
  #isLeaderless = false;
  #answeredAt = performance.now();

  /** The first attempt begins after this has returned. None begins once `signal` has aborted. */
  start(transport: Transport, reader: Reader, signal: AbortSignal): void {
    transport.onConnectivity((outage) => {
      if (!outage) return this.#wakeup.fire();
      this.abandon();
      reader.disconnected(outage);
    }, signal);
    const backoff = (): BackoffPolicy => (this.#isLeaderless ? leaderlessBackoff(this.#failures) : POLLING);
    const retryMs = (): number => backoffMs(reader.backoff?.() ?? backoff(), this.#failures);
    queueMicrotask(() =>
      every(retryMs, () => this.#attempt(transport, reader, signal), { signal, wakeup: this.#wakeup }),
    );
  }

  /** The reader calls this after each page. */
  answered(): void {
    this.#failures = 0;
    this.#answeredAt = performance.now();
  }

  /** Abandons the request under way. */
  abandon(): void {
    this.#current?.abort();
  }

  /** Like `abandon`, and the next attempt begins at once. */
  restart(): void {
    this.abandon();
    this.#wakeup.fire();
  }

  async #attempt({ outage }: Transport, reader: Reader, signal: AbortSignal): Promise<void> {
    const attempt = childController(signal);
    this.#current = attempt;
    this.#isLeaderless = false;
    try {
      if (outage) reader.disconnected(outage);
      else await reader.read(attempt.signal);
    } catch (error) {
      this.#isLeaderless = hasFailedAs("unsent", error);
      const isRateLimited = error instanceof CommandError && error.code === "rate-limited";
      const isBrief = isRateLimited && performance.now() < this.#answeredAt + REFUSED_MS;
      if (!attempt.signal.aborted && !isBrief) reader.failed(error);
    }
    this.#failures++;
    attempt.abort();
  }
}
