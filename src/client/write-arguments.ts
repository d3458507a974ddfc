// Takes the fields of a write from what a program passes, which may be a whole object that the bus gave it.

import type { ContractRef, EventRef, NewEvent, VersionedRef } from "../../api/commands.ts";
import { UsageError } from "../../api/errors.ts";
import { COMPUTE_CONTRACTS } from "../../api/resources.ts";
import { TRACE_ANNOTATION } from "../../api/traces.ts";
import { unknownKey } from "../../api/unknown-keys.ts";
import { isObject, membersOf } from "../../internal/input/arguments.ts";
import { activeTraceparent } from "../../internal/runtime/spans.ts";

const OF_METADATA = [
  ...["name", "generateName", "namespace", "uid", "resourceVersion", "generation", "selfLink", "clusterName"],
  ...["creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"],
  ...["labels", "annotations", "ownerReferences", "finalizers", "managedFields"],
];
const OF_CHANGE = ["key", "gone", "truncated", "movedTo", "contractName", "event", "contract", "traceparent"];
const OF_OWNER_REFERENCE = ["apiVersion", "kind", "controller", "blockOwnerDeletion"];

/** An object that was not stored yet has these keys. A program may pass the same object to `create` and `delete`. */
const OF_DRAFT = ["labels", "annotations", "owner", "spec", "status"];

/** Beside a `uid`, any of these keys shows that the object is a whole `metadata` or a change. */
const MARKS_OF_STORED = ["resourceVersion", "creationTimestamp", "namespace", "gone"];

type Members = Readonly<Record<string, unknown>>;

/** Takes the argument of `create` or `apply`. `own` is the one field that only that call has. */
export function newEventOf<Event extends Omit<NewEvent, "spec"> & { spec: unknown }, Own extends keyof Event & string>(
  workspace: string,
  event: Event,
  own: Own,
): Pick<Event, keyof NewEvent | Own> {
  const taken = take("event", event, ["name", "labels", "annotations", "owner", "spec", own], (members) =>
    isStored(members) ? [...OF_METADATA, ...OF_CHANGE, "workspace"] : ownPlace(workspace, members),
  );
  // The context in a whole `metadata` is that of an earlier write, so the active one takes its place.
  if (taken.annotations?.[TRACE_ANNOTATION] !== undefined && isStored(event) && activeTraceparent()) {
    const { [TRACE_ANNOTATION]: _, ...others } = taken.annotations;
    taken.annotations = others;
  }
  return taken.owner ? { ...taken, owner: ownerOf(workspace, "event.owner", taken.owner) } : taken;
}

/** Whether the argument was made from a whole `metadata` or a change. */
export function isStored(argument: object): boolean {
  return "uid" in argument && MARKS_OF_STORED.some((mark) => mark in argument);
}

export function referenceOf(workspace: string, event: EventRef): EventRef {
  return take("event", event, ["name", "uid"], besideReference(workspace));
}

/** A `resourceVersion` is only tolerated, so a whole `metadata` makes no write conditional. */
export function versionedReferenceOf(workspace: string, event: VersionedRef): VersionedRef {
  return take("event", event, ["name", "uid", "ifVersion"], besideReference(workspace));
}

/** A reference to another kind would be stored as naming a contract that does not exist. */
export function ownerOf(workspace: string, argument: string, contract: ContractRef): ContractRef {
  const reference = take(argument, contract, ["name", "uid"], besideReference(workspace));
  const { kind = COMPUTE_CONTRACTS.kind }: Members = { ...contract };
  if (kind !== COMPUTE_CONTRACTS.kind) throw new UsageError(`${argument}.kind must be ${COMPUTE_CONTRACTS.kind}`);
  return reference;
}

/** Refuses an options object after a write's last argument. It allows the index and the array that `map` passes. */
export function refuseOptions(rest: readonly unknown[]): void {
  const [key] = rest.filter(isObject).flatMap(Object.keys);
  if (key !== undefined) throw new UsageError(`a write takes no options, so ${JSON.stringify(key)} would be ignored`);
}

function besideReference(workspace: string): (members: Members) => string[] {
  return (members) => [
    ...OF_DRAFT,
    ...ownPlace(workspace, members),
    ...("uid" in members ? [...OF_METADATA, ...OF_CHANGE, ...OF_OWNER_REFERENCE] : []),
  ];
}

/** A `namespace` or `workspace` key cannot redirect a write, so it is tolerated only if it names the write's workspace. */
function ownPlace(workspace: string, members: Members): string[] {
  return [
    ...(workspace.endsWith(`/${String(members.namespace)}`) ? ["namespace"] : []),
    ...(members.workspace === workspace ? ["workspace"] : []),
  ];
}

/** Throws a UsageError for a key that is neither used nor tolerated. The request's own check refuses a missing key. */
function take<Given, Key extends keyof Given & string>(
  argument: string,
  given: Given,
  used: readonly Key[],
  toleratedIn: (members: Members) => readonly string[],
): Pick<Given, Key> {
  const members = (isObject(given) && membersOf(given, used)) || {};
  const allowed = [...used, ...toleratedIn(members)];
  const stray = Object.keys(members).find((key) => !allowed.includes(key));
  if (stray !== undefined) throw new UsageError(`${argument} has the ${unknownKey(stray, used)}`);
  return Object.fromEntries(used.map((key) => [key, given?.[key]])) as Pick<Given, Key>;
}
