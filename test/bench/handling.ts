import assert from "node:assert/strict";

/** One call of a group member's observer. */
export interface Handling {
  readonly name: string;
  readonly gone: boolean;
  readonly at: number;
}

/** Milliseconds of the machine's monotonic clock, which all its processes share. */
export function sharedNow(): number {
  return Number(process.hrtime.bigint() / 1_000n) / 1_000;
}

/**
 * When the last record was first handled, and how many calls were repeats. Throws unless the group handled each of these
 * records, and no other.
 */
export function checkHandled(handlings: readonly Handling[], names: readonly string[]) {
  const waiting = new Set(names);
  const known = new Set(names);
  let endedAt = Number.NaN;
  for (const { name, gone, at } of handlings.toSorted((a, b) => a.at - b.at)) {
    assert(known.has(name) && !gone, `the group was given ${gone ? "a gone for " : ""}${name}, and should not be`);
    if (waiting.delete(name)) endedAt = at;
  }
  assert.equal(waiting.size, 0, `the group missed ${waiting.size} records, such as ${[...waiting][0]}`);
  return { endedAt, repeats: handlings.length - names.length };
}
