// NATS announces no removal of messages, so the bus overhears the requests for them.
import { headers, type MsgHdrs } from "@nats-io/transport-node";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { headersOf, listen } from "../connection/messages.ts";

export const REMOVING_CALLS = ["PURGE", "DELETE", "RESTORE", "MSG.DELETE"];

/** The bus marks its own removals with the epoch that they are meant for. In that epoch they need no recount. */
export const SWEEP_HEADER = "Contractbus-Sweep";

/** A request to remove messages is overheard before the server acts on it. */
export const REMOVAL_LAG_MS = 250;

export function sweepMark(epoch: string): MsgHdrs {
  const mark = headers();
  mark.set(SWEEP_HEADER, epoch);
  return mark;
}

/** If a marked request is held up and lands on another stream, its mark makes the leaders of that stream recount. */
export async function removeMessage(link: Link, sequence: number, epoch: string | undefined): Promise<void> {
  const [body, mark] = [{ seq: sequence, no_erase: true }, epoch === undefined ? undefined : sweepMark(epoch)];
  await unless("no-message", link.call(`STREAM.MSG.DELETE.${link.subjects.stream}`, body, mark));
}

export interface Removal {
  /** The epoch that the bus marked the request with. Undefined if another program made the request. */
  readonly mark: string | undefined;
  /** The request deletes or restores the whole stream, and so changes its epoch anyway. */
  readonly replacesStream: boolean;
}

/**
 * Tells of each request that removes messages from the stream. Outside the stream's JetStream domain it returns false and
 * hears none, since a hub drops a leaf node that subscribes to its API.
 */
export function overhearRemovals(link: Link, signal: AbortSignal, heard: (removal: Removal) => void): boolean {
  if (!link.isInDomain) return false;
  for (const call of REMOVING_CALLS) {
    const replacesStream = call === "DELETE" || call === "RESTORE";
    listen(link, `$JS.API.STREAM.${call}.${link.subjects.stream}`, signal, (request) =>
      heard({ mark: headersOf(request)?.get(SWEEP_HEADER) || undefined, replacesStream }),
    );
  }
  return true;
}
