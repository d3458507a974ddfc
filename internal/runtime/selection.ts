// Which records of the keyed state a selector picks. Embedded subscribers and the watch both go by this.
import type { Departure } from "../../api/addresses.ts";
import { Glob } from "../../api/workspaces.ts";
import { type Selector, selectsWorkspace } from "./feed.ts";
import type { FieldReader } from "./filter.ts";
import type { StateRecord } from "./records.ts";
import { parsed } from "./shared-json.ts";
import type { TopicState } from "./topic-state.ts";
import type { WorkspaceState } from "./workspace-state.ts";

/** To test one record against many selectors, give each call the same `read`, so that its fields are parsed once. */
export function selects(selector: Selector, record: StateRecord, read?: FieldReader): boolean {
  const { workspace, category, name, key } = record;
  return (
    (selector.category ?? category) === category &&
    (selector.name ?? name) === name &&
    selectsWorkspace(selector, workspace) &&
    (selector.filter?.matches(key, read ?? fieldReader(record)) ?? true)
  );
}

/** Why a record that the selector picked is picked no longer, given its new state. Undefined if it was deleted. */
export function departureOf({ category }: Selector, after: StateRecord | undefined): Departure | undefined {
  if (!after) return undefined;
  const hasMoved = category !== undefined && after.category !== undefined && after.category !== category;
  return hasMoved ? { movedToCategory: after.category } : "unmatched";
}

export function workspacesOf(state: TopicState, { workspace }: Selector): WorkspaceState[] {
  if (workspace instanceof Glob) return [...state.workspaces()].filter(({ name }) => workspace.matches(name));
  const held = state.workspace(workspace);
  return held ? [held] : [];
}

/** Parses each field of the record when it is first read. */
export function fieldReader({ workspace, name, uid, fields }: StateRecord): FieldReader {
  let values: Map<string, unknown> | undefined;
  return (field) => {
    values ??= new Map(Object.entries({ workspace, name, uid, gone: false }));
    if (!values.has(field) && Object.hasOwn(fields, field)) values.set(field, parsed(fields[field] ?? ""));
    return values.get(field);
  };
}
