import { allTopicsOf } from "../../api/topics.ts";
import type { Readiness } from "../../src/server/readiness.ts";
import { Child } from "./child.ts";
import { OURS } from "./contenders.ts";

/** A `contractbus serve` whose role changes. It logs `ready` only once, so its /readyz is asked. */
export class Replica extends Child {
  readonly #starting = this.logged<{ http: string }>('"starting"}');

  constructor(command: readonly string[], options?: { ipc?: boolean }) {
    super(OURS, command, options);
    this.#starting.catch(() => {});
  }

  /** The sources that it leads, and has compared and stored. */
  async storedSources(): Promise<string[]> {
    this.checkRunning();
    const response = await fetch(`${(await this.#starting).http}/readyz`);
    const { sources } = (await response.json()) as Readiness;
    return sources
      .filter((source) => source.role === "leader" && allTopicsOf(source).every(({ state }) => state === "synced"))
      .map(({ name }) => name);
  }
}
