import type { AnyData } from "../../../api/topics.ts";
import type { Projection } from "../../runtime/projection.ts";
import type { ServedSource } from "../../runtime/served-source.ts";
import type { Takeover } from "../../runtime/source.ts";
import type { Link } from "../connection/link.ts";
import type { Lease } from "../election/lease.ts";
import type { Ledger } from "../integrity/ledger.ts";
import { DecodedMessage } from "../stream/decoder.ts";
import type { Delivery } from "../stream/delivery.ts";
import { Tail } from "../stream/tail.ts";

/** Tells a source what earlier leaders stored of the topics that are served. Other programs' messages do not count. */
export function takeoverOf(ledger: Ledger, lease: Lease, served: Pick<ServedSource, "topics">): Takeover {
  const hasRecords = (workspace: string): boolean => served.topics.some((topic) => ledger.hasRecords(topic, workspace));
  return {
    workspaces: [...new Set(served.topics.flatMap((topic) => [...ledger.workspaces(topic)]))].filter(hasRecords),
    hasRecords,
    endpoints: lease.record.endpoints,
    storeEndpoints: (endpoints) => lease.storeEndpoints(endpoints),
  };
}

/** Reads the stored records of each topic whose join keeps them as last good values. */
export async function readLastGood(
  link: Link,
  ledger: Ledger,
  projections: readonly Projection[],
  signal: AbortSignal,
): Promise<Map<string, AnyData[]>> {
  const lastGood = new Map(projections.filter(({ restores }) => restores).map(({ topic }) => [topic, [] as AnyData[]]));
  for (const [topic, records] of lastGood) {
    const receive = ({ message }: Delivery): void => {
      const address = link.subjects.parseState(message.subject);
      const decoded = address && ledger.find(address) && DecodedMessage.from(address, message.string());
      if (decoded && !decoded.gone) records.push(decoded.read());
    };
    await Tail.readAll(link, { filter: link.subjects.stateFilter({ topic }), hasPriority: true, receive }, signal);
  }
  return lastGood;
}
