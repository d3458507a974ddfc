// What the writes do to an event's metadata, on an API server and in `contractbus/testing` alike.
import type { ContractRef, NewEvent } from "./commands.ts";
import { type ObjectMeta, STATUS_FOLLOWS } from "./kubernetes.ts";
import { COMPUTE_CONTRACTS, CONTRACT_API_VERSION } from "./resources.ts";

type Owners = NonNullable<ObjectMeta["ownerReferences"]>;
type StringMap = Record<string, string>;

/** The keys of the labels and annotations that the bus set. */
export type OwnKeys = Readonly<Record<"labels" | "annotations", readonly string[]>>;

export type AppliedMetadata = { labels: StringMap; annotations: StringMap; ownerReferences: Owners };

const NO_KEYS: OwnKeys = { labels: [], annotations: [] };

/** The given labels and annotations take the place of the bus's own. An owner is only ever added. */
export function appliedMetadata(given: NewEvent, current: Partial<ObjectMeta> = {}, own = NO_KEYS): AppliedMetadata {
  // No caller sets or removes the mark, since either would change when subscribers see the event.
  const ownAnnotations = own.annotations.filter((key) => key !== STATUS_FOLLOWS);
  return {
    labels: { ...without(current.labels, own.labels), ...given.labels },
    annotations: { ...without(current.annotations, ownAnnotations), ...without(given.annotations, [STATUS_FOLLOWS]) },
    ownerReferences: withOwner(current.ownerReferences, given.owner),
  };
}

export function withOwner(owners: Owners = [], contract?: ContractRef): Owners {
  if (!contract || owners.some(({ uid }) => uid === contract.uid)) return owners;
  const { name, uid } = contract;
  return [...owners, { apiVersion: CONTRACT_API_VERSION, kind: COMPUTE_CONTRACTS.kind, name, uid }];
}

function without(map: StringMap = {}, keys: readonly string[]): StringMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
}
