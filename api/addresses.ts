import { contractOfCategory } from "./contracts.ts";
import { type AnyData, formatOf } from "./topics.ts";

/** Where a record lives: its subject, as plain text. */
export interface Address {
  readonly workspace: string;
  readonly topic: string;
  /** An event's contract, or the kind of an engine or cache object. */
  readonly category?: string;
  readonly name: string;
}

/**
 * Identifies a record within its workspace and topic: by `name`, or by `category/name` if the topic's names can repeat.
 * A space is written as `%20`, which no name can hold.
 */
export function recordId({ topic, category, name }: Omit<Address, "workspace">): string {
  return formatOf(topic).category?.identifies ? `${category}/${name}` : idOfName(name);
}

export function idOfName(name: string): string {
  return name.includes(" ") ? name.replaceAll(" ", "%20") : name;
}

export function nameOfId(id: string): string {
  const name = id.slice(id.lastIndexOf("/") + 1);
  return name.includes("%") ? name.replaceAll("%20", " ") : name;
}

/** Identifies a record within its topic. No id holds a space, so the last space ends the workspace. */
export function recordKey(workspace: string, id: string): string {
  // A template would make a pair of strings, which takes more memory than one.
  return [workspace, id].join(" ");
}

export function splitRecordKey(key: string): [workspace: string, id: string] {
  const space = key.lastIndexOf(" ");
  return [key.slice(0, space), key.slice(space + 1)];
}

export function keyOf(address: Address): string {
  return recordKey(address.workspace, recordId(address));
}

/** Why a record that still exists has left a subscription: it moved to this category, or it no longer matches the filter. */
export type Departure = { readonly movedToCategory: string } | "unmatched";

/** The `data` that says a record is gone. It needs only the address and the UID, so the record's body may be lost. */
export function goneData({ workspace, topic, category, name }: Address, uid: string, departure?: Departure): AnyData {
  const label = category === undefined ? undefined : formatOf(topic).category?.label(category);
  const gone = { workspace, name, uid, gone: true, ...label } as const;
  if (departure === "unmatched") return { ...gone, unmatched: true };
  return departure ? { ...gone, movedTo: contractOfCategory(departure.movedToCategory) } : gone;
}
