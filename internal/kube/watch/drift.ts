import type { KeyedChange, PartitionOf } from "./inventory.ts";
import type { ListWatch } from "./list-watch.ts";

const REPLAY_MS = 1_000;

/**
 * Counts the differences that a relist found and the watch had missed. A change made after the watch's last version
 * was not missed, so a brief watch from that version rules those changes out. Rejects if that watch fails.
 */
export async function countDrift(
  differences: readonly KeyedChange[],
  watched: { readonly requests: ListWatch; readonly version: string; readonly partitionOf: PartitionOf },
  signal: AbortSignal,
): Promise<number> {
  const keyOf = (partition: string | undefined, name: string): string => JSON.stringify([partition, name]);
  const unexplained = new Set(differences.map(({ partition, name }) => keyOf(partition, name)));
  for await (const events of await watched.requests.watch(watched.version, signal, REPLAY_MS)) {
    for (const { type, object } of events) {
      if (type !== "BOOKMARK") unexplained.delete(keyOf(watched.partitionOf(object.metadata), object.metadata.name));
    }
    if (unexplained.size === 0) break;
  }
  return unexplained.size;
}
