import { type Grouping, type Joining, joinGroup as joinByTransport } from "../../remote/work/join.ts";
import type { OpenSubscription } from "../../runtime/subscription.ts";
import type { Link } from "../connection/link.ts";
import { NatsTransport } from "../subscribe/nats-transport.ts";
import { joinOnStream } from "./fallback/stream-member.ts";

/** Joins a group over NATS, where a member that cannot ask a leader reads the stream. */
export function joinGroup(
  { link, groupKey }: { readonly link: Link; readonly groupKey?: string },
  ...joining: Joining
): OpenSubscription {
  const grouping: Grouping = {
    transport: new NatsTransport(link),
    groupKey,
    joinOnStream: (membership) => joinOnStream({ ...membership, link }, membership.identity, membership.concurrency),
  };
  return joinByTransport(grouping, ...joining);
}
