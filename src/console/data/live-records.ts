import { nameOfId, recordKey, splitRecordKey } from "../../../api/addresses.ts";
import { contractCategory, contractOfCategory } from "../../../api/contracts.ts";
import type { AnyChange } from "../../../api/topics.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Entry, FeedSink, FeedStatus, Selector } from "../../../internal/runtime/feed.ts";
import { contentOf, Layout } from "./cells.ts";
import { type Freshness, LOADING, worstOf } from "./freshness.ts";
import { type GroupLine, type Line, listed, matcherOf, merged, orderOf, type RecordLine } from "./lines.ts";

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

/** Holds one subscription's records in order. A change that moves no line costs the same however many there are. */
export class LiveRecords implements FeedSink {
  readonly selector: Selector;
  readonly layout: Layout;
  readonly #byKey = new Map<string, RecordLine>();
  readonly #groups = new Map<string, GroupLine>();
  /** The keys that have left, oldest first. */
  readonly #fading = new Set<string>();
  readonly #listeners = new Set<() => void>();
  #widths = new Map<string, number>();
  #sorted: RecordLine[] = [];
  readonly #added: RecordLine[] = [];
  #search = "";
  #matches = matcherOf("");
  #haveLinesMoved = false;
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
    return this.#sorted.find((each) => each.workspace === workspace && nameOfId(each.id) === id);
  }

  search(text: string): void {
    if (text === this.#search) return;
    this.#search = text;
    this.#matches = matcherOf(text);
    for (const line of this.#byKey.values()) line.isMatch = this.#matches(line.text);
    this.#haveLinesMoved = true;
    this.#publish();
  }

  put(entry: Entry): void {
    const change = entry.read();
    const line = this.#byKey.get(entry.key);
    if (!change.gone) this.#hold(change, line);
    else if (line && !line.state.left) {
      const left = change.unmatched || change.movedTo !== undefined ? "unmatched" : "deleted";
      line.state = { ...line.state, changedAt: Date.now(), left };
      this.#fading.add(entry.key);
      this.#haveLinesMoved = true;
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
    const { key, ...data } = change;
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

    const wasFading = this.#fading.delete(key);
    if (before && before.group === group) {
      this.#haveLinesMoved ||= wasFading || isMatch !== before.isMatch;
      Object.assign(before, { state, text, isMatch });
      return;
    }
    if (before) this.#remove(key, before);
    const [workspace, id] = splitRecordKey(key);
    const order = group ? group.order + id : orderOf(workspace, id);
    const line: RecordLine = { type: "record", order, workspace, id, group, state, text, isMatch, isRemoved: false };
    if (group) group.size++;
    this.#byKey.set(key, line);
    this.#added.push(line);
    this.#haveLinesMoved = true;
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
      group = { type: "group", order, workspace, contract, phase: undefined, size: 0, listed: 0 };
      this.#groups.set(order, group);
    }
    return group;
  }

  #remove(key: string, line: RecordLine): void {
    line.isRemoved = true;
    this.#byKey.delete(key);
    this.#fading.delete(key);
    if (line.group && --line.group.size === 0) this.#groups.delete(line.group.order);
    this.#haveLinesMoved = true;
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
    if (this.#haveLinesMoved) this.#sorted = merged(this.#sorted, this.#added.splice(0));
    this.#snapshot = {
      ...this.#snapshot,
      ...(this.#haveLinesMoved && listed(this.#sorted)),
      widths: this.#widths,
      freshness: this.#freshness,
      hasSynced: this.#hasSynced,
      total: this.#byKey.size - this.#fading.size,
    };
    this.#haveLinesMoved = false;
    for (const listener of this.#listeners) listener();
  }
}
