import { NoRespondersError } from "@nats-io/transport-node";
import { causeOf } from "../connection/errors.ts";
import type { Link } from "../connection/link.ts";

/**
 * Whether NATS knows of no connection of the source's leader, which listens on this subject for as long as it has the
 * lease. That tells a dead leader from one that is slow or that JetStream keeps waiting. It is only a hint, since a
 * leader beyond a partition looks dead too.
 */
export function hasHolderLeft({ connection, subjects }: Link, source: string, timeoutMs: number): Promise<boolean> {
  return connection.request(subjects.sourceTopics(source), "", { timeout: Math.ceil(timeoutMs) }).then(
    () => false,
    (error: unknown) => causeOf(error, NoRespondersError) !== undefined,
  );
}
