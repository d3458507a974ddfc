import { nameOfId, recordKey, splitRecordKey } from "../../../api/addresses.ts";
import { contractCategory, contractOfCategory } from "../../../api/contracts.ts";
import type { AnyChange } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Entry, FeedSink, FeedStatus, Selector } from "../../../internal/runtime/feed.ts";
import { contentOf, Layout } from "./cells.ts";
import { type Freshness, LOADING, worstOf } from "./freshness.ts";
import { type GroupLine, type Line, matcherOf, orderOf, type RecordLine, SortedLines } from "./lines.ts";

/** However fast the changes come, the page is told of them once in this time. */
const BATCH_MS = 100;
/** How long a record that has left stays in the table. The style sheet fades it in this time. */
const FADE_MS = 3_000;

export interface Snapshot {
  readonly freshness: Freshness;
  /** Whether the records have ever been whole. Until then, no count is final. */
  readonly hasSynced: boolean;
  readonly lines: readonly Line[];
  readonly total: number;
  readonly matches: number;
  /** By heading, the length of its longest cell so far. A column that has had only empty cells is left out. */
  readonly widths: ReadonlyMap<string, number>;
}

/** Holds one subscription's records in order. Only a new search looks at them all. */
export class LiveRecords implements FeedSink {
  readonly selector: Selector;
  readonly layout: Layout;
  readonly #byKey = new Map<string, RecordLine>();
  readonly #groups = new Map<string, GroupLine>();
  /** The keys that have left, oldest first. */
  readonly #fading = new Set<string>();
  readonly #listeners = new Set<() => void>();
  #widths = new Map<string, number>();
  readonly #all = new SortedLines<RecordLine>();
  /** The records that match the search, each group under its head. */
  #listed = new SortedLines<Line>();
  #matchCount = 0;
  #search = "";
  #matches = matcherOf("");
  #freshness = LOADING;
  #hasSynced = false;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #snapshot: Snapshot;

  constructor(selector: Selector) {
    this.selector = selector;
    this.layout = new Layout(selector.topic, selector.workspace instanceof Glob);
    this.#snapshot = { freshness: LOADING, hasSynced: false, lines: [], total: 0, matches: 0, widths: this.#widths };
  }

  readonly snapshot = (): Snapshot => this.#snapshot;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  /** An id without its kind, as a group or a person gives it, finds the first record of that name. */
  find(workspace: string, id: string): RecordLine | undefined {
    const line = this.#byKey.get(recordKey(workspace, id));
    if (line || !["cache", "engines"].includes(this.selector.topic)) return line;
    return this.#all.settle().find((each) => each.workspace === workspace && nameOfId(each.id) === id);
  }

  search(text: string): void {
    if (text === this.#search) return;
    this.#search = text;
    this.#matches = matcherOf(text);
    this.#matchCount = 0;
    for (const group of this.#groups.values()) [group.matches, group.listed] = [0, 0];
    const listed: Line[] = [];
    for (const line of this.#all.settle()) {
      line.isMatch = this.#matches(line.text);
      if (!line.isMatch) continue;
      if (line.group?.matches === 0) listed.push(line.group);
      listed.push(line);
      this.#count(line, 1);
    }
    this.#listed = new SortedLines(listed);
    this.#publish();
  }

  put(entry: Entry): void {
    const change = entry.read();
    const line = this.#byKey.get(entry.key);
    if (!change.gone) this.#hold(change, line);
    else if (line && !line.state.left) {
      const left = change.unmatched || change.movedTo !== undefined ? "unmatched" : "deleted";
      this.#update(line, {
        state: { ...line.state, changedAt: Date.now(), left },
        text: line.text,
        isMatch: line.isMatch,
      });
      this.#fading.add(entry.key);
    }
    this.#publishSoon();
  }

  status(statuses: readonly FeedStatus[]): void {
    this.#freshness = worstOf(statuses);
    // Under a glob, a source that is away must not keep the others' changes from showing as changes.
    this.#hasSynced ||=
      statuses.some(({ type }) => type === "synced") && !statuses.some(({ type }) => type === "replaying");
    this.#publishSoon();
  }

  #hold(change: AnyChange, before: RecordLine | undefined): void {
    const { key, traceparent, ...data } = change;
    const cells = this.layout.cellsOf(data);
    for (const heading of this.layout.headings) {
      const { length } = contentOf(cells, heading);
      if (length > (this.#widths.get(heading) ?? 0)) this.#widths = new Map(this.#widths).set(heading, length);
    }
    const searched = Array.from(cells.keys(), (heading) =>
      this.#isSearched(heading) ? contentOf(cells, heading) : "",
    );
    const text = searched.join(" ").toLowerCase();
    const isMatch = this.#matches(text);
    const json = JSON.stringify(data);
    // A record that comes back into a filter may be as it was.
    const previousJson = before?.state.json === json ? before.state.previousJson : before?.state.json;
    const state = { json, previousJson, changedAt: this.#hasSynced ? Date.now() : undefined };
    const group = "contractName" in data ? this.#groupOf(data.workspace, data.contractName) : undefined;
    if (group && !data.truncated) group.phase = cells.get("CONTRACT-PHASE");

    this.#fading.delete(key);
    if (before && before.group === group) {
      this.#update(before, { state, text, isMatch });
      return;
    }
    if (before) this.#remove(key, before);
    const [workspace, id] = splitRecordKey(key);
    const order = group ? group.order + id : orderOf(workspace, id);
    const line: RecordLine = { type: "record", order, workspace, id, group, state, text, isMatch };
    if (group) group.size++;
    this.#byKey.set(key, line);
    this.#all.set(line, true);
    this.#list(line, 1);
  }

  #update(line: RecordLine, next: Pick<RecordLine, "state" | "text" | "isMatch">): void {
    const isListedAlike = next.isMatch === line.isMatch && next.state.left === line.state.left;
    if (!isListedAlike) this.#list(line, -1);
    Object.assign(line, next);
    if (!isListedAlike) this.#list(line, 1);
  }

  /** Puts a line that matches into the table, or takes it out. A group's head is there while one of its lines is. */
  #list(line: RecordLine, by: 1 | -1): void {
    if (!line.isMatch) return;
    this.#count(line, by);
    this.#listed.set(line, by > 0);
    if (line.group) this.#listed.set(line.group, line.group.matches > 0);
  }

  #count({ group, state }: RecordLine, by: 1 | -1): void {
    if (group) group.matches += by;
    if (state.left) return;
    if (group) group.listed += by;
    this.#matchCount += by;
  }

  /** An age is soon out of date, and a workspace that all records share would match all. */
  #isSearched(heading: string): boolean {
    return heading !== "AGE" && (heading !== "WORKSPACE" || this.selector.workspace instanceof Glob);
  }

  #groupOf(workspace: string, contractName: string): GroupLine {
    const contract = contractOfCategory(contractCategory(contractName));
    // The events that name no contract come last.
    const order = orderOf(workspace, contract || "~", "");
    let group = this.#groups.get(order);
    if (!group) {
      group = { type: "group", order, workspace, contract, phase: undefined, size: 0, matches: 0, listed: 0 };
      this.#groups.set(order, group);
    }
    return group;
  }

  #remove(key: string, line: RecordLine): void {
    this.#list(line, -1);
    this.#all.set(line, false);
    this.#byKey.delete(key);
    this.#fading.delete(key);
    if (line.group && --line.group.size === 0) this.#groups.delete(line.group.order);
  }

  #publishSoon(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#publish();
      if (this.#fading.size > 0) this.#publishSoon();
    }, BATCH_MS);
  }

  #publish(): void {
    const fadedBefore = Date.now() - FADE_MS;
    for (const key of this.#fading) {
      const line = this.#byKey.get(key);
      if (!line || (line.state.changedAt ?? 0) > fadedBefore) break;
      this.#remove(key, line);
    }
    this.#all.settle();
    this.#snapshot = {
      lines: this.#listed.settle(),
      matches: this.#matchCount,
      widths: this.#widths,
      freshness: this.#freshness,
      hasSynced: this.#hasSynced,
      total: this.#byKey.size - this.#fading.size,
    };
    for (const listener of this.#listeners) listener();
  }
}
