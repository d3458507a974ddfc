import { WATCH_LIMITS } from "../../../api/watch.ts";
import { tenantNames } from "./workspace-names.ts";

/**
 * The workspaces that have left the export lately. The bus goes on answering for them, so that a subscriber that was
 * away still learns that its records are gone. They are remembered for as long as other deletions are.
 */
export class Departures {
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #onForgotten: () => void;

  constructor(onForgotten: () => void) {
    this.#onForgotten = onForgotten;
  }

  /** The name is a workspace's or a tenant's. */
  add(name: string): void {
    clearTimeout(this.#timers.get(name));
    const forget = (): void => {
      this.#timers.delete(name);
      this.#onForgotten();
    };
    this.#timers.set(name, setTimeout(forget, WATCH_LIMITS.historyMs).unref());
  }

  includes(workspace: string): boolean {
    return [workspace, ...tenantNames(workspace)].some((name) => this.#timers.has(name));
  }

  stop(): void {
    for (const timer of this.#timers.values()) clearTimeout(timer);
  }
}
