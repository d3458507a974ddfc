import { getHeapStatistics, setFlagsFromString } from "node:v8";

/** Before a full collection, the heap may grow towards so many bytes, and a larger heap by this share. */
const GROWTH = { bytes: 176 * 2 ** 20, share: 0.2 };
/** V8 never lets the heap grow by more than this. */
const MOST_PERCENT = 300;
const REVIEW_MS = 500;

/**
 * On a machine with much memory, V8 lets the heap grow to four times its live size between full collections. A fixed
 * lower factor would slow a small heap down, so the factor follows the heap's size. It holds for the whole process.
 */
export function limitHeapGrowth(): void {
  // Otherwise V8 may take the objects of a list for long-lived, and put all later ones straight into the old generation.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // Threads that help with a young collection mostly spin, and take the cores from the event loop and from other processes.
  setFlagsFromString("--no-parallel-scavenge");
  if (process.execArgv.some((flag) => /^--heap.growing.percent/.test(flag))) return;
  const review = (): void => {
    const share = Math.max(GROWTH.share, GROWTH.bytes / getHeapStatistics().used_heap_size - 1);
    setFlagsFromString(`--heap-growing-percent=${Math.min(MOST_PERCENT, Math.round(100 * share))}`);
  };
  setInterval(review, REVIEW_MS).unref();
}
