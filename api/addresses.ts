import { contractOfGroup } from "./contracts.ts";
import { type Data, TOPIC_FORMATS, type TopicName } from "./topics.ts";

/** Where a record lives: its subject, as plain text. */
export interface Address {
  readonly workspace: string;
  readonly topic: TopicName;
  /** An event's contract, or the kind of an engine or cache object. */
  readonly group?: string;
  readonly name: string;
}

/** Identifies a record within its workspace and topic: `name`, or `group/name` where the group is part of that. */
export function recordId({ topic, group, name }: Omit<Address, "workspace">): string {
  return TOPIC_FORMATS[topic].group?.identifies ? `${group}/${name}` : name;
}

/** Identifies a record within its topic. No id holds a space, so the last one ends the workspace. */
export function recordKey(workspace: string, id: string): string {
  return `${workspace} ${id}`;
}

export function splitRecordKey(key: string): [workspace: string, id: string] {
  const space = key.lastIndexOf(" ");
  return [key.slice(0, space), key.slice(space + 1)];
}

export function keyOf(address: Address): string {
  return recordKey(address.workspace, recordId(address));
}

/** A gone follows from the address and the UID alone, so it can be made for a record whose body is lost. */
export function goneData({ workspace, topic, group, name }: Address, uid: string, movedToGroup?: string): Data {
  const label = group === undefined ? undefined : TOPIC_FORMATS[topic].group?.label(group);
  const move = movedToGroup === undefined ? undefined : { movedTo: contractOfGroup(movedToGroup) };
  return { workspace, name, uid, gone: true, ...label, ...move };
}
