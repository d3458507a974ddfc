/** The callers that use a mirror or a view, each until its signal aborts. */
export class Users {
  readonly #signals = new Set<AbortSignal>();
  #leftAt = 0;

  /** How long it has had no user; 0 while it has one. */
  get idleMs(): number {
    return this.#signals.size > 0 ? 0 : Math.max(Number.MIN_VALUE, performance.now() - this.#leftAt);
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
