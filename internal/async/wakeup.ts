import { MAX_TIMER_MS } from "./timers.ts";

/** Lets one loop sleep until it has something to do. A `fire` while it is awake cuts its next sleep short. */
export class Wakeup {
  #fired = false;
  #wake: (() => void) | undefined;

  fire(): void {
    this.#fired = true;
    this.#wake?.();
  }

  async wait(atMostMs: number, signal: AbortSignal): Promise<void> {
    if (!this.#fired && !signal.aborted) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          signal.removeEventListener("abort", wake);
          this.#wake = undefined;
          resolve();
        };
        const timer = setTimeout(wake, Math.min(atMostMs, MAX_TIMER_MS));
        signal.addEventListener("abort", wake);
        this.#wake = wake;
      });
    }
    this.#fired = false;
  }
}
