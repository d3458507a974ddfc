/** The records that must be stored before a workspace is `synced`: those of a full comparison, a repair or a failed write. */
export class Arrears {
  readonly #workspaces = new Map<string, Map<string, number>>();
  #lastDebt = 0;

  add(workspace: string, key: string): void {
    const debts = this.#workspaces.get(workspace) ?? new Map<string, number>();
    this.#workspaces.set(workspace, debts.set(key, ++this.#lastDebt));
  }

  /** To be noted before an attempt, since the attempt cannot settle a debt that arose after it began. */
  debt(workspace: string, key: string): number | undefined {
    return this.#workspaces.get(workspace)?.get(key);
  }

  settle(workspace: string, key: string, debt: number | undefined): void {
    const debts = debt === undefined ? undefined : this.#workspaces.get(workspace);
    if (!debts || debts.get(key) !== debt) return;
    debts.delete(key);
    if (debts.size === 0) this.#workspaces.delete(workspace);
  }

  isClear(workspace?: string): boolean {
    return workspace === undefined ? this.#workspaces.size === 0 : !this.#workspaces.has(workspace);
  }
}
