// NATS announces no removal of messages, so the bus overhears the requests for them.
import { headers, type MsgHdrs } from "@nats-io/transport-node";
import type { Link } from "../connection/link.ts";
import { headersOf, listen } from "../connection/requests.ts";

/** Marks the bus's own removals with the epoch that they are meant for, in which they need no recount. */
export const SWEEP_HEADER = "Contractbus-Sweep";

/** A request to remove messages is overheard before the server acts on it. */
export const REMOVAL_LAG_MS = 250;

export function sweepMark(epoch: string): MsgHdrs {
  const mark = headers();
  mark.set(SWEEP_HEADER, epoch);
  return mark;
}

/**
 * Tells of each request that makes one of these calls on the stream, with its mark if the bus made it.
 * Outside the stream's JetStream domain it hears none: a hub drops a leaf node that subscribes to its API.
 */
export function overhear(
  link: Link,
  calls: readonly string[],
  signal: AbortSignal,
  heard: (mark: string | undefined) => void,
): void {
  if (!link.isInDomain) return;
  for (const call of calls) {
    listen(link, `$JS.API.STREAM.${call}.${link.subjects.stream}`, signal, (request) =>
      heard(headersOf(request)?.get(SWEEP_HEADER) || undefined),
    );
  }
}
