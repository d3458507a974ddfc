import { listenForAbort } from "./signals.ts";
import { MAX_TIMER_MS } from "./timers.ts";

/** Lets code sleep until something that it waits for has happened, so that it need not poll. */
export class Wakeup {
  readonly #sleepers = new Set<() => void>();
  #fired = false;
  #soon: NodeJS.Immediate | undefined;

  fire(): void {
    this.#fired = true;
    for (const check of this.#sleepers) check();
  }

  /** Fires once for all the calls in this pass of the event loop, which suits frequent changes and many sleepers. */
  fireSoon(): void {
    this.#soon ??= setImmediate(() => {
      this.#soon = undefined;
      this.fire();
    });
  }

  /** Sleeps until the next `fire`. It is for one loop: a `fire` while the loop is awake cuts its next sleep short. */
  async wait(atMostMs: number, signal: AbortSignal): Promise<void> {
    await this.until(() => this.#fired, atMostMs, signal);
    this.#fired = false;
  }

  /** Sleeps until `isMet`, which is asked now and at each `fire`. Any number of callers may sleep at once. */
  until(isMet: () => boolean, atMostMs: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted || isMet()) return Promise.resolve();
    return new Promise((resolve) => {
      const check = (): unknown => isMet() && wake();
      const wake = (): void => {
        clearTimeout(timer);
        stopListening();
        this.#sleepers.delete(check);
        resolve();
      };
      const timer = setTimeout(wake, Math.min(atMostMs, MAX_TIMER_MS));
      // `addEventListener` would search all the other sleepers' listeners.
      const stopListening = listenForAbort(signal, wake);
      this.#sleepers.add(check);
    });
  }
}
