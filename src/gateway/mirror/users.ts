/** The callers that use a mirror or a view, each until its signal aborts. */
export class Users {
  readonly #signals = new Set<AbortSignal>();
  #leftAt = 0;

  isIdleFor(ms: number): boolean {
    return this.#signals.size === 0 && performance.now() >= this.#leftAt + ms;
  }

  add(signal: AbortSignal): void {
    if (signal.aborted || this.#signals.has(signal)) return;
    this.#signals.add(signal);
    signal.addEventListener("abort", () => {
      this.#signals.delete(signal);
      this.#leftAt = performance.now();
    });
  }
}
