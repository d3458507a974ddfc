import { isGoneDigest } from "../../../api/messages.ts";
import type { TopicName } from "../../../api/topics.ts";
import type { Takeover } from "../../runtime/source.ts";
import type { Lease } from "../election/lease.ts";
import { FOREIGN_DIGEST, type Ledger } from "../integrity/ledger.ts";

/** Tells a source what earlier leaders stored of these topics. A stranger's messages do not count. */
export function takeoverOf(ledger: Ledger, lease: Lease, topics: readonly TopicName[]): Takeover {
  function hasRecords(workspace: string): boolean {
    for (const topic of topics) {
      for (const id of ledger.ids(topic, workspace)) {
        const copies = ledger.copies(topic, workspace, id);
        if (copies.some(({ digest }) => digest !== FOREIGN_DIGEST && !isGoneDigest(digest))) return true;
      }
    }
    return false;
  }
  return {
    workspaces: [...new Set(topics.flatMap((topic) => [...ledger.workspaces(topic)]))].filter(hasRecords),
    hasRecords,
    endpoints: lease.record.endpoints,
    storeEndpoints: (endpoints) => lease.storeEndpoints(endpoints),
  };
}
