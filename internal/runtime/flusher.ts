import { TimeSlice } from "../async/index.ts";
import type { Health } from "./source.ts";
import type { RecordListener, WorkspaceState } from "./workspace-state.ts";

/** A workspace flushes so many records in one turn. */
const RECORDS_PER_TURN = 32;
/** So many turns are taken whatever the clock says, so that a small change always reaches the listeners at once. */
const CERTAIN_TURNS = 8;

export interface FlushHost {
  /** The workspace's records change only while this is ready. */
  health(workspace: string): Health;
  /** Does one turn of the work that must come before a flush, and says whether the flush may go on. */
  prepare(workspace: WorkspaceState, isFlushing: boolean): boolean;
  readonly announce: RecordListener;
  /** The workspace has nothing left to flush. */
  flushed(workspace: WorkspaceState): void;
  /** These workspaces' records have caught up with a newer health. */
  caughtUp(workspaces: readonly string[]): void;
}

interface Unflushed {
  readonly workspace: WorkspaceState;
  /** The health that its records are true to. */
  health: Health;
  /** Its records are true to this health once so many more are flushed. Later changes do not put that off. */
  pass?: { readonly health: Health; left: number } | undefined;
}

/**
 * Brings one topic's records in line with its objects, a time slice at a time. One change may reach any number of
 * records, so workspaces take turns.
 */
export class Flusher {
  readonly #host: FlushHost;
  readonly #sliceMs: number | undefined;
  readonly #unflushed = new Map<string, Unflushed>();
  /** Those that wait for their next turn. The others wait for their health. */
  readonly #due = new Set<Unflushed>();
  #nextSlice: NodeJS.Immediate | undefined;

  constructor(host: FlushHost, sliceMs?: number) {
    this.#host = host;
    this.#sliceMs = sliceMs;
  }

  /** The health that the workspace's records are true to, if they have yet to take in some change. */
  healthOf(workspace: string): Health | undefined {
    return this.#unflushed.get(workspace)?.health;
  }

  /** The same, of each workspace that is being flushed now. */
  *healths(): Iterable<[workspace: string, health: Health]> {
    for (const { workspace, health } of this.#due) yield [workspace.name, health];
  }

  /** Call it before the workspace's objects change. */
  touch(workspace: WorkspaceState): void {
    const { name } = workspace;
    if (!this.#unflushed.has(name)) this.#unflushed.set(name, { workspace, health: this.#host.health(name) });
  }

  /** Begins at once, except with a workspace that is waiting for its turn already. */
  flush(workspaces: Iterable<string>): void {
    const turns = new Set<Unflushed>();
    for (const name of workspaces) {
      const entry = this.#unflushed.get(name);
      if (entry && !this.#due.has(entry)) turns.add(entry);
    }
    this.#report(this.#runSlice(turns));
  }

  /** Call it when any workspace's health may have changed. It does not call `caughtUp` for what it flushes at once. */
  review(): void {
    for (const entry of this.#unflushed.values()) if (this.#mayFlush(entry)) this.#due.add(entry);
    this.#runSlice(this.#due);
  }

  reviewSoon(workspace: string): void {
    const entry = this.#unflushed.get(workspace);
    if (entry) this.#due.add(entry);
    this.#schedule();
  }

  stop(): void {
    this.#unflushed.clear();
    this.#due.clear();
    clearImmediate(this.#nextSlice);
  }

  /** Returns the workspaces that have caught up with a newer health. */
  #runSlice(turns: Set<Unflushed>): string[] {
    const slice = new TimeSlice(this.#sliceMs);
    const caughtUp: string[] = [];
    let taken = 0;
    for (const entry of turns) {
      if (taken++ >= CERTAIN_TURNS && slice.isOver) break;
      turns.delete(entry);
      const before = entry.health;
      if (this.#takeTurn(entry)) turns.add(entry);
      if (isNewer(entry.health, before)) caughtUp.push(entry.workspace.name);
    }
    if (turns !== this.#due) for (const entry of turns) this.#due.add(entry);
    this.#schedule();
    return caughtUp;
  }

  /** Says whether the workspace needs another turn. */
  #takeTurn(entry: Unflushed): boolean {
    const { workspace } = entry;
    workspace.compact();
    if (!this.#host.prepare(workspace, entry.pass !== undefined)) return true;
    const health = this.#host.health(workspace.name);
    // A workspace that is past its quota is measured to the end, since the last changes may bring it back within it.
    if (!health.ready)
      return this.#holdBack(entry, health) || (health.isQuota === true && !workspace.sizes?.isMeasured);
    entry.pass ??= { health, left: workspace.unflushed };
    entry.pass.left -= RECORDS_PER_TURN;
    workspace.flush(this.#host.announce, RECORDS_PER_TURN);
    if (workspace.unflushed === 0) {
      entry.health = health;
      this.#unflushed.delete(workspace.name);
      this.#due.delete(entry);
      this.#host.flushed(workspace);
      return false;
    }
    if (entry.pass.left <= 0) [entry.health, entry.pass] = [entry.pass.health, undefined];
    return true;
  }

  /** A workspace that is past its quota gets a turn too, to learn whether it still is. */
  #mayFlush(entry: Unflushed): boolean {
    const health = this.#host.health(entry.workspace.name);
    return health.ready || this.#holdBack(entry, health) || health.isQuota === true;
  }

  #holdBack(entry: Unflushed, health: Health): false {
    entry.health = health;
    entry.pass = undefined;
    this.#due.delete(entry);
    return false;
  }

  #schedule(): void {
    if (this.#due.size === 0) return;
    this.#nextSlice ??= setImmediate(() => {
      this.#nextSlice = undefined;
      this.#report(this.#runSlice(this.#due));
    });
  }

  #report(caughtUp: readonly string[]): void {
    if (caughtUp.length > 0) this.#host.caughtUp(caughtUp);
  }
}

function isNewer(health: Health, than: Health): boolean {
  return health.ready && (!than.ready || health.listedAt !== than.listedAt);
}
