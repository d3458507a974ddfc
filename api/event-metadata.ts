// What the writes do to an event's metadata, on an API server and in `contractbus/testing` alike.

import type { ContractRef, NewEvent } from "./commands.ts";
import { type ObjectMeta, STATUS_FOLLOWS } from "./kubernetes.ts";
import { COMPUTE_CONTRACTS, CONTRACT_API_VERSION } from "./resources.ts";
import { TRACE_ANNOTATION } from "./traces.ts";

type Owners = NonNullable<ObjectMeta["ownerReferences"]>;
type StringMap = Record<string, string>;

/** The keys of the labels and annotations that the bus set. */
export type OwnKeys = Readonly<Record<"labels" | "annotations", readonly string[]>>;

export type AppliedMetadata = { labels: StringMap; annotations: StringMap; ownerReferences: Owners };

/** Kubernetes allows 256 KiB. The rest is room for the bus's own two annotations. */
const MAX_STAMPED_BYTES = 255 * 1024;

const NO_KEYS: OwnKeys = { labels: [], annotations: [] };

/** The given labels and annotations take the place of the bus's own. An owner is only ever added. */
export function appliedMetadata(
  given: NewEvent,
  traceparent: string | undefined,
  current: Partial<ObjectMeta> = {},
  own = NO_KEYS,
): AppliedMetadata {
  // No caller sets or removes the mark, since either would change when subscribers see the event.
  const ownAnnotations = own.annotations.filter((key) => key !== STATUS_FOLLOWS);
  const annotations = {
    ...without(current.annotations, ownAnnotations),
    ...without(given.annotations, [STATUS_FOLLOWS]),
  };
  // A context that the event has already was copied with its other annotations, and is that of an earlier write.
  const givenContext = given.annotations?.[TRACE_ANNOTATION];
  const hasOwnContext = givenContext !== undefined && givenContext !== current.annotations?.[TRACE_ANNOTATION];
  return {
    labels: { ...without(current.labels, own.labels), ...given.labels },
    annotations: hasOwnContext ? annotations : stamped(annotations, traceparent),
    ownerReferences: withOwner(current.ownerReferences, given.owner),
  };
}

export function withOwner(owners: Owners = [], contract?: ContractRef): Owners {
  if (!contract || owners.some(({ uid }) => uid === contract.uid)) return owners;
  const { name, uid } = contract;
  return [...owners, { apiVersion: CONTRACT_API_VERSION, kind: COMPUTE_CONTRACTS.kind, name, uid }];
}

/** Puts a write's context in the annotations, unless it would not fit. A trace must never fail a write. */
export function stamped(annotations: StringMap = {}, traceparent: string | undefined): StringMap {
  if (traceparent === undefined) return annotations;
  const bytes = new TextEncoder().encode(Object.entries(annotations).flat().join("")).length;
  return bytes > MAX_STAMPED_BYTES ? annotations : { ...annotations, [TRACE_ANNOTATION]: traceparent };
}

/**
 * What an `apply` must change in order to be written. The trace context is no part of it, or an observer that applies
 * its own event would be called again for ever.
 */
export function appliedState(spec: unknown, metadata: Partial<Pick<ObjectMeta, keyof AppliedMetadata>>): unknown[] {
  const { labels = {}, annotations, ownerReferences = [] } = metadata;
  return [spec, labels, without(annotations, [TRACE_ANNOTATION]), ownerReferences];
}

function without(map: StringMap = {}, keys: readonly string[]): StringMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
}
