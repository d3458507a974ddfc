import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { groupOf, type ObjectMeta } from "../../api/kubernetes.ts";
import type { Claim } from "../../api/workspaces.ts";
import { isNamedBy, usualPlural } from "../../internal/kinds/kind-name.ts";
import { LabelSelector } from "../../internal/runtime/label-selector.ts";
import type { Health, Query, Source, Watch, WatchSink } from "../../internal/runtime/source.ts";
import { WriteTraces } from "../../internal/runtime/write-traces.ts";
import { formatTime } from "../../internal/topics/cache/status/go-text.ts";

/** A manifest of any kind that a topic reads. `apiVersion` may be left out. */
export interface TestObject {
  apiVersion?: string;
  kind: string;
  metadata: Partial<ObjectMeta> & { name: string };
  [field: string]: unknown;
}

interface Draft extends TestObject {
  apiVersion: string;
}

/** An object as an API server would return it. */
export interface StoredObject extends Draft {
  metadata: ObjectMeta;
}

export type OutageReason = Extract<Health, { ready: false }>["reason"];

/** Stands in for an API server, and has every workspace. Its watches replay nothing, so they must start before any `put`. */
export class MemorySource implements Source {
  readonly name = "test";
  readonly claim: Claim = { kind: "kubernetes", name: this.name };
  readonly writeTraces = new WriteTraces();
  /** By workspace, and then by kind and name. No object in here is ever altered. */
  readonly #workspaces = new Map<string, Map<string, StoredObject>>();
  readonly #outages = new Map<string, OutageReason>();
  readonly #watchers = new Map<WatchSink, Query>();
  #version = 0;

  owns(): boolean {
    return true;
  }

  serves(): boolean {
    return true;
  }

  async identify(): Promise<string> {
    return this.name;
  }

  watch(query: Query, given: WatchSink): Watch {
    const sink = this.writeTraces.marking(query, given);
    this.#watchers.set(sink, query);
    return {
      health: (workspace) => {
        const reason = workspace === undefined ? [...this.#outages.values()][0] : this.outageOf(workspace);
        return reason ? { ready: false, reason, detail: "the test says so" } : { ready: true, listedAt: 0 };
      },
      relist() {},
      stop: () => void this.#watchers.delete(sink),
    };
  }

  close(): void {
    this.#watchers.clear();
  }

  outageOf(workspace: string): OutageReason | undefined {
    return this.#outages.get(workspace);
  }

  setOutage(workspace: string, reason: OutageReason | undefined): void {
    if (reason) this.#outages.set(workspace, reason);
    else this.#outages.delete(workspace);
    for (const sink of this.#watchers.keys()) sink.healthChanged();
  }

  get(workspace: string, kind: string, name: string): StoredObject | undefined {
    return this.#workspaces.get(workspace)?.get(`${kind}/${name}`);
  }

  /** Creates or replaces, and fills in what a server would. `admit` sees the result first, and may throw. */
  put(workspace: string, draft: Draft, admit?: (object: StoredObject) => void): StoredObject {
    const held = this.get(workspace, draft.kind, draft.metadata.name);
    const before = (draft.metadata.uid ?? held?.metadata.uid) === held?.metadata.uid ? held : undefined;
    const immutable = { ...draft.metadata, ...before?.metadata };
    const { uid = randomUUID(), creationTimestamp = now(), deletionTimestamp } = immutable;
    const { generation = 0, resourceVersion } = before?.metadata ?? {};
    const namespace = workspace.split("/").slice(1).at(-1);
    const owned = { namespace, uid, creationTimestamp, deletionTimestamp, generation, resourceVersion };
    const after = asStored({ ...draft, metadata: { ...draft.metadata, ...owned } });
    if (before && isDeepStrictEqual(before, after)) return before;

    if (!before || !isDeepStrictEqual(specOf(before), specOf(after))) after.metadata.generation = generation + 1;
    after.metadata.resourceVersion = String(++this.#version);
    admit?.(after);
    if (held && !before) this.#remove(workspace, held);
    if (before?.metadata.deletionTimestamp && !after.metadata.finalizers?.length) this.#remove(workspace, before);
    else this.#store(workspace, before, after);
    return after;
  }

  /** An object with finalizers is only marked for deletion. It is removed when a `put` takes off the last finalizer. */
  delete(workspace: string, kind: string, name: string): void {
    const object = this.get(workspace, kind, name);
    if (!object) return;
    const { finalizers = [], deletionTimestamp, generation = 0 } = object.metadata;
    if (finalizers.length === 0) {
      this.#remove(workspace, object);
    } else if (!deletionTimestamp) {
      const marks = { deletionTimestamp: now(), generation: generation + 1, resourceVersion: String(++this.#version) };
      const metadata = { ...object.metadata, ...marks, deletionGracePeriodSeconds: 0 };
      this.#store(workspace, object, { ...object, metadata });
    }
  }

  #store(workspace: string, before: StoredObject | undefined, after: StoredObject): void {
    const objects = this.#workspaces.get(workspace) ?? new Map<string, StoredObject>();
    this.#workspaces.set(workspace, objects.set(`${after.kind}/${after.metadata.name}`, after));
    this.#announce(workspace, before, after);
  }

  /** Also deletes each object that has lost its last owner, as the garbage collector would. */
  #remove(workspace: string, object: StoredObject): void {
    const objects = this.#workspaces.get(workspace);
    objects?.delete(`${object.kind}/${object.metadata.name}`);
    this.#announce(workspace, object, undefined);
    for (const { kind, metadata } of objects?.values() ?? []) {
      const owners = metadata.ownerReferences ?? [];
      if (!owners.some(({ uid }) => uid === object.metadata.uid)) continue;
      const isOrphan = owners.every((owner) => this.get(workspace, owner.kind, owner.name)?.metadata.uid !== owner.uid);
      if (isOrphan) this.delete(workspace, kind, metadata.name);
    }
  }

  #announce(workspace: string, before: StoredObject | undefined, after: StoredObject | undefined): void {
    for (const [sink, query] of this.#watchers) {
      const [was, body] = [before, after].map((object) => (object && selects(query, object) ? object : undefined));
      const { name, uid } = (body ?? was)?.metadata ?? {};
      if (name && uid) sink.changed([{ workspace, name, uid, body }]);
    }
  }
}

export function selects(query: Query, object: StoredObject): boolean {
  return isOfKind(query, object) && LabelSelector.parse(query.labelSelector ?? "").matches(object.metadata.labels);
}

/** With no discovery to ask, a declared kind is known by its name or its usual plural, or by a short name of Kubernetes' own. */
export function isOfKind(query: Query, { kind, apiVersion }: Pick<TestObject, "kind" | "apiVersion">): boolean {
  if (!query.kind) return kind === query.resource.kind;
  const { group: expected, version } = query.resource;
  const group = apiVersion === undefined ? expected : groupOf(apiVersion);
  const aliases = kind === query.resource.kind ? [query.kind.name] : [];
  return isNamedBy(query.kind, { group, version, kind, plural: usualPlural(kind), aliases });
}

/** A copy through JSON, without the empty metadata that a server drops. A bigint becomes the string that a watch delivers. */
function asStored(draft: Draft): StoredObject {
  const object: StoredObject = JSON.parse(
    JSON.stringify(draft, (_, value) => (typeof value === "bigint" ? String(value) : value)),
  );
  for (const field of ["labels", "annotations", "ownerReferences"] as const) {
    if (Object.keys(object.metadata[field] ?? {}).length === 0) delete object.metadata[field];
  }
  return object;
}

/** Everything but metadata and status. A change to this part raises the generation. */
function specOf({ metadata: _metadata, status: _status, ...spec }: StoredObject): object {
  return spec;
}

function now(): string {
  return formatTime(new Date());
}
