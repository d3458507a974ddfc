import { MultiMap } from "./multi-map.ts";
import type { ClusterObjects } from "./projection.ts";

/** Knows which namespaces refer to each cluster-scoped object, so that a change to that object reaches them alone. */
export class Inheritance {
  readonly #inputs: ReadonlySet<string>;
  readonly #heldOf: (workspace: string, input: string, name: string) => unknown;
  readonly #followers = new MultiMap<string, string>();

  /** Only these inputs are inherited. */
  constructor(inputs: Iterable<string>, heldOf: (workspace: string, input: string, name: string) => unknown) {
    this.#inputs = new Set(inputs);
    this.#heldOf = heldOf;
  }

  /** Undefined if the workspace cannot be a namespace, or if there is nothing to inherit. */
  clusterObjectsOf(workspace: string): ClusterObjects | undefined {
    const cluster = workspace.slice(0, Math.max(0, workspace.lastIndexOf("/")));
    if (cluster === "" || this.#inputs.size === 0) return undefined;
    return {
      get: (input, name) => (this.#inputs.has(input) ? this.#heldOf(cluster, input, name) : undefined),
      follow: (input, name) => this.#inputs.has(input) && this.#followers.add(keyOf(cluster, input, name), workspace),
      unfollow: (input, name) => this.#followers.delete(keyOf(cluster, input, name), workspace),
    };
  }

  /** The workspaces that refer to this object of `cluster`. */
  followersOf(cluster: string, input: string, name: string): Iterable<string> {
    return this.#inputs.has(input) ? this.#followers.get(keyOf(cluster, input, name)) : [];
  }
}

function keyOf(...parts: string[]): string {
  return JSON.stringify(parts);
}
