import { idOfName, nameOfId, recordId } from "../../api/addresses.ts";
import { messageOf } from "../../api/errors.ts";
import { isRecordName, isWorkspaceName } from "../../api/subjects.ts";
import { type AnyData, formatOf } from "../../api/topics.ts";
import { traceparentOf } from "../../api/traces.ts";
import { type Cause, Causes } from "./causes.ts";
import type { Selector } from "./feed.ts";
import { MultiMap } from "./multi-map.ts";
import type { ClusterObjects, Input, Join, JoinedReference, Projection, RecordContent } from "./projection.ts";
import { RecordSizes } from "./record-sizes.ts";
import { dataBytes, isSameContent, StateRecord, TracedRecord } from "./records.ts";
import type { ObjectChange } from "./source.ts";
import { UniqueQueue } from "./unique-queue.ts";

/** An object that exists but cannot be read. */
export interface Rejection {
  readonly input: string;
  readonly name: string;
  readonly uid: string;
  readonly problem: string;
}

/** `traceparent` is the change's context, which a deletion has no record to hold. */
export type RecordListener = (
  before: StateRecord | undefined,
  after: StateRecord | undefined,
  traceparent?: string,
) => void;

/** The sets of ids that one batch has marked, so that many edits of one joined object cost as one. */
export type Marked = Map<Iterable<string>, Cause | undefined>;

/** A change to what an input holds of an object. */
export interface HeldChange {
  readonly input: string;
  readonly name: string;
  readonly before: unknown;
  readonly after: unknown;
  readonly traceparent: string | undefined;
}

interface Table {
  readonly input: Input<unknown>;
  readonly values: Map<string, unknown>;
  readonly uids: Map<string, string>;
  readonly rejections: Map<string, Rejection>;
}

/** One topic in one workspace: its objects, their join, and the records as of the last flush. */
export class WorkspaceState {
  readonly name: string;
  readonly records = new Map<string, StateRecord>();
  /** Set where workspaces have a quota. */
  readonly sizes: RecordSizes | undefined;
  #projection: Projection;
  readonly #tables = new Map<string, Table>();
  #join: Join<Record<string, unknown>>;
  readonly #addressable: boolean;
  readonly #dirty = new UniqueQueue<string>();
  /** By name and then id: the last good records of objects that were unreadable before this process saw them. */
  readonly #kept = new Map<string, Map<string, RecordContent>>();
  /** The ids of each category's records. It is built when a subscriber first needs it. */
  #categories: MultiMap<string | undefined, string> | undefined;
  /** Made when the first object with a trace context comes. */
  #causes: Causes | undefined;
  /** From `reproject` until the next flush. The new rules are then why records differ, and no write is. */
  #isReprojecting = false;

  constructor(name: string, projection: Projection, hasQuota: boolean, cluster?: ClusterObjects) {
    this.name = name;
    this.sizes = hasQuota ? new RecordSizes((id) => this.#sizeOf(id)) : undefined;
    this.#projection = projection;
    this.#addressable = isWorkspaceName(name);
    this.#join = this.#newJoin(cluster);
  }

  /** Forgets every object. The records stay until the next flush, which then tells only of those that differ. */
  reproject(projection: Projection, cluster: ClusterObjects | undefined): void {
    this.#projection = projection;
    this.#join = this.#newJoin(cluster);
    this.#kept.clear();
    this.#causes = undefined;
    this.#isReprojecting = this.records.size > 0;
    this.#touch(this.records.keys());
  }

  get isEmpty(): boolean {
    return this.records.size === 0 && [...this.#tables.values()].every((table) => table.uids.size === 0);
  }

  /** How many records may differ from what the tables give. */
  get unflushed(): number {
    return this.#dirty.size;
  }

  /** How many objects are unreadable. */
  get unreadable(): number {
    return [...this.#tables.values()].reduce((count, { rejections }) => count + rejections.size, 0);
  }

  unreadableNames(): string[] {
    return [...this.#tables.values()].flatMap(({ rejections }) => [...rejections.keys()]);
  }

  get exclusions(): Iterable<readonly [name: string, reason: string]> {
    return this.#join.exclusions?.() ?? [];
  }

  /** The records of the selector's name and category, at a cost in proportion to their number. Each is current when it is given. */
  *candidates({ category, name, onePerWorkspace }: Selector): Iterable<StateRecord> {
    for (const id of this.#idsOf(category, name)) {
      const record = this.records.get(id);
      if (record) yield record;
      if (record && onePerWorkspace) return;
    }
  }

  /** What an input has kept of an object. */
  heldOf(input: string, name: string): unknown {
    return this.#tables.get(input)?.values.get(name);
  }

  /** The objects that the record's joins refer to, and whether each is joined. */
  referencesOf(name: string): readonly JoinedReference[] {
    return this.#join.references?.(name) ?? [];
  }

  /** Whether the record may be missing or outdated only because it has yet to be flushed. */
  isUnflushed(id: string): boolean {
    return this.#dirty.has(id);
  }

  /** The unreadable objects of this name, in any input. */
  rejectionsOf(name: string): Rejection[] {
    return [...this.#tables.values()].flatMap((table) => table.rejections.get(name) ?? []);
  }

  rejectionOf(input: string, name: string): Rejection | undefined {
    return this.#tables.get(input)?.rejections.get(name);
  }

  /** Whether a stored record is the last good one of an unreadable object. A join that restores decides that itself. */
  keepsStored(name: string, uid: string): boolean {
    if (this.#projection.restores) return false;
    return this.rejectionsOf(name).some((rejection) => rejection.uid === uid);
  }

  /** Returns what the joins of any workspaces that inherit the object must be told. */
  apply(input: string, change: ObjectChange, marked: Marked): HeldChange | undefined {
    const table = this.#tables.get(input);
    if (!table) return undefined;
    const { name, uid } = change;
    const before = table.values.get(name);
    const after = this.#read(input, table, change);
    if (after === undefined) table.values.delete(name);
    else table.values.set(name, after);
    if (after === undefined && !table.rejections.has(name)) table.uids.delete(name);
    else table.uids.set(name, uid);
    if (change.traceparent ?? traceparentOf(change.body)) this.#causes ??= new Causes();
    const held = { input, name, before, after, traceparent: this.#causes?.of(input, change) };
    this.tellJoin(held, marked);
    // An object that a new projection cannot read still has the record that the last projection made.
    const last = after === undefined && table.rejections.has(name) ? this.records.get(idOfName(name)) : undefined;
    if (last) this.keep(last);
    const kept = this.#kept.get(name);
    for (const [id, { uid }] of kept ?? []) if (!this.keepsStored(name, uid) && kept?.delete(id)) this.#touch([id]);
    if (kept?.size === 0) this.#kept.delete(name);
    return before === after ? undefined : held;
  }

  /** Marks the records that may differ after a change to an object of this workspace, or to one that it inherits. */
  tellJoin({ input, name, before, after, traceparent }: HeldChange, marked: Marked): void {
    const ids = before === after ? undefined : this.#join.changed[input]?.(name, before, after);
    if (!ids) return;
    const isShared = ids instanceof Set;
    let cause = isShared ? marked.get(ids) : undefined;
    if (cause) cause.traceparent = traceparent ?? cause.traceparent;
    else if (traceparent !== undefined && !this.#isReprojecting) cause = this.#touchTraced(ids, input, { traceparent });
    else if (!isShared || !marked.has(ids)) this.#touch(ids);
    if (isShared) marked.set(ids, cause);
  }

  /** Takes a stored record back as the last good one, for as long as `keepsStored` says so. */
  keep(content: RecordContent): void {
    const { name, uid } = content;
    if (!this.keepsStored(name, uid)) return;
    const id = recordId({ ...content, topic: this.#projection.topic });
    this.#kept.set(name, new Map(this.#kept.get(name)).set(id, this.#projection.redact?.(content) ?? content));
    this.#touch([id]);
  }

  restore(data: AnyData): void {
    this.#touch(this.#join.restore?.(data));
  }

  /** Brings up to `limit` records in line with the tables, and tells of each that differs. */
  flush(listener: RecordListener, limit: number): void {
    const { topic } = this.#projection;
    this.#isReprojecting = false;
    for (let flushed = 0; flushed < limit; flushed++) {
      const id = this.#dirty.shift();
      if (id === undefined) return;
      const before = this.records.get(id);
      const content = this.#contentOf(id);
      const traceparent = this.#causes?.take(id);
      if (!content) {
        this.#categories?.delete(before?.category, id);
        if (this.records.delete(id)) listener(before, undefined, traceparent);
      } else if (!before || !isSameContent(before, content)) {
        const { category } = content;
        const after =
          traceparent === undefined
            ? new StateRecord(this.name, topic, content)
            : new TracedRecord(this.name, topic, content, traceparent);
        this.records.set(id, after);
        if (before?.category !== category) {
          this.#categories?.delete(before?.category, id);
          this.#categories?.add(category, id);
        }
        listener(before, after, traceparent);
      }
    }
  }

  /** Forgets ids that came and went since the last flush, so that memory does not grow while flushes are held up. */
  compact(): void {
    let objects = this.records.size;
    for (const table of this.#tables.values()) objects += table.values.size;
    if (this.#dirty.size <= 2 * objects) return;
    const exists = (id: string): boolean => this.#contentOf(id) !== undefined;
    this.#dirty.removeIf((id) => !this.records.has(id) && !exists(id));
    this.sizes?.compact(exists);
    this.#causes?.keepOnly((id) => this.#dirty.has(id));
  }

  #newJoin(cluster: ClusterObjects | undefined): Join<Record<string, unknown>> {
    this.#tables.clear();
    for (const [name, input] of Object.entries(this.#projection.inputs)) {
      this.#tables.set(name, { input, values: new Map(), uids: new Map(), rejections: new Map() });
    }
    const tables = Object.fromEntries(Array.from(this.#tables, ([name, { values }]) => [name, values]));
    return this.#projection.join(tables, cluster);
  }

  #sizeOf(id: string): number | undefined {
    const content = this.#contentOf(id);
    return content && dataBytes({ ...content, workspace: this.name });
  }

  #contentOf(id: string): RecordContent | undefined {
    return this.#join.record(id) ?? this.#kept.get(nameOfId(id))?.get(id);
  }

  #idsOf(category: string | undefined, name: string | undefined): Iterable<string> {
    const { topic } = this.#projection;
    if (name === undefined) return category === undefined ? this.records.keys() : this.#byCategory().get(category);
    if (!formatOf(topic).category?.identifies) return [idOfName(name)];
    return Array.from(this.#byCategory().keys(), (category) => recordId({ topic, category, name }));
  }

  #byCategory(): MultiMap<string | undefined, string> {
    if (!this.#categories) {
      this.#categories = new MultiMap();
      for (const [id, { category }] of this.records) this.#categories.add(category, id);
    }
    return this.#categories;
  }

  #touch(ids: Iterable<string> = []): void {
    for (const id of ids) {
      this.#dirty.add(id);
      this.sizes?.touch(id);
    }
  }

  /** A record that is new has the context of its own object, whichever input was listed first. */
  #touchTraced(ids: Iterable<string>, input: string, cause: Cause): Cause {
    const isJoined = this.#projection.inputs[input]?.joinedAs !== undefined;
    this.#causes ??= new Causes();
    for (const id of ids) {
      this.#touch([id]);
      if (!isJoined || this.records.has(id)) this.#causes.set(id, cause);
    }
    return cause;
  }

  #read(input: string, table: Table, { name, uid, body, text }: ObjectChange): unknown {
    table.rejections.delete(name);
    if (body === undefined) return undefined;
    if (!this.#addressable || !isRecordName(this.#projection.topic, name)) {
      table.rejections.set(name, { input, name, uid, problem: "its name, or its workspace's, does not fit a subject" });
      return undefined;
    }
    try {
      return table.input.read(body, table.values.get(name), text);
    } catch (error) {
      table.rejections.set(name, { input, name, uid, problem: messageOf(error) });
      const lastGood = table.uids.get(name) === uid ? table.values.get(name) : undefined;
      return table.input.salvage ? table.input.salvage(body, lastGood) : lastGood;
    }
  }
}
