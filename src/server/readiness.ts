// Public types. Nothing here may import from internal/nats, or users' compilers would have to check the NATS client's.
import type { LeaderReason } from "../../api/status.ts";
import type { TopicName } from "../../api/topics.ts";

export interface TopicReadiness {
  readonly topic: TopicName;
  readonly state: "synced" | LeaderReason;
  /** The cause, and the remedy. */
  readonly detail?: string;
  /** Set where some workspaces are synced all the same, as when one kcp shard is down. */
  readonly partly?: true;
}

export interface SourceReadiness {
  readonly name: string;
  /** Without NATS, a bus is the `leader` of its sources. A `candidate` has yet to win the lease or see it held. */
  readonly role: "leader" | "standby" | "candidate" | "refused";
  /** Why a source is refused, or is still a candidate. */
  readonly detail?: string;
  /** Empty unless this process leads the source. */
  readonly topics: readonly TopicReadiness[];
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
  const isUndecided = ({ role, detail, topics }: SourceReadiness): boolean =>
    (role === "candidate" && detail === undefined) || topics.some(({ state }) => state === "starting");
  // A topic with no records is synced even while NATS refuses every write.
  const isRefused = ({ topics }: SourceReadiness): boolean =>
    topics.some(({ state, detail }) => state === "repairing" && detail !== undefined);
  const isServed = (source: SourceReadiness): boolean =>
    source.role === "standby" ||
    (!isRefused(source) && source.topics.some(({ state, partly }) => state === "synced" || partly));
  return nats !== "disconnected" && !sources.some(isUndecided) && sources.some(isServed);
}
