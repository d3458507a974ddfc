export interface Finding {
  /** What was examined: `settings`, `NATS`, or `source NAME`. */
  readonly area: string;
  readonly check: string;
  readonly result: "ok" | "warning" | "failed";
  /** A warning or a failure gives the cause and then the remedy. */
  readonly detail: string;
}

/** Collects the findings of one area, in order. */
export class Findings {
  readonly all: Finding[] = [];
  readonly #area: string;
  readonly #describe: (error: unknown) => string;

  constructor(area: string, describe: (error: unknown) => string) {
    this.#area = area;
    this.#describe = describe;
  }

  add(result: Finding["result"], check: string, detail: string): void {
    this.all.push({ area: this.#area, check, result, detail });
  }

  /** Runs a step that later checks need. If the step throws, the check fails and the result is undefined. */
  async attempt<Value>(check: string, step: () => Value | Promise<Value>): Promise<Value | undefined> {
    try {
      return await step();
    } catch (error) {
      this.add("failed", check, this.#describe(error));
      return undefined;
    }
  }

  /** Runs a step that returns what it found, or throws. Returns whether the check passed. */
  async check(check: string, step: () => string | Promise<string>): Promise<boolean> {
    const detail = await this.attempt(check, step);
    if (detail !== undefined) this.add("ok", check, detail);
    return detail !== undefined;
  }
}
