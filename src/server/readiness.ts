import type { LeaderReason } from "../../api/status.ts";
import type { TopicName } from "../../api/topics.ts";
import type { Campaign } from "../../internal/nats/campaign.ts";
import type { TopicStanding } from "../../internal/nats/term.ts";
import type { ServedSource } from "../../internal/runtime/served-source.ts";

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
  /** Troubles that leave the topics as they are, such as a failing scrape, by name. */
  readonly problems: Readonly<Record<string, string>>;
}

export interface Readiness {
  /** NATS is connected, each source has synced or failed its first attempt, and one at least is synced or on standby. */
  readonly ready: boolean;
  readonly nats: "connected" | "disconnected" | "off";
  readonly sources: readonly SourceReadiness[];
}

export function isReady(nats: Readiness["nats"], sources: readonly SourceReadiness[]): boolean {
  const isUndecided = ({ role, detail, topics }: SourceReadiness): boolean =>
    (role === "candidate" && detail === undefined) || topics.some(({ state }) => state === "starting");
  const isServed = ({ role, topics }: SourceReadiness): boolean =>
    role === "standby" || topics.some(({ state, partly }) => state === "synced" || partly);
  return nats !== "disconnected" && !sources.some(isUndecided) && sources.some(isServed);
}

type Standing = Pick<SourceReadiness, "role" | "detail" | "topics">;

export function localStanding(served: ServedSource): Standing {
  return leading(served, (topic, workspace) => {
    const health = served.states?.get(topic)?.health(workspace);
    return health?.ready ? { state: "synced" } : { state: health?.reason ?? "starting", detail: health?.detail };
  });
}

function leading(served: ServedSource, standing: (topic: TopicName, workspace?: string) => TopicStanding): Standing {
  const topics = served.projections.map(({ topic }): TopicReadiness => {
    const whole = standing(topic);
    const workspaces =
      whole.state === "synced" || whole.state === "starting"
        ? []
        : [...(served.states?.get(topic)?.workspaces() ?? [])];
    const isPartly = workspaces.some(({ name }) => standing(topic, name).state === "synced");
    return { topic, ...whole, ...(isPartly && { partly: true }) };
  });
  return { role: "leader", topics };
}

export function campaignStanding(served: ServedSource, campaign: Campaign | undefined): Standing {
  const role = campaign?.role ?? { role: "candidate" };
  switch (role.role) {
    case "leader":
      return leading(served, (topic, workspace) => role.term.standing(topic, workspace));
    case "standby":
      return { role: "standby", topics: [] };
    case "refused":
      return { role: "refused", detail: role.error.message, topics: [] };
    case "candidate":
      return { role: "candidate", detail: campaign?.problem, topics: [] };
  }
}
