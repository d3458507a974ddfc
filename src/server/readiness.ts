// Public types. Nothing here may import from internal/nats, or users' compilers would have to check the NATS client's.
import type { LeaderReason } from "../../api/status.ts";
import { allTopicsOf, type TopicName } from "../../api/topics.ts";

export interface TopicReadiness<Name extends string = TopicName> {
  readonly topic: Name;
  readonly state: "synced" | LeaderReason;
  /** The cause, and the remedy. */
  readonly detail?: string;
  /** Set where some workspaces are synced all the same, as when one kcp shard is down. */
  readonly partly?: true;
}

export interface SourceReadiness {
  readonly name: string;
  /** Without NATS, a bus is the `leader` of its sources. A `candidate` has yet to win the lease, renew it or see it held. */
  readonly role: "leader" | "standby" | "candidate" | "refused";
  /** Why a source is refused, or is still a candidate. */
  readonly detail?: string;
  /** The built-in topics. Empty unless this process leads the source. */
  readonly topics: readonly TopicReadiness[];
  /** The same for the declared topics, if there are any. */
  readonly declared?: readonly TopicReadiness<string>[];
  /** Problems that leave the topics as they are, such as a failing scrape, by name. */
  readonly problems: Readonly<Record<string, string>>;
}

export interface Readiness {
  /** NATS is connected, each source has synced or failed its first attempt, and one at least is served or on standby. */
  readonly ready: boolean;
  readonly nats: "connected" | "disconnected" | "off";
  /** Why NATS is disconnected, or what it keeps refusing, and the remedy. While it is set, the bus is not ready. */
  readonly natsDetail?: string;
  readonly sources: readonly SourceReadiness[];
}

export function isReady(nats: Readiness["nats"], sources: readonly SourceReadiness[]): boolean {
  const isUndecided = (source: SourceReadiness): boolean =>
    (source.role === "candidate" && source.detail === undefined) ||
    allTopicsOf(source).some(({ state }) => state === "starting");
  // A topic with no records is synced even while NATS refuses every write.
  const isRefused = (source: SourceReadiness): boolean =>
    allTopicsOf(source).some(({ state, detail }) => state === "repairing" && detail !== undefined);
  const isServed = (source: SourceReadiness): boolean =>
    source.role === "standby" ||
    (!isRefused(source) && allTopicsOf(source).some(({ state, partly }) => state === "synced" || partly));
  return nats !== "disconnected" && !sources.some(isUndecided) && sources.some(isServed);
}
