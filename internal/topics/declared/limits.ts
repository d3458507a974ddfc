export const DECLARATION_LIMITS = {
  /** Of `kinds` and `declare` together. */
  topics: 100,
  /** Of one topic. */
  joins: 16,
  /** In one join's `from`. */
  kinds: 8,
  /** In one list of `fields`. */
  fields: 100,
  /** The keys of one path. */
  pathDepth: 16,
  pathLength: 1_024,
  /** The characters of `where`, and of `labels`. */
  expressionLength: 4_096,
  /** The objects that one join refers to, for one record. */
  listLength: 1_000,
} as const;
