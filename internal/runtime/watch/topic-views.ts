import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices } from "../../async/index.ts";
import type { StateRecord } from "../records.ts";
import { fieldReader, workspacesOf } from "../selection.ts";
import { detailForTenants } from "../source.ts";
import type { TopicState } from "../topic-state.ts";
import type { WorkspaceState } from "../workspace-state.ts";
import type { Offer } from "./pages.ts";
import type { Question } from "./question.ts";
import { SelectedView } from "./selected-view.ts";
import type { Versions } from "./versions.ts";
import { ViewSet } from "./view-set.ts";

/** Stands for all globs where views are kept by workspace. No workspace has this name. */
const GLOBS = "";

export interface ViewSettings {
  readonly term: number;
  readonly versions: Versions;
  /** By `performance.now()`. A list that began earlier may be older than what the last leader told its subscribers. */
  readonly since: number;
  /** Whether an unreadable object's last good record has yet to be read from the stream. Until then it would look deleted. */
  isRestoring(workspace: string): boolean;
  /** No id comes twice under one lease, even if a topic is dropped and declared again. */
  nextViewId(): number;
  isWaitedOn(view: SelectedView): boolean;
  /** The offer has changed for those who ask for this view; with no view, it may have changed for anyone. */
  changed(view?: SelectedView): void;
}

/** The views of one topic, for as long as a lease is held. A workspace that nobody asks about has none, and costs nothing. */
export class TopicViews {
  readonly #state: TopicState;
  readonly #settings: ViewSettings;
  readonly #sets = new Map<string, ViewSet>();
  /** The workspaces that have been listed under this lease, until all have. */
  #listed: Set<string> | "all" = new Set();
  #sweptAt = Number.NEGATIVE_INFINITY;

  constructor(state: TopicState, settings: ViewSettings, signal: AbortSignal) {
    this.#state = state;
    this.#settings = settings;
    state.listen(
      {
        changed: (before, after, traceparent) => this.#changed(before, after, traceparent),
        healthChanged: (names) => this.#review(names),
      },
      signal,
    );
    this.#review();
  }

  /** Requests with the same `scope` share a view. Throws a CommandError if there is no room for a new one. */
  offer(question: Question, now: number): Offer & { readonly view: SelectedView | undefined } {
    const { term } = this.#settings;
    const { selector } = question;
    const workspace = selector.workspace instanceof Glob ? undefined : selector.workspace;
    const health = this.#state.health(selector.workspace);
    const isListed = workspace === undefined ? this.#listed === "all" : this.#isListed(workspace);
    const state = health.ready ? (isListed ? "synced" : "starting") : health.reason;
    // A source that is partly down still has changes to give. One that is starting soon has all, which a cursor may match.
    const isPartlyListed = workspace === undefined && this.#listed !== "all" && this.#listed.size > 0;
    const hasRecords = (isListed || isPartlyListed) && state !== "starting" && state !== "not-served";
    const view = hasRecords ? this.#viewOf(question, workspace ?? GLOBS, now) : undefined;
    return { term, state, detail: detailForTenants(health), view };
  }

  /** Forgets old deletions and unused views. */
  sweep(now: number): Promise<void> {
    if (this.#listed !== "all") this.#review();
    const previous = this.#sweptAt;
    this.#sweptAt = now;
    return eachInSlices(this.#sets, ([workspace, set]) => {
      set.sweep(now, previous, this.#settings.changed);
      if (set.size === 0) this.#sets.delete(workspace);
    });
  }

  #viewOf({ selector, scope, cursor }: Question, workspace: string, now: number): SelectedView {
    const set = this.#sets.get(workspace) ?? new ViewSet(this.#settings.isWaitedOn);
    let view = set.get(scope);
    if (!view) {
      view = new SelectedView(this.#settings.nextViewId(), selector, this.#settings.versions);
      for (const held of workspacesOf(this.#state, selector)) if (this.#isListed(held.name)) view.include(held);
      set.add(scope, view, now);
      this.#sets.set(workspace, set);
    }
    view.usedAt = now;
    if (cursor.until !== cursor.since) view.pagedAt = now;
    return view;
  }

  #changed(before: StateRecord | undefined, after: StateRecord | undefined, traceparent?: string): void {
    const version = this.#settings.versions.next();
    if (after) after.version = version;
    const name = (after ?? before)?.workspace ?? "";
    const [own, globs] = [this.#sets.get(name), this.#sets.get(GLOBS)];
    if (!own && !globs) return;
    const [read, workspace] = [after && fieldReader(after), this.#state.workspace(name)];
    const change = { before, after, version, read, workspace, now: performance.now(), traceparent };
    own?.apply(change, this.#settings.changed);
    if (this.#isListed(name)) globs?.apply(change, this.#settings.changed);
  }

  /** `changed` names the workspaces whose health may differ, if that is known. */
  #review(changed?: readonly string[]): void {
    if (this.#listed !== "all") {
      const isFresh = this.#isFresh();
      const names = changed && !isFresh ? changed : Array.from(this.#state.workspaces(), ({ name }) => name);
      const unlisted = names.filter((name) => !this.#isListed(name));
      if (isFresh && !unlisted.some((name) => this.#settings.isRestoring(name))) this.#listAll(unlisted);
    }
    this.#settings.changed();
  }

  /** The globs' views take a workspace in when this first finds it listed. */
  #isListed(name: string): boolean {
    if (this.#listed === "all" || this.#listed.has(name)) return true;
    if (!this.#isFresh(name) || this.#settings.isRestoring(name)) return false;
    const workspace = this.#state.workspace(name);
    if (!workspace) return true;
    this.#listed.add(name);
    this.#includeInGlobs(workspace);
    return true;
  }

  /** Those that are still `unlisted` are past their quota, and their later changes must find them in the views. */
  #listAll(unlisted: readonly string[]): void {
    this.#listed = "all";
    for (const workspace of unlisted.flatMap((name) => this.#state.workspace(name) ?? []))
      this.#includeInGlobs(workspace);
  }

  #includeInGlobs(workspace: WorkspaceState): void {
    for (const view of this.#sets.get(GLOBS)?.values() ?? []) view.include(workspace);
  }

  #isFresh(workspace?: string): boolean {
    return this.#state.isListedSince(this.#settings.since, workspace);
  }
}
