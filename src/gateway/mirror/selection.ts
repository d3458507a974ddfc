import type { Departure } from "../../../api/addresses.ts";
import { contractCategory } from "../../../api/contracts.ts";
import type { AnyChange } from "../../../api/topics.ts";
import type { Selector } from "../../../internal/runtime/feed.ts";
import type { MirroredRecord } from "./record.ts";

/** Which of a mirror's records a caller wants. */
export interface Selection {
  /** Equal for the callers that may share a view. */
  readonly id: string;
  /** Why the record is not selected. Undefined if it is. */
  departureOf(record: MirroredRecord, change: () => AnyChange): Departure | undefined;
}

export const EVERYTHING: Selection = { id: "", departureOf: () => undefined };

/** Selects what the leader would for the same filters. */
export function selectionOf({ category, name, filter }: Selector): Selection {
  if ((category ?? name ?? filter) === undefined) return EVERYTHING;
  return {
    id: JSON.stringify([category, name, filter?.options]),
    departureOf(record, change) {
      if ((name ?? record.name) !== record.name) return "unmatched";
      const own = category === undefined ? undefined : contractCategory(Reflect.get(change(), "contractName"));
      if (own !== undefined && own !== category) return { movedToCategory: own };
      return (filter?.matches(record.key, (field) => Reflect.get(change(), field)) ?? true) ? undefined : "unmatched";
    },
  };
}
