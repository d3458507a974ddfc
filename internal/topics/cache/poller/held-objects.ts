import type { Resource } from "../../../../api/kubernetes.ts";
import { deferred } from "../../../async/index.ts";
import type { Health, ObjectChange, Source, Watch } from "../../../runtime/source.ts";

/** Holds the objects of one kind, as a watch last showed them. They are complete only while `health` is ready. */
export class HeldObjects {
  readonly #workspaces = new Map<string, Map<string, ObjectChange>>();
  readonly #started = deferred<void>();
  readonly #watch: Watch;

  constructor(source: Source, resource: Resource, signal: AbortSignal) {
    this.#watch = source.watch(
      { resource },
      {
        changed: (batch) => {
          for (const change of batch) this.#apply(change);
        },
        healthChanged: () => {
          const health = this.health();
          if (health.ready || health.reason !== "starting") this.#started.resolve();
        },
      },
    );
    signal.addEventListener("abort", () => this.#watch.stop());
    signal.addEventListener("abort", () => this.#started.resolve());
  }

  /** Resolves once the first list has ended or failed, or the watch is stopped. */
  get started(): Promise<void> {
    return this.#started.promise;
  }

  health(workspace?: string): Health {
    return this.#watch.health(workspace);
  }

  /** Returns a copy, which later changes leave alone. */
  byWorkspace(): [workspace: string, objects: ObjectChange[]][] {
    return Array.from(this.#workspaces, ([workspace, objects]) => [workspace, [...objects.values()]]);
  }

  #apply(change: ObjectChange): void {
    const objects = this.#workspaces.get(change.workspace) ?? new Map<string, ObjectChange>();
    if (change.body === undefined) objects.delete(change.name);
    else objects.set(change.name, change);
    if (objects.size > 0) this.#workspaces.set(change.workspace, objects);
    else this.#workspaces.delete(change.workspace);
  }
}
