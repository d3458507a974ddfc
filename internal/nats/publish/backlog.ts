/**
 * The records that must be stored before their workspace is `synced`: those of a full comparison, of a repair, or of a
 * failed write. Ordinary changes are not in it.
 */
export class Backlog {
  /** By workspace and key: the generation at which the record was last added. */
  readonly #workspaces = new Map<string, Map<string, number>>();
  #generation = 0;

  /** It rises with each `add`. Note it before an attempt, and pass it to `remove`. */
  get generation(): number {
    return this.#generation;
  }

  add(workspace: string, key: string): void {
    const keys = this.#workspaces.get(workspace) ?? new Map<string, number>();
    this.#workspaces.set(workspace, keys.set(key, ++this.#generation));
  }

  /** Keeps a record that was added after `generation`. Says whether this removed the workspace's last record. */
  remove(workspace: string, key: string, generation: number): boolean {
    const keys = this.#workspaces.get(workspace);
    if (!keys || (keys.get(key) ?? 0) > generation) return false;
    keys.delete(key);
    return keys.size === 0 && this.#workspaces.delete(workspace);
  }

  isEmpty(workspace?: string): boolean {
    return workspace === undefined ? this.#workspaces.size === 0 : !this.#workspaces.has(workspace);
  }
}
