import { getHeapStatistics, setFlagsFromString } from "node:v8";

/** The garbage that may gather between full collections: so many bytes, or this share of a larger heap. */
const GARBAGE = { bytes: 160 * 2 ** 20, share: 0.4 };
/** V8 never lets the heap grow by more than this. */
const MOST_PERCENT = 300;
const REVIEW_MS = 500;

/**
 * On a machine with much memory, V8 lets the heap grow to four times its live size between full collections. A fixed
 * lower factor would slow a small heap down, so the factor follows the heap's size. It holds for the whole process.
 */
export function limitHeapGrowth(): void {
  if (process.execArgv.some((flag) => /^--heap.growing.percent/.test(flag))) return;
  const review = (): void => {
    const share = Math.max(GARBAGE.share, GARBAGE.bytes / getHeapStatistics().used_heap_size);
    setFlagsFromString(`--heap-growing-percent=${Math.min(MOST_PERCENT, Math.round(100 * share))}`);
  };
  setInterval(review, REVIEW_MS).unref();
}
