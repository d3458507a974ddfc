import type { TopicName } from "../../api/topics.ts";
import { type BusOptions, DEFAULTS } from "./options.ts";

/** With a declared topic none is on by default, so that a cluster without the contract CRDs is ready. */
export function builtInTopicsOf({ topics, kinds = [], declare = {} }: BusOptions): readonly TopicName[] {
  return topics ?? (kinds.length + Object.keys(declare).length > 0 ? [] : DEFAULTS.topics);
}
