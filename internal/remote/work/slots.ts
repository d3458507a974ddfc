/** How one source uses a member's slots. */
export interface SlotUse {
  readonly held: number;
  readonly hasUnstarted: boolean;
  readonly readAhead: number;
  /** It had to give records back for want of a slot, and has not asked for any since. */
  readonly isOwed: boolean;
  /** When its latest attempt began. */
  readonly startedAt: number;
}

/**
 * How many more records a member may ask of one of its sources. With several, each may give one record more than there
 * is room for, so that an idle source has a request waiting. A source whose record had to be given back has the next free
 * slot, and of two such the one that has waited longer, so a busy source cannot shut another out.
 */
export function roomFor(source: SlotUse, all: readonly SlotUse[], concurrency: number): number {
  const free = all.reduce((left, { held }) => left - held, concurrency);
  const before = all.filter(({ isOwed, startedAt }) => isOwed && (!source.isOwed || startedAt < source.startedAt));
  if (before.length > 0) return Math.max(free - before.length, 0);
  const least = all.length > 1 && !source.isOwed && !source.hasUnstarted ? 1 : 0;
  return Math.max(free + source.readAhead, least);
}
