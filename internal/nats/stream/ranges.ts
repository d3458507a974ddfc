/** Stream sequences, from the first to the last inclusive. */
export type Range = [first: number, last: number];

/** The union of the ranges from `firsts[n]` to `lasts[n]`, in rising order, with a gap between any two. */
export function* mergeRanges(firsts: readonly number[], lasts: readonly number[]): Iterable<Range> {
  // A union does not depend on which first belongs to which last, so each list is sorted by itself.
  const [starts, ends] = [Float64Array.from(firsts).sort(), Float64Array.from(lasts).sort()];
  let first: number | undefined;
  for (let index = 0; index < ends.length; index++) {
    const last = ends[index] ?? 0;
    first ??= starts[index] ?? 0;
    if ((starts[index + 1] ?? Number.POSITIVE_INFINITY) <= last + 1) continue;
    yield [first, last];
    first = undefined;
  }
}

/** How many of the sorted sequences are lower than `sequence`. */
export function countBelow(sorted: ArrayLike<number>, sequence: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] ?? 0) < sequence) low = middle + 1;
    else high = middle;
  }
  return low;
}
